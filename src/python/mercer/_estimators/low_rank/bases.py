"""The functions in which a model on a feature map is solved.

Whitened landmarks span the same functions as the plain similarities k(x, z), with the penalty
cᵀ·K·c for the landmarks' own matrix K. So the model needs no inverse square root of K, and predicts
through one fused product.
"""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from mercer._engine import linalg
from mercer._engine.gram import Against, Gram
from mercer._estimators.features.base import FeatureMap
from mercer._estimators.features.monomial_form import Monomials
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.features.polynomial import PolynomialCountSketch
from mercer._solvers.linalg.pivoted import lengths_of
from mercer._solvers.regression.design_matrix import BasisFunctions, require_room_for_sums
from mercer._support.arrays import Floats, Indices, Rows, as_dense, batches, take_rows
from mercer._support.derived import Derived

_FLOAT64 = np.dtype(np.float64)

# Sums of plain similarities square K's condition number. Whitening each block first avoids that,
# but doubles the work. So it is done where that is little, or where K's pivots span more than this.
_ALWAYS_WHITENED = 256
_MAX_PIVOT_RANGE = 1e4

# A pivot of the landmarks' matrix that is below this share of its diagonal entry has few digits.
_SOUND_PIVOT = 1e-8
_MAX_MONOMIAL_ENTRIES = 2**24


class TransformerBasis(BasisFunctions):
    """The outputs of any fitted transformer."""

    def __init__(self, transformer: Any, X: Rows) -> None:
        self._transformer = transformer
        self.width = self.block(take_rows(X, slice(1)), 1).shape[1]

    def block(self, X: Rows, threads: int) -> Floats:
        if isinstance(own := self._transformer, FeatureMap):
            return np.asarray(own._features(own._as_rows(X), _FLOAT64, threads), np.float64)
        block = np.asarray(as_dense(self._transformer.transform(X)), np.float64)
        if not np.isfinite(block).all():
            raise ValueError("The feature map returned NaN or infinity.")
        return block

    @property
    def mixes_rounding(self) -> bool:
        """Whether an output that should be zero has the rounding errors of the others."""
        return isinstance(self._transformer, PolynomialCountSketch)

    def map_coef(self, coef: Floats, threads: int) -> Floats:
        """The same functions, as weights of the transformer's outputs."""
        return coef


class _Pivots(NamedTuple):
    """The pivoted Cholesky factor of the landmarks' matrix, scaled to a unit diagonal.

    Then one long landmark cannot make the others look like rounding.
    """

    factor: Floats
    order: Indices
    lengths: Floats  # in that order

    @classmethod
    def of(cls, nystroem: Nystroem, threads: int) -> Self:
        K = nystroem._own_matrix(threads)
        lengths = lengths_of(K.diagonal())
        K /= lengths
        K /= lengths[:, None]
        factor, order = linalg.pivoted_cholesky(K.T, np.sqrt(len(K)) * 4e-16, threads)
        return cls(factor, order, lengths[order])


class LandmarkBasis(TransformerBasis):
    """The similarities to the landmarks that the others do not explain, perhaps times a matrix."""

    def __init__(self, nystroem: Nystroem, pivots: _Pivots | None, threads: int) -> None:
        """Without `pivots`, it has the very outputs of the map, and not only their span."""
        self._transformer = nystroem
        self._kept: Indices = np.arange(nystroem._n_features_out)
        self._mix: Floats | None = None
        self._is_triangular = self._penalises_by_kernel = False
        self._packed: Derived[Against] = Derived()
        self._packed_coef: Derived[Floats] = Derived()
        if nystroem._whitens and (pivots is None or not self._take(pivots, threads)):
            self._mix = nystroem._whitening_matrix(threads).T
        self.width = len(self._kept)

    def _take(self, pivots: _Pivots, threads: int) -> bool:
        """False if the landmarks' matrix is indefinite, or zero."""
        factor, order, lengths = pivots
        size, rank = factor.shape
        if rank < size:
            rest = self._transformer._own_matrix(threads)[np.ix_(order[rank:], order[rank:])]
            rest /= np.outer(lengths[rank:], lengths[rank:])
            linalg.add_product(rest, factor[rank:], factor[rank:].T, threads, scale=-1)
            if rank == 0 or np.abs(rest).max() > 1e-6:
                return False
        self._kept = order[:rank]
        if rank > _ALWAYS_WHITENED and factor[rank - 1, -1] ** 2 * _MAX_PIVOT_RANGE > 1:
            self._penalises_by_kernel = True
        else:
            inverse = linalg.invert_lower(
                np.asfortranarray(factor[:rank] * lengths[:rank, None]), threads
            )
            self._mix, self._is_triangular = inverse.T, True
        return True

    def _gram(self, X: Rows, threads: int) -> Gram:
        """Kept landmarks × rows."""
        nystroem, kept = self._transformer, self._kept

        def pack() -> Against:
            indices = nystroem.component_indices_
            landmarks = (
                take_rows(nystroem.components_, kept),
                None if indices is None else indices[kept],
            )
            against: Against = nystroem._kernel._against(*landmarks)
            return against

        return self._packed.get((), pack)(nystroem._as_rows(X), threads)

    def _similarities(self, X: Rows, threads: int) -> Floats:
        return np.asarray(self._gram(X, threads).T.to_array(), np.float64)

    def _of_landmarks(self, coef: Floats, threads: int) -> Floats:
        return coef if self._mix is None else linalg.matmul(self._mix, coef, threads)

    def entry_cost(self, X: Rows, threads: int) -> float:
        return self._gram(take_rows(X, slice(1)), threads).float32_entry_cost()

    def block(self, X: Rows, threads: int) -> Floats:
        block = self._similarities(X, threads)
        if self._mix is None:
            return block
        if self._is_triangular:
            linalg.multiply_by_upper(block, self._mix, threads)
            return block
        return linalg.matmul(block, self._mix, threads)

    def penalty(self, threads: int) -> Floats:
        if not self._penalises_by_kernel:
            return super().penalty(threads)
        return self._similarities(take_rows(self._transformer.components_, self._kept), threads)

    def function(self, coef: Floats, threads: int) -> Callable[[Rows], Floats]:
        folded = self._packed_coef.get((coef,), lambda: self._of_landmarks(coef, threads))
        return lambda X: self._gram(X, threads).T.matmul(folded)

    def transposed_times(self, parts: Iterator[tuple[Rows, Floats]], threads: int) -> Floats:
        sums = np.asarray(sum(self._gram(X, threads).matmul(V) for X, V in parts))
        return sums if self._mix is None else linalg.matmul(self._mix.T, sums, threads)

    def map_coef(self, coef: Floats, threads: int) -> Floats:
        if not (self._is_triangular or self._penalises_by_kernel):
            return coef
        return _of_whitened(self._transformer, self.function(coef, threads), threads)


class MonomialBasis(TransformerBasis):
    """The landmarks' span in monomials, where the values of their kernel have too few digits."""

    def __init__(self, nystroem: Nystroem, offset: Floats, at_landmarks: Floats) -> None:
        self._transformer, self._offset = nystroem, offset
        self._packed: Derived[Monomials] = Derived()
        self._span: Floats | None = None
        self.width = min(at_landmarks.shape)
        if self.width < at_landmarks.shape[1]:
            order = np.argsort(-np.median(np.abs(at_landmarks), axis=0))
            self._span = linalg.qr(at_landmarks.T[order])[0][np.argsort(order)]

    @classmethod
    def if_needed(cls, nystroem: Nystroem, pivots: _Pivots, threads: int) -> Self | None:
        """It is needed if the monomials show directions that the landmarks' matrix has lost."""
        kernel, shape = nystroem._kernel, nystroem.components_.shape
        count = Monomials.count_of(kernel, shape[1]) if len(shape) == 2 else math.inf
        rank = np.count_nonzero(pivots.factor.diagonal() ** 2 > _SOUND_PIVOT)
        if count * shape[0] > _MAX_MONOMIAL_ENTRIES or rank >= min(count, shape[0]):
            return None
        offset = Monomials.offset_of(nystroem.components_)
        at_landmarks = Monomials(kernel, offset)(nystroem.components_)
        scaled = at_landmarks / lengths_of(np.median(at_landmarks**2, axis=0))
        scaled /= lengths_of(np.einsum("ij,ij->i", scaled, scaled))[:, None]
        sizes = linalg.svd(scaled, threads)[1]
        return (
            cls(nystroem, offset, at_landmarks) if (sizes > 1e-13 * sizes[0]).sum() > rank else None
        )

    def block(self, X: Rows, threads: int) -> Floats:
        nystroem = self._transformer
        monomials = self._packed.get((), lambda: Monomials(nystroem._kernel, self._offset))
        if self._span is None:
            return monomials(nystroem._as_rows(X))
        parts = (monomials(nystroem._as_rows(part)) for _, part in batches(X, monomials.count))
        return np.vstack([linalg.matmul(part, self._span, threads) for part in parts])

    def map_coef(self, coef: Floats, threads: int) -> Floats:
        return _of_whitened(self._transformer, self.function(coef, threads), threads)


def _of_whitened(nystroem: Nystroem, function: Callable[[Rows], Floats], threads: int) -> Floats:
    """Return K^(−½) · K · c, where K·c is the function at the landmarks."""
    at_landmarks = function(nystroem.components_)
    return linalg.matmul(nystroem._whitening_matrix(threads), at_landmarks, threads)


def basis_of(transformer: Any, X: Rows, threads: int, *, as_mapped: bool) -> TransformerBasis:
    # A frozen map is shared with its owner, who may fit it again. Ours replace their arrays then.
    transformer = (copy.copy if isinstance(transformer, FeatureMap) else copy.deepcopy)(transformer)
    if isinstance(transformer, Nystroem):
        require_room_for_sums(transformer._n_features_out)
        if as_mapped or not transformer._whitens:
            return LandmarkBasis(transformer, None, threads)
        pivots = _Pivots.of(transformer, threads)
        monomials = MonomialBasis.if_needed(transformer, pivots, threads)
        return monomials or LandmarkBasis(transformer, pivots, threads)
    return TransformerBasis(transformer, X)
