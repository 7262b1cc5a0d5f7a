"""Divide the rows into those that a compressed model is fitted to, and those that judge it."""

from typing import NamedTuple

import numpy as np

from mercer._engine.duplicates import MergedRows
from mercer._support.arrays import Floats, Indices, Rows, is_sparse

LEAST_ROWS, MAX_HELD_ROWS = 20, 2000
_HELD_SHARE = 0.25
# A row that makes up more than this share of X is too important to be left out of the fit.
_COMMON_SHARE = 0.02


class Part(NamedTuple):
    """The numbers of some different rows, and how often each occurs."""

    rows: Indices
    counts: Floats


def split(X: Rows, threads: int) -> tuple[Part, Part]:
    """Return the rows to fit and the rows to hold out. A row's copies stay together."""
    rows, counts = distinct(X, threads)
    if len(rows) < LEAST_ROWS:  # So few are taken to be all the rows that can occur.
        rows, counts = np.arange(X.shape[0]), np.ones(X.shape[0])
    order = np.argsort(rows)[np.random.default_rng(0).permutation(len(rows))]
    is_common = counts[order] > max(_COMMON_SHARE * counts.sum(), 2 * counts.mean())
    order = order[np.argsort(is_common, kind="stable")]
    held, used = np.split(order, [min(int(_HELD_SHARE * len(order)), MAX_HELD_ROWS)])
    return Part(rows[used], counts[used]), Part(rows[held], counts[held])


def distinct(X: Rows, threads: int) -> Part:
    count = X.shape[0]
    if is_sparse(X):
        X = X.astype(np.float64, copy=False)
    elif isinstance(X, np.ndarray) and X.dtype.kind in "biu":  # Fingerprints are large as floats.
        keys = np.ascontiguousarray(X).view(f"V{X[0].nbytes}").ravel()
        _, rows, counts = np.unique(keys, return_index=True, return_counts=True)
        return Part(rows, counts.astype(np.float64))
    merged = MergedRows(X, np.zeros(count), np.ones(count), threads)
    return Part(merged.rows, merged.weights)
