"""The centres' positions and the kernel's widths as one vector, in which a step of 1 is large."""

import numpy as np

from mercer._engine import linalg
from mercer._engine.program import leaves_of
from mercer._solvers.compression.problem import Centres
from mercer._solvers.regression.design_matrix import row_blocks
from mercer._support.arrays import Floats, Rows, is_float_table, is_sparse
from mercer.kernels import Kernel

# Other parameters, such as a period or a degree, are too easy to spoil.
_WIDTHS = ("gamma", "length_scale")
_WIDTH_UNIT, _WIDTH_RANGE = 0.1, 30.0

# Rows with fewer non-zeros than this are compared faster as sparse rows, so centres keep their
# zeros. The slopes are dense, so very wide sparse rows do not move at all.
_SPARSE_DENSITY, _MAX_SPARSE_WIDTH = 0.25, 1000


def _density(X: Rows) -> float:
    return float((X.nnz if is_sparse(X) else np.count_nonzero(X)) / (X.shape[0] * X.shape[1]))


def keeps_zeros(X: Rows) -> bool:
    return _density(X) <= _SPARSE_DENSITY


def _needs_positive_rows(kernel: Kernel) -> bool:
    return any(leaf.metric == "chi2" for leaf in leaves_of(kernel._steps()))


def can_move(kernel: Kernel, X: Rows) -> bool:
    """Return whether the kernel has slopes by these rows, and takes any rows between them."""
    if (program := kernel._program()) is None or kernel._reads_sequences():
        return False
    if _needs_positive_rows(kernel) and not program.only_selects:
        return False
    is_table = is_float_table(X) or (X.ndim == 2 and X.dtype.kind in "biu")  # such as fingerprints
    return is_table and (X.shape[1] <= _MAX_SPARSE_WIDTH or not keeps_zeros(X))


class Positions:
    """Maps a vector of shifts to centres. Zero gives `start`. The last column may be held."""

    def __init__(self, start: Centres, X: Floats, threads: int, holds_last: bool = False) -> None:
        self.start, self._threads = start, threads
        kernel, rows = start.kernel, start.rows
        # A column's unit is how far rows are from their nearest centre in it.
        _, nearest = start.gram(X, threads).T.nearest(kernel._self_values(rows, threads), -2, 1)
        self._units = np.sqrt(np.mean((X - rows[nearest[:, 0]]) ** 2, axis=0))
        self._units[-1] *= not holds_last
        program = kernel._program()
        if program and program.only_selects and keeps_zeros(X):
            self._units = (rows != 0) * self._units / np.sqrt(_density(X) or 1)
        self._floor = np.where(_needs_positive_rows(kernel) & (rows.min(axis=0) >= 0), 0, -np.inf)
        parameters = kernel._parameters()
        self._theta = kernel._theta()
        self._theta_units = np.array([_WIDTH_UNIT * p.name.endswith(_WIDTHS) for p in parameters])
        ranges = [p.bounds or (p.value / _WIDTH_RANGE, p.value * _WIDTH_RANGE) for p in parameters]
        self._least_theta, self._most_theta = np.reshape(ranges, (-1, 2)).T
        self.size = len(self._theta) + rows.size

    def split(self, vector: Floats) -> tuple[Floats, Floats]:
        """Return views of the vector's part for the widths, and of its part for the centres."""
        count = len(self._theta)
        return vector[:count], vector[count:].reshape(self.start.rows.shape)

    def centres(self, shifts: Floats) -> Centres:
        (kernel, rows, indices), (widths, moves) = self.start, self.split(shifts)
        if widths.any():
            theta = self._theta * np.exp(np.clip(widths * self._theta_units, -100, 100))
            kernel = kernel._with_theta(np.clip(theta, self._least_theta, self._most_theta))
        return Centres(kernel, np.maximum(rows + moves * self._units, self._floor), indices)

    def slopes(self, centres: Centres, X: Floats, by_values: Floats, coef: Floats) -> Floats:
        """Turn a loss's slopes by the values k(X, centres)·coef into its slopes by the shifts."""
        slopes = np.zeros(self.size)
        widths, moves = self.split(slopes)
        for block in row_blocks(len(X), len(coef)):
            weights = linalg.matmul(by_values[block], coef.T, self._threads)
            found = centres.kernel._backward(
                X[block], centres.rows, weights, self._threads, by_rows=True
            )
            widths += found.theta
            moves += np.asarray(found.columns)
        # What has reached its limit stays there.
        theta = centres.kernel._theta()
        widths *= self._theta_units * (self._least_theta < theta) * (theta < self._most_theta)
        moves *= self._units
        moves *= centres.rows > self._floor
        return slopes
