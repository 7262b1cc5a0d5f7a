"""NumPy versions to compare with. They use BLAS products, in-place arithmetic and chunks."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, eigh

Array: TypeAlias = NDArray[Any]

CHUNK_ROWS = 512


def squared_norms(X: Array) -> Array:
    norms: Array = np.einsum("ij,ij->i", X, X)
    return norms


def rbf_matrix(X: Array, Y: Array, gamma: float, Y_norms: Array | None = None) -> Array:
    K: Array = (2 * gamma * X) @ Y.T
    K -= gamma * squared_norms(X)[:, None]
    K -= gamma * (squared_norms(Y) if Y_norms is None else Y_norms)
    return np.exp(K, out=K)


def rbf_product(X: Array, Y: Array, gamma: float, V: Array) -> Array:
    norms = squared_norms(Y)
    starts = range(0, len(X), CHUNK_ROWS)
    return np.concatenate(
        [rbf_matrix(X[at : at + CHUNK_ROWS], Y, gamma, norms) @ V for at in starts]
    )


def ridge_predictions(X: Array, y: Array, X_test: Array, gamma: float, alpha: float) -> Array:
    K = rbf_matrix(X, X, gamma)
    K[np.diag_indices_from(K)] += alpha
    factor = cho_factor(K.T, overwrite_a=True, check_finite=False)
    return rbf_product(X_test, X, gamma, cho_solve(factor, y, check_finite=False))


def nystroem_features(X: Array, gamma: float, count: int, seed: int) -> Array:
    landmarks = X[np.random.RandomState(seed).permutation(len(X))[:count]]
    values, vectors = eigh(rbf_matrix(landmarks, landmarks, gamma), driver="evd")
    whitening = (vectors / np.sqrt(np.maximum(values, 1e-12))) @ vectors.T
    features: Array = rbf_matrix(X, landmarks, gamma) @ whitening
    return features


def fourier_features(X: Array, gamma: float, count: int, seed: int) -> Array:
    half = count // 2
    angles = X @ np.random.RandomState(seed).normal(0, np.sqrt(2 * gamma), (half, X.shape[1])).T
    features = np.empty((len(X), count))
    np.cos(angles, out=features[:, :half])
    np.sin(angles, out=features[:, half:])
    features *= np.sqrt(2 / count)
    return features


def smo_objective(X: Array, signs: Array, gamma: float, C: float, tol: float = 1e-3) -> float:
    """Return the objective of second-order SMO on the stored matrix. The variables are β = yα."""
    K = rbf_matrix(X, X, gamma)
    lower, upper = np.minimum(C * signs, 0), np.maximum(C * signs, 0)
    beta, gradient = np.zeros(len(X)), -signs.astype(float)
    while True:
        i = np.where(beta < upper, gradient, np.inf).argmin()
        gaps = np.where(beta > lower, gradient - gradient[i], 0).clip(min=0)
        if gaps.max() <= tol:
            return float(beta @ (gradient - signs) / 2)
        curvature = (2 - 2 * K[i]).clip(min=1e-12)
        j = (gaps * gaps / curvature).argmax()
        step = min(gaps[j] / curvature[j], upper[i] - beta[i], beta[j] - lower[j])
        beta[i] += step
        beta[j] -= step
        gradient += step * (K[i] - K[j])


class LandmarkRidge:
    """Ridge on uniform landmarks, from sums over chunks of rows."""

    def __init__(self, gamma: float, alpha: float, count: int, seed: int) -> None:
        self.gamma, self.alpha, self.count, self.seed = gamma, alpha, count, seed

    def fit(self, X: Array, y: Array) -> LandmarkRidge:
        self.landmarks = X[np.random.RandomState(self.seed).permutation(len(X))[: self.count]]
        system = self.alpha * rbf_matrix(self.landmarks, self.landmarks, self.gamma)
        sums, norms, step = np.zeros((self.count, 2)), squared_norms(self.landmarks), 8 * CHUNK_ROWS
        right = np.column_stack([y - y.mean(), np.ones(len(y))])
        for at in range(0, len(X), step):
            block = rbf_matrix(X[at : at + step], self.landmarks, self.gamma, norms)
            system += block.T @ block
            sums += block.T @ right[at : at + step]
        means = sums[:, 1] / len(X)
        self.coef = np.linalg.solve(system - np.outer(means, sums[:, 1]), sums[:, 0])
        self.intercept = y.mean() - means @ self.coef
        return self

    def predict(self, X: Array) -> Array:
        predictions: Array = rbf_product(X, self.landmarks, self.gamma, self.coef) + self.intercept
        return predictions


def kernel_kmeans_inertia(X: Array, gamma: float, seeds: Array) -> float:
    """Run Lloyd's algorithm on the stored matrix until no label changes. Return the inertia."""
    K = rbf_matrix(X, X.copy(), gamma)
    labels = K[:, seeds].argmax(axis=1)
    while True:
        shares = np.eye(len(seeds))[labels] / np.bincount(labels, minlength=len(seeds))
        means = K @ shares
        distances = 1 - 2 * means + (shares * means).sum(axis=0)
        if np.array_equal(labels, labels := distances.argmin(axis=1)):
            return float(distances.min(axis=1).sum())
