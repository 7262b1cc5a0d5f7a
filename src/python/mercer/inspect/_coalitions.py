"""Shapley values of any function, from its values on mixed rows.

A *coalition* is a set of players. Its mixed row takes their columns from the explained row, and all
others from a background row. A player that is equal in both rows changes nothing, so it is skipped.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import comb

from mercer._support.arrays import (
    Floats,
    Indices,
    Rows,
    as_dense,
    batches,
    is_frame,
    is_sparse,
    join_rows,
)
from mercer._support.columns import UsedColumns
from mercer._support.memory import require_room

Mask: TypeAlias = NDArray[np.bool_]


class Game:
    """The mixed rows of X and the background. Feature j belongs to the column `sources[j]`."""

    def __init__(
        self, respond: Callable[[Rows], Floats], X: Rows, background: Rows, sources: Indices
    ) -> None:
        self._respond, self._count = respond, X.shape[0]
        self.at_rows, self.at_background = respond(X), respond(background)
        self._table, self._used = _joined(X, background), None
        if is_sparse(self._table):
            self._used = UsedColumns(self._table, always=True)
            self._table = self._used.narrow(self._table)
            sources = self._used.narrow(sources[None])[0]
        varies = np.ones(len(sources), bool)
        if self._is_numeric:
            varies = np.ravel(as_dense(self._table.max(axis=0) != self._table.min(axis=0)))
        self.players: Indices = np.unique(sources[varies])
        # A feature that does not vary may go with any player.
        self._owners = np.searchsorted(self.players, sources) * varies

    @cached_property
    def _background(self) -> Rows:
        shape = len(self.at_background), self._table.shape[1]
        require_room(shape, 8, "The dense background", "Use fewer background rows.")
        return as_dense(self._table[self._count :])

    @property
    def _is_numeric(self) -> bool:
        return not is_frame(self._table) and self._table.dtype.kind in "biuf"

    def differs(self, row: int) -> Mask:
        """Return whether each player may differ between this row and each background row."""
        found = np.full((len(self.at_background), len(self.players)), not self._is_numeric)
        if self._is_numeric:
            others, features = np.nonzero(as_dense(self._table[[row]]) != self._background)
            found[others, self._owners[features]] = True
        return found

    def values(self, row: int, others: Indices, coalitions: Callable[[slice], Mask]) -> Floats:
        """Return the output for a row mixed with each of these background rows."""
        values = np.empty((len(others), self.at_rows.shape[1]))
        for span, some in batches(others, 4 * len(self._owners) + values.shape[1]):
            values[span] = self._respond(self._mixed(row, some, coalitions(span)[:, self._owners]))
        return values

    def _mixed(self, row: int, others: Indices, is_own: Mask) -> Rows:
        if self._is_numeric:
            mixed = np.where(is_own, as_dense(self._table[[row]]), self._background[others])
            return mixed if self._used is None else self._used.widen(sparse.csr_array(mixed))
        picks = np.where(is_own, row, self._count + others[:, None])
        table: Any = self._table
        if not is_frame(table):
            return np.take_along_axis(table, picks, axis=0)
        if isinstance(table, pd.DataFrame):
            cells = {at: table.iloc[:, at].array.take(own) for at, own in enumerate(picks.T)}
            return pd.DataFrame(cells).set_axis(table.columns, axis=1)
        columns = nw.from_native(table, eager_only=True).iter_columns()
        taken = {column.name: column[own] for column, own in zip(columns, picks.T, strict=True)}
        return nw.from_dict(taken, backend=nw.get_native_namespace(table)).to_native()


def _joined(X: Rows, background: Rows) -> Rows:
    """Unlike pandas, polars and Arrow do not join whole numbers and fractions by themselves."""
    if is_frame(X) and not isinstance(X, pd.DataFrame):
        frames: list[Any] = [nw.from_native(each, eager_only=True) for each in (X, background)]
        ours, theirs = (each.schema for each in frames)
        casts = [
            nw.col(name).cast(nw.Float64)
            for name, kind in ours.items()
            if kind != theirs[name] and (kind.is_numeric() or theirs[name].is_numeric())
        ]
        if casts:
            X, background = (each.with_columns(casts).to_native() for each in frames)
    return join_rows(X, background)


def by_enumeration(game: Game, row: int) -> Floats:
    """Return the exact values, with a row for each player, from all coalitions."""
    count = len(game.players)
    codes, bits = np.arange(2**count), 1 << np.arange(count)
    masks: Indices = (game.differs(row) * bits).sum(axis=1)
    # The output of each coalition, less that of the background row, summed over the background.
    gains = np.zeros((len(codes), game.at_rows.shape[1]))
    for span, some in batches(masks, 2 * gains.size):
        others, needed = np.nonzero((codes & ~some[:, None] == 0) & (codes > 0))
        table = np.zeros((len(some), *gains.shape))
        mixed = game.values(row, span.start + others, partial(_members, needed, bits))
        table[others, needed] = mixed - game.at_background[span][others]
        gains += table[np.arange(len(some))[:, None], codes & some[:, None]].sum(axis=0)
    values = np.empty((count, gains.shape[1]))
    for player, bit in enumerate(bits):
        without = codes[codes & bit == 0]
        weights = 1 / (count * comb(count - 1, np.bitwise_count(without)) * len(masks))
        values[player] = np.einsum("i,ij->j", weights, gains[without | bit] - gains[without])
    return values


def _members(codes: Indices, bits: Indices, some: slice) -> Mask:
    return np.asarray(codes[some, None] & bits > 0)


def _earlier(ranks: Indices, paths: Indices, places: Indices, some: slice) -> Mask:
    """Return the players that have changed by a place on a path."""
    return np.asarray(ranks[paths[some]] <= places[some, None])


def draw_orders(game: Game, pairs: int, random: np.random.RandomState) -> Indices:
    """Return orders of the players, by background row and pair. A pair's second is the reverse."""
    shape = len(game.at_background), pairs, len(game.players)
    require_room((4, *shape), 8, "The orders", "Use fewer permutations or background rows.")
    orders = np.argsort(random.random_sample(shape), axis=2)
    return np.stack([orders, orders[..., ::-1]], axis=2)


def by_permutations(game: Game, row: int, orders: Indices) -> tuple[Floats, Floats]:
    """Return estimates of the values, and their standard errors.

    In each order, the players change from a background row's values to the row's, one at a time.
    The steps add up to the difference of those two rows' outputs, so the estimates add up exactly.
    """
    (size, pairs, _, count), outputs = orders.shape, game.at_rows.shape[1]
    differs, values, variances = game.differs(row), *np.zeros((2, count, outputs))
    for span, some in batches(orders, 4 * orders[0].size * outputs):
        paths = some.reshape(-1, count)
        others = span.start + np.arange(len(paths)) // (2 * pairs)
        path, place = np.nonzero(differs[others[:, None], paths])
        is_first, is_last = (np.diff(path, **{end: -1}) != 0 for end in ("prepend", "append"))
        ranks, inner = np.argsort(paths, axis=1), np.flatnonzero(~is_last)
        coalitions = partial(_earlier, ranks, path[inner], place[inner])
        after = np.tile(game.at_rows[row], (len(path), 1))
        after[inner] = game.values(row, others[path[inner]], coalitions)
        before = np.roll(after, 1, axis=0)
        before[is_first] = game.at_background[others[path[is_first]]]
        steps = np.zeros((len(paths), count, outputs))
        steps[path, paths[path, place]] = after - before
        by_pair = steps.reshape(-1, pairs, 2, count, outputs).mean(axis=2)
        values += by_pair.mean(axis=1).sum(axis=0)
        variances += by_pair.var(axis=1, ddof=1).sum(axis=0) / pairs
    return values / size, np.sqrt(variances) / size
