"""The weights of a sum of kernels, for multiple kernel learning.

`shares` are the rows' weights, scaled to add up to 1.
"""

import math
from collections.abc import Callable, Iterable
from itertools import combinations_with_replacement

import numpy as np
from scipy.optimize import nnls

from mercer._engine.gram import Gram
from mercer._engine.linalg import eigh, matmul
from mercer._engine.scales import outlying_rows
from mercer._support.arrays import Floats

# Outliers are left out of a kernel's variance if they multiply it by more than this.
_OUTLIER_RATIO = 4


def robust_variance(gram: Gram, diagonal: Floats, weights: Floats) -> float:
    """Return the rows' variance in feature space, without outliers that would swamp it."""

    def variance(kept: Floats) -> float:
        shares = kept / kept.sum()
        return float((shares * diagonal).sum()) - _quadratic(gram, shares)

    plain, is_outlier = variance(weights), outlying_rows(diagonal, weights)
    bulk = variance(weights * ~is_outlier) if is_outlier.any() else plain
    return bulk if 0 < _OUTLIER_RATIO * bulk < plain else plain


def lp_step(weights: Floats, norms: Floats, p: float) -> tuple[Floats, float]:
    """Return the best weights for the present functions, and the duality gap (Kloft et al., 2011).

    `norms` has βᵀKβ for each kernel.
    """
    if not (weights * norms).any():
        return weights, 0
    conjugate = math.inf if p == 1 else p / (p - 1)
    dual_norm = norms.max() * np.linalg.norm(norms / norms.max(), conjugate)
    better = (weights**2 * norms / norms.max()) ** (1 / (p + 1))
    return better / np.linalg.norm(better, p), float(dual_norm - weights @ norms) / 2


def aligned_weights(
    grams: Iterable[Gram],
    product: Callable[[int, int], Gram],
    scales: Floats,
    y: Floats,
    shares: Floats,
    threads: int,
    *,
    are_classes: bool,
) -> Floats:
    """Return the non-negative weights whose sum is nearest to the targets' own matrix.

    This is centred alignment (Cortes et al., 2012). Each matrix is first multiplied by its scale.
    `product(a, b)` is the entrywise product of two of them. Classes in y must be sorted.
    """
    alignment = _class_alignment if are_classes else _target_alignment
    means, alignments = map(
        np.array, zip(*(alignment(each, y, shares) for each in grams), strict=True)
    )
    # `overlaps` becomes the lower triangle of the centred matrices' inner products.
    totals = np.einsum("ij,j->i", means, shares)
    overlaps = np.outer(totals, totals) - 2 * matmul(means * shares, means.T, threads)
    for second, first in combinations_with_replacement(range(len(scales)), 2):
        overlaps[first, second] += _quadratic(product(first, second), shares)
    values, vectors = eigh(overlaps * np.outer(scales, scales), threads)
    kept, weights = values > 1e-13 * max(values[-1], 1e-3), np.zeros(len(scales))
    if kept.any():
        roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
        weights = nnls((vectors * roots).T, (alignments * scales) @ vectors / roots)[0]
    return weights / weights.sum() if weights.any() else np.full(len(scales), 1 / len(scales))


def _target_alignment(gram: Gram, targets: Floats, shares: Floats) -> tuple[Floats, float]:
    """Return the mean of each row of K, and K's inner product with the centred targets' matrix."""
    centred = shares * (targets - np.average(targets, weights=shares))
    means, products = gram.matmul(np.column_stack([shares, centred])).T
    return means, float((centred * products).sum())


def _class_alignment(gram: Gram, labels: Floats, shares: Floats) -> tuple[Floats, float]:
    """Do as `_target_alignment`, with each class's centred indicator as a target.

    The indicator of a class needs only that class's block of K.
    """
    means = gram.matmul(shares[:, None])[:, 0]
    total, alignment = (shares * means).sum(), 0.0
    for rows in np.split(np.arange(len(labels)), np.flatnonzero(np.diff(labels)) + 1):
        own, share = shares[rows], shares[rows].sum()
        alignment += _quadratic(gram.subset(rows, rows), own)
        alignment += share * (share * total - 2 * (own * means[rows]).sum())
    return means, alignment


def _quadratic(gram: Gram, vector: Floats) -> float:
    return float((vector * gram.matmul(vector[:, None])[:, 0]).sum())
