"""The inverse of K + αI for many α, from one reduction of the symmetric matrix K.

Write K = Q·B·Qᵀ with B block tridiagonal. That takes only matrix products, so it costs far less
than an eigendecomposition. Each α then needs one sweep over Q: with B + αI = L·S·Lᵀ for signs S,
and Y = Q·L⁻ᵀ, the inverse is Y·S·Yᵀ.
"""

from typing import NamedTuple

import numpy as np

from mercer._engine import linalg
from mercer._engine.linalg import add_product, matmul
from mercer._support.arrays import Floats
from mercer._support.progress import Progress

_BAND = 64
_STRIP = 8 * _BAND


class Band(NamedTuple):
    """The blocks of B, and Q."""

    diagonal: list[Floats]  # Only their lower triangles are valid.
    below: list[Floats]
    Q: Floats


def reduce_to_band(matrix: Floats, threads: int, progress: Progress) -> Band:
    """Reduce the matrix by Householder reflections, a block at a time. This overwrites it."""
    size, rest = len(matrix), matrix
    diagonal, below, reflections = [], [], []
    while len(rest) > _BAND:
        diagonal.append(rest[:_BAND, :_BAND].copy())
        V, T, R = linalg.householder(rest[_BAND:, :_BAND])
        below.append(R)
        reflections.append((V, T))
        # With H = I − V·T·Vᵀ, the trailing matrix A becomes HᵀAH = A − V·Wᵀ − W·Vᵀ.
        rest, VT = rest[_BAND:, _BAND:], matmul(V, T, threads)
        W = _symmetric_product(rest, VT, threads)
        add_product(W, V, matmul(VT.T, W, threads), threads, -0.5)
        add_product(rest, np.hstack([V, W]), np.hstack([W, V]).T, threads, -1, lower=True)
        progress(0.5 - 0.5 * (len(rest) / size) ** 3)
    diagonal.append(rest.copy())

    # Q reuses the matrix's memory. Each reflection changes only the trailing corner of the
    # identity.
    Q = matrix
    Q[:] = 0
    np.fill_diagonal(Q, 1)
    while reflections:
        V, T = reflections.pop()
        corner = Q[-len(V) :, -len(V) :]
        add_product(corner, matmul(V, T, threads), matmul(V.T, corner, threads), threads, -1)
        progress(0.5 + 0.5 * (len(V) / size) ** 3)
    return Band(diagonal, below, Q)


def _symmetric_product(A: Floats, B: Floats, threads: int) -> Floats:
    """Return A·B, reading only A's lower triangle."""
    product = np.zeros(B.shape)
    for first in range(0, len(A), _STRIP):
        strip, later = slice(first, first + _STRIP), slice(first + _STRIP, None)
        corner = A[strip, strip]
        np.copyto(corner, corner.T, where=~np.tri(len(corner), dtype=bool))
        add_product(product[first:], A[first:, strip], B[strip], threads)
        add_product(product[strip], A[later, strip].T, B[later], threads)
    return product


def sweep(band: Band, alpha: float, right: Floats, threads: int) -> tuple[Floats, Floats]:
    """Return the diagonal of the inverse, and its product with `right`."""
    diagonal, solved = np.zeros(len(right)), np.zeros(right.shape)
    Y: Floats = np.empty(0)
    root = signs = Y
    for index, block in enumerate(band.diagonal):
        columns = band.Q[:, index * _BAND : (index + 1) * _BAND].copy("F")
        block = block + alpha * np.eye(len(block))
        if index > 0:
            link = matmul(band.below[index - 1], root, 1)
            add_product(block, link * signs, link.T, 1, -1)
            add_product(columns, Y, (link * signs).T, threads, -1)
        root, signs = _inverse_root(block)
        Y = np.zeros(columns.shape, order="F")
        add_product(Y, columns, root, threads)
        diagonal += np.einsum("ij,ij->i", Y, Y if signs.min() > 0 else Y * signs)
        add_product(solved, Y, signs[:, None] * matmul(Y.T, right, threads), threads)
    return diagonal, solved


def _inverse_root(block: Floats) -> tuple[Floats, Floats]:
    """Return M and signs S with block⁻¹ = M·S·Mᵀ."""
    if linalg.cholesky(factor := np.tril(block), 1):
        return linalg.invert_lower(factor, 1).T, np.ones(len(block))
    values, vectors = linalg.eigh(np.nan_to_num(block), 1)
    return vectors / np.sqrt(np.abs(values)), np.sign(values)
