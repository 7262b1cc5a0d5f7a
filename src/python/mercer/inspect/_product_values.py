"""The exact Shapley values of a sum over centres, for the terms of `_product_form.py`.

src/cpp/loops/shapley.h states the integral that gives the values of a product.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import roots_sh_legendre

from mercer._engine import linalg, loops
from mercer._engine.program import Leaf
from mercer._engine.transforms import TransformedRows
from mercer._estimators.expansion import Expansion
from mercer._support.arrays import Floats, Indices, Rows, as_dense, is_sparse, join_rows, take_rows
from mercer._support.progress import Progress, part_of
from mercer.inspect._product_form import Term, follow
from mercer.kernels._programs import ProgramKernel

# One array of factors has about this many entries, unless that leaves it too few centres.
_BLOCK_ENTRIES, _CENTRES = 2**20, (16, 256)

# An integral may be wrong by this share of its integrand's value at t = ½.
_NEGLIGIBLE = 1e-18
_ELLIPSES = np.geomspace(1.1, 1e3, 64)


def add_values(
    total: Floats,
    function: Expansion,
    terms: list[Term],
    players: Indices,
    X: Rows,
    background: Rows,
    threads: int,
    progress: Progress,
) -> None:
    """Add the values to `total`, which has an axis for the rows, the players and the outputs."""
    coef, origin = function.coef_by_output(), getattr(function.kernel, "origin", None)
    used = np.flatnonzero(abs(coef).sum(axis=0))
    coef, centres = coef[:, used], take_rows(function.centres, used)
    for at, term in enumerate(terms if len(used) else []):
        if term.dot:
            weights = _dot_weights(term.dot, centres, origin, term.factor * coef, threads)
            _add_dot(total, term.dot, weights, players, X, background, threads)
        elif not term.is_constant:
            product = _Product(term, players, join_rows(X, background), centres, origin, threads)
            own = part_of(progress, at / len(terms), (at + 1) / len(terms))
            product.add_values(total, term.factor * coef.T.tocsr(), own)


def _dot_weights(
    leaf: Leaf, centres: Rows, origin: Rows | None, coef: sparse.csr_array, threads: int
) -> Floats:
    """Return each output's weights on the features of the leaf's space."""
    chain = leaf.space.transforms
    seen = TransformedRows(centres, threads).after(chain).astype(np.float64)
    start: Floats | float = 0.0
    if leaf.metric == "centred_dot" and origin is not None:
        start = np.asarray(as_dense(TransformedRows(origin, 1).after(chain)), np.float64)
    if not is_sparse(seen):  # A large offset would cancel in the sum.
        seen, start = seen - start, 0.0
    weights = as_dense(coef @ seen) - coef.sum(axis=1)[:, None] * start
    return np.asarray(leaf.gamma * weights * np.square(leaf.space.scales or 1))


def _add_dot(
    total: Floats,
    leaf: Leaf,
    weights: Floats,
    players: Indices,
    X: Rows,
    background: Rows,
    threads: int,
) -> None:
    count, owners = follow(chain := leaf.space.transforms, players)
    rows, others = (TransformedRows(each, threads).after(chain[:count]) for each in (X, background))
    # The other transforms are linear, so their slopes are the same at any rows.
    anywhere = TransformedRows(np.zeros((len(weights), len(owners))), threads)
    weights = anywhere.backward(chain[count:], weights)
    changes = as_dense(rows) - np.ravel(others.astype(np.float64).mean(axis=0))
    for output, own in enumerate(weights):
        np.add.at(total[..., output].T, owners, (changes * own).T)


class _Decay:
    """The leaf exp(−gamma · m), where the metric m is a sum over the features of its space."""

    def __init__(
        self, leaf: Leaf, players: Indices, rows: Rows, centres: Rows, threads: int
    ) -> None:
        chain, self._leaf = leaf.space.transforms, leaf
        self.owners = follow(chain, players)[1]
        self._rows, self._centres = (
            TransformedRows(x, threads).after(chain) for x in (rows, centres)
        )
        spread = self._rows.max(axis=0) != self._rows.min(axis=0)
        self.varies = np.ravel(as_dense(spread)) > 0
        scales = np.broadcast_to(leaf.space.scales or 1.0, len(self.owners))
        self._rates = leaf.gamma * scales ** (2 if leaf.metric == "squared_l2" else 1)

    def constant_features(self, centres: slice) -> Indices:
        """Return the features that are equal in all rows, unless they are 0 in the centres too."""
        sizes = abs(join_rows(self._rows[:1], self._centres[centres])).max(axis=0)
        return np.flatnonzero(~self.varies & (np.ravel(as_dense(sizes)) > 0))

    def logarithms(
        self, rows: slice, centres: slice, features: Indices, places: Indices, count: int
    ) -> Floats:
        """Return log-factors by place, row and centre. Each feature adds to one of the places."""
        x, z = (
            np.asarray(as_dense(each[:, features]).T, np.float64, order="C")
            for each in (self._rows[rows], self._centres[centres])
        )
        terms = x[:, :, None] - z[:, None]
        if self._leaf.metric == "chi2":
            sums = x[:, :, None] + z[:, None]
            terms *= terms / np.where(sums > 0, sums, 1)
        else:
            (np.abs if self._leaf.metric == "l1" else np.square)(terms, out=terms)
        entries = -self._rates[features], (places, np.arange(len(features)))
        size, shape = math.prod(terms.shape[1:]), (count, len(features))
        totals = sparse.csr_array(entries, shape) @ terms.reshape(len(features), size)
        return np.reshape(totals, (count, *terms.shape[1:]))


class _Product:
    """One product's factors. `rows` holds the explained rows, and then the background."""

    def __init__(
        self,
        term: Term,
        players: Indices,
        rows: Rows,
        centres: Rows,
        origin: Rows | None,
        threads: int,
    ) -> None:
        self._rows, self._centres, self._threads = rows, centres, threads
        self._decays = [_Decay(leaf, players, rows, centres, threads) for leaf in term.decays]
        self._singles = [(player, ProgramKernel(steps, origin)) for player, steps in term.singles]
        # A player that is equal in all rows, as most columns of sparse rows are, has no value.
        moving = [each.owners[each.varies] for each in self._decays]
        single = [player for player, _ in term.singles]
        self._players = np.unique(np.concatenate([*moving, single])).astype(int)
        self._width: int = max([len(self._players), *(each.varies.sum() for each in self._decays)])

    def add_values(self, total: Floats, coef: sparse.csr_array, progress: Progress) -> None:
        if not len(self._players):
            return
        count, everyone = len(total), self._rows.shape[0]
        size = int(np.clip(_BLOCK_ENTRIES // (self._width * (everyone - count)), *_CENTRES))
        step = _BLOCK_ENTRIES // (self._width * size) + 1
        for centres in _slices(0, coef.shape[0], size):
            weights = (
                coef[centres].toarray() * self._constants(centres)[:, None] / (everyone - count)
            )
            for others in _slices(count, everyone, step):
                B, spread = self._factors(others, centres)
                for rows in _slices(0, count, step):
                    A, own_spread = self._factors(rows, centres)
                    t, w = roots_sh_legendre(_node_count(len(self._players), spread + own_spread))
                    sums = loops.shapley_sums(A, B, t, w, self._threads).reshape(-1, len(weights))
                    values = linalg.matmul(sums, weights, self._threads)
                    total[rows, self._players] += values.reshape(*A.shape[:2], -1)
            progress(centres.stop / coef.shape[0])

    def _constants(self, centres: slice) -> Floats:
        """Return the product over the features that are equal in all rows."""
        total = np.zeros(centres.stop - centres.start)
        for decay in self._decays:
            features = decay.constant_features(centres)
            total += decay.logarithms(slice(1), centres, features, 0 * features, 1)[0, 0]
        return np.exp(total)

    def _factors(self, rows: slice, centres: slice) -> tuple[Floats, float]:
        """Return the factors by row, player and centre, and a bound on −Σ log(factor)."""
        count = len(self._players)
        factors = np.zeros((rows.stop - rows.start, count, centres.stop - centres.start))
        for decay in self._decays:
            features = np.flatnonzero(decay.varies)
            places = np.searchsorted(self._players, decay.owners[features])
            factors += decay.logarithms(rows, centres, features, places, count).swapaxes(0, 1)
        spread = math.inf if self._singles else -float(factors.sum(axis=1).min())
        np.exp(factors, out=factors)
        for player, kernel in self._singles:
            sides = take_rows(self._centres, centres), take_rows(self._rows, rows)
            gram = kernel._between(*sides, self._threads)
            factors[:, np.searchsorted(self._players, player)] *= gram.to_array().T
        return factors, spread


def _slices(start: int, stop: int, step: int) -> Iterator[slice]:
    return (slice(first, min(first + step, stop)) for first in range(start, stop, step))


def _node_count(players: int, spread: float) -> int:
    """Return how many Gauss–Legendre nodes give the integrals to rounding.

    Half the number of players is exact. Fewer will do if Σ |log a − log b| ≤ spread is small. The
    integrand then grows by at most exp(spread · |t − ½|), which bounds it on the Bernstein ellipse
    of each size ρ. So the error is below that bound times 64 ρ^(2 − 2·nodes) / 15(ρ² − 1).
    """
    growth = min(spread, 1e9) * (_ELLIPSES + 1 / _ELLIPSES) / 4
    logs = growth + np.log(64 / 15 / (_ELLIPSES**2 - 1) / _NEGLIGIBLE)
    return math.ceil(min(players / 2, 1 + np.min(logs / (2 * np.log(_ELLIPSES)))))
