"""A kernel's Gram matrices and gradients, on rows that are already checked.

A native kernel gives its program in `_steps`, and the chain rule for its parameters in `_chain`.
Any other kernel is evaluated in NumPy blocks: a leaf gives `_block` and `_diagonal`, and a
combination gives `_values` and `_slopes`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine.compiled import LinearFeatures, Program
from mercer._engine.gram import Against, Gram, LeafSlopes
from mercer._engine.program import Steps, diagonal_steps
from mercer._engine.runtimes import blas_limit
from mercer._support.arrays import Floats, Indices, Rows, batches, is_frame, is_sparse, take_rows
from mercer._support.readings import Reading
from mercer.kernels._blocks import Diagonal, Pairs, Side, block_gram, block_slopes, values_of
from mercer.kernels._parameters import Parameter


class Gradients(NamedTuple):
    """The slopes of Σ W ⊙ k(X, Y) by the logarithm of each entry of theta, by X, and by Y."""

    theta: Floats
    rows: Floats | None = None
    columns: Floats | None = None


class Evaluator:
    """The part of `Kernel` that the solvers call."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def _parameters(self) -> list[Parameter]:
        """Return the entries of theta: the learnt numbers that are positive and not fixed."""
        return []

    def _steps(self) -> Steps | None:
        """Return the native program, if the whole expression has one."""
        return None

    def _native_rows(self, X: Rows) -> Rows:
        """Convert rows that were checked for an expression with a part written in Python."""
        raise NotImplementedError

    # These methods evaluate an expression that has a part written in Python. See `_blocks.py`.

    def _values(self, pairs: Pairs) -> Floats:
        return pairs.leaf(self)

    def _slopes(self, pairs: Pairs, weights: Floats) -> Floats:
        """Return the slopes of Σ weights ⊙ values by the logarithms of theta."""
        return pairs.native_slopes(self, weights) if self._parameters() else np.empty(0)

    def _block(self, A: Rows, B: Rows) -> ArrayLike:
        """Return a leaf's k(a, b) for all rows of A and of B."""
        return self._leaf_gram(A, B).to_array()

    def _diagonal(self, X: Rows) -> ArrayLike:
        """Return a leaf's k(x, x)."""
        return self._leaf_gram(X).diagonal()

    def _with_noise(self, X: Rows, diagonal: Floats) -> Floats:
        """Return a leaf's k(x, x) with the white noise that some of scikit-learn's kernels add."""
        return diagonal

    def _leaf_gram(self, X: Rows, Y: Rows | None = None) -> Gram:
        if self._steps() is None:
            raise TypeError(f"{self!r} has no values. Wrap a function in mercer.kernels.Custom.")
        return self._between(self._native_rows(X), None if Y is None else self._native_rows(Y), 1)

    # These methods compute gradients.

    def _chain(self, leaves: Iterator[LeafSlopes]) -> Floats:
        """Turn the slopes by its program's leaves into slopes by the logarithms of theta."""
        raise NotImplementedError

    def _backward(
        self,
        X: Rows,
        Y: Rows | None,
        weights: Floats,
        threads: int,
        *,
        lower_only: bool = False,
        by_rows: bool = False,
    ) -> Gradients:
        """Return the gradient of Σ weights ⊙ k(X, Y). `Gram.backward` describes the options.

        If Y is None it stands for X, and the whole gradient by X is `rows + columns`.
        """
        if (program := self._program()) is None:
            if by_rows:
                raise ValueError(f"{self!r} is not native, so it has no gradient by its rows.")
            with blas_limit(threads, is_needed=False):
                return Gradients(block_slopes(self, X, Y, weights, lower_only=lower_only))
        if not (by_rows or self._parameters()):
            return Gradients(np.empty(0))
        gram = program.gram(X, threads) if Y is None else program.between(X, Y, threads)
        leaves, *sides = gram.backward(weights, lower_only=lower_only, by_rows=by_rows)
        pairs = zip(sides, (X, X if Y is None else Y), strict=True)
        by_sides = [program.by_features(*pair, threads) for pair in pairs] if by_rows else []
        return Gradients(self._chain(iter(leaves)), *by_sides)

    def _self_backward(self, X: Rows, weights: Floats, threads: int) -> Floats:
        """Return the slopes of Σ weights[i] · k(xᵢ, xᵢ) by the logarithms of theta."""
        if (steps := self._steps()) is None or not self._parameters():
            return self._slopes(Diagonal(Side.of(X)), weights)
        # Every column of this program's matrix holds the diagonal, so one column is enough.
        gram = Program(diagonal_steps(steps, "row_dot")).between(X, take_rows(X, slice(1)), threads)
        return self._chain(iter(gram.backward(weights[:, None]).leaves))

    # These methods build Gram matrices.

    def _program(self) -> Program | None:
        if "_compiled" not in vars(self):
            vars(self)["_compiled"] = self._compile()
        program: Program | None = vars(self)["_compiled"]
        return program

    def _compile(self) -> Program | None:
        steps = self._steps()
        return None if steps is None else Program(steps)

    def _gram(self, X: Rows, threads: int, rows: Indices | None = None) -> Gram:
        """Return the square matrix of the training rows X, or of those at `rows`."""
        if program := self._program():
            return program.gram(X, threads, rows)
        side = Side.of(X)
        return block_gram(self, side, side, threads).subset(rows, rows)

    def _between(self, X: Rows, Y: Rows | None, threads: int) -> Gram:
        """Return the matrix k(X, Y), or k(X, X) if Y is None."""
        if Y is None:
            return self._gram(X, threads)
        if program := self._program():
            return program.between(X, Y, threads)
        return block_gram(self, Side.of(X), Side.of(Y), threads)

    def _centres(self, X: Rows, rows: Indices) -> Rows:
        """Return what a model has to keep of these training rows."""
        return self._without_unread(take_rows(X, rows))

    def _readings(self) -> list[Reading]:
        raise NotImplementedError

    def _without_unread(self, X: Rows) -> Rows:
        """Put zeros in the columns that no leaf reads, so that a model does not reveal them."""
        chosen = [each.columns for each in self._readings()]
        if None in chosen or is_frame(X) or X.ndim != 2 or X.dtype == object:
            return X
        columns = [at % X.shape[1] for each in chosen for at in each or ()]
        if not is_sparse(X):
            return np.where(np.isin(np.arange(X.shape[1]), columns), X, X.dtype.type(0))
        kept = X.tocsr(copy=True)
        kept.data *= np.isin(kept.indices, columns)
        kept.eliminate_zeros()
        return kept

    def _against(self, centres: Rows, indices: Indices | None) -> Against:
        """Prepare to compare new rows with `centres`, which are the training rows at `indices`."""
        if program := self._program():
            return program.against(centres)
        across = Side.of(centres)
        return lambda X, threads: block_gram(self, Side.of(X), across, threads).T

    def _self_values(self, X: Rows, threads: int) -> Floats:
        """Return k(x, x) for each training row."""
        if program := self._program():
            # Counts are converted to float64 when they are packed, so a batch at a time.
            parts = (part for _, part in batches(X, 1)) if program.reads_fingerprints else [X]
            return np.concatenate([self._gram(part, threads).diagonal() for part in parts])
        with blas_limit(threads, is_needed=False):
            return values_of(self, Diagonal(Side.of(X)))

    def _new_self_values(self, X: Rows, given: ArrayLike | None, threads: int) -> Floats:
        """Return k(x, x) for each new row. `given` is the caller's `diagonal` argument."""
        if given is not None:
            raise ValueError('diagonal is only for kernel="precomputed".')
        return self._self_values(X, threads)

    def _is_linear(self) -> bool:
        """Return whether the kernel has `_linear_features`."""
        program = self._program()
        return program is not None and program.is_linear

    def _linear_features(self, centres: Rows) -> LinearFeatures:
        program = self._program()
        assert program is not None
        return program.linear_features(centres)
