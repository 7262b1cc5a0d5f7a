"""For methods that no shift in feature space changes: the kernel around one of the rows, o.

That is (φ(x) − φ(o))·(φ(z) − φ(o)). Where the rows are far from zero in feature space and near
each other, k(x, z) would spend its digits on the shift. A model keeps its origin, since its offsets
hold for that origin alone.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.extmath import row_norms

from mercer._engine.compiled import LinearFeatures, Program
from mercer._engine.program import Leaf, Steps, centred
from mercer._estimators.distances import feature_squares, ranking_metric
from mercer._estimators.features.monomial_form import as_polynomial
from mercer._support.arrays import Floats, Indices, Rows, as_dense, read_only, take_rows
from mercer.kernels import Cosine, Kernel, Linear, Polynomial
from mercer.kernels._base import ProgramKernel
from mercer.kernels._custom import Custom, block_diagonal

_SAMPLE_ROWS = 64
_MAX_DEGREE = 16
_MAX_MONOMIALS = 2000
# Columns whose sizes differ by this factor give a polynomial kernel components that K cannot hold.
_UNEVEN = 300


def choose_origin(
    kernel: Kernel, X: Rows, rows: Indices, *, near: float = 0, for_features: bool = False
) -> Rows | None:
    """A row of median length, which is no outlier and is as sparse as the others.

    A kernel that is not linear is slower around a row. It gets one only if a typical squared
    distance in feature space is below `near` · k(o, o), or, `for_features`, if its explicit
    features hold more than its matrix can.
    """
    is_linear = kernel._is_linear() and not isinstance(kernel, Cosine)
    kernel = kernel if is_linear else as_polynomial(kernel) or kernel
    if not (is_linear or (near and (_is_whole_power(kernel) or ranking_metric(kernel)))):
        return None
    sample = take_rows(X, rows[:: max(len(rows) // _SAMPLE_ROWS, 1)])
    order = np.argsort(row_norms(sample.astype(np.float64)), kind="stable")
    origin = read_only(take_rows(sample, order[[len(order) // 2]]))
    if is_linear or (for_features and _has_uneven_monomials(kernel, sample)):
        return origin
    K, middle = _values(kernel, sample, None), order[len(order) // 2]
    squares = K.diagonal() - 2 * K[middle] + K[middle, middle]
    if not np.median(squares) < near * K[middle, middle]:
        return None
    differs = _values(ProgramKernel([Leaf("l1", "power")]), origin, sample)[0] > 0
    is_near = differs.any() and np.median(squares[differs]) < near * K[middle, middle]
    return origin if is_near else None


def kernel_around(kernel: Kernel, origin: Rows | None) -> Kernel:
    if origin is None:
        return kernel
    if kernel._is_linear():
        return ProgramKernel(centred(kernel._steps() or []), origin)
    if (polynomial := as_polynomial(kernel)) and _is_whole_power(polynomial):
        return _ShiftedPolynomial(polynomial, origin)
    if (leaf := ranking_metric(kernel)) is None:
        raise ValueError(f"The kernel {kernel!r} cannot be taken around a row.")
    metric, steps = ProgramKernel([leaf]), kernel._steps() or []

    def block(A: Rows, B: Rows) -> Floats:
        down, across, between = (
            feature_squares(steps, _values(metric, *sides), 1)
            for sides in ((origin, A), (origin, B), (A, B))
        )
        return np.asarray((down.T + across - between) / 2)

    return Custom(block)


def centre_linear_terms(kernel: Kernel) -> tuple[Steps, Steps] | None:
    """Return the kernel with the linear terms of its sum centred, and those terms alone.

    Return None if it has no such term, or is not native.
    """
    steps = kernel._steps() or []
    if centred(steps) == list(steps):
        return None
    operands: list[list[Steps]] = []  # each as the terms of a sum
    for step in steps:
        if step == "+":
            operands[-2:] = [operands[-2] + operands[-1]]
            continue
        count = 0 if isinstance(step, Leaf) else {"*": 2, "normalize": 3}.get(str(step), 1)
        first = len(operands) - count
        operands[first:] = [[[*itertools.chain(*map(_sum_of, operands[first:])), step]]]
    linear = [term for term in operands[0] if Program(term).is_linear]
    if not linear:
        return None
    terms = [centred(term) if term in linear else term for term in operands[0]]
    return _sum_of(terms), _sum_of(linear)


def _sum_of(terms: list[Steps]) -> Steps:
    return [*terms[0], *(step for term in terms[1:] for step in (*term, "+"))]


def _values(kernel: Kernel, A: Rows, B: Rows | None) -> Floats:
    return kernel._between(A, B, 1).to_array()


def _is_whole_power(kernel: Kernel) -> bool:
    is_power = isinstance(kernel, Polynomial) and 2 <= kernel.degree <= _MAX_DEGREE
    return is_power and kernel.is_positive_definite


def _has_few_monomials(kernel: Polynomial, width: int) -> bool:
    return math.comb(width + int(kernel.degree), int(kernel.degree)) <= _MAX_MONOMIALS


def _has_uneven_monomials(kernel: Kernel, sample: Rows) -> bool:
    if not (isinstance(kernel, Polynomial) and _has_few_monomials(kernel, sample.shape[1])):
        return False
    sizes = math.sqrt(kernel.gamma) * np.quantile(np.abs(as_dense(sample)), 0.75, axis=0)
    sizes = np.append(sizes, math.sqrt(kernel.coef0))
    return bool(sizes.max() > _UNEVEN * sizes[sizes > 0].min(initial=np.inf))


@dataclass(frozen=True, eq=False)
class _ShiftedPolynomial(Kernel):
    """It builds up the differences of the powers one degree at a time, so that nothing cancels."""

    kernel: Polynomial
    origin: Rows

    def _is_linear(self) -> bool:
        return _has_few_monomials(self.kernel, self.origin.shape[1])

    def _diagonal(self, X: Rows) -> ArrayLike:
        return block_diagonal(self._block, X)

    def _block(self, A: Rows, B: Rows) -> Floats:
        # γx·z + r = a + p + q + s, where p depends on x − o, q on z − o, and s on both.
        gamma, origin = self.kernel.gamma, self.origin
        shifted = ProgramKernel(centred(Linear()._steps()), origin)
        shift = shifted._linear_features(origin).of
        a = gamma * _values(Linear(), origin, None) + self.kernel.coef0
        p, q = (gamma * _values(Linear(), origin, shift(X)) for X in (A, B))
        p, s = p.T, gamma * _values(shifted, A, B)
        base, (power, down, across, mixed) = a + p + q + s, (a, p, q, s)
        with np.errstate(all="ignore"):  # the caller reports what is not finite
            for _ in range(int(self.kernel.degree) - 1):
                mixed = mixed * base + (power + down + across) * s + down * q + across * p
                down, across = down * (a + p) + power * p, across * (a + q) + power * q
                power = power * a
        return np.asarray(mixed)

    def _linear_features(self, centres: Rows) -> LinearFeatures:
        kernel, origin = self.kernel, as_dense(self.origin).astype(np.float64)
        degree, root = int(kernel.degree), math.sqrt(kernel.gamma)
        start = np.append(root * origin, math.sqrt(kernel.coef0))
        terms = list(itertools.combinations_with_replacement(range(len(start)), degree))
        repeats = [math.prod(map(math.factorial, map(term.count, set(term)))) for term in terms]
        scales = np.sqrt(math.factorial(degree) / np.array(repeats, np.float64))

        def features(X: Rows) -> Floats:
            moves = np.pad(root * (as_dense(X) - origin), ((0, 0), (0, 1)))
            changes, at_origin = np.zeros((len(moves), len(terms))), scales
            for columns in np.transpose(terms):
                changes *= (start + moves)[:, columns]
                changes += at_origin * moves[:, columns]
                at_origin = at_origin * start[columns]
            return changes

        return LinearFeatures(features, 0.0, 3 * len(terms))
