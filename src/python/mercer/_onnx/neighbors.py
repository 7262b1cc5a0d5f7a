"""The vote of the nearest neighbours, as `_estimators/neighbors.py` takes it."""

import numpy as np

from mercer._engine.program import leaves_of
from mercer._estimators.neighbors import KernelNeighborsClassifier, KernelNeighborsRegressor
from mercer._onnx.graph import ExportError, Tensor
from mercer._onnx.links import Answers, flattened
from mercer._onnx.metrics import Pairs
from mercer._onnx.programs import centres_of, kernel_values, self_values, squared_distances
from mercer._solvers.kmeans import ROUNDING
from mercer._support.arrays import take_rows


def classify(model: KernelNeighborsClassifier, X: Tensor) -> Answers:
    votes, rows = _vote(model, X)
    labels, shares = rows.like(model._labels).take(rows), np.zeros(model._class_count())
    chances = X.for_each_row(shares).op("ScatterElements", labels, votes, axis=1, reduction="add")
    return Answers({"label": chances.argmax, "probabilities": lambda: chances}, model.classes_)


def regress(model: KernelNeighborsRegressor, X: Tensor) -> Answers:
    votes, rows = _vote(model, X)
    targets = X.like(model._targets.reshape(len(model._targets), -1))
    means = (votes.unsqueeze(2) * targets.take(rows)).sum().take(0, 1)
    return Answers({"prediction": lambda: flattened(means, model._targets.ndim == 1)})


def _vote(
    model: KernelNeighborsClassifier | KernelNeighborsRegressor, X: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each neighbour's share of the vote, and its number among the training rows."""
    if callable(model.weights):
        raise ExportError(
            "The model cannot be exported, because its weights are a Python function, which an "
            'ONNX file cannot hold. Use weights="uniform" or "distance".'
        )
    index = model._index()
    count = model._check_count(model.n_neighbors, index.capacity)
    kernel = index.metric or index.kernel
    centres = centres_of(X.graph, kernel, take_rows(model._X, index.rows))
    if index.metric:
        [leaf] = leaves_of(kernel._steps())
        scores = Pairs(X, centres).as_rounded(leaf.metric, leaf.space) * leaf.gamma
    else:
        scores = index._offsets - 2 * kernel_values(kernel, X, centres)
    scores, near = X.graph.node("TopK", scores, [min(count, centres.count)], outputs=2, largest=0)
    rows = near.like(index.rows).take(near)
    weights = X.like(model._weights).take(rows)
    places = weights.at_least(1).at_most(count)
    taken = places.op("CumSum", 1) - places
    votes = (count - taken).at_least(0).at_most(places) * weights.at_most(1)
    if model.weights == "distance":
        if index.metric:
            squares = squared_distances(index.kernel, scores).at_least(0)
        else:
            own = self_values(kernel, X, centres)
            rounding = ROUNDING * abs(own + X.like(index._offsets).take(near))
            squares = (scores + own > rounding).choose(scores + own, 0)
        is_zero = squares.equals(0)  # Neighbours at distance zero take all the weight.
        votes *= (
            squares.take([0], 1).equals(0).choose(is_zero.astype(np.float64), 1 / squares.sqrt())
        )
    return votes / votes.sum(), rows
