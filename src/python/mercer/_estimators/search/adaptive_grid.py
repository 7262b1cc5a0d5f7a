"""A grid of parameters that grows past its edges while the score improves."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from mercer._estimators.search.grids import Axis, Grid
from mercer._support.arrays import Floats
from mercer._support.warnings import warn

# A point has a value for each axis.
Point: TypeAlias = tuple[float, ...]

# Scores that differ by less than this fraction differ by rounding, and are tied.
_TIED = 1e-12
# A gain is ignored if it is below this fraction of the best score's lead over the median.
_MIN_GAIN = 0.01
_MAX_EXTENSIONS = 12


class AdaptiveGrid:
    """A record of the points that a search has scored, which chooses those to score next.

    A point has a score for each fold, and higher scores are better. The axes are sorted by name.
    """

    def __init__(self, axes: Mapping[str, Axis]) -> None:
        self.axes = dict(sorted(axes.items()))
        self.grid: Grid = {name: axis.values for name, axis in self.axes.items()}
        self.scores: dict[Point, Floats] = {}
        self.visited: set[Point] = set()  # includes the points that were abandoned

    def grid_at(self, point: Point) -> Grid:
        return {name: [value] for name, value in zip(self.axes, point, strict=True)}

    def points(self, grid: Grid) -> list[Point]:
        return list(product(*(grid[name] for name in self.axes)))

    def add(self, grid: Grid, scores: Sequence[Floats | None]) -> None:
        """Record the scores of the grid's points, with `None` for one that was abandoned."""
        for point, folds in zip(self.points(grid), scores, strict=True):
            self.visited.add(point)
            if folds is not None:
                self.scores[point] = folds

    def best(self) -> Point:
        points = self._in_order()
        return points[_ranks(self._means(points)).argmin()]

    def extend(self, score: Callable[[Grid], object]) -> None:
        """Go past the edges of automatic axes while that helps. `score` must call `add`."""
        for _ in range(_MAX_EXTENSIONS):
            if (step := next(self._promising_neighbours(), None)) is None:
                return
            # A good region is often a diagonal ridge, so the other parameters may move a step too.
            name, point = step
            grid = dict(self.grid_at(point))
            for at, (other, axis) in enumerate(self.axes.items()):
                if other != name:
                    near = {axis.neighbour(point[at], -1), point[at], axis.neighbour(point[at], 1)}
                    grid[other] = sorted({each[at] for each in self.scores} & near)
            score(grid)

    def next_to_best(self, others: Sequence[Point]) -> tuple[Point, int] | None:
        """Return the unvisited point nearest to the best, and how many steps away it is.

        It is on the grid, among `others`, or past an edge that is worth crossing.
        """
        best, axes = self.best(), self.axes.values()

        def order(point: Point) -> tuple[int, list[int]]:
            moves = [
                axis.nearest_index(start) - axis.nearest_index(end)
                for axis, start, end in zip(axes, best, point, strict=True)
            ]
            # An untuned model is more often too smooth than too rough, so larger values go first.
            # A point that rounds to the same grid position adds little, so it goes late.
            return sum(map(abs, moves)) or 3, moves

        beyond = [point for _, point in self._promising_neighbours()]
        left = {*self.points(self.grid), *others, *beyond} - self.visited
        nearest = min(sorted(left), key=order, default=None)
        return None if nearest is None else (nearest, order(nearest)[0])

    def results(self, params_at: Callable[[Point], dict[str, Any]]) -> dict[str, Any]:
        """Return a table like `GridSearchCV.cv_results_`, without the times."""
        points = self._in_order()
        scores = np.array([self.scores[point] for point in points])
        params = [params_at(point) for point in points]
        names = dict.fromkeys(name for each in params for name in each)
        return {
            "params": params,
            **{f"param_{name}": _column([each.get(name) for each in params]) for name in names},
            **{f"split{fold}_test_score": column for fold, column in enumerate(scores.T)},
            "mean_test_score": scores.mean(axis=1),
            "std_test_score": scores.std(axis=1),
            "rank_test_score": _ranks(scores.mean(axis=1)),
        }

    def require_a_score(self) -> None:
        if np.isnan(self._means(list(self.scores))).all():
            raise ValueError("The score is NaN at every point of the grid. Check scoring and cv.")

    def warn_if_on_edge(self) -> None:
        """Warn if the best point ends a list of three or more values, and no inner point ties."""

        def edges(point: Point) -> list[str]:
            return [
                f"{name}={value:g} is the {'largest' if is_top else 'smallest'} tried"
                for (name, axis), value in zip(self.axes.items(), point, strict=True)
                if not axis.is_automatic and len(axis.candidates) > 2
                if (is_top := value == axis.candidates[-1])
                or (value == axis.candidates[0] and name != "epsilon")
            ]

        points = self._in_order()
        best = [points[at] for at in np.flatnonzero(_ranks(self._means(points)) == 1)]
        if all(map(edges, best)):
            warn(
                f"The best point is on the edge of the grid: {', and '.join(edges(best[0]))}. "
                "A wider grid may do better."
            )

    def _means(self, points: Sequence[Point]) -> Floats:
        means: Floats = np.array([self.scores[point] for point in points]).mean(axis=1)
        return means

    def _in_order(self) -> list[Point]:
        """Return the scored points. Automatic values rise, and listed ones keep their order."""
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

    def _promising_neighbours(self) -> Iterator[tuple[str, Point]]:
        """Yield the best point's unvisited neighbours on each axis where it clearly wins."""
        best = self.best()
        for at, (name, axis) in enumerate(self.axes.items()):
            for value in (axis.neighbour(best[at], 1), axis.neighbour(best[at], -1)):
                if axis.is_automatic and value is not None:
                    point = (*best[:at], value, *best[at + 1 :])
                    if point not in self.visited and self._clearly_wins(best, at):
                        yield name, point

    def _clearly_wins(self, best: Point, at: int) -> bool:
        """Return whether it beats all other values on this axis by more than a standard error."""
        rivals = [point for point in self.scores if point[at] != best[at]]
        means = self._means(rivals) if rivals else np.empty(0)
        if not np.isfinite(means).any():
            return False
        top = float(self.scores[best].mean())
        gains = self.scores[best] - self.scores[rivals[np.nanargmax(means)]]
        with np.errstate(invalid="ignore"):
            standard_error = gains.std() / math.sqrt(max(len(gains) - 1, 1))
        least = _MIN_GAIN * (top - np.median(means[np.isfinite(means)]))
        return bool(gains.mean() > max(standard_error, least, _TIED * abs(top)))


def _column(values: list[Any]) -> Any:
    """Return numbers as an array, with NaN for None. Other values stay a list."""
    is_numeric = all(isinstance(value, Real | None) for value in values)
    return np.array(values, np.float64) if is_numeric else values


def _ranks(means: Floats) -> np.ndarray[Any, np.dtype[np.int32]]:
    tie = _TIED * (np.abs(means[np.isfinite(means)].max(initial=-np.inf)) or 1)
    ranked = np.where(np.isnan(means), -np.inf, means)
    better = len(means) - np.searchsorted(
        np.sort(ranked), ranked + (tie if math.isfinite(tie) else 0), side="right"
    )
    return (better + 1).astype(np.int32)


def search_axis(
    axis: Axis, errors_at: Callable[[list[float]], Floats], least_gain: float, floor: float = 0
) -> None:
    """Call `errors_at` with the axis's values, then past an edge while that lowers the error.

    `errors_at` returns a row for each value, and a column for each choice that is to be made. A
    step must lower some column by the fraction `least_gain`. No automatic value is below `floor`.
    """
    values = axis.values
    if axis.is_automatic:
        allowed = [value for value in values if value >= floor]
        values = allowed or [axis.neighbour(floor, 1) or floor]
    errors = dict(zip(values, errors_at(values), strict=True))
    for direction in (-1, 1) if axis.is_automatic else ():
        for _ in range(_MAX_EXTENSIONS):
            *inside, edge = sorted(errors, reverse=direction < 0)
            value = axis.neighbour(edge, direction)
            if value is None or value < floor:
                break
            rest = np.fmin.reduce([errors[each] for each in inside], initial=np.inf)
            if not (errors[edge] < (1 - least_gain) * rest).any():
                break
            [errors[value]] = errors_at([value])
