"""The points that a search has scored, the ones worth scoring next, and its table of results."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from mercer._estimators.search.grids import Axis, Grid
from mercer._support.arrays import Floats

# A value for each axis.
Point: TypeAlias = tuple[float, ...]

# Scores that differ by less than this share differ by rounding, and are tied.
_TIED = 1e-12
# A gain is slight below this share of the distance from the median score to the best.
_SLIGHT_GAIN = 0.01
MAX_STEPS = 12


class Exploration:
    """Higher scores are better, and a point has one for each fold."""

    def __init__(self, axes: Mapping[str, Axis]) -> None:
        self.axes = dict(sorted(axes.items()))
        self.grid: Grid = {name: axis.values for name, axis in self.axes.items()}
        self.scores: dict[Point, Floats] = {}
        self.visited: set[Point] = set()  # also those that were given up

    def grid_at(self, point: Point) -> Grid:
        return {name: [value] for name, value in zip(self.axes, point, strict=True)}

    def points(self, grid: Grid) -> list[Point]:
        return list(product(*(grid[name] for name in self.axes)))

    def add(self, grid: Grid, scores: Sequence[Floats | None]) -> None:
        """Record the scores of the grid's points, with `None` for one that was given up."""
        for point, folds in zip(self.points(grid), scores, strict=True):
            self.visited.add(point)
            if folds is not None:
                self.scores[point] = folds

    def best(self) -> Point:
        points = self._in_order()
        return points[_ranks(self._means(points)).argmin()]

    def follow(self, score: Callable[[Grid], object]) -> None:
        """Go past the edges of automatic axes while that helps. `score` calls `add`."""
        for _ in range(MAX_STEPS):
            if (step := next(self._steps(), None)) is None:
                return
            # A good region is often a diagonal ridge, so the other parameters may move a step too.
            name, point = step
            grid = dict(self.grid_at(point))
            for at, (other, axis) in enumerate(self.axes.items()):
                if other != name:
                    near = {axis.after(point[at], -1), point[at], axis.after(point[at], 1)}
                    grid[other] = sorted({each[at] for each in self.scores} & near)
            score(grid)

    def next_to_best(self, others: Sequence[Point]) -> tuple[Point, int] | None:
        """Return the unvisited point nearest to the best, and how many steps away it is.

        It is on the grid, among `others`, or past an edge that is worth following.
        """
        best, axes = self.best(), self.axes.values()

        def order(point: Point) -> tuple[int, list[int]]:
            moves = [
                axis.place(start) - axis.place(end)
                for axis, start, end in zip(axes, best, point, strict=True)
            ]
            # An untuned model is more often too smooth than too rough, so larger values go first.
            # No move at all is hardly another point.
            return sum(map(abs, moves)) or 3, moves

        beyond = [point for _, point in self._steps()]
        left = {*self.points(self.grid), *others, *beyond} - self.visited
        nearest = min(sorted(left), key=order, default=None)
        return None if nearest is None else (nearest, order(nearest)[0])

    def results(self) -> dict[str, Any]:
        """Return the keys of `GridSearchCV.cv_results_`, but for times."""
        points = self._in_order()
        scores = np.array([self.scores[point] for point in points])
        columns = dict(zip(self.axes, np.array(points).T, strict=True))
        return {
            "params": [dict(zip(self.axes, point, strict=True)) for point in points],
            **{f"param_{name}": column.copy() for name, column in columns.items()},
            **{f"split{fold}_test_score": column for fold, column in enumerate(scores.T)},
            "mean_test_score": scores.mean(axis=1),
            "std_test_score": scores.std(axis=1),
            "rank_test_score": _ranks(scores.mean(axis=1)),
        }

    def require_a_score(self) -> None:
        if np.isnan(self._means(list(self.scores))).all():
            raise ValueError("The score is NaN at every point of the grid. Check scoring and cv.")

    def warn_if_on_edge(self) -> None:
        """Warn at the edge of three or more listed values, unless a point inside ties."""

        def edges(point: Point) -> list[str]:
            return [
                f"{name}={value:g} is the {'largest' if is_top else 'smallest'} tried"
                for (name, axis), value in zip(self.axes.items(), point, strict=True)
                if not axis.is_automatic and len(axis.ladder) > 2
                if (is_top := value == axis.ladder[-1])
                or (value == axis.ladder[0] and name != "epsilon")
            ]

        points = self._in_order()
        best = [points[at] for at in np.flatnonzero(_ranks(self._means(points)) == 1)]
        if all(map(edges, best)):
            warnings.warn(
                f"The best point is on the edge of the grid: {', and '.join(edges(best[0]))}. "
                "A wider grid may do better.",
                stacklevel=2,
            )

    def _means(self, points: Sequence[Point]) -> Floats:
        means: Floats = np.array([self.scores[point] for point in points]).mean(axis=1)
        return means

    def _in_order(self) -> list[Point]:
        """As in `ParameterGrid`: automatic values rise, and listed ones keep their order."""
        if self.scores.keys() == set(whole := self.points(self.grid)):
            return whole
        ranks = [
            {} if axis.is_automatic else {value: at for at, value in enumerate(axis.values)}
            for axis in self.axes.values()
        ]
        return sorted(
            self.scores,
            key=lambda point: [rank.get(x, x) for rank, x in zip(ranks, point, strict=True)],
        )

    def _steps(self) -> Iterator[tuple[str, Point]]:
        """The unvisited neighbours of the best point, along each axis where its value is best."""
        best = self.best()
        for at, (name, axis) in enumerate(self.axes.items()):
            for value in (axis.after(best[at], 1), axis.after(best[at], -1)):
                if axis.is_automatic and value is not None:
                    point = (*best[:at], value, *best[at + 1 :])
                    if point not in self.visited and self._stands_out(best, at):
                        yield name, point

    def _stands_out(self, best: Point, at: int) -> bool:
        """Whether no point with another value on this axis comes within chance of the best."""
        rivals = [point for point in self.scores if point[at] != best[at]]
        means = self._means(rivals) if rivals else np.empty(0)
        if not np.isfinite(means).any():
            return False
        top = float(self.scores[best].mean())
        gains = self.scores[best] - self.scores[rivals[np.nanargmax(means)]]
        with np.errstate(invalid="ignore"):
            chance = gains.std() / math.sqrt(max(len(gains) - 1, 1))
        slight = _SLIGHT_GAIN * (top - np.median(means[np.isfinite(means)]))
        return bool(gains.mean() > max(chance, slight, _TIED * abs(top)))


def _ranks(means: Floats) -> np.ndarray[Any, np.dtype[np.int32]]:
    tie = _TIED * (np.abs(means[np.isfinite(means)].max(initial=-np.inf)) or 1)
    ranked = np.where(np.isnan(means), -np.inf, means)
    better = len(means) - np.searchsorted(
        np.sort(ranked), ranked + (tie if math.isfinite(tie) else 0), side="right"
    )
    return (better + 1).astype(np.int32)


def follow_errors(
    axis: Axis, errors_at: Callable[[list[float]], Floats], least_gain: float, floor: float = 0
) -> None:
    """Call `errors_at` with the axis's values, then past an edge while that lowers the error.

    It returns a row for each value and a column for each choice that is to be made. A step must
    lower one by the share `least_gain`. No automatic value is below `floor`.
    """
    values = axis.values
    if axis.is_automatic:
        values = [value for value in values if value >= floor] or [axis.after(floor, 1) or floor]
    errors = dict(zip(values, errors_at(values), strict=True))
    for direction in (-1, 1) if axis.is_automatic else ():
        for _ in range(MAX_STEPS):
            *inside, edge = sorted(errors, reverse=direction < 0)
            value = axis.after(edge, direction)
            if value is None or value < floor:
                break
            rest = np.fmin.reduce([errors[each] for each in inside], initial=np.inf)
            if not (errors[edge] < (1 - least_gain) * rest).any():
                break
            [errors[value]] = errors_at([value])
