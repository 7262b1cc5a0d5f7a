"""Ridge with a linear kernel, solved for the features' weights instead of the rows'."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer._arrays import Floats, Rows, as_dense, batches
from mercer._solvers.moments import LinearModel, Moments, warn_of_least_squares

_SPARSE_DENSITY = 0.05


class PrimalSolution(NamedTuple):
    model: LinearModel
    dual_coef: Floats


def primal_bytes(features: int) -> float:
    return 3 * 8.0 * features**2


def solve_primal(
    X: Rows, targets: Floats, weights: Floats, alphas: Floats, threads: int, *, intercept: bool
) -> PrimalSolution:
    count, width = X.shape
    origin = np.average(targets, axis=0, weights=weights)
    if sparse.issparse(X) and X.nnz < _SPARSE_DENSITY * count * width:
        moments = Moments(np.zeros(width), origin)
        moments.add(X, targets, weights, threads)
    else:
        moments = Moments(
            sum(weights[rows] @ part for rows, part in batches(X, 0)) / weights.sum(), origin
        )
        for rows, batch in batches(X, 0):
            moments.add(as_dense(batch), targets[rows], weights[rows], threads)
    model = moments.solve(alphas, np.ones(width), intercept=intercept)

    def times(coef: Floats) -> Floats:
        return np.concatenate([batch @ coef for _, batch in batches(X, 0)])

    dual = (targets - times(model.coef) - model.intercept) / np.where(alphas > 0, alphas, 1)
    if (free := alphas == 0).any():  # of all c with Xᵀc = coef, the smallest
        warn_of_least_squares("K + alpha·I", 0)
        inner = moments.inverse(0, np.ones(width), intercept)(model.coef[:, free])
        dual[:, free] = times(inner) - intercept * moments.means[:width] @ inner
    return PrimalSolution(model, weights[:, None] * dual)
