"""The smooth part of K + diag(ridge), as F·Fᵀ with F = K[:, landmarks]·L⁻ᵀ.

L·Lᵀ is the landmarks' own matrix. What F·Fᵀ leaves of K's diagonal, summed in units of the ridge,
is the *remainder*.
"""

from typing import Any

import numpy as np

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._solvers.linalg.cholesky import factorise
from mercer._solvers.linalg.pivoted import lengths_of, randomly_pivoted_cholesky
from mercer._support.arrays import Floats, Indices, Values

# The landmarks are chosen from a sample, with this many rows for each.
ROWS_PER_LANDMARK = 3

# F explains little unless its rank is this multiple of K's effective rank.
LEAST_COVERAGE = 3

_PROBED_ROWS = 512


def effective_rank(gram: Gram, diagonal: Floats) -> float:
    """Estimate (Σλ)² / Σλ² over the eigenvalues of K, once it is scaled to a unit diagonal."""
    size, lengths = len(diagonal), lengths_of(diagonal)
    order = np.random.default_rng(0).permutation(size)
    rows, columns = np.array_split(order[: min(2 * _PROBED_ROWS, size // 4 + 2)], 2)
    values = gram.subset(rows, columns).to_array() / lengths[rows, None] / lengths[columns]
    return 1 / (1 / size + float(np.einsum("ij,ij->", values, values)) / max(values.size, 1))


def find_landmarks(
    gram: Gram, diagonal: Floats, ridge: Floats, rank: int, allowed: float = 0
) -> Indices:
    """Return up to `rank` rows, which explain most of K in units of the ridge.

    It stops once the remainder is about 1, plus `allowed` for each landmark. A small F costs next
    to nothing, so that allowance falls as the square of the rank.
    """
    random = np.random.RandomState(0)
    # The largest of these keys are a sample, without repeats, in proportion to the rows' sizes.
    keys = diagonal / ridge / random.exponential(size=len(ridge))
    sample = np.sort(np.argsort(-keys, kind="stable")[: max(ROWS_PER_LANDMARK * rank, 1)])
    gram, share = gram.subset(sample, sample), len(sample) / len(ridge)

    def enough(done: int) -> float:
        return share * (1 + allowed * done * (done / rank) ** 2)

    factor = randomly_pivoted_cholesky(gram, rank, 1 / ridge[sample], random, enough=enough)
    return sample[factor.pivots]


def landmark_root(gram: Gram, landmarks: Indices, dtype: np.dtype[Any]) -> Values:
    """Return L, for an F of this type."""
    L = gram.subset(landmarks, landmarks).to_array(lower_only=True)
    # This keeps F·Fᵀ below K in spite of rounding.
    jitter = 100 * float(np.finfo(dtype).eps) * L.diagonal()
    return np.tril(factorise(L, jitter, gram.threads)).astype(dtype, copy=False)


def whitened(to_landmarks: Gram, L: Values) -> Values:
    """Return some rows of F, from their kernel values against the landmarks."""
    F = to_landmarks.to_array(single=L.dtype == np.float32).astype(L.dtype, copy=False)
    linalg.solve_lower(L, F.T, to_landmarks.threads)
    return F
