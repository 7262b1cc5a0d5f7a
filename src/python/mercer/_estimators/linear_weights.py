"""The fast form of an expansion whose kernel has explicit features: f(x) = φ(x)·W + constants."""

import math

import numpy as np
from scipy import sparse

from mercer._engine.linalg import matmul, times
from mercer._support.arrays import Floats, Indices, Rows, as_dense, batches, is_sparse
from mercer._support.columns import UsedColumns
from mercer.kernels import Kernel

# Up to this many outputs, a sparse product with the coefficients is as fast as a dense one.
_FEW_OUTPUTS = 8
# With rows · max|coef| · max|x|² below this, a plain sum changes a prediction by less than 1e-6.
_MAX_PLAIN_SUM = 1e10
_LEADING_BITS = 18
_TINY = np.finfo(np.float64).tiny


class LinearWeights:
    """The matrix W = Σ φ(centre[n]) · coef[:, n], which has a column for each output.

    W is sparse if the features are. It has no row for a feature that no centre uses.
    """

    def __init__(self, kernel: Kernel, centres: Rows, coef: sparse.csr_array) -> None:
        self._features = kernel._linear_features(centres)
        self.workspace = self._features.workspace
        if self.workspace:  # the features of all the centres might not fit in memory
            self._columns = UsedColumns(self._features.of(centres[:1]))
            parts = batches(centres, self.workspace)
            weights = np.sum([coef[:, rows] @ self._features.of(X) for rows, X in parts], axis=0).T
        else:
            features = self._features.of(centres)
            self._columns = UsedColumns(features)
            is_full = 2 * coef.nnz > coef.shape[0] * coef.shape[1] and coef.shape[0] > _FEW_OUTPUTS
            left = coef.toarray() if is_full and not is_sparse(features) else coef
            weights = _precise_product(left, self._columns.narrow(features)).T
        self._matrix: Rows = weights.tocsr() if is_sparse(weights) else weights
        self._constants = self._features.constant * coef.sum(axis=1)

    def __call__(self, X: Rows, threads: int) -> Floats:
        features = self._columns.narrow(self._features.of(X))
        values = np.asarray(as_dense(times(features, self._matrix, threads)), np.float64)
        if self._features.constant:
            values += self._constants
        return values

    def by_output(self) -> Rows:
        """Return the weights with a row for each output, and a column for every feature."""
        weights = self._matrix.T
        return self._columns.widen(weights.tocsr() if is_sparse(weights) else weights)

    def orthogonalise(self, outputs: Indices, threads: int) -> None:
        """Make the weights of each of these outputs orthogonal to those of all earlier outputs."""
        self._matrix = np.array(as_dense(self._matrix), order="F")
        squares = np.einsum("ij,ij->j", self._matrix, self._matrix)
        for output in outputs:
            earlier, weights = self._matrix[:, :output], self._matrix[:, output]
            for _ in range(3):  # each pass leaves the rounding error of what it removed
                overlaps = matmul(weights, earlier, threads) / np.maximum(squares[:output], _TINY)
                weights -= matmul(earlier, overlaps, threads)
            squares[output] = matmul(weights, weights, threads)


def _precise_product(coef: Rows, features: Rows) -> Rows:
    """Return coef·features, in extra precision if the values are large.

    The sum over a column of large values loses digits by cancellation. A new row with large values
    then multiplies that error.
    """
    sizes = [_largest(coef), _largest(features)]
    if sizes[0] * sizes[1] * sizes[1] * coef.shape[1] < _MAX_PLAIN_SUM:
        return times(coef, features, 1)
    # Products of the leading bits add up without rounding, and the rest is far smaller.
    features = features.astype(np.float64, copy=False)
    left, right = map(_leading_bits, (coef, features), sizes)
    rest = times(left, features - right, 1) + times(coef - left, features, 1)
    return times(left, right, 1) + rest


def _largest(A: Rows) -> float:
    values = A.data if is_sparse(A) else A
    return float(max(values.max(initial=0), -values.min(initial=0)))


def _leading_bits(A: Rows, largest: float) -> Rows:
    unit = math.ldexp(1, math.frexp(largest)[1] - _LEADING_BITS)
    if is_sparse(A):
        return type(A)((np.rint(A.data / unit) * unit, A.indices, A.indptr), A.shape)
    return np.rint(A / unit) * unit
