"""Smooth losses, as functions from the rows' values and labels to `LossTerms`.

Every formula keeps the relative accuracy of a tiny probability, because a huge C or weight
multiplies it.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit, log_expit

from mercer._support.arrays import Floats, Indices

# A badly wrong row has a slope but next to no curvature, so its ridge target would be far away.
# Its curvature is raised until the target is within this distance.
_FARTHEST_TARGET = 1e4


class LossTerms(NamedTuple):
    """Each row's loss and its derivatives, which have a column for each function.

    With several functions, adding a number to all of them changes no loss. The curvature d then
    stands for the Hessian diag(d) − d·dᵀ / Σd, which `Coupling` applies.
    """

    value: Floats
    slope: Floats
    curvature: Floats

    def as_ridge(self, values: Floats, least: Floats | float) -> tuple[Floats, Floats]:
        """Return the targets t and curvatures d ≥ `least` for which the loss is near ½d(t − f)²."""
        curvature = np.maximum(self.curvature, np.abs(self.slope) / _FARTHEST_TARGET)
        np.maximum(curvature, least, out=curvature)
        return values - self.slope / curvature, curvature

    def largest_change(self, step: Floats, weights: Floats) -> float:
        """Return about the most that a step in the values changes the logarithm of a curvature."""
        if step.shape[1] > 1:
            step = Coupling(self.curvature).centred(step)
        counts = (self.curvature > 0) & (weights > 0)[:, None]
        return float(np.abs(step).max(initial=0, where=counts))


Loss: TypeAlias = Callable[[Floats, Indices], LossTerms]


class Coupling:
    """The matrix diag(d) − d·dᵀ / Σd for each row d of the weights."""

    def __init__(self, weights: Floats) -> None:
        self.weights, self.shares = weights, weights / weights.sum(axis=1, keepdims=True)
        self._largest = weights.argmax(axis=1)[:, None]

    def centred(self, V: Floats) -> Floats:
        """Subtract each row's weighted mean."""
        V = V - np.take_along_axis(V, self._largest, axis=1)  # This entry would lose its digits.
        V -= np.einsum("ij,ij->i", self.shares, V)[:, None]
        return V

    def times(self, V: Floats) -> Floats:
        return self.weights * self.centred(V)

    def diagonal(self) -> Floats:
        rest = 1 - self.shares
        np.put_along_axis(rest, self._largest, _sum_without(self.shares, self._largest), axis=1)
        return np.asarray(self.weights * rest)


def logistic(values: Floats, labels: Indices) -> LossTerms:
    """Return the terms of −log p(label), for the probabilities of `log_probabilities`."""
    if values.shape[1] == 1:
        signs = np.where(labels == 1, 1.0, -1.0)[:, None]
        margins = signs * values
        wrong = expit(-margins)
        return LossTerms(-log_expit(margins[:, 0]), -signs * wrong, wrong * expit(margins))
    logs, own = log_probabilities(values), (np.arange(len(labels)), labels)
    chances = np.exp(logs)
    slope = chances.copy()
    slope[own] = np.expm1(logs[own])
    return LossTerms(-logs[own], slope, chances)


def log_probabilities(values: Floats) -> Floats:
    """Return the logarithm of the softmax. A single column is the second class's log odds."""
    if values.shape[1] == 1:
        return np.asarray(log_expit(np.hstack([-values, values])))
    shifted = values - values.max(axis=1, keepdims=True)
    # SciPy's log_softmax takes the logarithm of 1 + others, which loses a tiny sum.
    others = _sum_without(np.exp(shifted), values.argmax(axis=1)[:, None])
    return np.asarray(shifted - np.log1p(others))


def _sum_without(V: Floats, columns: Indices) -> Floats:
    """Return a column with each row's sum, apart from one of its entries."""
    return np.asarray(V.sum(axis=1, keepdims=True, where=np.arange(V.shape[1]) != columns))
