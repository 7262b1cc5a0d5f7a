"""Learning a kernel's parameters and the noise by L-BFGS on their logarithms."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.threads import serial_blas
from mercer._solvers.gp.posterior import Likelihood
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._support.arrays import Floats
from mercer._support.progress import Progress, part_of
from mercer.kernels import Kernel
from mercer.kernels._parameters import FREE_RANGE, Bounds

# scikit-learn's protocol: optimizer(loss, start, bounds=...) returns the best point and its loss.
Optimizer: TypeAlias = Callable[..., tuple[Floats, float]]

# A restart draws each parameter within this factor of its start.
_RESTART_RANGE = 30

_MAX_STEPS = 500
_FIRST_STEP = 1.0  # in logarithms

# A gain in log likelihood below the first number is ignored. A gain up to the second may be due to
# chance.
_NEGLIGIBLE_GAIN = 1e-4
CHANCE_GAIN = 5.0


class Learnt(NamedTuple):
    kernel: Kernel
    noise: float
    likelihood: float = -np.inf
    converged: bool = True


class Starts(NamedTuple):
    """Learning starts from the likeliest kernel of each group, once with each noise."""

    groups: list[list[Kernel]]
    noises: list[float]
    # These are tried too if the result is no better than one of them, or than pure noise.
    fallbacks: list[Kernel]
    pure_noise: float  # the log likelihood of a model that explains nothing
    penalty: float = 0  # the log likelihood that each parameter must gain, when results compete


class Learner(NamedTuple):
    process: Likelihood
    noise_bounds: Bounds
    optimizer: Optimizer | None = None  # the caller's, in place of L-BFGS

    def best(
        self, plan: Starts, restarts: int, random: np.random.RandomState, progress: Progress
    ) -> Learnt:
        """Return the best result of learning from each start, and from `restarts` more."""
        starts = [self._likeliest(group, noise) for group in plan.groups for noise in plan.noises]
        starts += [self._near(starts[0], random) for _ in range(restarts)]
        results = [
            self.learn(start, part_of(progress, run / len(starts), (run + 1) / len(starts)))
            for run, start in enumerate(starts)
        ]
        reached = max(each.likelihood for each in results)
        for noise in plan.noises if plan.fallbacks else ():
            start = self.scored(self._likeliest(plan.fallbacks, noise))
            if reached < max(start.likelihood, plan.pure_noise + CHANCE_GAIN):
                other = self.learn(start, part_of(progress, 1, 1))
                results += [other] if other.likelihood > reached + CHANCE_GAIN else []
        best = max(results, key=lambda r: r.likelihood - plan.penalty * len(r.kernel._theta()))
        if best.likelihood == -np.inf:
            raise NotPositiveDefiniteError
        if not best.converged:
            warnings.warn(
                f"The likelihood was still rising after {_MAX_STEPS} steps. Fit again from kernel_ "
                "and noise_.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return best

    def scored(self, start: Learnt) -> Learnt:
        with suppress(NotPositiveDefiniteError):
            return start._replace(likelihood=self.process.likelihood(start.kernel, start.noise))
        return start

    def _likeliest(self, kernels: Sequence[Kernel], noise: float) -> Learnt:
        noise = float(np.clip(noise, *self.noise_bounds))
        clipped = [Learnt(within_bounds(kernel), noise) for kernel in kernels]
        starts = [start for place, start in enumerate(clipped) if start not in clipped[:place]]
        if len(starts) == 1:
            return starts[0]
        return max(map(self.scored, starts), key=lambda each: each.likelihood)

    def _box(self, start: Learnt) -> tuple[Floats, Floats, Floats]:
        """Return the start, the lower bounds and the upper ones. The noise comes last."""
        rows = [
            (each.value, *(each.bounds or (each.value / FREE_RANGE, each.value * FREE_RANGE)))
            for each in start.kernel._parameters()
        ]
        values, low, high = np.transpose([*rows, (start.noise, *self.noise_bounds)])
        return values, low, high

    def _near(self, start: Learnt, random: np.random.RandomState) -> Learnt:
        values, low, high = self._box(start)
        ends = np.clip([values / _RESTART_RANGE, values * _RESTART_RANGE], low, high)
        factors = np.exp(random.uniform(*_logarithms(ends, values)))
        return _at(start, np.clip(values * factors, low, high))

    def learn(self, start: Learnt, progress: Progress) -> Learnt:
        """Learn from this start. For an indefinite kernel, first raise the noise until it works."""
        while True:
            with suppress(NotPositiveDefiniteError):
                return self._maximise(start, progress)
            if start.noise >= self.noise_bounds[1]:
                return start._replace(likelihood=-np.inf)
            start = start._replace(noise=min(_RESTART_RANGE * start.noise, self.noise_bounds[1]))

    def _maximise(self, start: Learnt, progress: Progress) -> Learnt:
        values, low, high = self._box(start)

        def at(logarithms: Floats) -> Learnt:
            return _at(start, np.clip(values * np.exp(logarithms), low, high))

        def loss(logarithms: Floats) -> tuple[float, Floats]:
            kernel, noise, *_ = at(logarithms)
            value, slopes = self.process.evidence(kernel, noise)
            return -value, -slopes

        box = _logarithms([low, high], values)
        if self.optimizer is None or (box[0] == box[1]).all():
            value, best, converged = _minimise(loss, box, progress)
        else:
            best = _minimise_with(self.optimizer, loss, box, values)
            value, converged = -self.process.likelihood(*at(best)[:2]), True
        return at(best)._replace(likelihood=-value, converged=converged)


def _at(start: Learnt, values: Floats) -> Learnt:
    return Learnt(start.kernel._with_theta(values[:-1]), float(values[-1]))


def within_bounds(kernel: Kernel) -> Kernel:
    """Return the kernel with each parameter that lies outside its bounds moved to the nearest."""
    if not any(bounds for *_, bounds in kernel._parameters()):
        return kernel
    return kernel._with_theta(
        np.clip(value, *bounds or (0, np.inf)) for _, value, bounds in kernel._parameters()
    )


def _logarithms(ends: Any, values: Floats) -> Floats:
    """Return log(ends / values), or 0 for a noise that is fixed at 0."""
    ratios: Floats = np.divide(ends, values, out=np.ones(np.shape(ends)), where=values > 0)
    return np.log(ratios)


def _minimise_with(
    optimizer: Optimizer,
    loss: Callable[[Floats], tuple[float, Floats]],
    box: Floats,
    values: Floats,
) -> Floats:
    """Return the place that the optimizer finds. It sees the logarithms of the free `values`."""
    free = box[0] < box[1]
    start = np.log(values[free])

    def place(theta: Floats) -> Floats:
        point = np.zeros(len(free))
        point[free] = theta - start
        return point

    def objective(theta: Floats, eval_gradient: bool = True) -> Any:
        try:
            value, slopes = loss(place(theta))
        except NotPositiveDefiniteError:
            value, slopes = np.inf, np.zeros(len(free))
        return (value, slopes[free]) if eval_gradient else value

    best = np.asarray(optimizer(objective, start.copy(), bounds=(box[:, free] + start).T)[0])
    if best.shape != start.shape or not np.isfinite(best).all():
        raise ValueError(f"optimizer must return {len(start)} finite numbers first; got {best!r}.")
    return place(best)


def _minimise(
    loss: Callable[[Floats], tuple[float, Floats]], box: Floats, progress: Progress
) -> tuple[float, Floats, bool]:
    """Return the least loss between the two rows of `box`, its place, and whether it converged.

    The search starts from 0.
    """
    start = np.zeros(box.shape[1])
    first, first_slopes = loss(start)
    if (box[0] == box[1]).all():
        return first, start, True
    # With bounds, L-BFGS-B's first step is the whole gradient, which would end in a corner of the
    # box. This scale shortens that step.
    scale = np.sqrt(max(np.abs(first_slopes).max() / _FIRST_STEP, 1))
    values = [first]

    def scaled(point: Floats) -> tuple[float, Floats]:
        if not point.any():
            return first, first_slopes / scale
        try:
            value, slopes = loss(point / scale)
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

    options = {"maxiter": _MAX_STEPS, "maxcor": 30, "gtol": 1e-5 / scale, "ftol": 1e-12}
    with serial_blas():
        result = minimize(
            scaled,
            start,
            jac=True,
            bounds=box.T * scale,
            method="L-BFGS-B",
            callback=watch,
            options=options,
        )
    return float(result.fun), result.x / scale, len(values) <= _MAX_STEPS
