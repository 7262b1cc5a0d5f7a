"""What the Auto models add to their function and link: the encoder, copies and intervals."""

import numpy as np

from mercer._engine.program import Leaf
from mercer._onnx.columns import Table
from mercer._onnx.control import by_rows
from mercer._onnx.elementary import softmax
from mercer._onnx.features import similarities
from mercer._onnx.functions import function_values
from mercer._onnx.graph import Tensor, hstack
from mercer._onnx.links import DEFAULT_LEVEL, Answers, in_units
from mercer._onnx.tables import encode_table
from mercer._tables.auto.base import LARGEST_CELL
from mercer._tables.auto.copies import Copies
from mercer._tables.auto.models import AutoClassifier, AutoRegressor
from mercer._tables.table_encoder import TableEncoder
from mercer.kernels._programs import ProgramKernel

_SQUARED_DISTANCE = ProgramKernel([Leaf("squared_l2", "power")])

# A runtime's sine of half a turn is not exactly NumPy's, so equal rows may be this far apart.
_SAME_ROW = 1e-12


def encoded_rows(encoder: TableEncoder, table: Table) -> Tensor:
    X = encode_table(encoder, table).at_least(-LARGEST_CELL).at_most(LARGEST_CELL)
    return X.astype(np.float32).astype(np.float64)


def _find(copies: Copies, X: Tensor) -> tuple[Tensor, Tensor]:
    """Return whether each row is among the copies, as a column, and its place there."""

    def search(rows: Tensor) -> Tensor:
        nearness = -similarities(_SQUARED_DISTANCE, copies.X, rows)
        places = nearness.argmax()
        return (nearness.max().take(0, 1) > -(_SAME_ROW**2)).choose(places, -1)

    places = by_rows(search, X)
    return (places > -1).unsqueeze(1), places


def classify(model: AutoClassifier, table: Table, level: float | None) -> Answers:
    X = encoded_rows(model.encoder_, table)
    chances = softmax(function_values(model._function(), X))
    if (copies := model._copies) is not None:
        is_copy, places = _find(copies, X)
        votes, means = (
            X.like(each).take(places) for each in (copies.counts[:, None], copies.means)
        )
        chances = is_copy.choose((chances + votes * means) / (votes + 1), chances)
    return Answers({"label": chances.argmax, "probabilities": lambda: chances}, model.classes_)


def regress(model: AutoRegressor, table: Table, level: float | None) -> Answers:
    X, link, ratios = encoded_rows(model.encoder_, table), model._link(), model._ratios
    scores = function_values(model._function(), X)
    middle = in_units(link, scores)
    if (copies := model._copies) is not None:
        is_copy, places = _find(copies, X)
        middle = is_copy.choose(X.like(copies.means).take(places), middle)

    def interval() -> Tensor:
        bins = (scores > np.append(ratios.edges, np.inf)).astype(np.float64).sum()
        roots = function_values(model._error_roots, hstack([X, bins])).at_least(ratios.least_root)
        ends = in_units(link, scores + roots**2 * ratios.ends(level or DEFAULT_LEVEL))
        return hstack([ends.take([0], 1).at_most(middle), ends.take([1], 1).at_least(middle)])

    return Answers({"prediction": lambda: middle.take(0, 1), "interval": interval})
