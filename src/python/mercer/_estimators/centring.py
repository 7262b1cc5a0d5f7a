"""Kernels that are centred on a row o, the origin: (φ(x) − φ(o))·(φ(z) − φ(o)).

When the rows are far from zero in feature space and near each other, most digits of k(x, z) hold
their common offset. A method that does not depend on that offset can use the centred kernel
instead. Its model saves the origin, and predicts with `kernel_around(kernel, origin)`.
"""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.extmath import row_norms

from mercer._engine.compiled import LinearFeatures, Program
from mercer._engine.program import Leaf, Steps, centred, leaves_of
from mercer._estimators.distances import ranking_metric, squared_distances
from mercer._estimators.features.monomial_form import as_polynomial
from mercer._estimators.features.monomials import factor_table, factorials
from mercer._support.arrays import Floats, Indices, Rows, as_dense, is_sparse, read_only, take_rows
from mercer.kernels import Cosine, Kernel, Linear, Polynomial, Warp
from mercer.kernels._custom import block_diagonal
from mercer.kernels._programs import ProgramKernel

_SAMPLE_ROWS = 64
_MAX_DEGREE = 16
_MAX_MONOMIALS = 2000
# If the columns' sizes differ by more than this factor, a polynomial kernel's matrix cannot hold
# its smallest principal components.
_MAX_COLUMN_RATIO = 300


def choose_origin(
    kernel: Kernel, X: Rows, rows: Indices, *, near: float = 0, for_features: bool = False
) -> Rows | None:
    """Return the row on which to centre the kernel, or None if centring is not worth its cost.

    The origin is a row of median length, so it is no outlier and is as sparse as the others. A
    linear kernel always gets one. Any other kernel is slower when it is centred. It gets one only
    if a typical squared distance in feature space is below `near` · k(o, o), or, with
    `for_features`, if its explicit features are more precise than its matrix.
    """
    if kernel._reads_sequences():
        return None
    is_linear = kernel._is_linear() and not isinstance(kernel, Cosine)
    if not (is_linear or (near and (_as_whole_power(kernel) or ranking_metric(kernel)))):
        return None
    sample = kernel._centres(X, rows[:: max(len(rows) // _SAMPLE_ROWS, 1)])
    middle = np.argsort(row_norms(sample.astype(np.float64)), kind="stable")[sample.shape[0] // 2]
    origin = read_only(take_rows(sample, np.array([middle])))
    if is_linear or (for_features and _has_uneven_monomials(kernel, sample)):
        return origin
    K = _matrix(kernel, sample, None)
    squares, limit = K.diagonal() - 2 * K[middle] + K[middle, middle], near * K[middle, middle]
    if not np.median(squares) < limit:
        return None
    # Exact copies of the origin do not show that the rows are close together.
    differs = _matrix(ProgramKernel([Leaf("l1", "power")]), origin, sample)[0] > 0
    return origin if differs.any() and np.median(squares[differs]) < limit else None


def kernel_around(kernel: Kernel, origin: Rows | None) -> Kernel:
    """Return the kernel centred on `origin`, or the kernel itself if `origin` is None.

    In a sum of linear and other kernels, only the linear terms are centred.
    """
    if origin is None:
        return kernel
    if kernel._is_linear() or linear_terms(kernel):
        return centre_linear_terms(kernel, origin)
    if polynomial := _as_whole_power(kernel):
        return CentredPolynomial(polynomial, origin)
    if (metric := ranking_metric(kernel)) is None:
        raise ValueError(f"The kernel {kernel!r} cannot be taken around a row.")
    return CentredByDistances(kernel, origin, metric)


def along_origin(kernel: Kernel, origin: Rows, X: Rows) -> tuple[Floats, float]:
    """Return (φ(x) − φ(o))·φ(o) for each row, and ‖φ(o)‖², for the part that is centred."""
    kernel = linear_terms(kernel) or kernel
    chains = [leaf.space.transforms for leaf in leaves_of(kernel._steps())]
    if any(isinstance(each, Warp) for chain in chains for each in chain):  # then φ(0) is not 0
        size = _matrix(kernel, origin, None)[0, 0]
        return _matrix(kernel, origin, X)[0] - size, size
    # The centred kernel between x and zero is the same but for its sign, and loses no digits.
    zero = sparse.csr_array(origin.shape) if is_sparse(origin) else 0 * origin
    from_zero = kernel_around(kernel, origin)._against(zero, None)
    # Only a matrix's columns are packed, so the many rows of X are not made its columns.
    return -from_zero(X, 1).T.to_array()[:, 0], from_zero(zero, 1).to_array()[0, 0]


def centre_linear_terms(kernel: Kernel, origin: Rows | None = None) -> Kernel:
    """Return the kernel with the linear terms of its sum centred, or itself if it has none.

    Without an `origin`, each matrix is centred on the `frame_centre` of its own rows. Native code
    subtracts that row anyway when it packs them, so this costs nothing.
    """
    if linear_terms(kernel) is None:
        return kernel
    terms = [centred(each) if _is_linear(each) else each for each in _terms(kernel._steps() or [])]
    return ProgramKernel(_sum_of(terms), origin)


def linear_terms(kernel: Kernel) -> Kernel | None:
    """Return the sum of a native kernel's linear terms, or None if centring would change none."""
    steps = kernel._steps() or []
    if centred(steps) == list(steps) or kernel._reads_sequences():  # an origin is a row of numbers
        return None
    terms = [term for term in _terms(steps) if _is_linear(term)]
    return ProgramKernel(_sum_of(terms)) if terms else None


@functools.lru_cache(maxsize=32)  # a small fit asks several times, and each compiles a program
def _is_linear(term: Steps) -> bool:
    """Return whether the term is a dot product times a factor of any sign, plus a constant."""
    return bool(Program(term).linear_terms)


def _terms(steps: Steps) -> list[Steps]:
    """Split a postfix program into the terms of its outermost sum."""
    stack: list[list[Steps]] = []  # each operand is a list of terms
    for step in steps:
        if step == "+":
            stack[-2:] = [stack[-2] + stack[-1]]
            continue
        count = 0 if isinstance(step, Leaf) else {"*": 2, "normalize": 3}.get(str(step), 1)
        first = len(stack) - count
        stack[first:] = [[[*itertools.chain(*map(_sum_of, stack[first:])), step]]]
    return [tuple(term) for term in stack[0]]


def _sum_of(terms: list[Steps]) -> Steps:
    return [*terms[0], *(step for term in terms[1:] for step in (*term, "+"))]


def _matrix(kernel: Kernel, A: Rows, B: Rows | None) -> Floats:
    return kernel._between(A, B, 1).to_array()


def _as_whole_power(kernel: Kernel) -> Polynomial | None:
    """Return the kernel as a positive definite polynomial of a degree that can be centred."""
    power = as_polynomial(kernel)
    is_usable = power and power.is_positive_definite and 2 <= power.degree <= _MAX_DEGREE
    return power if is_usable else None


def _has_few_monomials(kernel: Polynomial, width: int) -> bool:
    return math.comb(width + int(kernel.degree), int(kernel.degree)) <= _MAX_MONOMIALS


def _has_uneven_monomials(kernel: Kernel, sample: Rows) -> bool:
    if not ((power := _as_whole_power(kernel)) and _has_few_monomials(power, sample.shape[1])):
        return False
    sizes = math.sqrt(power.gamma) * np.quantile(np.abs(as_dense(sample)), 0.75, axis=0)
    sizes = np.append(sizes, [math.sqrt(power.coef0)])
    return bool(sizes.max() > _MAX_COLUMN_RATIO * sizes[sizes > 0].min(initial=np.inf))


@dataclass(frozen=True, eq=False)
class CentredByDistances(Kernel):
    """A centred kernel, from the sides of a triangle in feature space. `metric` ranks its pairs."""

    kernel: Kernel
    origin: Rows
    metric: Kernel

    def _diagonal(self, X: Rows) -> ArrayLike:
        return block_diagonal(self._block, X)

    def _block(self, A: Rows, B: Rows) -> Floats:
        to_a, to_b, between = (
            squared_distances(self.kernel, _matrix(self.metric, *sides), 1)
            for sides in ((self.origin, A), (self.origin, B), (A, B))
        )
        return np.asarray((to_a.T + to_b - between) / 2)


@dataclass(frozen=True, eq=False)
class CentredPolynomial(Kernel):
    """A centred polynomial kernel. It is built up one degree at a time, so that nothing cancels."""

    kernel: Polynomial
    origin: Rows

    def _is_linear(self) -> bool:
        return _has_few_monomials(self.kernel, self.origin.shape[1])

    def _diagonal(self, X: Rows) -> ArrayLike:
        return block_diagonal(self._block, X)

    def _block(self, A: Rows, B: Rows) -> Floats:
        gamma, origin = self.kernel.gamma, self.origin
        linear = centre_linear_terms(Linear(), origin)
        offsets = linear._linear_features(origin).of
        p, q = (gamma * _matrix(Linear(), origin, offsets(X)) for X in (A, B))
        with np.errstate(all="ignore"):  # the caller reports what is not finite
            return np.asarray(self.from_parts(p.T, q, gamma * _matrix(linear, A, B)))

    def from_parts(self, p: Any, q: Any, s: Any) -> Any:
        """Return the kernel's values. The parts are arrays, or the tensors of an exported model.

        γx·z + r = a + p + q + s, where p depends on x − o, q on z − o, and s on both. Each power
        splits in the same way, and its part that depends on both is the centred kernel.
        """
        a = self.kernel.gamma * _matrix(Linear(), self.origin, None) + self.kernel.coef0
        base, (constant, of_x, of_z, of_both) = a + p + q + s, (a, p, q, s)
        for _ in range(int(self.kernel.degree) - 1):
            of_both = of_both * base + (constant + of_x + of_z) * s + of_x * q + of_z * p
            of_x, of_z = of_x * (a + p) + constant * p, of_z * (a + q) + constant * q
            constant = constant * a
        return of_both

    def _linear_features(self, centres: Rows) -> LinearFeatures:
        """Return the map from a row to its monomials minus those of the origin."""
        origin, root = as_dense(self.origin).astype(np.float64), math.sqrt(self.kernel.gamma)

        def features(X: Rows) -> Floats:
            offsets = np.pad(root * (as_dense(X) - origin), ((0, 0), (0, 1)))
            return np.asarray(self.monomial_changes(offsets))

        return LinearFeatures(features, 0.0, 3 * len(self._monomials[1]))

    def monomial_changes(self, offsets: Any) -> Any:
        """Return that map's values, given √γ·(x − o) and a last column of zeros."""
        origin = math.sqrt(self.kernel.gamma) * as_dense(self.origin).astype(np.float64)
        start = np.append(origin, [math.sqrt(self.kernel.coef0)])
        changes, (factors, at_origin) = 0.0, self._monomials
        for columns in factors:
            own = offsets.take(columns, 1)
            changes = changes * (own + start[columns]) + at_origin * own
            at_origin = at_origin * start[columns]
        return changes

    @functools.cached_property
    def _monomials(self) -> tuple[Indices, Floats]:
        """The factors of each monomial, in its column, and the monomials' scales."""
        degree, width = int(self.kernel.degree), self.origin.shape[1] + 1
        table = factor_table(width, degree)
        return table.T, np.sqrt(math.factorial(degree) / factorials(table))
