"""The basis functions in which a model on a feature map is solved.

They span the same functions as the map's outputs, with the same penalty, but they may be cheaper or
more accurate. `basis_of` chooses among them. For example, whitened landmarks span the same
functions as the plain similarities k(x, z), with the penalty cᵀ·K·c for the landmarks' matrix K. So
the model needs no inverse square root of K, and it predicts through one fused product.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from mercer._engine import linalg
from mercer._engine.gram import Against, Gram
from mercer._estimators.expansion import Expansion
from mercer._estimators.features.base import FeatureMap
from mercer._estimators.features.monomial_form import ExactFeatures, column_offsets, feature_count
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.features.polynomial import ExplicitFeatures, PolynomialCountSketch
from mercer._solvers.linalg.pivoted import PivotedCholesky, lengths_of
from mercer._solvers.regression.design_matrix import BasisFunctions, require_room_for_sums
from mercer._support.arrays import Floats, Indices, Rows, as_dense, batches, take_rows
from mercer._support.derived import Derived
from mercer._support.pickling import Placeholder

_FLOAT64 = np.dtype(np.float64)

# Sums of plain similarities square K's condition number. Whitening each block first avoids that,
# but doubles the work. So it is done only up to `_ALWAYS_WHITENED` landmarks, or if K's pivots span
# more than `_MAX_PIVOT_RANGE`.
_ALWAYS_WHITENED = 256
_MAX_PIVOT_RANGE = 1e4

# A pivot of the landmarks' matrix that is below this share of its diagonal entry has few digits.
_ACCURATE_PIVOT = 1e-8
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
    def shares_rounding(self) -> bool:
        """Whether an output that should be zero has the rounding errors of the others."""
        return isinstance(self._transformer, PolynomialCountSketch)

    def map_coef(self, coef: Floats, threads: int) -> Floats:
        """Return the same functions as weights of the transformer's outputs."""
        return coef


class LandmarkBasis(TransformerBasis):
    """The similarities to the landmarks that the others do not explain.

    They are multiplied by `_whitening`, or penalised by the landmarks' matrix, or, for a map that
    does not whiten, left as they are.
    """

    def __init__(self, nystroem: Nystroem, pivots: PivotedCholesky | None, threads: int) -> None:
        """Without `pivots`, the basis is the map's own outputs, and not only their span."""
        self._transformer = nystroem
        self._kept: Indices = np.arange(nystroem._n_features_out)
        self._whitening: Floats | None = None
        self._is_triangular = self._penalises_by_kernel = False
        self._packed: Derived[Against] = Derived()
        self._packed_coef: Derived[Floats] = Derived()
        if nystroem._whitens and (pivots is None or not self._use_pivots(pivots, threads)):
            self._whitening = nystroem._whitening_matrix(threads).T
        self.width = len(self._kept)

    def _use_pivots(self, pivots: PivotedCholesky, threads: int) -> bool:
        """Keep only the pivots. Return False if the landmarks' matrix is indefinite or zero."""
        factor, order, lengths = pivots
        size, rank = factor.shape
        if rank < size:
            rest = self._transformer._landmark_matrix(threads)[np.ix_(order[rank:], order[rank:])]
            rest /= np.outer(lengths[rank:], lengths[rank:])
            linalg.add_product(rest, factor[rank:], factor[rank:].T, threads, scale=-1)
            if rank == 0 or np.abs(rest).max() > 1e-6:
                return False
        self._kept = pivots.kept
        if rank > _ALWAYS_WHITENED and factor[rank - 1, -1] ** 2 * _MAX_PIVOT_RANGE > 1:
            self._penalises_by_kernel = True
        else:
            inverse = linalg.invert_lower(np.asfortranarray(pivots.triangle()), threads)
            self._whitening, self._is_triangular = inverse.T, True
        return True

    def _gram(self, X: Rows, threads: int) -> Gram:
        """Return the matrix of the kept landmarks against these rows."""
        nystroem, kept = self._transformer, self._kept

        def pack() -> Against:
            indices = nystroem.component_indices_
            points = take_rows(nystroem.components_, kept)
            against: Against = nystroem._kernel._against(
                points, None if indices is None else indices[kept]
            )
            return against

        return self._packed.get((), pack)(nystroem._as_rows(X, nystroem._query_format()), threads)

    def _similarities(self, X: Rows, threads: int) -> Floats:
        return np.asarray(self._gram(X, threads).T.to_array(), np.float64)

    def _of_landmarks(self, coef: Floats, threads: int) -> Floats:
        """Return the same functions as weights of the plain similarities."""
        return coef if self._whitening is None else linalg.matmul(self._whitening, coef, threads)

    def expansion(self, coef: Floats, intercept: Floats) -> Expansion:
        """Return a model in this basis as a sum over the landmarks."""
        nystroem, kept = self._transformer, self._kept
        landmarks, weights = take_rows(nystroem.components_, kept), self._of_landmarks(coef, 1)
        return Expansion(nystroem._kernel, landmarks, kept, weights, intercept)

    def entry_cost(self, X: Rows, threads: int) -> float:
        """Estimate the multiply-adds that one similarity costs."""
        return self._gram(take_rows(X, slice(1)), threads).float32_entry_cost()

    def block(self, X: Rows, threads: int) -> Floats:
        block = self._similarities(X, threads)
        if self._whitening is None:
            return block
        if self._is_triangular:
            linalg.multiply_by_upper(block, self._whitening, threads)
            return block
        return linalg.matmul(block, self._whitening, threads)

    def penalty(self, threads: int) -> Floats:
        if not self._penalises_by_kernel:
            return super().penalty(threads)
        return self._similarities(take_rows(self._transformer.components_, self._kept), threads)

    def function(self, coef: Floats, threads: int) -> Callable[[Rows], Floats]:
        folded = self._packed_coef.get((coef,), lambda: self._of_landmarks(coef, threads))
        return lambda X: self._gram(X, threads).T.matmul(folded)

    def transposed_times(self, parts: Iterator[tuple[Rows, Floats]], threads: int) -> Floats:
        sums = np.asarray(sum(self._gram(X, threads).matmul(V) for X, V in parts))
        return sums if self._whitening is None else linalg.matmul(self._whitening.T, sums, threads)

    def map_coef(self, coef: Floats, threads: int) -> Floats:
        if not (self._is_triangular or self._penalises_by_kernel):
            return coef
        return _of_whitened(self._transformer, self.function(coef, threads), threads)


class MonomialBasis(TransformerBasis):
    """A polynomial kernel's exact features, where the map's own outputs have too few digits.

    For a `Nystroem` with fewer landmarks than monomials, they are projected on the landmarks' span.
    """

    def __init__(self, transformer: Any, offset: Floats, span: Floats | None = None) -> None:
        self._transformer, self._offset, self._span = transformer, offset, span
        self._packed: Derived[ExactFeatures] = Derived()
        self.width = self._exact().width if span is None else span.shape[1]

    @classmethod
    def if_needed(cls, nystroem: Nystroem, pivots: PivotedCholesky, threads: int) -> Self | None:
        """Return the basis if the monomials show directions that the landmarks' matrix has lost."""
        kernel, landmarks = nystroem._kernel, nystroem.components_
        count, size = feature_count(kernel, landmarks.shape), landmarks.shape[0]
        rank = np.count_nonzero(pivots.factor.diagonal() ** 2 > _ACCURATE_PIVOT)
        if count * size > _MAX_MONOMIAL_ENTRIES or rank >= min(count, size):
            return None
        offset = column_offsets(landmarks)
        features = ExactFeatures(kernel, offset).block(landmarks)
        scaled = features / lengths_of(np.median(features**2, axis=0))
        scaled /= lengths_of(np.einsum("ij,ij->i", scaled, scaled))[:, None]
        values = linalg.svd(scaled, threads)[1]
        if (values > 1e-13 * values[0]).sum() <= rank:
            return None
        if count <= size:
            return cls(nystroem, offset)
        order = np.argsort(-np.median(np.abs(features), axis=0))
        return cls(nystroem, offset, linalg.qr(features.T[order])[0][np.argsort(order)])

    def _exact(self) -> ExactFeatures:
        def make() -> ExactFeatures:
            own = self._transformer
            kernel = own._kernel if isinstance(own, Nystroem) else own._polynomial()
            return ExactFeatures(kernel, self._offset)

        return self._packed.get((), make)

    def block(self, X: Rows, threads: int) -> Floats:
        exact, checked = self._exact(), self._transformer._as_rows
        if self._span is None:
            return exact.block(checked(X))
        parts = (exact.block(checked(part)) for _, part in batches(X, exact.width))
        return np.vstack([linalg.matmul(part, self._span, threads) for part in parts])

    def map_coef(self, coef: Floats, threads: int) -> Floats:
        if isinstance(self._transformer, ExplicitFeatures):
            return self._exact().unreflected(coef)
        return _of_whitened(self._transformer, self.function(coef, threads), threads)


def _of_whitened(nystroem: Nystroem, function: Callable[[Rows], Floats], threads: int) -> Floats:
    """Return K^(−½) · K · c, where K·c is the function at the landmarks."""
    at_landmarks = function(nystroem.components_)
    return linalg.matmul(nystroem._whitening_matrix(threads), at_landmarks, threads)


def basis_of(transformer: Any, X: Rows, threads: int, *, as_mapped: bool) -> TransformerBasis:
    """Return the basis for a fitted map. `as_mapped` asks for the map's own outputs."""
    # A frozen map is shared with its owner, who may fit it again. Our maps then replace their
    # arrays, so a shallow copy is enough for them.
    transformer = (copy.copy if isinstance(transformer, FeatureMap) else copy.deepcopy)(transformer)
    if isinstance(transformer, Nystroem):
        require_room_for_sums(transformer._n_features_out)
        if as_mapped or not transformer._whitens:
            return LandmarkBasis(transformer, None, threads)
        floor = np.sqrt(transformer._n_features_out) * 4e-16
        pivots = PivotedCholesky.of(transformer._landmark_matrix(threads), floor, threads)
        monomials = MonomialBasis.if_needed(transformer, pivots, threads)
        return monomials or LandmarkBasis(transformer, pivots, threads)
    # Centring removes an offset from the terms of degree 1, but not from higher ones.
    is_polynomial = isinstance(transformer, ExplicitFeatures) and not transformer._decays
    has_products = is_polynomial and len(transformer._weights) > 2
    if has_products and not as_mapped and (offset := column_offsets(X)).any():
        return MonomialBasis(transformer, offset)
    return TransformerBasis(transformer, X)


class MapBasis(Placeholder):
    """The pickles of format 1 name this class. `io/_migrations.py` converts it."""
