"""Kernel ridge by least squares, for a system √W·K·√W + α·I that is singular or indefinite.

It uses the eigenvectors if they fit in memory, and the iterative method LSMR otherwise.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr
from sklearn.exceptions import ConvergenceWarning

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._solvers.linalg.cg import Operator
from mercer._solvers.linalg.pivoted import lengths_of
from mercer._support.arrays import Floats
from mercer._support.warnings import warn

_MATRICES = 6  # held at once by the dense method
_MAX_STEPS = 2000


def least_squares(
    gram: Gram, weights: Floats, alpha: float, tol: float, memory: float, *, intercept: bool
) -> Callable[[Floats], tuple[Floats, Floats]]:
    """Return a function from targets to their coefficients and intercepts."""
    size, roots = len(weights), np.sqrt(weights)[:, None]
    diagonal = np.abs(gram.diagonal()) * weights + alpha
    # Only long rows are scaled: in an indefinite matrix, a small diagonal entry says nothing.
    lengths = lengths_of(np.maximum(diagonal, np.median(diagonal)))[:, None]
    is_dense = _MATRICES * 8 * size**2 <= memory
    if not is_dense and alpha == 0:  # Scaling the rows would change which residual is least.
        lengths = np.full_like(lengths, lengths.max())
    # The system has a border for the intercept, which is scaled like the rest.
    scales = roots / lengths
    border, ridge = (scales / scales.max())[:, : int(intercept)], alpha / lengths**2
    lengths = np.vstack([lengths, np.full((int(intercept), 1), lengths.min())])
    if is_dense:
        matrix = gram.to_array()
        matrix *= scales
        matrix *= scales.T
        np.fill_diagonal(matrix, matrix.diagonal() + ridge[:, 0])
        if intercept:
            matrix = np.block([[matrix, border], [border.T, np.zeros((1, 1))]])
        spectrum = linalg.eigh(matrix, gram.threads)
        del matrix
        solve = _pseudo_inverse(*spectrum, lengths, gram.threads)
    else:

        def multiply(vector: Floats) -> Floats:
            top, last = np.split(vector.reshape(-1, 1), [size])
            upper = scales * gram.matmul(scales * top) + ridge * top
            upper += (border * last.T).sum(axis=1, keepdims=True)
            return np.append(upper, (border * top).sum(axis=0))

        system = LinearOperator((len(lengths),) * 2, multiply, multiply, dtype=np.float64)
        solve = partial(_by_lsmr, system, lengths, tol)

    def of_targets(targets: Floats) -> tuple[Floats, Floats]:
        solved = solve(np.vstack([targets * roots, np.zeros((int(intercept), targets.shape[1]))]))
        return solved[:size] * roots, (solved * lengths)[size:].sum(axis=0) / scales.max()

    return of_targets


def _pseudo_inverse(values: Floats, vectors: Floats, lengths: Floats, threads: int) -> Operator:
    """Return the pseudo-inverse of D·V·Λ·Vᵀ·D, for D = diag(lengths). Λ alone decides the rank."""
    kept = np.abs(values) > len(values) * np.finfo(np.float64).eps * np.abs(values).max()
    if kept.all():
        Q, R = vectors / lengths, None
    else:
        # QR keeps the short rows' digits if the long rows come first.
        order = np.argsort(-lengths[:, 0], kind="stable")
        Q, R = linalg.qr(vectors[np.ix_(order, kept)] * lengths[order])
        Q = Q[np.argsort(order)]

    def apply(right: Floats) -> Floats:
        along = linalg.matmul(Q.T, right, threads)
        if R is not None:
            linalg.solve_lower(R.T, along, threads, transposed=True)
        along /= values[kept, None]
        if R is not None:
            linalg.solve_lower(R.T, along, threads)
        return linalg.matmul(Q, along, threads)

    return apply


def _by_lsmr(system: LinearOperator, lengths: Floats, tol: float, right: Floats) -> Floats:
    solved = right / lengths
    for column in solved.T:
        column[:], stop, *_ = lsmr(
            system, column.copy(), atol=tol, btol=tol, conlim=1e12, maxiter=_MAX_STEPS
        )
        if stop == 7:  # LSMR's code for too many steps
            warn(
                f"The least-squares solve stopped after {_MAX_STEPS:,} steps. Raise alpha or "
                "max_memory.",
                ConvergenceWarning,
            )
    solved /= lengths
    return solved
