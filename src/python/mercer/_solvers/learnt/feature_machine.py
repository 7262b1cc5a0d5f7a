"""The recursive feature machine of Radhakrishnan, Beaglehole, Pandit and Belkin (2024).

It fits ridge with base(x·M, z·M), sets M to a root of the mean outer product of the fit's
gradients, and repeats. So the directions along which the fit changes grow, and all others shrink.
"""

import math
from typing import NamedTuple

import numpy as np

from mercer._engine import linalg
from mercer._engine.scales import robust_deviation
from mercer._solvers.learnt.descent import Pace
from mercer._solvers.learnt.family import Learnt
from mercer._solvers.learnt.problem import Problem
from mercer._solvers.linalg.cholesky import Cholesky, NotPositiveDefiniteError
from mercer._support.arrays import Floats, Values
from mercer._support.progress import ignore_progress
from mercer.kernels import Kernel, Matern

# Each round solves on at most this many rows, and is scored on one row in `_HELD_OUT`.
_MAX_ROWS, _HELD_OUT = 3000, 6

# Each round finds the eigenvectors of a matrix of this order.
MAX_COLUMNS = 5000

# Two typical rows are this far apart. A wide kernel extrapolates, so its gradients are informative.
_DISTANCE = 0.5
_FIRST_NOISES, _LEAST_NOISE = (0.3, 0.005), 1e-5

# The paper's power of the eigenvalues is 1/2. With it, the strongest direction crowds out the next.
_POWER = 0.35

# The rounds end when one raises the error by this share, or when two in a row change it by less.
_LEAST_CHANGE = 0.02

# Each output costs a sweep. More outputs are replaced by this many random combinations.
_MAX_OUTPUTS = 8

# A direction is dropped once its eigenvalue is below this share of the largest.
_NEGLIGIBLE = 1e-6

# A row this many deviations away has no neighbours, so a wilder cell is moved in to there.
_FARTHEST = 100


class FeatureMachine(NamedTuple):
    base: Kernel = Matern(nu=2.5)
    rounds: int = 8


def feature_machine(
    recipe: FeatureMachine,
    problem: Problem,
    random: np.random.Generator,
    pace: Pace,
    threads: int,
) -> Learnt:
    """Return the kernel of the best round."""
    base, rounds = recipe
    problem = problem.take(slice(_MAX_ROWS))
    # A power of the eigenvalues depends on the columns' units, so the rounds see standard ones.
    X, scales = _standardised(problem.X)
    problem = problem._replace(X=X)
    count = math.ceil(len(problem.X) / _HELD_OUT)
    held, used = problem.take(slice(count)), problem.take(slice(count, None))
    targets, held_targets = used.targets(), held.targets()
    matrix, noises, idle_rounds = np.eye(len(scales)), _FIRST_NOISES, 0
    best, least = Learnt(base.after(np.diag(scales)), noises[0]), math.inf
    for done in range(rounds + 1):
        matrix = _at_usual_distance(used.X, matrix, threads)
        Z, held_Z = (linalg.matmul(each.X, matrix, threads) for each in (used, held))
        fits = [_ridge(base, Z, targets, noise / used.weights, threads) for noise in noises]
        against = base._between(held_Z, Z, threads)
        errors = [
            np.sum(held.weights[:, None] * (against.matmul(coef) - held_targets) ** 2) + 1e-300
            for coef in fits
        ]
        at = int(np.argmin(errors))
        has_gained, has_lost = np.array([-1, 1]) * (errors[at] / least - 1) > _LEAST_CHANGE
        idle_rounds = 0 if has_gained else idle_rounds + 1
        if errors[at] < least:
            best, least = Learnt(base.after(scales[:, None] * matrix), noises[at]), errors[at]
        if has_lost or idle_rounds == 2 or done == rounds or pace((done + 1) / (rounds + 1)) >= 1:
            break
        # As the kernel improves, less of the target looks like noise.
        coef, noises = fits[at], (noises[at], max(noises[at] / 8, _LEAST_NOISE))
        if coef.shape[1] > _MAX_OUTPUTS:
            coef = linalg.matmul(coef, random.normal(size=(coef.shape[1], _MAX_OUTPUTS)), 1)
        values, vectors = linalg.eigh(_outer_products(base, Z, coef, matrix, threads), threads)
        if not (is_kept := values > _NEGLIGIBLE * abs(values[-1])).any():
            break
        matrix = vectors[:, is_kept] * (values[is_kept] / values[-1]) ** _POWER
    return best


def _standardised(X: Values) -> tuple[Floats, Floats]:
    """Return the rows in standard units, and the scales. A flag has a step of 1, however rare."""
    X = X.astype(np.float64)
    low, high = X.min(axis=0), X.max(axis=0)
    units = np.where(((low == X) | (high == X)).all(axis=0), high - low, robust_deviation(X))
    scales = 1 / np.where(units > 1e-300, units, np.inf)
    centred = np.clip(X - np.median(X, axis=0), -_FARTHEST * units, _FARTHEST * units)
    return centred * scales, scales


def _at_usual_distance(X: Values, matrix: Floats, threads: int) -> Floats:
    steps = linalg.matmul(np.diff(X[:512].astype(np.float64), axis=0), matrix, threads)
    distances = np.hypot.reduce(steps, axis=1, initial=0)
    return matrix * (_DISTANCE / np.median(distances[distances > 0])) if distances.any() else matrix


def _ridge(base: Kernel, Z: Floats, targets: Floats, noise: Floats, threads: int) -> Floats:
    for single in (True, False):
        try:
            factor = Cholesky.of_gram(base._gram(Z, threads), noise, ignore_progress, single=single)
        except NotPositiveDefiniteError:
            continue
        return factor.solve(targets)
    raise ValueError(f"{base!r} is not positive definite on these rows.")


def _outer_products(base: Kernel, Z: Floats, coef: Floats, matrix: Floats, threads: int) -> Floats:
    """Return Σ g·gᵀ over the rows and outputs, where g is the fit's gradient by x.

    A row's own term has no slope, so it is left out, as it would be for a new row.
    """
    sums, weights = np.zeros((Z.shape[1], Z.shape[1])), np.empty((len(Z), len(Z)))
    for column in coef.T:
        weights[:] = column
        gradients = base._backward(Z, None, weights, threads, by_rows=True).rows
        assert gradients is not None
        linalg.add_product(sums, gradients.T, gradients, threads)
    return linalg.matmul(linalg.matmul(matrix, sums, threads), matrix.T, threads)
