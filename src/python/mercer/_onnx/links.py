"""The links, which turn a function's values into a model's outputs."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mercer._estimators.links import Highest, Inliers, Quantiles, Softmax, Targets
from mercer._estimators.svm.imported import reordered_pairs
from mercer._estimators.svm.one_vs_one import OneVsOne, Votes
from mercer._onnx.control import any_of, repeat
from mercer._onnx.elementary import grouped_sums, softmax
from mercer._onnx.graph import Tensor, hstack
from mercer._support.arrays import Floats

DEFAULT_LEVEL = 0.9

# These are the values of src/cpp/loops/calibration.cpp.
_MIN_PROBABILITY, _COUPLING_TOLERANCE, _LEAST_ROUNDS = 1e-7, 0.005, 100

Outputs: TypeAlias = dict[str, Callable[[], Tensor]]


class Answers(NamedTuple):
    """The outputs that a model can give, each of which is built only if it is wanted.

    The first is that of `predict`. With `classes`, "label" holds places among them.
    """

    outputs: Outputs
    classes: NDArray[Any] | None = None


def flattened(values: Tensor, is_flat: bool) -> Tensor:
    return values.take(0, 1) if is_flat else values


def in_units(link: Targets, values: Tensor) -> Tensor:
    values = (values + link.offset / link.scale) * link.scale
    return values if link.floor == -np.inf else values.at_least(link.floor)


def _targets(link: Targets, values: Tensor, level: float | None) -> Answers:
    return Answers({"prediction": lambda: flattened(in_units(link, values), link.is_flat)})


def _quantiles(link: Quantiles, values: Tensor, level: float | None) -> Answers:
    ordered = values.graph.node("TopK", values, [values.width], outputs=2, largest=0)[0]
    columns = in_units(link, ordered.take(link.ranks, 1))
    outputs: Outputs = {"prediction": lambda: flattened(columns, link.is_flat)}
    try:
        ends = link.ends(level or DEFAULT_LEVEL)
    except ValueError:
        if level is None:  # Nobody has asked for an interval.
            return Answers(outputs)
        raise
    return Answers(outputs | {"interval": lambda: columns.take(ends, 1)})


def _inliers(link: Inliers, values: Tensor, level: float | None) -> Answers:
    scores = values.take(0, 1)
    return Answers({"label": lambda: (scores < 0).choose(-1, 1), "decision": lambda: scores})


def _highest(link: Highest, values: Tensor, level: float | None) -> Answers:
    both = hstack([values.for_each_row(0.0), values]) if values.width == 1 else values
    outputs: Outputs = {"label": both.argmax}
    if isinstance(link, Softmax):
        outputs["probabilities"] = lambda: softmax(both)
    outputs["decision"] = lambda: flattened(values, values.width == 1)
    return Answers(outputs, link.classes)


def _votes(link: Votes, values: Tensor, level: float | None) -> Answers:
    pairs, count = link.pairs, link.pairs.class_count
    if count == 1:  # A LIBSVM file may have a single class.
        ones = values.for_each_row(1.0)
        return Answers({"label": ones.argmax}, link.classes)
    order = getattr(pairs, "order", np.arange(count))  # that of a LIBSVM file's labels
    numbers, signs = reordered_pairs(order)
    reordered = values.take(numbers, 1) * signs

    @cache
    def probabilities() -> Tensor:
        if count == 2:
            first = _sigmoid(values, -pairs.slopes, pairs.offsets)
            return hstack([first, 1 - first])
        wins = _sigmoid(reordered, pairs.slopes[numbers], pairs.offsets[numbers] * signs)
        return _couple(wins, count).take(np.argsort(order), 1)

    def label() -> Tensor:
        if link.is_by_probability:
            places = probabilities().take(order, 1).argmax()
        elif count == 2:  # A tie goes to the second class in this order.
            places = (~(reordered.take(0, 1) < 0)).astype(np.int64)
        elif pairs.break_ties:
            return _scores(pairs, values).argmax()
        else:
            places = _tally((reordered > 0).astype(np.float64), count).argmax()
        return places.like(order).take(places)

    outputs: Outputs = {"label": label}
    if len(pairs.slopes):
        outputs["probabilities"] = probabilities
    is_plain = count == 2 or link.is_by_pair
    outputs["decision"] = (
        partial(flattened, values, count == 2) if is_plain else partial(_scores, pairs, values)
    )
    return Answers(outputs, link.classes)


def _tally(to_first: Tensor, count: int, total: float = 1) -> Tensor:
    """Add up each class's share of its pairs. A pair's two shares add up to `total`."""
    sides = np.concatenate(np.triu_indices(count, 1))
    return grouped_sums(hstack([to_first, total - to_first]), sides, count)


def _scores(pairs: OneVsOne, values: Tensor) -> Tensor:
    votes = _tally((values > 0).astype(np.float64), pairs.class_count)
    margins = _tally(values, pairs.class_count, 0)
    return votes + margins / (3 * (abs(margins) + 1))


def _sigmoid(values: Tensor, slopes: Floats, offsets: Floats) -> Tensor:
    chances = 1 / (1 + (values * slopes + offsets).exp())
    return chances.at_least(_MIN_PROBABILITY).at_most(1 - _MIN_PROBABILITY)


def _couple(wins: Tensor, count: int) -> Tensor:
    """Take the very steps of LIBSVM's pairwise coupling, which stops well short of its limit."""
    first, second = np.triu_indices(count, 1)
    cells = np.diag(np.arange(count))
    cells[first, second] = cells[second, first] = count + np.arange(len(first))
    diagonal = grouped_sums(hstack([1 - wins, wins]) ** 2, np.append(first, second), count)
    Q = hstack([diagonal, wins * (wins - 1)]).take(cells, 1)

    def sweep(_: Tensor, p: Tensor) -> list[Tensor]:
        slopes = (Q * p.unsqueeze(1)).sum(2).take(0, 2)
        value = (p * slopes).sum()
        is_open = ~(abs(slopes - value).max() < _COUPLING_TOLERANCE / count)

        def update(each: Tensor, p: Tensor, slopes: Tensor, value: Tensor) -> list[Tensor]:
            slope, own = (x.take(each.unsqueeze(0), 1) for x in (slopes, diagonal))
            step = is_open.choose((value - slope) / own, 0)
            shrink, unit = 1 / (1 + step), each.equals(np.arange(count)).astype(np.float64)
            return [
                (p + step * unit) * shrink,
                (slopes + step * Q.take(each, 1)) * shrink,
                (value + step * (slope + value)) * shrink * shrink,
            ]

        return [any_of(is_open), repeat(count, [p, slopes, value], update)[0]]

    uniform = wins.for_each_row(np.full(count, 1 / count))
    return repeat(max(_LEAST_ROUNDS, count), [uniform], sweep, may_stop=True)[0]


LINKS: dict[type, Callable[[Any, Tensor, float | None], Answers]] = {
    Highest: _highest,
    Inliers: _inliers,
    Quantiles: _quantiles,
    Targets: _targets,
    Votes: _votes,
}
