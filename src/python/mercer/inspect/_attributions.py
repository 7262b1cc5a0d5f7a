"""Split each prediction over the input columns, by interventional Shapley values."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray
from sklearn.utils import check_random_state

from mercer._engine.program import leaves_of
from mercer._engine.transforms import Projection, Selection
from mercer._estimators.base import RandomStateLike
from mercer._estimators.expansion import Expansion, Function
from mercer._estimators.tasks import kernel_of
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    check_rows,
    column_names,
    frame_columns,
    is_frame,
    take_rows,
)
from mercer._support.memory import require_room
from mercer._support.parameters import check_choice, check_integer
from mercer._support.progress import Progress, progress_bar
from mercer.inspect._coalitions import Game, by_enumeration, by_permutations, draw_orders
from mercer.inspect._function_slopes import function_backward, plain_function
from mercer.inspect._product_form import terms_of
from mercer.inspect._product_values import add_values
from mercer.inspect._response import Response
from mercer.inspect._steps import as_table, inputs_of, separable_part
from mercer.kernels import Linear

PRODUCT, ENUMERATION, PERMUTATION = "exact-product", "exact-enumeration", "permutation"

# All coalitions are tried for up to this many columns: by default, and on request.
_FEW_COLUMNS, _MAX_ENUMERATED = 10, 20
# A standard error needs two pairs of orders for each background row.
_LEAST_PAIRS = 2


@dataclass(frozen=True, eq=False, repr=False)
class Attributions(NDArrayOperatorsMixin):
    """The result of `attributions`. It behaves like its array `values`.

    `values.sum(axis=1) + base_value` equals `predictions`.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_targets)
        Each column's part of each row's output.
    standard_errors : ndarray
        The standard error of each value. They are 0 if the method is exact.
    base_value : float or ndarray of shape (n_targets,)
        The mean output of the background rows.
    predictions : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The output of each row.
    output : {"prediction", "decision", "probability"}
        Which output is explained.
    method : {"exact-product", "exact-enumeration", "permutation"}
        How the values were computed.
    feature_names : list of str
        The names of the columns, or "x0", "x1" and so on.
    targets : list or None
        The class, pair of classes, quantile or target number of each place on the last axis. It is
        None if there is no such axis.
    data : array, sparse matrix or data frame
        The rows that are explained.
    """

    values: Floats
    standard_errors: Floats
    base_value: Floats | float
    predictions: Floats
    output: str
    method: str
    feature_names: list[str]
    targets: Sequence[Any] | None
    data: MatrixLike

    @property
    def is_exact(self) -> bool:
        """Whether the values are exact, and not estimated from samples."""
        return self.method != PERMUTATION

    @property
    def importances(self) -> Floats:
        """Each column's mean absolute value, over the rows and any targets."""
        return np.asarray(np.abs(np.atleast_3d(self.values)).mean(axis=(0, 2)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, Attributions) for each in options.get("out", ())):
            return NotImplemented  # The values would no longer add up.
        plain = (each.values if isinstance(each, Attributions) else each for each in inputs)
        return getattr(ufunc, method)(*plain, **options)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __getitem__(self, key: Any) -> Any:
        return self.values[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'Attributions' object has no attribute {name!r}")
        return getattr(self.values, name)

    def __repr__(self) -> str:
        return f"Attributions of the {self.output}, by the method {self.method}:\n{self.values}"


def attributions(
    model: Any,
    X: MatrixLike,
    background: MatrixLike,
    *,
    output: str = "auto",
    method: str = "auto",
    n_permutations: int = 256,
    random_state: RandomStateLike = 0,
    verbose: bool = False,
) -> Attributions:
    """Split each row's prediction into a part for each input column.

    The parts are Shapley values. They add up to the prediction less the background's mean. A column
    is one part, however it is encoded, and a column that is left out takes the background's values.

    Parameters
    ----------
    model : estimator
        A fitted model, or a pipeline or a search that ends in one.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The rows to explain, as `predict` takes them.
    background : array-like, sparse matrix or data frame of shape (n_background, n_columns)
        The rows to compare them with, such as 100 training rows. The time grows with their number.
    output : {"auto", "prediction", "decision", "probability"}, default="auto"
        Whether to explain `predict`, `decision_function` or `predict_proba`. "auto" takes a
        regressor's prediction, and a classifier's decision values if it has that method.
    method : {"auto", "exact", "permutation"}, default="auto"
        "auto" is exact for sums of product kernels and linear kernels, and for any model of up to
        10 columns. Otherwise it samples permutations. "exact" takes any model of up to 20 columns.
    n_permutations : int, default=256
        How many orders of the columns are sampled for each row. It is rounded up so that all
        background rows get the same even number of them, which is at least 4.
    random_state : int, RandomState or None, default=0
        The seed of those orders.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    Attributions
        It behaves like an array of shape (n_rows, n_columns). That has a last axis too if the
        explained method returns several columns.
    """
    response = Response(model, output, X=X, background=background)
    random = check_random_state(random_state)
    check_choice("method", method, ("auto", "exact", "permutation"))
    check_integer("n_permutations", n_permutations, at_least=1)
    X = as_table(X)
    game, sources, sides = _game(response, X, as_table(background))
    width = max(X.shape[1], sources.max(initial=0) + 1)
    shape = X.shape[0], width, game.at_rows.shape[1]
    require_room((2, *shape), 8, "The attributions", "Explain fewer rows at a time.")
    values, errors = np.zeros(shape), np.zeros(shape)
    with progress_bar("attributions", verbose) as progress:
        sides = None if method == "permutation" else sides
        if sides and _by_products(values, response, sources, *sides, progress):
            method = PRODUCT
        else:
            method = _choose_method(method, len(game.players))
            pairs = max(math.ceil(n_permutations / 2 / len(game.at_background)), _LEAST_PAIRS)
            orders = draw_orders(game, pairs, random) if method == PERMUTATION else None
            _by_coalitions(values, errors, game, orders, progress)

    targets = response.targets(shape[2])
    last = 0 if targets is None else slice(None)
    base = game.at_background.mean(axis=0)
    return Attributions(
        values[..., last],
        errors[..., last],
        float(base[0]) if targets is None else base,
        game.at_rows[:, last],
        response.output,
        method,
        _names(model, X, width),
        targets,
        X,
    )


def _game(
    response: Response, X: MatrixLike, background: MatrixLike
) -> tuple[Game, Indices, tuple[Rows, Rows] | None]:
    """Return the game and its features' columns, with its rows if the function reads them."""
    steps = response.steps
    count, sources, own = separable_part(steps, X)
    try:
        others = inputs_of(steps[:count], background)[-1]
        checked = response.checked(inputs_of(steps[count:], others)[-1])
    except ValueError as error:
        raise ValueError(f"The model does not take the background. {error}") from error
    if count == len(steps) and len(checked.shape) == 2:  # A series may have joined its columns.
        own = response.checked(own)
        sources = sources if steps else np.arange(own.shape[1])
        # An Auto model that uses no column still has one feature.
        sources = np.pad(sources, (0, own.shape[1] - len(sources)))
        game = Game(response, own, _like(own, checked), sources)
        return game, sources, (own, checked)

    def respond(rows: Rows) -> Floats:
        with warnings.catch_warnings(action="ignore"):  # X has already given any warning.
            return response(response.checked(inputs_of(steps[count:], rows)[-1]))

    return Game(respond, own, _like(own, others), sources), sources, None


def _like(X: Rows, background: Rows) -> Rows:
    """Return the background with the columns of X, so that their cells can be mixed."""
    names, theirs = column_names(X), column_names(background)
    if names and theirs and names != theirs and set(names) <= set(theirs):
        return frame_columns(background, [theirs.index(name) for name in names])
    is_same_kind = type(X) is type(background) or not (is_frame(X) or is_frame(background))
    if names != theirs or not is_same_kind or X.shape[1] != background.shape[1]:
        raise ValueError("The background must be the same kind of table as X, with its columns.")
    return background


def _by_coalitions(
    values: Floats, errors: Floats, game: Game, orders: Indices | None, progress: Progress
) -> None:
    """Fill in the values from these orders of the players, or without any from all coalitions."""
    for row in range(len(values) if len(game.players) else 0):
        place = row, game.players
        if orders is None:
            values[place] = by_enumeration(game, row)
        else:
            values[place], errors[place] = by_permutations(game, row, orders)
        progress((row + 1) / len(values))


def _by_products(
    total: Floats,
    response: Response,
    sources: Indices,
    X: Rows,
    background: Rows,
    progress: Progress,
) -> bool:
    """Fill in the exact values and return True, if the kernel and the link allow it."""
    if response.scale is None or is_frame(X) or X.dtype.kind not in "biuf":
        return False
    X, background = check_rows(X, "X"), check_rows(background, "background")
    function = _as_expansion(response, X, total.shape[2])
    if function is None or not function.kernel._program():
        return False
    if (terms := terms_of(function.kernel._steps() or [], sources)) is None:
        return False
    add_values(total, function, terms, sources, X, background, response.threads, progress)
    total *= response.scale
    return True


def _as_expansion(response: Response, X: Rows, outputs: int) -> Expansion | None:
    function: Function = plain_function(response.function, response.estimator)
    if isinstance(function, Expansion):
        return function
    # A linear model that was solved on its features has one centre for each output: its weights.
    kernel = kernel_of(response.estimator)
    if kernel is None or not kernel._is_linear():
        return None
    for leaf in leaves_of(kernel._steps()):
        is_linear = all(isinstance(each, Selection | Projection) for each in leaf.space.transforms)
        if leaf.space.unit_rows or not is_linear:
            return None
    anywhere, each = take_rows(X, np.zeros(outputs, np.int64)), np.eye(outputs)
    weights = function_backward(function, anywhere, each, response.threads)
    return Expansion(Linear(), weights, np.arange(outputs), each, np.zeros(outputs))


def _choose_method(asked: str, players: int) -> str:
    if asked == "exact" and players > _MAX_ENUMERATED:
        raise ValueError(
            f"The exact values of this model need all 2^{players:,} coalitions of its {players:,} "
            f'columns, and the limit is {_MAX_ENUMERATED} columns. Set method to "auto".'
        )
    is_exact = asked == "exact" or (asked == "auto" and players <= _FEW_COLUMNS)
    return ENUMERATION if is_exact else PERMUTATION


def _names(model: Any, X: MatrixLike, width: int) -> list[str]:
    names = column_names(X) or list(getattr(model, "feature_names_in_", []))
    return list(map(str, names)) if len(names) == width else [f"x{at}" for at in range(width)]
