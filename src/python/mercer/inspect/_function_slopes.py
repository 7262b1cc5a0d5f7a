"""The derivatives of every kind of fitted function by its rows."""

from typing import Any

import numpy as np

from mercer._engine import linalg
from mercer._engine.compiled import Program
from mercer._engine.program import Leaf, diagonal_steps
from mercer._estimators.expansion import Expansion, Function
from mercer._estimators.features.base import FeatureMap
from mercer._estimators.features.monomial_form import ExactFeatures
from mercer._estimators.gp.prediction import PosteriorMean
from mercer._estimators.low_rank.bases import LandmarkBasis, MonomialBasis, TransformerBasis
from mercer._model import steps_of
from mercer._solvers.gp.evidence import ExactPosterior
from mercer._solvers.gp.weight_space import MonomialPosterior, monomial_values
from mercer._solvers.regression.design_matrix import BasisExpansion
from mercer._support.arrays import Floats, Rows, batches, join_rows, take_rows
from mercer._tables.auto.predictor import Predictor
from mercer.inspect._feature_slopes import (
    exact_backward,
    kernel_backward,
    map_backward,
    require_gradient,
)
from mercer.inspect._response import Moments
from mercer.inspect._steps import inputs_of, steps_backward

_PLAIN_DOTS = [[Leaf(metric, "power")] for metric in ("dot", "centred_dot")]


def plain_function(function: Function, estimator: Any) -> Function:
    """Return the function as a sum of native kernel values where it can be, up to a constant."""
    if isinstance(function, BasisExpansion) and isinstance(function.basis, LandmarkBasis):
        return function.basis.expansion(*function.model)
    origin = getattr(estimator, "_origin", None)
    if isinstance(function, Expansion) and origin is not None and not function.kernel._program():
        # Centring subtracts k(origin, x) from each term.
        coef = function.coef_by_output().toarray().T
        centres, coef = join_rows(function.centres, origin), np.vstack([coef, -coef.sum(axis=0)])
        return Expansion(estimator._kernel, centres, np.arange(len(coef)), coef, function.intercept)
    return function


def function_backward(function: Function, X: Rows, slopes: Floats, threads: int) -> Floats:
    """Return the gradient of Σ slopes ⊙ function(X) by X."""
    if isinstance(function, Expansion):
        return _expansion_backward(function, X, slopes, threads)
    if isinstance(function, Predictor):
        return _predictor_backward(function, X, slopes, threads)
    if isinstance(function, Moments):
        return _moments_backward(function, X, slopes, threads)
    if isinstance(function, PosteriorMean):
        return _posterior_backward(function, X, slopes, threads)
    assert isinstance(function, BasisExpansion)
    total = np.empty(X.shape)
    for rows, batch in batches(X, 8 * function.basis.width):
        by_basis = linalg.matmul(slopes[rows], function.model.coef.T, threads)
        total[rows] = _basis_backward(function.basis, batch, by_basis, threads)
    return total


def _expansion_backward(function: Expansion, X: Rows, slopes: Floats, threads: int) -> Floats:
    require_gradient(function.kernel)
    if function.kernel._steps() in _PLAIN_DOTS:
        return np.asarray(linalg.times(slopes, function.weights, threads))
    coef, total = function.coef_by_output().T, np.empty(X.shape)
    for rows, batch in batches(X, coef.shape[0]):
        weights = coef @ slopes[rows].T
        total[rows] = kernel_backward(function.kernel, function.centres, batch, weights, threads)
    return total


def _basis_backward(basis: Any, X: Rows, slopes: Floats, threads: int) -> Floats:
    if isinstance(basis, ExactFeatures):
        return exact_backward(basis, X, slopes, threads)
    if isinstance(basis, MonomialBasis):
        slopes = slopes if basis._span is None else linalg.matmul(slopes, basis._span.T, threads)
        return exact_backward(basis._exact(), X, slopes, threads)
    assert type(basis) is TransformerBasis
    if isinstance(features := basis._transformer, FeatureMap):
        return map_backward(features, features._as_rows(X), slopes, threads)
    steps = steps_of(features)
    return steps_backward(steps, inputs_of(steps, X), slopes, threads)


def _predictor_backward(predictor: Predictor, X: Rows, slopes: Floats, threads: int) -> Floats:
    total = np.zeros(X.shape)
    for at, member in enumerate(predictor.members):
        for rows, expansion in predictor.expansions(at, X, threads):
            predictions = member.coding.decode(expansion(X[rows], threads))
            own = slopes[rows] * member.link.slopes(predictions)
            if member.coding.classes == 2:  # The predictions are 1 − p and p.
                own = np.diff(own)
            own *= member.weight * member.coding.scale
            total[rows] += _expansion_backward(expansion, X[rows], own, threads)
    return total


def _moments_backward(moments: Moments, X: Rows, slopes: Floats, threads: int) -> Floats:
    """A variance is k(x, x) − k(x, centres)·(K + D)⁻¹·k(centres, x)."""
    process, (by_means, by_variances) = moments.process, np.hsplit(slopes, 2)
    means, kernel = process._function(), process.kernel_
    total = _expansion_backward(means, X, by_means, threads)
    for rows, batch in batches(X, 3 * len(means.coef)):
        cross = kernel._between(means.centres, batch, threads).to_array()
        weights = np.zeros(cross.shape)
        for (posterior, _), own in zip(process._spreads(), by_variances[rows].T, strict=True):
            if not isinstance(posterior, ExactPosterior):
                raise ValueError(
                    f'With solver="{process.solver_}", a probability depends on the row\'s nearest '
                    "neighbours, and has no gradient. Explain the decision values instead."
                )
            whitened = posterior.factor.solve(np.array(cross, np.float64), threads)
            weights -= 2 * own * posterior.factor.solve(whitened, threads, transposed=True)
        total[rows] += kernel_backward(kernel, means.centres, batch, weights, threads)
    # Every column of this program's matrix holds k(x, x).
    diagonal = Program(diagonal_steps(kernel._steps() or [], "row_dot"))
    gram = diagonal.between(X, take_rows(X, slice(1)), threads)
    by_spaces = gram.backward(by_variances.sum(axis=1, keepdims=True), by_rows=True).rows
    return total + diagonal.by_features(by_spaces, X, threads)


def _posterior_backward(mean: PosteriorMean, X: Rows, slopes: Floats, threads: int) -> Floats:
    if not isinstance(posterior := mean.process._posterior, MonomialPosterior):
        raise ValueError(
            f'With solver="{posterior.solver}", the mean jumps where a row\'s nearest neighbours '
            "change, so it has no gradient. Use attributions, or another solver."
        )
    # A monomial lists its factors by their columns from 1, and 0 stands for no factor.
    monomials, total = posterior.monomials, np.zeros((X.shape[0], X.shape[1] + 1))
    for rows, batch in batches(X, 3 * len(monomials)):
        by_terms = linalg.matmul(slopes[rows] * mean.process._scale, posterior.weights.T, threads)
        for at, columns in enumerate(monomials.T):
            others = monomial_values(batch, monomials * (np.arange(monomials.shape[1]) != at))
            np.add.at(total[rows].T, columns, (by_terms * others).T)
    return total[:, 1:]
