"""The search for one kernel's best alpha by leave-one-out. It may run on a cluster's worker."""

import math
from typing import NamedTuple

import numpy as np

from mercer._engine.scales import robust_deviation, typical
from mercer._engine.threads import thread_count
from mercer._estimators.features.monomial_form import ExactFeatures, column_offsets, feature_count
from mercer._estimators.search import grids
from mercer._estimators.search.adaptive_grid import search_axis
from mercer._solvers.regression.leave_one_out import (
    FeatureLeaveOneOut,
    KernelLeaveOneOut,
    LeaveOneOut,
    least_alpha,
    leave_one_out_bytes,
)
from mercer._support.arrays import Floats, as_dense, is_sparse, take_rows
from mercer._support.columns import UsedColumns
from mercer._support.memory import require_memory
from mercer._support.progress import Progress, ignore_progress, part_of
from mercer._support.warnings import warn
from mercer.kernels import Kernel, Polynomial
from mercer.kernels._gamma import Sample

# A further alpha is cheap, so it is tried if the last lowered the error by this share.
_LEAST_GAIN = 1e-3
# Explicit features are faster than the matrix if there are this many rows for each feature.
_ROWS_PER_FEATURE = 6
# The matrix resolves an alpha to several digits if that is this far above its rounding.
_MARGIN = 1e4
# Columns of small variance may show only in the matrix's last digits. Multiplying the least alpha
# by this factor lets the fit use those digits.
_LAST_DIGITS = 0.015
# The matrix loses a variance that is below this share of its entries.
_LOST_VARIANCE = 1e-12
_FEW_TERMS, _SAMPLE_ROWS = 2000, 50


class AlphaResult(NamedTuple):
    path: dict[float, float]  # the error at each alpha that was tried
    alphas: Floats  # the best for each target
    error: float  # at those alphas, with the score weights
    residuals: Floats


class AlphaSearch(NamedTuple):
    """The data and the settings, which are the same for every kernel that is tried."""

    sample: Sample
    targets: Floats
    score_weights: Floats  # the weight of each row's error in the choice
    alphas: grids.Axis
    extended_alphas: grids.Axis  # These reach down to the narrowest columns.
    intercept: bool
    per_target: bool
    memory: float
    n_jobs: int | None

    def run(self, kernel: Kernel, progress: Progress = ignore_progress) -> AlphaResult:
        solver, floor = self._solver(kernel, part_of(progress, 0, 0.7))
        alphas = self.extended_alphas
        if alphas != self.alphas and grids.is_bounded(kernel):
            # These tiny alphas suit a bounded kernel only if it is nearly linear. With any other,
            # the predictions would be very large away from the training rows.
            if grids.is_nearly_linear(kernel, self.sample):
                floor *= _LAST_DIGITS
            else:
                alphas = self.alphas
        if not alphas.is_automatic and (lost := sum(x < floor for x in alphas.values)):
            warn(
                f"An alpha below {floor:.3g} is lost in the rounding of this kernel matrix, so "
                f"{lost} are left out. Scaling the features may help."
            )
        count = self.targets.shape[1]
        path = {} if alphas.is_automatic else dict.fromkeys(alphas.values, np.nan)
        least, chosen, kept = np.full(count, np.inf), np.zeros(count), np.zeros(self.targets.shape)
        shares = np.array([each / each.sum() for each in (self.sample.weights, self.score_weights)])
        done = iter(np.linspace(0.7, 1, len(alphas.values)))

        def errors_at(alpha: float) -> Floats:
            if alpha < floor:
                return np.full(count, np.nan)
            residuals = solver.residuals(alpha)
            of_all, errors = (
                np.einsum("i,ij,ij->j", each, residuals, residuals) for each in shares
            )
            path[alpha] = float(of_all.mean())
            errors = errors if self.per_target else np.full(count, errors.mean())
            is_better = errors < least
            least[is_better], chosen[is_better] = errors[is_better], alpha
            np.copyto(kept, residuals, where=is_better)
            progress(next(done, 1))
            return errors

        search_axis(
            alphas, lambda values: np.array(list(map(errors_at, values))), _LEAST_GAIN, floor
        )
        return AlphaResult(path, chosen, float(least.mean()), kept)

    def _solver(self, kernel: Kernel, progress: Progress) -> tuple[LeaveOneOut, float]:
        """Return the cheapest solver that is accurate at the alphas, and its least usable alpha."""
        sample, targets, intercept = self.sample, self.targets, self.intercept
        threads, rows, weights = thread_count(self.n_jobs), sample.size, sample.weights
        if intercept:
            gram = grids.centred_gram(kernel, sample, threads)
        else:
            gram = kernel._gram(sample.X, threads, sample.rows)
        floor = least_alpha(gram.diagonal(), weights)
        width, count = _feature_count(kernel, sample), targets.shape[1]
        if width and leave_one_out_bytes(rows, count, width) <= self.memory:
            is_needed = min(self.extended_alphas.values) < _MARGIN * floor
            is_needed |= leave_one_out_bytes(rows, count) > self.memory
            if is_needed or _ROWS_PER_FEATURE * width <= rows:
                features = _features(kernel, sample)
                loo = FeatureLeaveOneOut(features, targets, weights, threads, intercept=intercept)
                return loo, 0
        return KernelLeaveOneOut(gram, targets, weights, progress, intercept=intercept), floor


def require_room_for(kernel: Kernel, sample: Sample, targets: int, memory: float) -> None:
    """Refuse the search unless the matrix or the features fit in `memory`."""
    ways = (None, _feature_count(kernel, sample))
    needed = min(leave_one_out_bytes(sample.size, targets, width) for width in ways)
    what = f"Leave-one-out on {sample.size:,} rows" + f" and {targets:,} targets" * (targets > 1)
    require_memory(needed, memory, what, "Use fewer rows, or LowRankRidgeCV.")


def alpha_unit(kernel: Kernel, sample: Sample) -> float:
    """Return a row's usual weight times the rows' variance in the kernel's feature space."""
    variance = grids.kernel_variance(kernel, sample)
    if isinstance(kernel, Polynomial) and (_feature_count(kernel, sample) or np.inf) < _FEW_TERMS:
        # The matrix loses a variance that is tiny beside its entries, but the features keep it.
        features = _features(kernel, sample.scattered(_SAMPLE_ROWS))
        explicit = float(np.square(robust_deviation(features)).sum())
        if 0 < explicit < _LOST_VARIANCE * typical(np.square(features).sum(axis=1)):
            variance = explicit
    return grids.weight_levels(sample.weights)[0] * variance


def _feature_count(kernel: Kernel, sample: Sample) -> int | None:
    """Return the number of columns of `_features`, or `None` if the kernel has no features."""
    X = sample.X
    if not kernel._is_linear():
        return int(count) if math.isfinite(count := feature_count(kernel, X.shape)) else None
    rows = X if is_sparse(X) else take_rows(X, sample.rows[:1])
    features = kernel._linear_features(rows).of(rows)
    return 1 + int(UsedColumns(features, always=True).count)


def _features(kernel: Kernel, sample: Sample) -> Floats:
    """Return the rows' exact features. No new row will come, so empty columns are left out."""
    X = take_rows(sample.X, sample.rows).astype(np.float64, copy=False)
    if not kernel._is_linear():
        return ExactFeatures(kernel, column_offsets(X)).block(X)
    linear = kernel._linear_features(X)
    features = linear.of(X)
    used = as_dense(UsedColumns(features, always=True).narrow(features))
    return np.column_stack([used, np.full(sample.size, math.sqrt(linear.constant))])
