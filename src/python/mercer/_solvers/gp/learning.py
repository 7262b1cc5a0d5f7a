"""Learning a kernel's parameters and the noise by L-BFGS on their logarithms."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.threads import serial_blas
from mercer._solvers.gp.periods import Cycle
from mercer._solvers.gp.posterior import Likelihood
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._support.arrays import Floats
from mercer._support.progress import Progress, part_of
from mercer._support.warnings import warn
from mercer.kernels import Kernel
from mercer.kernels._parameters import FREE_RANGE, Bounds

# scikit-learn's protocol: optimizer(loss, start, bounds=...) returns the best point and its loss.
Optimizer: TypeAlias = Callable[..., tuple[Floats, float]]

# A restart draws each parameter within this factor of its start.
_RESTART_RANGE = 30

# The search for periods tries these shares of the noise, and changes the periods up to this often.
_QUIETER = (1, 1e-1, 1e-2, 1e-3)
_MAX_ROUNDS = 4

_MAX_STEPS = 500
_FIRST_STEP = 1.0  # in logarithms

# A gain in log likelihood below the first number is ignored. A gain up to the second may be due to
# chance.
_NEGLIGIBLE_GAIN = 1e-4
CHANCE_GAIN = 5.0
_TIE = 0.1  # two runs that reach the same likelihood end within this of each other


class Learnt(NamedTuple):
    kernel: Kernel
    noise: float
    likelihood: float = -np.inf
    converged: bool = True


class Starts(NamedTuple):
    """Learning starts from the likeliest kernel of each group, once with each noise.

    The caller's kernel comes first of all. Those that suit the data follow, from smooth to rough.
    """

    groups: list[list[Kernel]]
    noises: list[float]
    # These are tried too if the result is no better than one of them, or than pure noise.
    fallbacks: list[Kernel]
    pure_noise: float  # the log likelihood of a model that explains nothing
    penalty: float = 0  # the log likelihood that each parameter must gain, when results compete
    cycles: Sequence[Cycle] = ()  # the periods, to which no slope would lead
    noisy: Sequence[Learnt] = ()  # smooth and weak kernels, for targets that are mostly noise


class Learner(NamedTuple):
    process: Likelihood
    noise_bounds: Bounds
    optimizer: Optimizer | None = None  # the caller's, in place of L-BFGS
    negligible: float = _NEGLIGIBLE_GAIN

    def best(
        self, plan: Starts, restarts: int, random: np.random.RandomState, progress: Progress
    ) -> Learnt:
        """Return the best result of learning from each start, and from `restarts` more."""
        starts = [self.likeliest(group, noise) for group in plan.groups for noise in plan.noises]
        starts += [self._near(starts[0], random) for _ in range(restarts)]
        runs = len(starts) + bool(plan.cycles)
        results = [
            self.learn(start, part_of(progress, run / runs, (run + 1) / runs))
            for run, start in enumerate(starts)
        ]
        if plan.cycles:
            results = self._with_cycles(plan, starts, results, part_of(progress, 1 - 1 / runs, 1))
        reached = max(each.likelihood for each in results)
        for noise in plan.noises if plan.fallbacks else ():
            start = self.scored(self.likeliest(plan.fallbacks, noise))
            if reached < max(start.likelihood, plan.pure_noise + CHANCE_GAIN):
                other = self.learn(start, part_of(progress, 1, 1))
                results += [other] if other.likelihood > reached + CHANCE_GAIN else []
        if plan.noisy and self.noise_bounds[0] < self.noise_bounds[1]:
            results += self._with_much_noise(plan, starts[0], _best(results), progress)
        best = max(results, key=lambda r: r.likelihood - plan.penalty * len(r.kernel._theta()))
        if best.likelihood == -np.inf:
            raise NotPositiveDefiniteError
        if not best.converged:
            warn(
                f"The likelihood was still rising after {_MAX_STEPS} steps. Fit again from kernel_ "
                "and noise_.",
                ConvergenceWarning,
            )
        return best

    def _with_much_noise(
        self, plan: Starts, usual: Learnt, found: Learnt, progress: Progress
    ) -> list[Learnt]:
        """Return the result of a noisy start, if that start is plausible and the result better.

        From too low a noise, the likeliest kernel is so narrow that it stands in for the noise.
        """
        start = _best(self.scored(self.likeliest([k], noise)) for k, noise, *_ in plan.noisy)
        explains = found.likelihood > plan.pure_noise + CHANCE_GAIN + len(found.kernel._theta())
        if explains and start.likelihood < self.scored(usual).likelihood - CHANCE_GAIN:
            return []
        other = self.learn(start, part_of(progress, 1, 1))
        return [other] if other.likelihood > found.likelihood + CHANCE_GAIN else []

    def _with_cycles(
        self, plan: Starts, starts: list[Learnt], results: list[Learnt], progress: Progress
    ) -> list[Learnt]:
        """Learn from the spectrum's periods too. Return that result and the others that count."""
        # Beside a large trend, the usual noise would hide the cycles.
        noises = {np.clip(n * share, *self.noise_bounds) for n in plan.noises for share in _QUIETER}
        bases = []
        for kernel in dict.fromkeys(chain(*plan.groups, plan.fallbacks)):
            guessed = within_bounds(reduce(lambda k, cycle: cycle.first(k), plan.cycles, kernel))
            base = _best(self.scored(Learnt(guessed, float(noise))) for noise in sorted(noises))
            bases.append(self._best_periods(base, plan.cycles))
        start = _best(bases[: len({*chain(*plan.groups)})])
        # A rough trend can pass for a slow cycle, so the smoothest kernel is tried too.
        settled = [
            self._settled(base, plan.cycles, part_of(progress, run / 2, (run + 1) / 2))
            for run, base in enumerate(dict.fromkeys([start, *bases[1:2]]))
        ]
        if (fallback := _best(bases)).likelihood > _best(settled).likelihood:
            settled.append(self._settled(fallback, plan.cycles, part_of(progress, 1, 1)))
        found = self.learn(_best(settled), part_of(progress, 1, 1))
        # A period is so much stiffer than the other parameters that a plain run may stop early.
        results = [self.learn(each, part_of(progress, 1, 1), plan.cycles) for each in results]

        def has_good_periods(given: Learnt) -> bool:
            theta, places = start.kernel._theta(), [cycle.place for cycle in plan.cycles]
            theta[places] = given.kernel._theta()[places]
            swapped = self.scored(Learnt(start.kernel._with_theta(theta), start.noise))
            return swapped.likelihood > start.likelihood - CHANCE_GAIN

        # On evenly spaced rows, many periods fit equally well. One that was given may be meant, but
        # one that learning has strayed to is not.
        kept = [
            result
            for given, result in zip(starts, results, strict=True)
            if abs(result.likelihood - found.likelihood) > _TIE or has_good_periods(given)
        ]
        is_new = all(abs(result.likelihood - found.likelihood) > _TIE for result in kept)
        return kept + [found] * is_new

    def _settled(self, start: Learnt, cycles: Sequence[Cycle], progress: Progress) -> Learnt:
        """Learn with the periods held. A weaker cycle or harmonic may then show, so repeat."""
        for _ in range(_MAX_ROUNDS):
            found = self.learn(start, progress, cycles)
            start, progress = self._best_periods(found, cycles), part_of(progress, 1, 1)
            if start.likelihood <= found.likelihood + _TIE:
                break
        return start

    def _best_periods(self, start: Learnt, cycles: Sequence[Cycle]) -> Learnt:
        """Give each period in turn the likeliest of its value and its other guesses."""
        for cycle in cycles:
            others = (
                Learnt(within_bounds(each), start.noise) for each in cycle.others(start.kernel)
            )
            start = _best([start, *map(self.scored, others)])
        return start

    def scored(self, start: Learnt) -> Learnt:
        with suppress(NotPositiveDefiniteError):
            return start._replace(likelihood=self.process.likelihood(start.kernel, start.noise))
        return start

    def likeliest(self, kernels: Sequence[Kernel], noise: float) -> Learnt:
        noise = float(np.clip(noise, *self.noise_bounds))
        clipped = [Learnt(within_bounds(kernel), noise) for kernel in kernels]
        starts = [start for place, start in enumerate(clipped) if start not in clipped[:place]]
        if len(starts) == 1:
            return starts[0]
        return _best(map(self.scored, starts))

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

    def learn(self, start: Learnt, progress: Progress, held: Sequence[Cycle] = ()) -> Learnt:
        """Learn from this start. For an indefinite kernel, first raise the noise until it works."""
        while True:
            with suppress(NotPositiveDefiniteError):
                return self._maximise(start, progress, held)
            if start.noise >= self.noise_bounds[1]:
                return start._replace(likelihood=-np.inf)
            start = start._replace(noise=min(_RESTART_RANGE * start.noise, self.noise_bounds[1]))

    def _maximise(self, start: Learnt, progress: Progress, held: Sequence[Cycle]) -> Learnt:
        """Each period in `held` stays within its window, which is also the unit of its steps."""
        values, low, high = self._box(start)
        box, units = _logarithms([low, high], values), np.ones(len(values))
        for cycle in held:
            units[cycle.place] = window = cycle.window(start.kernel)
            box[:, cycle.place] = np.clip(box[:, cycle.place], -window, window)

        def at(logarithms: Floats) -> Learnt:
            return _at(start, np.clip(values * np.exp(logarithms), low, high))

        def loss(logarithms: Floats) -> tuple[float, Floats]:
            kernel, noise, *_ = at(logarithms)
            value, slopes = self.process.evidence(kernel, noise)
            return -value, -slopes

        if self.optimizer is None or (box[0] == box[1]).all():
            value, best, converged = _minimise(loss, box, units, self.negligible, progress)
        else:
            best = _minimise_with(self.optimizer, loss, box, values)
            value, converged = -self.process.likelihood(*at(best)[:2]), True
        return at(best)._replace(likelihood=-value, converged=converged)


def _best(scored: Iterable[Learnt]) -> Learnt:
    return max(scored, key=lambda each: each.likelihood)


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
    loss: Callable[[Floats], tuple[float, Floats]],
    box: Floats,
    units: Floats,
    negligible: float,
    progress: Progress,
) -> tuple[float, Floats, bool]:
    """Return the least loss between the two rows of `box`, its place, and whether it converged.

    The search starts from 0. `units` holds a long step for each coordinate.
    """
    start = np.zeros(box.shape[1])
    first, first_slopes = loss(start)
    if (box[0] == box[1]).all():
        return first, start, True
    # With bounds, L-BFGS-B's first step is the whole gradient, which would end in a corner of the
    # box. This scale shortens that step.
    overall = np.sqrt(max(np.abs(first_slopes * units).max() / _FIRST_STEP, 1))
    scale = overall / units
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
        if len(values) > 3 and values[-4] - values[-1] < max(negligible, 1e-6 * abs(values[-1])):
            raise StopIteration

    options = {"maxiter": _MAX_STEPS, "maxcor": 30, "gtol": 1e-5 / overall, "ftol": 1e-12}
    with serial_blas():
        result = minimize(
            scaled,
            start,
            jac=True,
            bounds=(box * scale).T,
            method="L-BFGS-B",
            callback=watch,
            options=options,
        )
    return float(result.fun), result.x / scale, len(values) <= _MAX_STEPS
