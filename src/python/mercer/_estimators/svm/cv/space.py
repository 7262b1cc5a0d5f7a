"""The points that a search over an SVM may try, and the parameters that each point stands for."""

import copy
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from mercer._engine.scales import robust_deviation, without_huge_weights
from mercer._estimators.search import grids
from mercer._estimators.search.adaptive_grid import Point
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.training_set import TrainingSet
from mercer._support.arrays import Floats, as_dense
from mercer._support.parameters import check_positive, check_real
from mercer.kernels import RBF, Kernel, Laplacian
from mercer.kernels._gamma import Sample
from mercer.kernels._named import gamma_for

# The grid of C covers this range, in the unit of `_cost_unit`. If the data have other, very
# different scales, the search also tries `_PROBED_COSTS` in the unit of each. Those extra points
# are the probes.
_LOWEST_COST, _HIGHEST_COST = 1 / 4, 1024
_PROBED_COSTS = (1, 16)
# While gamma is tuned, a kernel's variance in this range needs no other range of C.
_USUAL_VARIANCES = (1e-3, 1e2)

# This axis has the value 0 for one gamma, and 1 for a gamma for each column.
_PER_COLUMN = "per_column"
# `cv_results_` holds every point's gammas. So data with more columns than this gets one shared
# gamma.
_MAX_COLUMNS = 1000
_SAMPLE_ROWS = 1000
# Up to this ratio of variances, one gamma and a large C can still resolve the narrow columns.
_MAX_VARIANCE_RATIO = 1e8


@dataclass(frozen=True)
class SearchSpace:
    """A point has C, then epsilon if it is a regressor's, and then the kernel's values."""

    axes: dict[str, grids.Axis]
    kernel: Kernel  # at the middle gamma
    column_factors: Floats | None  # they turn one gamma into a gamma for each column
    probes: list[Point]  # far outside the grid, where other scales of the data would put C

    @property
    def _nested_gamma(self) -> str:
        return f"kernel__{grids.GammaPlace.of(self.kernel).key}"

    def params(self, point: Point) -> dict[str, Any]:
        """Return the point as arguments of `SVC` or `SVR`."""
        params: dict[str, Any] = dict(zip(self.axes, point, strict=True))
        if "gamma" in params and (place := grids.GammaPlace.of(self.kernel)).is_sigma:
            params[self._nested_gamma] = place.value(params.pop("gamma"))
        if params.pop(_PER_COLUMN, 0):
            gammas = grids.rounded(params.pop("gamma") * self.column_factors)
            params["kernel"] = self.kernel.with_params(gamma=gammas)
        return params

    def kernel_at(self, point: Point) -> Kernel:
        params = self.params(point)
        value = params.get("gamma", params.get(self._nested_gamma))
        kernel: Kernel = params.get("kernel", self.kernel)
        key = grids.GammaPlace.of(kernel).key
        return kernel if value is None else kernel.with_params(**{key: value})

    def machine_at(self, machine: Any, point: Point) -> Any:
        """Return a copy of the machine with the point's parameters. `set_params` is too slow."""
        model, params = copy.copy(machine), self.params(point)
        if "kernel" in params:  # a kernel object refuses these two, which the named kernel ignored
            params |= {"degree": type(model).degree, "coef0": type(model).coef0}
        if params.pop(self._nested_gamma, None) is not None:
            params["kernel"] = self.kernel_at(point)
        vars(model).update(params)
        return model

    def start(self, data: TrainingSet) -> Point:
        """Return the untuned machine's point, or else a point of the grid that suits the data."""
        values = []
        for at, (name, axis) in enumerate(self.axes.items()):
            low, high = min(axis.values), max(axis.values)
            if name == "C":
                untuned, suited = 1.0, low / _LOWEST_COST if axis.is_automatic else 1
            elif name == "epsilon":
                untuned, suited = 0.1, _target_unit(data) / 10
            elif name == _PER_COLUMN:
                untuned = suited = 0
            elif grids.GammaPlace.of(self.kernel).is_sigma:
                untuned = suited = axis.middle
            else:
                _, owner, transforms = grids.GammaPlace.of(self.kernel)
                sample = reduce(Sample.after, transforms, data.sample)
                untuned = suited = gamma_for(owner, "scale", sample)
            planned = [low, high, *(probe[at] for probe in self.probes)]
            is_within = axis.is_automatic and low < high and min(planned) <= untuned <= max(planned)
            values.append(untuned if is_within else min(max(axis.nearest(suited), low), high))
        return tuple(values)


def search_space(
    machine: SupportVectorMachine, data: TrainingSet, Cs: Any, gammas: Any, epsilons: Any
) -> SearchSpace:
    """Return the space for these counts or lists of values. A classifier ignores `epsilons`."""
    kernel, gamma_axis = grids.gamma_axis(machine, gammas, data.sample)
    unit, axes, factors = _target_unit(data), {}, None
    if data.is_regression:
        check = partial(check_real, "epsilon", at_least=0)
        axes["epsilon"] = grids.axis("epsilons", epsilons, lambda: (unit / 50, unit / 2), check)
    if gamma_axis:
        place = grids.GammaPlace.of(kernel)
        axes["gamma" if place.is_sigma else place.argument(machine)] = gamma_axis
        kernel = grids.with_gamma(kernel, gamma_axis.middle)
        factors = _column_factors(kernel, data.sample) if gamma_axis.is_automatic else None
    if factors is not None:
        axes[_PER_COLUMN] = grids.Axis.listed([0, 1])
    probed: list[float] = []

    def cost_range() -> list[float]:
        cost = unit * _cost_unit(kernel, data, is_tuned=gamma_axis is not None)
        usual, heavy = grids.weight_levels(data.merged.weights)
        ratios = [usual / heavy]
        if kernel._rows_are_features and factors is None:
            ratios += grids.variance_ratios(grids.seen_by(kernel, data.sample))
        far = [ratio for ratio in ratios if max(ratio, 1 / ratio) > grids.SAME_SCALE]
        probed.extend(cost * ratio * each for ratio in far for each in _PROBED_COSTS)
        return [cost * _LOWEST_COST, cost * _HIGHEST_COST, *probed]

    costs = grids.axis("Cs", Cs, cost_range, partial(check_positive, "C"))
    outside = sorted({costs.nearest(cost) for cost in probed} - set(costs.values))
    probes = [(cost, *(axis.middle for axis in axes.values())) for cost in outside]
    return SearchSpace({"C": costs, **axes}, kernel, factors, probes)


def _target_unit(data: TrainingSet) -> float:
    if not data.is_regression:
        return 1.0
    weights = without_huge_weights(data.merged.weights, grids.SAME_SCALE)
    return float(robust_deviation(data.merged_targets, weights)) or 1.0


def _cost_unit(kernel: Kernel, data: TrainingSet, *, is_tuned: bool) -> float:
    """Return the unit of C for targets of unit size."""
    usual_weight, _ = grids.weight_levels(data.merged.weights)
    # Class weights keep their effect on each other: only their mean moves the range.
    unit = float(data.merged.weights.sum() / data.bounds(1).sum()) / usual_weight
    if is_tuned and grids.GammaPlace.of(kernel).owner._gamma_metric:
        return unit
    variance = grids.kernel_variance(kernel, data.sample)
    is_usual = is_tuned and _USUAL_VARIANCES[0] < variance < _USUAL_VARIANCES[1]
    return unit if is_usual else unit / variance


def _column_factors(kernel: Kernel, sample: Sample) -> Floats | None:
    """Return factors for gamma that give all columns equal effect, if their scales differ a lot.

    With one gamma, the broad columns push the narrow ones into the kernel's last digits. The
    factors keep the mean distance between rows, so one range of gamma serves with and without them.
    """
    if not isinstance(kernel, RBF | Laplacian) or sample.X.shape[1] > _MAX_COLUMNS:
        return None
    if max(grids.variance_ratios(sample), default=1) <= _MAX_VARIANCE_RATIO:
        return None
    X, _, weights = sample.scattered(_SAMPLE_ROWS).without_huge_weights(grids.SAME_SCALE)
    deviations = robust_deviation(as_dense(X), weights)
    # A column that varies only by rounding is treated like the broadest, so it is not magnified.
    rounding = np.maximum(1e-14 * np.abs(np.median(as_dense(X), axis=0)), 1e-50 * deviations.max())
    spreads = deviations ** (2 if isinstance(kernel, RBF) else 1)
    return np.asarray(spreads.mean() / np.where(deviations > rounding, spreads, spreads.max()))
