"""Learns a kernel's parameters and the noise by L-BFGS on their logarithms."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from mercer._arrays import Floats
from mercer._progress import Progress, part_of
from mercer._solvers.cholesky import NotPositiveDefiniteError
from mercer._solvers.evidence import Process
from mercer.kernels import Kernel
from mercer.kernels._limits import Bounds
from mercer.kernels._derivatives import parameters, with_values

# A parameter without bounds may move by this factor. A restart draws it within a smaller one.
_FREE_RANGE = 1e10
_RESTART_RANGE = 30

_MAX_STEPS = 500
_FIRST_STEP = 1.0  # in logarithms

# Of the log likelihood: a gain that no one could tell from none.
_NEGLIGIBLE_GAIN = 1e-4


class Learnt(NamedTuple):
    kernel: Kernel
    noise: float


def likeliest(process: Process, candidates: list[Learnt]) -> Learnt:
    def evidence(candidate: Learnt) -> float:
        with suppress(NotPositiveDefiniteError):
            return process.posterior(*candidate).evidence
        return -np.inf

    return max(candidates, key=evidence) if len(candidates) > 1 else candidates[0]


def learn(
    process: Process,
    start: Learnt,
    noise_bounds: Bounds,
    restarts: int,
    random: np.random.RandomState,
    progress: Progress,
) -> Learnt:
    chosen = parameters(start.kernel)
    ranges = [
        each.bounds or (each.value / _FREE_RANGE, each.value * _FREE_RANGE) for each in chosen
    ]
    low, high = np.log([*ranges, noise_bounds]).T
    origin = np.clip(
        np.log([*(each.value for each in chosen), max(start.noise, noise_bounds[0])]), low, high
    )

    def at(logarithms: Floats) -> Learnt:
        *values, noise = np.clip(
            np.exp(logarithms), *np.transpose([*ranges, noise_bounds])
        ).tolist()
        return Learnt(with_values(start.kernel, chosen, values), noise)

    def loss(logarithms: Floats) -> tuple[float, Floats]:
        kernel, noise = at(logarithms)
        value, slopes = process.evidence(
            kernel, noise, [each.derivative for each in parameters(kernel)]
        )
        return -value, -slopes

    reach = np.log(_RESTART_RANGE)
    near = np.maximum(low, origin - reach), np.minimum(high, origin + reach)
    results = []
    for run, point in enumerate([origin, *random.uniform(*near, (restarts, len(origin)))]):
        with suppress(NotPositiveDefiniteError):
            results.append(
                _descend(
                    loss,
                    point,
                    low,
                    high,
                    part_of(progress, run / (restarts + 1), (run + 1) / (restarts + 1)),
                )
            )
    if not results:
        raise NotPositiveDefiniteError
    _, best, converged = min(results, key=lambda result: result[0])
    if not converged:
        warnings.warn(
            f"The likelihood was still rising after {_MAX_STEPS} steps. Fit again from kernel_ and "
            "noise_.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return at(best)


def _descend(
    loss: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    low: Floats,
    high: Floats,
    progress: Progress,
) -> tuple[float, Floats, bool]:
    first, first_slopes = loss(start)
    # In a box, L-BFGS-B first steps by the whole gradient, which lands in a corner of it.
    scale = np.sqrt(max(np.abs(first_slopes).max() / _FIRST_STEP, 1))
    values = [first]

    def scaled(point: Floats) -> tuple[float, Floats]:
        if not point.any():
            return first, first_slopes / scale
        try:
            value, slopes = loss(start + point / scale)
        except NotPositiveDefiniteError:  # worse than any point so far, so the search steps back
            return first + abs(first) + 1, np.zeros(len(point))
        return value, slopes / scale

    def watch(intermediate_result: Any) -> None:
        values.append(intermediate_result.fun)
        progress(1 - 0.9 ** len(values))
        if len(values) > 3 and values[-4] - values[-1] < max(
            _NEGLIGIBLE_GAIN, 1e-6 * abs(values[-1])
        ):
            raise StopIteration

    bounds = np.column_stack([low - start, high - start]) * scale
    options = {"maxiter": _MAX_STEPS, "maxcor": 30, "gtol": 1e-5 / scale, "ftol": 1e-12}
    result = minimize(
        scaled,
        np.zeros(len(start)),
        jac=True,
        bounds=bounds,
        method="L-BFGS-B",
        callback=watch,
        options=options,
    )
    return float(result.fun), start + result.x / scale, len(values) <= _MAX_STEPS
