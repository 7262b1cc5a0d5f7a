"""Learn several kernels of different kinds, solve with each, and blend the solutions."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from mercer._solvers.learnt.blending import honest_blend, loss_of
from mercer._solvers.learnt.descent import Pace, descend, learning_rows
from mercer._solvers.learnt.family import Learnt, Recipe
from mercer._solvers.learnt.feature_machine import MAX_COLUMNS, FeatureMachine, feature_machine
from mercer._solvers.learnt.links import Curve, logit_curve, smeared, unskewed
from mercer._solvers.learnt.local_ridge import LocalRidge, Size, solve_local
from mercer._solvers.learnt.problem import Coding, Problem
from mercer._solvers.learnt.ramps import Ramps
from mercer._solvers.learnt.schedule import affordable_size, operations, paced
from mercer._support.arrays import Floats
from mercer._support.progress import Progress, ignore_progress, part_of
from mercer.kernels import Laplacian, Matern, RationalQuadratic

# Each member leaves a different one of this many folds out of its learning, but not of its solve.
_FOLDS = 8

# The blend has a few dozen parameters, for which this many leave-one-out predictions are plenty.
_MAX_CHECKED_ROWS, _MAX_CHECKED_SCORES = 20_000, 500_000

# Under a deadline, learning gets this share of the time that is left, and solving most of the rest.
_LEARNING_SHARE, _SOLVING_SHARE = 0.4, 0.8


class Plan(NamedTuple):
    name: str
    recipe: Recipe | FeatureMachine
    unskews: bool = False


# The kernels differ in what they can follow, so that their errors differ too. The most useful come
# first, because a deadline drops the last ones.
PLANS = (
    Plan("rough, with additive term", Recipe(Matern(nu=0.5), additive=True), unskews=True),
    Plan("along the axes", Recipe(Laplacian(gamma=1.0), neighbours=1)),
    Plan(
        "smooth, with linear mix", Recipe(RationalQuadratic(), mix=True, additive=True, caution=3)
    ),
    Plan("with sharp steps", Recipe(Laplacian(gamma=1.0), ramps=32, neighbours=0), unskews=True),
    Plan("of hidden directions", FeatureMachine()),
    Plan("with one scale", Recipe(Matern(nu=1.5), scales=False, warp=False, steps=30)),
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


class _Cancelled(Exception):
    """The work is no longer wanted."""


def fit_ensemble(
    plans: Sequence[Plan],
    problem: Problem,
    seed: int,
    deadline: float,
    progress: Progress,
    threads: int,
) -> Ensemble:
    """`deadline` is a value of `time.monotonic`. However early it is, one member is fitted."""
    if problem.X.shape[1] > MAX_COLUMNS:
        plans = [plan for plan in plans if not isinstance(plan.recipe, FeatureMachine)]
    fit = _Fit(problem, seed, deadline, threads)
    # Under a deadline, a few members are finished before the next few begin.
    step = len(plans) if deadline == math.inf else threads
    needed = 0.0
    for first in range(0, len(plans), step):
        if (start := time.monotonic()) + needed > deadline and first:
            break
        last = min(first + step, len(plans))
        fit.add(plans, range(first, last), part_of(progress, first / len(plans), last / len(plans)))
        needed = (time.monotonic() - start) / 3
    return fit.blended()


class _Fit:
    def __init__(self, problem: Problem, seed: int, deadline: float, threads: int) -> None:
        self._problem, self._seed, self._deadline, self._threads = problem, seed, deadline, threads
        self._learning_rows = learning_rows(*problem.X.shape)
        self._ramps = cache(partial(Ramps, problem.X[: self._learning_rows]))
        self._unskewed = (problem, None) if problem.coding.classes else unskewed(problem)
        self._checked = min(_MAX_CHECKED_ROWS, _MAX_CHECKED_SCORES // len(problem.coding.mean))
        self._speed = math.inf  # in operations per second
        self._members: list[Member] = []
        self._scores: list[Floats] = []
        self._biases: list[Floats] = []
        self._folds: list[int] = []

    def add(self, plans: Sequence[Plan], numbers: range, progress: Progress) -> None:
        """Learn the kernels of these plans side by side, and then solve with each in turn."""
        rows, width = self._problem.X.shape
        learning = 0.7 if rows < 10_000 else 0.3
        tasks = [partial(self._learn, plans[number], number) for number in numbers]
        end = time.monotonic() + _LEARNING_SHARE * self._time_left()
        kernels = _side_by_side(tasks, end, part_of(progress, 0, learning), self._threads)
        if self._deadline < math.inf and not self._members:
            count = min(rows, 1000)
            self._solve(kernels[0], self._problem, Size(count, count, 0), ignore_progress)
        steps = np.linspace(learning, 1, len(numbers) + 1)
        for at, (number, learnt) in enumerate(zip(numbers, kernels, strict=True)):
            seconds = _SOLVING_SHARE * self._time_left() / (len(numbers) - at)
            size = affordable_size(rows, width, self._speed * seconds)
            # A member on fewer rows would leave fewer for the blend of those before it.
            if self._members and (seconds <= 0 or size.rows < len(self._scores[0]) / 2):
                return
            self._add_member(plans[number], learnt, size, part_of(progress, *steps[at : at + 2]))
            self._folds.append(number % _FOLDS)

    def blended(self) -> Ensemble:
        count = min(map(len, self._scores))
        scores = np.array([each[:count] for each in self._scores])
        rows = np.arange(count)
        is_held_out = (rows % _FOLDS == np.c_[self._folds]) | (rows >= self._learning_rows)
        loss = loss_of(self._problem.take(slice(count)), scores.mean(axis=0))
        blend, optimism = honest_blend(scores, loss, is_held_out)
        # A class's scores hold a bias of their own, which is the same for every row.
        bias = blend.bias + np.einsum("j,jk->k", blend.weights, self._biases)
        members = [
            member._replace(weight=float(weight))
            for member, weight in zip(self._members, blend.weights, strict=True)
            if weight > 0
        ]
        return Ensemble(members, bias, blend(scores), optimism)

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _learn(self, plan: Plan, number: int, pace: Pace) -> Learnt:
        problem = self._unskewed[0] if plan.unskews else self._problem
        rows = np.flatnonzero(np.arange(self._learning_rows) % _FOLDS != number % _FOLDS)
        problem = problem.take(rows if len(rows) > 1 else slice(None))
        random = np.random.default_rng([self._seed, number])
        if isinstance(plan.recipe, FeatureMachine):
            return feature_machine(plan.recipe, problem, random, pace, 1)
        recipe = plan.recipe.suited_to(problem)
        return descend(recipe, problem, self._ramps(recipe.ramps), random, pace)

    def _solve(
        self, learnt: Learnt, problem: Problem, size: Size, progress: Progress
    ) -> tuple[LocalRidge, Floats]:
        start = time.perf_counter()
        solution = solve_local(learnt, problem, size, self._checked, progress, self._threads)
        self._speed = operations(size, problem.X.shape[1]) / (time.perf_counter() - start)
        return solution

    def _add_member(self, plan: Plan, learnt: Learnt, size: Size, progress: Progress) -> None:
        problem, inverse = self._unskewed if plan.unskews else (self._problem, None)
        model, left_out = self._solve(learnt, problem, size, progress)
        predictions, checked = problem.coding.decode(left_out), problem.take(slice(len(left_out)))
        bias = np.zeros(1)
        if problem.coding.classes:
            link, bias = logit_curve(predictions, checked)
        elif inverse is not None:
            link = smeared(inverse, predictions, checked)
        else:
            ends = problem.y.min() - np.ptp(problem.y), problem.y.max() + np.ptp(problem.y)
            link = Curve(np.array(ends), np.array(ends))
        self._members.append(Member(plan.name, model, problem.coding, link))
        self._scores.append(link(predictions) + bias)
        self._biases.append(bias)


def _side_by_side(
    tasks: Sequence[Callable[[Pace], Learnt]], deadline: float, progress: Progress, threads: int
) -> list[Learnt]:
    """Run each task on a thread of its own, since one batch is too small to share."""
    shares, is_cancelled = [0.0] * len(tasks), threading.Event()

    def run(at: int) -> Learnt:
        def report(share: float) -> None:
            if is_cancelled.is_set():
                raise _Cancelled
            shares[at] = share
            progress(sum(shares) / len(shares))

        return tasks[at](paced(report, deadline))

    if min(threads, len(tasks)) == 1:
        return [run(at) for at in range(len(tasks))]
    with ThreadPoolExecutor(threads, "mercer") as pool:
        try:
            return list(pool.map(run, range(len(tasks))))
        finally:
            is_cancelled.set()
