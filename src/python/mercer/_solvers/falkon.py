"""Ridge on many features by preconditioned conjugate gradients, after Falkon (Rudi et al., 2017).

A step costs two fused products, rows × width entries, where the sums cost rows × width². The sums
of a few rows for each feature are near enough to the true ones to be the preconditioner.
"""

import numpy as np

from mercer._arrays import Floats
from mercer._progress import Progress, part_of
from mercer._solvers.cg import conjugate_gradients
from mercer._solvers.design import Design
from mercer._solvers.moments import LinearModel, times_penalty

_ROWS_PER_FEATURE = 4
_USUAL_STEPS = 40
_MAX_STEPS = 1000


def is_faster_than_sums(rows: int, width: int, entry_cost: float) -> bool:
    """`entry_cost` is that of a feature in a product, in a matrix product's multiply-adds."""
    return (rows - _ROWS_PER_FEATURE * width) * width / 2 > _USUAL_STEPS * 2 * rows * entry_cost


def solve_by_cg(
    design: Design,
    targets: Floats,
    weights: Floats,
    alphas: Floats,
    progress: Progress,
    *,
    intercept: bool,
    tol: float,
) -> LinearModel:
    shares = weights[:, None] / weights.sum()
    penalty = design.basis.penalty(design.threads)
    draws = _ROWS_PER_FEATURE * design.basis.width
    sample = weights
    if draws < np.count_nonzero(weights):
        counts = np.random.default_rng(0).multinomial(draws, shares[:, 0])
        sample = counts * (weights.sum() / draws)
    moments = design.empty_moments(targets.__getitem__, weights)
    design.add_to(moments, targets.__getitem__, sample, progress=part_of(progress, 0, 0.3))

    def weighted(values: Floats) -> Floats:
        centred = values - (shares * values).sum(axis=0) if intercept else values
        return design.transposed_times(weights[:, None] * centred)

    coef = weighted(targets)
    for alpha in np.unique(alphas):

        def multiply(V: Floats, alpha: float = alpha) -> Floats:
            penalised = times_penalty(penalty, V)
            return weighted(design.times(V)) + alpha * penalised

        solution = conjugate_gradients(
            multiply,
            moments.inverse(alpha, penalty, intercept),
            coef[:, alphas == alpha],
            tol=tol,
            max_iter=_MAX_STEPS,
            progress=part_of(progress, 0.3, 1),
        )
        coef[:, alphas == alpha] = solution.x
        solution.warn_if_stopped(tol, 'Raise alpha, or use solver="cholesky".')
    bias = (shares * (targets - design.times(coef))).sum(axis=0)
    return LinearModel(coef, intercept * bias)
