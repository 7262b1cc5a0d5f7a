"""Describe each level of a category by the mean target of its rows.

A level's mean is shrunk to the overall mean, as in a model with random effects:

    Σ w·(y − mean) / (Σ w + within / between),

where `within` is the variance of the targets in a level, and `between` is that of the levels' true
means. So a rare level is near 0, an unseen one is 0, and a column that says nothing fades.
"""

from typing import Any

import numpy as np

from mercer._estimators.classes import holds_classes
from mercer._support.arrays import Floats, Indices, check_targets, require_known_targets, unboxed
from mercer._tables.raw import as_texts
from mercer._tables.scaling import robust_scaling, soften

_FOLDS = 5
_MOST_OUTPUTS = 8
# The targets' deviation. A column that explains a quarter of their variance then has a variance of
# 1, like a column of numbers.
_DEVIATION = 2.0


def target_columns(y: Any, target_type: str, weights: Floats | None) -> Floats:
    """Return the targets as a few centred columns."""
    require_known_targets(y)
    y = np.asarray(y, dtype=None if hasattr(y, "dtype") else object)
    y = y.reshape(len(y), -1)[:, :_MOST_OUTPUTS]
    parts = [_columns(each, target_type, weights) for each in y.T]
    targets = np.hstack(parts)[:, :_MOST_OUTPUTS]
    targets -= np.average(targets, axis=0, weights=weights)
    variance = np.average(targets**2, axis=0, weights=weights).sum()
    return np.asarray(targets * (_DEVIATION / np.sqrt(variance or 1)))


def _columns(y: Any, target_type: str, weights: Floats | None) -> Floats:
    y = unboxed(y)
    if y.dtype.kind == "f":
        check_targets(y)
    if not holds_classes(y, target_type):
        values = check_targets(y)[None]
        _, [offset], [factor] = robust_scaling(values, weights)
        return soften((values.T - offset) * factor)
    codes, labels, _ = as_texts(y)
    count = len(labels)
    # Each of many classes is a random point, which keeps the distances between mixtures of them.
    if count > _MOST_OUTPUTS:
        points = np.random.default_rng(0).normal(size=(count, _MOST_OUTPUTS))
    else:
        points = np.eye(count)[:, 1:] if count == 2 else np.eye(count)
    ranks = np.argsort(np.argsort(np.array(labels, object)))
    return np.asarray(points[ranks][codes])


def level_means(codes: Indices, size: int, targets: Floats, weights: Floats) -> Floats:
    """Return the shrunk mean of each of `size` levels."""
    totals, total = np.bincount(codes, weights, size), weights.sum()
    seen, rows = np.count_nonzero(totals), np.count_nonzero(weights)
    if seen < 2 or seen == rows:
        return np.zeros((size, targets.shape[1]))
    centred = targets - np.average(targets, axis=0, weights=weights)
    sums = np.column_stack([np.bincount(codes, weights * each, size) for each in centred.T])
    # The two variances come from a one-way analysis of variance.
    explained = (sums[totals > 0] ** 2 / totals[totals > 0, None]).sum()
    within = max((weights[:, None] * centred**2).sum() - explained, 0) / (rows - seen)
    between = (explained - (seen - 1) * within) / (total - (totals**2).sum() / total)
    if not between > 0:
        return np.zeros_like(sums)
    return np.asarray(sums / (totals[:, None] + max(within / between, 0.1 * total / rows)))


def cross_fitted_means(codes: Indices, size: int, targets: Floats, weights: Floats) -> Floats:
    """Return each row's mean from the other folds, so that it holds nothing of its own target."""
    folds, own = np.random.default_rng(0).permutation(len(codes)) % _FOLDS, np.empty_like(targets)
    for fold in range(_FOLDS):
        is_held = folds == fold
        own[is_held] = level_means(codes, size, targets, weights * ~is_held)[codes[is_held]]
    return own
