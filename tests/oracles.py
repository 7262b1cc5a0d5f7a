"""Slow, direct versions of what mercer computes. None of them calls mercer's numerical code."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

import sequence_oracles
from mercer import kernels


def dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def gram(kernel, X, Y=None):
    Y = X if Y is None else Y
    if not kernel._reads_sequences():
        X, Y = dense(X), dense(Y)
    return np.array([_row(kernel, x, Y) for x in X]).reshape(len(X), len(Y))


def _row(k, x, Y):
    match k:
        case kernels.Sum():
            return _row(k.k1, x, Y) + _row(k.k2, x, Y)
        case kernels.Product():
            return _row(k.k1, x, Y) * _row(k.k2, x, Y)
        case kernels.Constant():
            return np.full(len(Y), k.value)
        case kernels.Linear():
            return Y @ x
        case kernels.Polynomial():
            return (k.gamma * (Y @ x) + k.coef0) ** k.degree
        case kernels.Sigmoid():
            return np.tanh(k.gamma * (Y @ x) + k.coef0)
        case kernels.RBF() if k.length_scale is not None:
            return np.exp(-(((Y - x) / k.length_scale) ** 2).sum(axis=1) / 2)
        case kernels.RBF():
            return np.exp(-(k.gamma * (Y - x) ** 2).sum(axis=1))
        case kernels.Laplacian():
            return np.exp(-(k.gamma * np.abs(Y - x)).sum(axis=1))
        case kernels.Matern():
            s = np.sqrt(2 * k.nu) * np.linalg.norm((Y - x) / k.length_scale, axis=1)
            return {0.5: 1, 1.5: 1 + s, 2.5: 1 + s + s**2 / 3}[k.nu] * np.exp(-s)
        case kernels.RationalQuadratic():
            squares = (((Y - x) / k.length_scale) ** 2).sum(axis=1)
            return np.exp(-k.alpha * np.log1p(squares / (2 * k.alpha)))
        case kernels.PoweredExponential():
            return np.exp(-(np.linalg.norm((Y - x) * k.gamma, axis=1) ** k.exponent))
        case kernels.Periodic():
            angles = np.pi * np.linalg.norm(Y - x, axis=1) / k.periodicity
            return np.exp(-2 * (np.sin(angles) / k.length_scale) ** 2)
        case kernels.Cosine():
            return _row(kernels.Linear().normalized(), x, Y)
        case kernels.Tanimoto():
            either = (x * x + Y * Y - x * Y).sum(axis=1)
            return np.divide(Y @ x, either, out=np.ones(len(Y)), where=either > 0)
        case kernels.AdditiveChi2():
            return -((Y - x) ** 2 / np.where(Y + x == 0, 1, Y + x)).sum(axis=1)
        case kernels.Chi2():
            return np.exp(k.gamma * _row(kernels.AdditiveChi2(), x, Y))
        case kernels.ArcCosine() | kernels.NeuralTangent():
            return _network_row(k, x, Y)
        case kernels.Power():
            return _row(k.kernel, x, Y) ** k.exponent
        case kernels.OnColumns():
            return _row(k.kernel, x[list(k.columns)], Y[:, list(k.columns)])
        case kernels.Transformed():
            return _row(k.kernel, transformed(k.transform, x[None])[0], transformed(k.transform, Y))
        case kernels.Normalized():
            own, *others = (_with_itself(k.kernel, y) for y in (x, *Y))
            lengths = np.sqrt(own * np.array(others))
            return _row(k.kernel, x, Y) / np.where(lengths == 0, np.inf, lengths)
    return np.array([sequence_oracles.value(k, x, z) for z in Y], float)


def _with_itself(k, x):
    return _row(k, x, [x] if isinstance(x, str | bytes) else np.asarray(x)[None]).item()


def _network_row(k, x, Y):
    """The textbook recursion, with the first angles from the differences of rows of length 1."""
    rows = np.c_[np.vstack([x, Y]), np.full(len(Y) + 1, np.sqrt(k.bias))].astype(np.float64)
    lengths, pi = np.linalg.norm(rows, axis=1), np.pi
    units = rows / np.where(lengths, lengths, 1)[:, None]
    apart, together = (np.linalg.norm(units[1:] + sign * units[0], axis=1) for sign in (-1, 1))
    t = 2 * np.arctan2(apart, together)
    S = T = np.cos(t)
    for _ in range(k.depth):
        S = (np.sin(t) + (pi - t) * np.cos(t)) / pi
        T = S + T * (pi - t) / pi
        # For a small angle, arccos(S) would lose digits. This is 1 − S, without the cancellation.
        fall = 2 * np.sin(t / 2) ** 2 - (np.sin(t) - t * np.cos(t)) / pi
        t = 2 * np.arcsin(np.sqrt(np.maximum(fall, 0) / 2))
    return lengths[0] * lengths[1:] * (S if isinstance(k, kernels.ArcCosine) else T)


def transformed(transform, X):
    if not isinstance(transform, kernels.Warp):
        return dense(X) @ np.asarray(transform)
    columns = zip(dense(X).T, transform.knots, transform.values, strict=True)
    return np.column_stack([np.interp(*each) for each in columns])


def slopes(function, point, step=1e-5):
    """Return the central differences of a function by each entry of an array."""
    moves = step * np.eye(point.size).reshape(point.size, *point.shape)
    changes = [function(point + move) - function(point - move) for move in moves]
    return np.reshape(changes, point.shape) / (2 * step)


def theta_slopes(kernel, function):
    """Return the slopes of a function of the kernel by the logarithms of its learnt parameters."""
    return slopes(lambda logs: function(kernel._with_theta(np.exp(logs))), np.log(kernel._theta()))


def gradients(kernel, X, Y, W):
    """Return the slopes of Σ W ⊙ k(X, Y) by the logarithms of the parameters, by X and by Y."""
    return (
        theta_slopes(kernel, lambda k: (W * gram(k, X, Y)).sum()),
        slopes(lambda A: (W * gram(kernel, A, Y)).sum(), dense(X)),
        slopes(lambda B: (W * gram(kernel, X, B)).sum(), dense(Y)),
    )


def assert_close(actual, expected, tolerance):
    """Relative to the largest expected entry."""
    expected = np.asarray(expected)
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def coefficients(model, count):
    """The signed coefficient of every training row, of a model with one decision function."""
    beta = np.zeros(count)
    beta[model.support_] = dense(model.dual_coef_)[0]
    return beta


class Dual:
    """min ½βᵀKβ − targetsᵀβ + ε‖β‖₁ for lower ≤ β ≤ upper, with Σβ = 0 if there is a bias."""

    def __init__(self, K, targets, lower, upper, epsilon=0.0):
        self.K, self.targets, self.epsilon = K, targets, epsilon
        self.lower, self.upper = np.broadcast_arrays(lower, upper, targets)[:2]

    @classmethod
    def of_classes(cls, K, y, C):
        signs = np.where(y == np.unique(y)[1], 1.0, -1.0)
        return cls(K, signs, np.minimum(signs * C, 0), np.maximum(signs * C, 0))

    @classmethod
    def of_regression(cls, K, y, C, epsilon):
        return cls(K, y, -C, C, epsilon)

    def objective(self, beta):
        return beta @ self.K @ beta / 2 - self.targets @ beta + self.epsilon * np.abs(beta).sum()

    def kkt_gap(self, beta, bias=True):
        """The steepest descent along any feasible pair. It asserts that β is feasible."""
        slack = 1e-12 * np.abs(beta).max()
        assert np.all((self.lower - slack <= beta) & (beta <= self.upper + slack))
        assert not bias or abs(beta.sum()) <= 1e-9 * np.abs(beta).sum()
        gradient = self.K @ beta - self.targets
        rises = (gradient + np.where(beta < 0, -1, 1) * self.epsilon)[beta < self.upper - slack]
        falls = (gradient + np.where(beta > 0, 1, -1) * self.epsilon)[beta > self.lower + slack]
        if not bias:
            rises, falls = np.append(rises, 0), np.append(falls, 0)
        return falls.max(initial=-np.inf) - rises.min(initial=np.inf)

    def solve_without_bias(self):
        """L-BFGS-B on the positive and negative parts of β."""
        count = len(self.targets)

        def value_and_slope(parts):
            beta = parts[:count] - parts[count:]
            slope = self.K @ beta - self.targets
            value = beta @ (slope - self.targets) / 2 + self.epsilon * parts.sum()
            return value, np.concatenate([slope, -slope]) + self.epsilon

        bounds = [(0, limit) for limit in np.concatenate([self.upper, -self.lower])]
        options = {"ftol": 0, "gtol": 1e-10, "maxiter": 100_000, "maxfun": 100_000}
        parts = minimize(
            value_and_slope, np.zeros(2 * count), jac=True, bounds=bounds, options=options
        ).x
        return parts[:count] - parts[count:]


def ridge(K, y, alpha, weights=None, intercept=False):
    """The coefficients and the unpenalised intercept, from the bordered normal equations."""
    count = len(y)
    system = K + np.diag(alpha / (np.ones(count) if weights is None else weights))
    if not intercept:
        return np.linalg.solve(system, y), 0.0
    system = np.block([[system, np.ones((count, 1))], [np.ones((1, count)), np.zeros((1, 1))]])
    solution = np.linalg.solve(system, np.concatenate([y, np.zeros_like(y[:1])]))
    return solution[:-1], solution[-1]


def squared_mmd(K, m):
    """The unbiased estimate of Gretton et al. (2012). The first m rows are one sample."""
    within = (block[~np.eye(len(block), dtype=bool)].mean() for block in (K[:m, :m], K[m:, m:]))
    return sum(within) - 2 * K[:m, m:].mean()


def hsic(K, L):
    """The unbiased estimate of Song et al. (2012)."""
    n, (K, L) = len(K), (each - np.diag(each.diagonal()) for each in (K, L))
    total = np.sum(K * L) + K.sum() * L.sum() / (n - 1) / (n - 2)
    return (total - 2 * K.sum(axis=0) @ L.sum(axis=0) / (n - 2)) / n / (n - 3)
