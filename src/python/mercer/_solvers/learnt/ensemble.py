"""Learn several kernels of different kinds, solve with each, and blend the solutions."""

import math
import time
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from mercer._solvers.learnt.blending import Blend, error_optimism, honest_blend, loss_of
from mercer._solvers.learnt.descent import Pace, descend, learning_rows
from mercer._solvers.learnt.family import Learnt, Recipe
from mercer._solvers.learnt.feature_machine import MAX_COLUMNS, FeatureMachine, feature_machine
from mercer._solvers.learnt.linear import linear_kernel
from mercer._solvers.learnt.links import Curve, logit_curve, smeared, unskewed
from mercer._solvers.learnt.local_ridge import LocalRidge, Size, solve_local
from mercer._solvers.learnt.problem import Coding, Problem
from mercer._solvers.learnt.ramps import Ramps
from mercer._solvers.learnt.schedule import affordable_size, operations, side_by_side
from mercer._support.arrays import Floats
from mercer._support.progress import Progress, ignore_progress, part_of
from mercer.kernels import Laplacian, Matern, RationalQuadratic

# Each member leaves a different one of this many folds out of its learning, but not of its solve.
_FOLDS = 8

# The blend has a few dozen parameters, for which this many leave-one-out predictions are plenty.
_MAX_CHECKED_ROWS, _MAX_CHECKED_SCORES = 20_000, 150_000

# Under a deadline, learning gets this share of the time that is left, and solving most of the rest.
_LEARNING_SHARE, _SOLVING_SHARE = 0.4, 0.8
# A solve on this many rows shows the machine's speed.
_TIMED_ROWS = 1000

# On a table that is several times larger than the trial, solving is nearly all the cost. So only
# the best few kernels of the trial are solved, without any whose weight is tiny beside the largest.
_TRIAL_ROWS, _TRIAL_FACTOR, _MAX_LARGE_MEMBERS, _LEAST_WEIGHT = 20_000, 3, 3, 0.1

# Choosing a linear kernel's noise is cubic in the columns, and could soon cost more than the rest.
_MAX_LINEAR_COLUMNS = 400


class Plan(NamedTuple):
    """One way to learn a member's kernel."""

    name: str
    recipe: Recipe | FeatureMachine | None  # None stands for the linear kernel.
    unskews: bool = False  # It learns from targets that are moved towards a normal distribution.
    is_plain: bool = False  # It learns so few numbers that it has no optimism.
    max_columns: float = math.inf


# The kernels differ in what they can follow, so that their errors differ too. The most useful come
# first, because a deadline drops the last ones.
_ROUGH = Recipe(Matern(nu=0.5), additive=True)
_SMOOTH = Recipe(RationalQuadratic(), mix=True, additive=True, caution=3)
_PLAIN = Recipe(Matern(nu=1.5), scales=False, warp=False, steps=30)
PLANS = (
    Plan("rough, with an additive term", _ROUGH, unskews=True),
    Plan("along the axes", Recipe(Laplacian(gamma=1.0), neighbours=1)),
    Plan("smooth, with a linear mix", _SMOOTH),
    Plan("sharp steps", Recipe(Laplacian(gamma=1.0), ramps=32, neighbours=0), unskews=True),
    Plan("hidden directions", FeatureMachine(), max_columns=MAX_COLUMNS),
    Plan("one scale for all columns", _PLAIN, is_plain=True),
    Plan("linear", None, is_plain=True, max_columns=_MAX_LINEAR_COLUMNS),
)


class Member(NamedTuple):
    """One model, whose scores are link(coding.decode(its predictions))."""

    name: str
    model: LocalRidge
    coding: Coding
    link: Curve
    weight: float = 1.0

    def describe(self) -> str:
        blocks, landmarks, _ = self.model.landmark_coef.shape
        solver = "exact" if blocks == 1 else f"{blocks:,} local models on {landmarks:,} landmarks"
        return f"{self.name} ({solver})"


class Ensemble(NamedTuple):
    """The scores are the members' weighted sum plus the bias: logits, or the problem's numbers."""

    members: list[Member]
    bias: Floats
    left_out: Floats  # the leave-one-out scores of the first rows
    optimism: float  # a new row's loss over that of those scores


class _Kernel(NamedTuple):
    plan: Plan
    fold: int  # the one that it was not learnt from
    learnt: Learnt


class _Candidate(NamedTuple):
    kernel: _Kernel
    member: Member
    scores: Floats  # the leave-one-out scores of the first rows, with the bias
    bias: Floats


def fit_ensemble(
    plans: Sequence[Plan],
    problem: Problem,
    seed: int,
    deadline: float,
    progress: Progress,
    threads: int,
) -> Ensemble:
    """Return the blend of the plans' models.

    `deadline` is a value of `time.monotonic`. However early it is, one member is fitted.
    """
    rows, width = problem.X.shape
    plans = [plan for plan in plans if width <= plan.max_columns]
    fit, candidates, needed = _Fit(problem, seed, deadline, threads), list[_Candidate](), 0.0
    # Under a deadline, a few members are finished before the next few begin.
    step = len(plans) if deadline == math.inf else threads
    for first in range(0, len(plans), step):
        if (start := time.monotonic()) + needed > deadline and candidates:
            break
        some = list(enumerate(plans))[first : first + step]
        shares = np.array([0, 0.7 / max(rows / 10_000, 1), 1])
        begin, learnt, end = (first + len(some) * shares) / len(plans)
        kernels = fit.learn(some, part_of(progress, begin, learnt))
        if rows > _TRIAL_FACTOR * _TRIAL_ROWS and len(kernels) > _MAX_LARGE_MEMBERS:
            kernels = fit.most_useful(kernels)
        candidates = fit.solve(kernels, rows, candidates, part_of(progress, learnt, end))
        needed = (time.monotonic() - start) / 3
    return fit.blended(candidates)


class _Fit:
    def __init__(self, problem: Problem, seed: int, deadline: float, threads: int) -> None:
        self._problem, self._seed, self._deadline, self._threads = problem, seed, deadline, threads
        self._learning_rows = learning_rows(*problem.X.shape)
        self._ramps = cache(partial(Ramps, problem.X[: self._learning_rows]))
        self._unskewed = (problem, None) if problem.coding.classes else unskewed(problem)
        self._checked = min(_MAX_CHECKED_ROWS, _MAX_CHECKED_SCORES // len(problem.coding.mean))
        self._speed = math.inf  # in operations per second, once a solve has shown it

    def learn(self, plans: list[tuple[int, Plan]], progress: Progress) -> list[_Kernel]:
        tasks = [partial(self._learn, plan, number % _FOLDS) for number, plan in plans]
        end = time.monotonic() + _LEARNING_SHARE * self._time_left()
        return side_by_side(tasks, end, progress, self._threads)

    def most_useful(self, kernels: list[_Kernel]) -> list[_Kernel]:
        """Try the kernels on some rows, and return those with the largest weights in that blend."""
        trials = self.solve(kernels, _TRIAL_ROWS, [], ignore_progress)
        weights = self._blend(trials)[0].weights
        best = np.argsort(-weights, kind="stable")[:_MAX_LARGE_MEMBERS]
        return [kernels[at] for at in best if weights[at] >= _LEAST_WEIGHT * weights.max()]

    def solve(
        self, kernels: list[_Kernel], rows: int, earlier: list[_Candidate], progress: Progress
    ) -> list[_Candidate]:
        """Return the earlier candidates, and one on the first rows for each kernel in time."""
        if self._deadline < math.inf and self._speed == math.inf:
            count = min(rows, _TIMED_ROWS)
            self._solve(kernels[0].learnt, self._problem, Size(count, count, 0), ignore_progress)
        found, shares = list(earlier), np.linspace(0, 1, len(kernels) + 1)
        for at, kernel in enumerate(kernels):
            seconds = _SOLVING_SHARE * self._time_left() / (len(kernels) - at)
            size = affordable_size(rows, self._problem.X.shape[1], self._speed * seconds)
            # A member on fewer rows would leave fewer for the blend of those before it.
            if found and (seconds <= 0 or size.rows < len(found[0].scores) / 2):
                break
            found.append(self._candidate(kernel, size, part_of(progress, *shares[at : at + 2])))
        return found

    def blended(self, candidates: list[_Candidate]) -> Ensemble:
        blend, optimism, scores = self._blend(candidates)
        pairs = [(float(w), each) for w, each in zip(blend.weights, candidates, strict=True) if w]
        bias = blend.bias + sum(weight * each.bias for weight, each in pairs)
        members = [each.member._replace(weight=weight) for weight, each in pairs]
        return Ensemble(members, bias, scores, optimism)

    def _blend(self, candidates: list[_Candidate]) -> tuple[Blend, float, Floats]:
        rows = np.arange(min(len(each.scores) for each in candidates))
        scores = np.array([each.scores[: len(rows)] for each in candidates])
        is_held_out = np.array([
            (rows % _FOLDS == kernel.fold) | (rows >= self._learning_rows) | kernel.plan.is_plain
            for kernel, *_ in candidates
        ])  # fmt: skip
        checked = self._problem.take(slice(len(rows))).as_evidence()
        errors = scores[:, :, 0] - checked.y  # These mean something only for numbers.
        best = scores[np.argmin(np.sum(checked.weights * errors**2, axis=1))]
        blend, optimism = honest_blend(
            scores, loss_of(checked, best), is_held_out, checked.coding.mean
        )
        if not checked.coding.classes:
            optimism = max(optimism, error_optimism(errors, blend.weights, is_held_out))
        return blend, optimism, blend(scores)

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _learn(self, plan: Plan, fold: int, pace: Pace) -> _Kernel:
        problem = self._unskewed[0] if plan.unskews else self._problem
        rows = np.flatnonzero(np.arange(self._learning_rows) % _FOLDS != fold)
        problem = problem.take(rows if len(rows) > 1 else slice(None))
        random = np.random.default_rng([self._seed, fold])
        if plan.recipe is None:
            return _Kernel(plan, fold, linear_kernel(problem))
        if isinstance(plan.recipe, FeatureMachine):
            return _Kernel(plan, fold, feature_machine(plan.recipe, problem, random, pace, 1))
        recipe = plan.recipe.suited_to(problem)
        return _Kernel(
            plan, fold, descend(recipe, problem, self._ramps(recipe.ramps), random, pace)
        )

    def _solve(
        self, learnt: Learnt, problem: Problem, size: Size, progress: Progress
    ) -> tuple[LocalRidge, Floats]:
        start = time.perf_counter()
        solution = solve_local(learnt, problem, size, self._checked, progress, self._threads)
        self._speed = operations(size, problem.X.shape[1]) / (time.perf_counter() - start)
        return solution

    def _candidate(self, kernel: _Kernel, size: Size, progress: Progress) -> _Candidate:
        problem, inverse = self._unskewed if kernel.plan.unskews else (self._problem, None)
        model, left_out = self._solve(kernel.learnt, problem, size, progress)
        predictions, checked = problem.coding.decode(left_out), problem.take(slice(len(left_out)))
        bias = np.zeros(1)
        if problem.coding.classes:
            link, bias = logit_curve(predictions, checked)
        elif inverse is not None:
            link = smeared(inverse, predictions, checked)
        else:
            ends = problem.y.min() - np.ptp(problem.y), problem.y.max() + np.ptp(problem.y)
            link = Curve(np.array(ends), np.array(ends))
        member = Member(kernel.plan.name, model, problem.coding, link)
        return _Candidate(kernel, member, link(predictions) + bias, bias)
