"""Exact leave-one-out residuals of kernel ridge, for many α from one reduction of the matrix.

With G = (K + αI)⁻¹, row i's residual is (Gy)ᵢ / Gᵢᵢ. Write K = Q·B·Qᵀ with B block tridiagonal.
That takes only matrix products, so it costs far less than an eigendecomposition. Each α then needs
one sweep over Q: with B + αI = L·S·Lᵀ for signs S, and Y = Q·L⁻ᵀ, G is Y·S·Yᵀ.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, eigh, lapack

from mercer._arrays import Floats
from mercer._native import core
from mercer._progress import Progress, part_of

_LEAST_ALPHA = 1e-14  # as a share of the trace

_BAND = 64
_PANEL = 8 * _BAND
_BELOW_DIAGONAL = np.tri(_BAND, k=-1, dtype=bool)


class _Band(NamedTuple):
    diagonal: list[Floats]  # blocks, of which only the lower triangles hold
    below: list[Floats]
    Q: Floats


def leave_one_out_bytes(rows: int) -> float:
    return 2 * 8.0 * rows**2


def leave_one_out(
    gram: core.Gram,
    targets: Floats,
    weights: Floats,
    alphas: Floats,
    threads: int,
    progress: Progress,
    *,
    intercept: bool,
) -> Floats:
    """For each α, the targets less what the fit without that row predicts. Weights are positive."""
    roots = np.sqrt(weights)[:, None]
    trace = weights @ np.abs(core.diagonal(gram, single=False, threads=threads))
    if (lost := alphas < _LEAST_ALPHA * trace).any():
        warnings.warn(
            f"An alpha below {_LEAST_ALPHA * trace:.3g} is lost in the rounding of this kernel "
            f"matrix, so {lost.sum()} are left out. Scaling the features may help.",
            stacklevel=2,
        )
    band = _reduce(_scaled_matrix(gram, roots, threads), part_of(progress, 0, 0.7))
    centred = targets - intercept * np.average(targets, axis=0, weights=weights)
    right = np.asfortranarray(np.column_stack([centred * roots, roots]))
    residuals = np.empty((len(alphas), *targets.shape))
    for at, alpha in enumerate(alphas):
        with np.errstate(all="ignore"):  # a singular system has no residuals, and gives NaN
            diagonal, solved = _sweep(band, alpha, right)
            solved, of_ones = solved[:, :-1], solved[:, -1:]
            if intercept:  # the corner of the inverse of the bordered system
                share = of_ones / (roots.T @ of_ones)
                solved = solved - share * (roots.T @ solved)
                diagonal = diagonal - share * of_ones
            residuals[at] = solved / (diagonal * roots)
        progress(0.7 + 0.3 * (at + 1) / len(alphas))
    residuals[lost] = np.nan
    return residuals


def _scaled_matrix(gram: core.Gram, roots: Floats, threads: int) -> Floats:
    matrix: Floats = np.asarray(core.to_array(gram, single=False, threads=threads).T, np.float64)
    matrix *= roots
    matrix *= roots.T
    return matrix


def _without_first_block(matrix: Floats) -> Floats:
    """The trailing matrix, moved to the front of the same memory: BLAS needs it contiguous."""
    size = len(matrix) - _BAND
    trailing = matrix.ravel("F")[: size * size].reshape((size, size), order="F")
    for first in range(0, size, _BAND):
        source = _BAND + first
        trailing[first:, first : first + _BAND] = matrix[source:, source : source + _BAND]
    return trailing


def _reduce(matrix: Floats, progress: Progress) -> _Band:
    """By Householder reflections, a block of columns at a time. It overwrites the matrix."""
    size, Q = len(matrix), matrix
    inner = max(size - _BAND, 0)
    reflectors, couplings = np.zeros((inner, inner), order="F"), np.zeros((_BAND, inner), order="F")
    diagonal, below = [], []
    for first in range(0, inner, _BAND):
        diagonal.append(matrix[:_BAND, :_BAND].copy())
        count = min(_BAND, inner - first)
        panel, T, _ = lapack.dgeqrt(count, matrix[_BAND:, :_BAND])
        below.append(np.triu(panel[:count]))
        V, T = np.asfortranarray(np.tril(panel[:, :count], -1)), np.triu(T)
        np.fill_diagonal(V, 1)
        reflectors[first:, first : first + count], couplings[:count, first : first + count] = V, T
        # With H = I − V·T·Vᵀ, the trailing matrix A becomes HᵀAH = A − V·Wᵀ − W·Vᵀ.
        matrix = _without_first_block(matrix)
        VT = blas.dgemm(1, V, T)
        W = blas.dsymm(1, matrix, VT, lower=1)
        W = blas.dgemm(-0.5, V, blas.dgemm(1, VT, W, trans_a=1), 1, W, overwrite_c=1)
        matrix = blas.dsyr2k(-1, V, W, 1, matrix, lower=1, overwrite_c=1)
        progress(0.5 - 0.5 * (len(matrix) / size) ** 3)
    diagonal.append(matrix.copy())

    # Q takes the matrix's memory. A column of the identity meets only the reflections before it.
    Q[:] = 0
    np.fill_diagonal(Q, 1)
    for first in range(0, inner, _PANEL):
        end = min(first + _PANEL, inner)
        columns = Q[_BAND:, _BAND + first : _BAND + end]
        T = couplings[: min(_BAND, end), :end]
        columns[:] = lapack.dgemqrt(reflectors[:, :end], T, columns)[0]
        progress(0.5 + 0.5 * (end / inner) ** 2)
    return _Band(diagonal, below, Q)


def _inverse_root(block: Floats) -> tuple[Floats, Floats]:
    """M and signs S with block⁻¹ = M·S·Mᵀ."""
    factor, failed = lapack.dpotrf(block, lower=1)
    if not failed:
        return lapack.dtrtri(factor, lower=1)[0].T, np.ones(len(block))
    values, vectors = eigh(np.nan_to_num(block), lower=True)
    return vectors / np.sqrt(np.abs(values)), np.sign(values)


def _times(Y: Floats, M: Floats, *, transposed: bool) -> Floats:
    """Y·M or Y·Mᵀ. M is nearly always upper triangular, which halves the work and reuses Y."""
    if M.shape == (_BAND, _BAND) and not M[_BELOW_DIAGONAL].any():
        return np.asarray(blas.dtrmm(1, M, Y, side=1, trans_a=transposed, overwrite_b=1))
    return np.asarray(blas.dgemm(1, Y, M, trans_b=transposed))


def _sweep(band: _Band, alpha: float, right: Floats) -> tuple[Floats, Floats]:
    """The diagonal of G, as a column, and G·right."""
    diagonal, solved = np.zeros(len(right)), np.zeros(right.shape, order="F")
    Y, root, signs = band.Q[:, :_BAND].copy("F"), np.empty(0), np.empty(0)
    for index, block in enumerate(band.diagonal):
        columns = band.Q[:, index * _BAND : (index + 1) * _BAND]
        block = block + alpha * np.eye(len(block))
        if index > 0:
            link = blas.dgemm(1, band.below[index - 1], root)
            block = blas.dgemm(-1, link * signs, link, 1, block, trans_b=1)
            Y = _times(Y, -link * signs, transposed=True)
            Y += columns
        root, signs = _inverse_root(block)
        Y = _times(Y, root, transposed=False)
        diagonal += np.einsum("ij,ij->i", Y, Y if signs.min() > 0 else Y * signs)
        along = signs[:, None] * blas.dgemm(1, Y, right, trans_a=1)
        solved = blas.dgemm(1, Y, along, 1, solved, overwrite_c=1)
    return diagonal[:, None], solved
