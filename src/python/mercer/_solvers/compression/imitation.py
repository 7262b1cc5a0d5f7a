"""Imitate a function with few centres: label some rows, choose centres, move them, and refit.

Work is counted in multiply-adds and never by the clock, so a result does not depend on the speed
of the machine or on the number of threads.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from mercer._engine.program import leaves_of
from mercer._solvers.compression.greedy import choose_centres
from mercer._solvers.compression.moving import BATCH_ROWS, descend, project
from mercer._solvers.compression.positions import Positions, can_move
from mercer._solvers.compression.problem import Centres, Examples, Fit, Focus
from mercer._solvers.compression.refit import LeastSquares
from mercer._solvers.compression.subspace import principal_subspace
from mercer._solvers.compression.synthetic import synthetic_rows
from mercer._support.arrays import Floats, Rows, as_dense, is_sparse
from mercer._support.progress import Progress, part_of

# Moving the centres gets about 20 s of one core. Each step of the preparation has its own limit.
_MOVING_WORK, _PREPARING_WORK = 6e11, 1e11
# An expensive model gets more work: this many times that of predicting its rows, up to a limit.
_PASSES, _MAX_WORK = 8, 4e12
# What a kernel value costs beyond its metric: alone, and with its slopes and its copies.
_VALUE_COST, _SLOPE_COST = 30, 250

# Each real row gets this many synthetic ones, within limits on their number and their size.
_SYNTHETIC_FACTOR, _MAX_SYNTHETIC_ROWS, _MAX_SYNTHETIC_ENTRIES = 12, 200_000, 2**24
_LEAST_REAL_SHARE = 0.25  # of the examples' weight
_CHECKED_SHARE, _MAX_CHECKED_ROWS = 0.1, 4000
# A projection is one step of variable projection. With too few of them, the centres stay in place.
_LEAST_PROJECTIONS, _USUAL_PROJECTIONS, _MAX_PROJECTIONS = 5, 20, 150
_MAX_PROJECTED_ROWS, _SUBSPACE_SHARE = 20_000, 0.55
# Where Adam is used, it gets this share of the work.
_ADAM_SHARE, _LEAST_ADAM_STEPS, _MAX_ADAM_STEPS = 0.9, 1500, 4500
# Adam needs small weights at its start, which this ridge gives.
_ADAM_RIDGE = 1e-2


class Imitation:
    """Makes fits of any size to one function, which needs `row_cost` kernel values for a row."""

    def __init__(
        self,
        function: Callable[[Rows], Floats],
        candidates: Centres,
        real: Examples,
        focus: Focus,
        row_cost: float,
        may_move: bool,
        threads: int,
    ) -> None:
        self._candidates, self._focus, self._threads = candidates, focus, threads
        self._moves = may_move and can_move(candidates.kernel, real.X)
        self.candidate_count = len(candidates.indices)
        random, examples = np.random.default_rng(0), real
        if self._moves:
            real = real._replace(X=as_dense(real.X).astype(np.float64, copy=False))
            leaves = leaves_of(candidates.kernel._steps())
            self._width = real.X.shape[1] * max(sum(each.metric != "none" for each in leaves), 1)
            prediction = len(real.X) * self.candidate_count * (self._width + _VALUE_COST)
            self._work = min(max(_PASSES * prediction, _MOVING_WORK), _MAX_WORK)
            examples = self._with_synthetic_rows(function, real, row_cost, random)
        order = random.permutation(len(examples.weights))
        checked = min(int(_CHECKED_SHARE * len(order)) + 1, _MAX_CHECKED_ROWS)
        self._checks, self._examples = map(examples.take, np.split(order, [checked]))

    def fit(self, count: int, effort: float, progress: Progress) -> Fit:
        """Return a fit with `count` centres. `effort` scales the work of moving them."""
        random, threads = np.random.default_rng(count), self._threads
        some = self._examples.sample(max(8 * count, 3000), random)
        centres = choose_centres(self._candidates, some, count, random, threads)
        if not self._moves:
            return self._refit(centres, random)
        start = centres._replace(rows=as_dense(centres.rows).astype(np.float64))
        work = effort * self._work
        # Least squares is best for a smooth function, and Adam for many sharp boundaries, if the
        # work allows it enough steps.
        steps = int(_ADAM_SHARE * work / (BATCH_ROWS * count * self._entry_cost()))
        share = 1 - _ADAM_SHARE * (self._focus.is_ranked and steps >= _LEAST_ADAM_STEPS)
        fit = self._projected(start, some.X, share * work, random, part_of(progress, 0, share))
        if share < 1:
            steps = min(steps, 100 + 12 * count, _MAX_ADAM_STEPS)
            system = LeastSquares(start, some, threads)
            positions = Positions(start, some.X, threads)
            first, rest = system.solve(_ADAM_RIDGE * system.variance), part_of(progress, share, 1)
            other = descend(
                positions, first, self._examples, self._focus, steps, random, rest, threads
            )
            fit = min(fit, other, key=self._ranking_error)
        if is_sparse(centres.rows):
            moved = fit.centres._replace(rows=sparse.csr_array(fit.centres.rows))
            return fit._replace(centres=moved)
        return fit

    def _with_synthetic_rows(
        self,
        function: Callable[[Rows], Floats],
        real: Examples,
        row_cost: float,
        random: np.random.Generator,
    ) -> Examples:
        (size, width), values = real.X.shape, _PREPARING_WORK / (self._width + _VALUE_COST)
        limits = _MAX_SYNTHETIC_ROWS, _MAX_SYNTHETIC_ENTRIES / (width + real.values.shape[1])
        count = int(min(max(_SYNTHETIC_FACTOR * size, 3000), 2 * values / row_cost, *limits)) + 1
        searched = int(np.clip(values / 2 / min(count, size), 100, 16_000))
        chances = self._focus.nearness(real.values) + 1e-9
        kernel = self._candidates.kernel
        X = synthetic_rows(kernel, real.X, chances, count, searched, random, self._threads)
        made = Examples(X, found := function(X), self._focus.weights(found))
        most = real.weights.sum() * (1 / _LEAST_REAL_SHARE - 1)
        made = made._replace(weights=made.weights * min(most / made.weights.sum(), 1))
        return Examples(*map(np.concatenate, zip(real, made, strict=True)))

    def _refit(self, centres: Centres, random: np.random.Generator) -> Fit:
        count = len(centres.indices)
        cost = count * (count / 2 + _VALUE_COST + (self._width if self._moves else 0))
        many = self._examples.sample(max(_PREPARING_WORK / 2 / cost, 10 * count), random)
        return LeastSquares(centres, many, self._threads).best(self._checks)[0]

    def _entry_cost(self, narrowing: float = 1) -> float:
        return float(5 * narrowing * self._width + 3 * self._checks.values.shape[1] + _SLOPE_COST)

    def _projected(
        self,
        start: Centres,
        X: Floats,
        work: float,
        random: np.random.Generator,
        progress: Progress,
    ) -> Fit:
        """Move the centres by variable projection. If that is costly, begin in a subspace."""
        count, threads, share = len(start.indices), self._threads, 0.0
        usual = _USUAL_PROJECTIONS * _MAX_PROJECTED_ROWS * count * (count / 2 + self._entry_cost())
        subspace = principal_subspace(start.kernel, X, threads) if work < usual else None
        if subspace is not None:
            share, inside = _SUBSPACE_SHARE, start._replace(rows=subspace.reduce(start.rows))
            inside.rows[:, -1] = 0
            positions = Positions(inside, subspace.reduce(X), threads, holds_last=True)
            first = part_of(progress, 0, share)
            moved = self._moved(positions, subspace.reduce, share * work, random, first)
            moved = moved._replace(rows=subspace.restore(moved.rows))
            # The function may depend most on directions in which the rows vary little.
            start = min(start, moved, key=lambda each: self._squared_error(each, random))
        positions, rest = Positions(start, X, threads), part_of(progress, share, 1)
        moved = self._moved(positions, np.asarray, (1 - share) * work, random, rest)
        return self._refit(moved, random)

    def _moved(
        self,
        positions: Positions,
        reduce: Callable[[Floats], Floats],
        work: float,
        random: np.random.Generator,
        progress: Progress,
    ) -> Centres:
        start, threads = positions.start, self._threads
        count, width = start.rows.shape
        row_cost = count * (count / 2 + self._entry_cost(width / self._checks.X.shape[1]))
        most = max(min(work / row_cost / _USUAL_PROJECTIONS, _MAX_PROJECTED_ROWS), 10 * count)
        some = self._examples.sample(min(max(4 * positions.size, 2000), most), random)
        steps = min(int(work / row_cost / len(some.weights)), _MAX_PROJECTIONS)
        if steps < _LEAST_PROJECTIONS:
            return start
        some, checks = (each._replace(X=reduce(each.X)) for each in (some, self._checks))
        ridge = LeastSquares(start, some, threads).best(checks)[1]
        return project(positions, some, checks, ridge, steps, progress, threads)

    def _squared_error(self, centres: Centres, random: np.random.Generator) -> float:
        return self._refit(centres, random).squared_error(self._checks, self._threads)

    def _ranking_error(self, fit: Fit) -> float:
        return self._focus.ranking_error(fit(self._checks.X, self._threads), self._checks)
