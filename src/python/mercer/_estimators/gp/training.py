"""What a Gaussian process keeps of its training data, and the scaling of its targets."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine.duplicates import FEW_DISAGREE, MergedRows, row_keys
from mercer._estimators.fields import FLAG, Integers, Maybe, Reals, Record, StoredRows
from mercer._solvers.gp.posterior import Observations
from mercer._solvers.gp.starts import capped_weights
from mercer._support.arrays import Floats, Indices, Rows, join_rows, read_only, take_rows


def check_variances(alpha: ArrayLike, count: int) -> Floats:
    """Return the known variance of each row's noise, from one number or one for each row."""
    values = np.asarray(alpha)
    if values.dtype.kind not in "iuf" or values.shape not in ((), (1,), (count,)):
        raise ValueError(
            f"alpha must be a number, or one for each of the {count:,} rows; got {alpha!r:.200}."
        )
    if len(bad := values[~(np.isfinite(values) & (values >= 0))]):
        raise ValueError(f"alpha is a variance, so it must be finite and at least 0; got {bad[0]}.")
    return np.full(count, values, np.float64)


def first_copies(X: Rows, y: Floats, weights: Floats, threads: int) -> Indices:
    """Return, for each row, the one of its exact copies that stands for all of them.

    Exact copies would suggest that there is no noise, and the model would overfit. But if equal
    features often have different targets, the copies are real measurements too, and each row stands
    for itself.
    """
    merged, firsts = MergedRows(X, row_keys(y, threads), weights, threads), np.arange(len(y))
    if repeated := np.count_nonzero(merged.totals(np.ones(len(y))) > 1):
        places = MergedRows(X, np.zeros(len(y)), weights, threads)
        if len(merged.rows) - len(places.rows) <= FEW_DISAGREE * repeated:
            merged.to_copies(merged.rows, firsts)
    return firsts


class Scaling(NamedTuple):
    """The standardised targets are (y − offset) / scale."""

    offset: Floats
    scale: Floats
    varies: Indices  # the targets that vary by more than rounding


class Training(NamedTuple):
    """The caller's rows, in order. Those of positive weight, less copies, are the observations."""

    targets: Floats  # as they were given, or 0 if the weight is, with a column for each
    weights: Floats
    alphas: Floats | None  # the known noise, if each row has its own
    places: Indices  # each row's observation, or -1 if its weight is 0
    unweighted: Rows | None  # the rows of weight 0, which only `loo_predictions` reads
    is_normalised: bool

    @classmethod
    def of(
        cls,
        X: Rows,
        y: Floats,
        weights: Floats,
        alphas: Floats | None,
        firsts: Indices,
        is_normalised: bool,
    ) -> tuple[Self, Indices]:
        """Return the record, and the rows of X that are its observations."""
        kept, idle = np.unique(firsts[weights > 0]), np.flatnonzero(weights == 0)
        places = np.where(weights > 0, np.searchsorted(kept, firsts), -1)
        unweighted = read_only(take_rows(X, idle)) if len(idle) else None
        targets = y.copy()
        targets[idle] = 0
        return cls(targets, weights.copy(), alphas, places, unweighted, is_normalised), kept

    def followed_by(self, more: Self) -> Self:
        places = np.where(more.places < 0, -1, more.places + self.places.max() + 1)
        alphas = None
        if self.alphas is not None or more.alphas is not None:
            parts = (0 * t.weights if t.alphas is None else t.alphas for t in (self, more))
            alphas = np.concatenate([*parts])
        idle = [each.unweighted for each in (self, more) if each.unweighted is not None]
        return self._replace(
            targets=np.concatenate([self.targets, more.targets]),
            weights=np.concatenate([self.weights, more.weights]),
            alphas=alphas,
            places=np.concatenate([self.places, places]),
            unweighted=join_rows(*idle) if len(idle) == 2 else idle[0] if idle else None,
        )

    def standardised(self, X: Rows) -> tuple[Observations, Scaling]:
        """Return the observations, whose rows are X."""
        rows = np.flatnonzero(self.places >= 0)
        weights = np.bincount(self.places[rows], self.weights[rows]).astype(np.float64)
        chosen = np.empty(len(weights), np.int64)
        chosen[self.places[rows]] = rows
        y = self.targets[chosen]
        largest = np.maximum(y.max(axis=0), -y.min(axis=0))
        if extreme := [size for size in largest if size and not 1e-100 < size < 1e100]:
            raise ValueError(
                f"A target of size {extreme[0]:.3g} has no variance in float64. Scale the targets."
            )
        varies = np.ptp(y, axis=0) > 4 * np.spacing(largest)
        offset, scale = np.zeros(y.shape[1]), np.ones(y.shape[1])
        if self.is_normalised:
            shares = capped_weights(weights)
            shares /= shares.sum()
            offset = y[0] + np.einsum("i,ij->j", shares, y - y[0])
            y -= offset
            y *= varies
            deviations = np.sqrt(np.einsum("i,ij,ij->j", shares, y, y))
            scale = np.where(deviations > 0, deviations, 1)
            y /= scale
        known = 0.0 if self.alphas is None else self.alphas[chosen]
        return Observations(X, y, weights, known), Scaling(offset, scale, np.flatnonzero(varies))


TRAINING = Record(
    Training,
    {
        "targets": Reals("given rows", "targets"),
        "weights": Reals("given rows"),
        "alphas": Maybe(Reals("given rows")),
        "places": Integers("given rows", least=-1, below="rows"),
        "unweighted": Maybe(StoredRows("unweighted rows")),
        "is_normalised": FLAG,
    },
)
