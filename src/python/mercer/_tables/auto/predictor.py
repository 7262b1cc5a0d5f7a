"""The fitted function of an ensemble of local ridge models, and what a file holds of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from mercer._estimators import fields
from mercer._estimators.expansion import Expansion, map_batches
from mercer._estimators.fields import Sizes, State, require
from mercer._solvers.learnt.ensemble import Ensemble, Member
from mercer._solvers.learnt.links import Curve
from mercer._solvers.learnt.local_ridge import LocalRidge, coordinates
from mercer._solvers.learnt.partition import Partition
from mercer._solvers.learnt.problem import Coding
from mercer._support.arrays import Floats, Indices, Values, read_only

# Packing a block's centres takes longer than predicting a few rows, so the latest blocks are kept.
_KEPT_BLOCKS = 32


@dataclass(eq=False)
class Predictor:
    """A function from encoded rows to scores. All its members take their centres from `X`."""

    X: Values
    members: list[Member]
    bias: Floats

    @classmethod
    def of(cls, ensemble: Ensemble, X: Values) -> Self:
        used = max((len(member.model.rows) for member in ensemble.members), default=0)
        return cls(read_only(X if used == len(X) else X[:used].copy()), *ensemble[:2])

    def __call__(self, X: Values, threads: int) -> Floats:
        def scores(_: slice, batch: Values) -> Floats:
            total = np.tile(self.bias, (len(batch), 1))
            for at, member in enumerate(self.members):
                predictions = member.coding.decode(self._ridge(at, batch, threads))
                total += member.weight * member.link(predictions)
            return total

        return np.asarray(map_batches(scores, X, len(self.bias)))

    def _ridge(self, member: int, X: Values, threads: int) -> Floats:
        values = np.empty((len(X), self.members[member].model.coef.shape[1]))
        for rows, expansion in self.expansions(member, X, threads):
            values[rows] = expansion(X[rows], threads)
        return values

    def expansions(
        self, member: int, X: Values, threads: int
    ) -> Iterator[tuple[Indices | slice, Expansion]]:
        """Yield the rows of X that fall in each of a member's blocks, with its function there."""
        model = self.members[member].model
        if len(model.counts) == 1:
            yield slice(None), self._expansion(member, 0)
            return
        blocks = model.partition.blocks_of(coordinates(model.kernel, X, threads))
        order = np.argsort(blocks)
        for rows in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
            yield rows, self._expansion(member, int(blocks[rows[0]]))

    @cached_property
    def _expansion(self) -> Callable[[int, int], Expansion]:
        X, members = self.X, self.members  # A cache that held `self` would keep it alive.

        @lru_cache(_KEPT_BLOCKS)
        def expansion(member: int, block: int) -> Expansion:
            model = members[member].model
            own = slice(model.counts[:block].sum(), model.counts[: block + 1].sum())
            rows = np.append(np.arange(model.landmark_coef.shape[1]), model.rows[own])
            coef = np.vstack([model.landmark_coef[block], model.coef[own]])
            return Expansion(model.kernel, X[rows], rows, coef, np.zeros(coef.shape[1]))

        return expansion


class _Member(fields.Record):
    def check(self, value: State, sizes: Sizes) -> None:
        super().check(value, sizes)
        require(sizes["landmarks"] <= sizes["rows"], "it has more landmarks than rows")
        require(sizes["blocks"].bit_count() == 1, "its blocks are not the leaves of a full tree")
        classes = sizes["scores"] if sizes["scores"] > 1 else 0
        outputs = classes if classes > 2 else 1
        is_consistent = (value["coding"]["classes"], sizes["outputs"]) == (classes, outputs)
        require(is_consistent, "its outputs do not match the classes")
        require(value["coding"]["scale"] > 0 and sizes["knots"], "its link is unsound")


_PARTITION: fields.Fields = {
    "directions": fields.Reals(lambda sizes: sizes["blocks"] - 1, "coordinates"),
    "thresholds": fields.Reals(lambda sizes: sizes["blocks"] - 1),
}
_LOCAL_RIDGE: fields.Fields = {
    "kernel": fields.FittedKernel(),
    "rows": fields.Integers("centres", below="rows"),
    "counts": fields.Integers("blocks", least=1, total="centres"),
    "partition": fields.Record(Partition, _PARTITION),
    "coef": fields.Reals("centres", "outputs"),
    "landmark_coef": fields.Reals("blocks", "landmarks", "outputs"),
}
CODING = fields.Record(
    Coding, {"classes": fields.Count(), "mean": fields.Reals("outputs"), "scale": fields.NUMBER}
)
_MEMBER: fields.Fields = {
    "name": fields.TEXT,
    "model": fields.Record(LocalRidge, _LOCAL_RIDGE),
    "coding": CODING,
    "link": fields.Record(Curve, {"knots": fields.Reals("knots"), "values": fields.Reals("knots")}),
    "weight": fields.NUMBER,
}
PREDICTOR = fields.Record(
    Predictor,
    {
        "X": fields.Reals("rows", "features"),
        "bias": fields.Reals("scores"),
        "members": fields.ListOf(_Member(Member, _MEMBER), "members"),
    },
)
