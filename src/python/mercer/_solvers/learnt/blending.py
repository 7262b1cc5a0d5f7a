"""Combine several models by their leave-one-out predictions.

A *score* is a predicted number, or a row of logits. A model's leave-one-out scores are still a
little too good on the rows from which its kernel was learnt. That optimism is the excess covariance
of its scores with the noise in the targets (Efron, 2004). Each model held some rows out of its
learning, so the excess can be measured and charged to the model's weight.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from mercer._solvers.learnt.problem import Targets
from mercer._support.arrays import Floats

# From scores to the summed loss, and its slopes by them.
Loss: TypeAlias = Callable[[Floats], tuple[float, Floats]]

# The precision of a prior that the weights are equal. Similar models are hard to tell apart.
_EVENNESS = 20.0
# One model's optimism is measured on few rows, so it is averaged with that of all the models.
_OWN_SHARE = 0.5

_BIAS_PRECISION = 0.1


class Blend(NamedTuple):
    weights: Floats
    bias: Floats
    optimism: float = 0.0  # how much lower the mean loss of a training row is than a new row's

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(np.einsum("j,jik->ik", self.weights, scores) + self.bias)


def log_loss(targets: Targets, weights: Floats) -> Loss:
    # As in Platt's method, n rows without an error show only that errors are rarer than 1 in n.
    doubt = 1 / (len(weights) + 2)
    truth = (targets.y[:, None] == np.arange(targets.classes)) * (1 - doubt) + doubt / targets.classes

    def loss(scores: Floats) -> tuple[float, Floats]:
        logs = log_softmax(scores, axis=1)
        value = -np.einsum("i,ik,ik->", weights, truth, logs)
        return float(value), weights[:, None] * (np.exp(logs) - truth)

    return loss


def squared_loss(truth: Floats, weights: Floats, variance: float) -> Loss:
    def loss(scores: Floats) -> tuple[float, Floats]:
        slopes = weights[:, None] * (scores - truth) / variance
        return float(np.sum(slopes * (scores - truth))) / 2, slopes

    return loss


def fit_blend(
    scores: Floats, loss: Loss, evenness: float = 0, charges: Floats | float = 0
) -> Blend:
    """Return the weights, none negative, and the bias with the least loss + charges · weights."""
    count, rows, outputs = scores.shape
    # The bias is solved around the mean scores, where it hardly interacts with the weights.
    means = scores.mean(axis=1)
    centred = scores - means[:, None]

    def objective(x: Floats) -> tuple[float, Floats]:
        weights, bias = np.split(x, [count])
        value, slopes = loss(Blend(weights, bias)(centred))
        pull = evenness * (weights - weights.mean())
        value += np.sum(weights * (charges + pull / 2)) + _BIAS_PRECISION * np.sum(bias**2) / 2
        by_weights = np.einsum("jik,ik->j", centred, slopes) + charges + pull
        return value / rows, np.append(by_weights, slopes.sum(axis=0) + _BIAS_PRECISION * bias) / rows

    start = np.append(np.full(count, 1 / count), means.mean(axis=0) - means.mean())
    bounds = [(0, None)] * count + [(None, None)] * outputs
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-8).x
    weights, bias = np.split(found, [count])
    return Blend(weights, bias - np.einsum("j,jk->k", weights, means))


def honest_blend(scores: Floats, loss: Loss, is_held_out: NDArray[np.bool_], plain: Floats) -> Blend:
    """Blend the models' scores, of shape (models, rows, outputs), allowing for their optimism.

    `is_held_out` has a row for each model. `plain` are scores that have no optimism.
    """
    reference = (scores.sum(axis=0) + plain) / (len(scores) + 1) if len(scores) == 1 else scores.mean(axis=0)
    gains = -np.einsum("jik,ik->ji", scores - reference, loss(reference)[1])
    excess = np.array([
        (each[~held].mean() - each[held].mean()) * np.sum(~held) if 0 < held.sum() < len(held) else 0
        for each, held in zip(gains, is_held_out, strict=True)
    ])  # fmt: skip
    charges = np.maximum(_OWN_SHARE * excess + (1 - _OWN_SHARE) * excess.mean(), 0)
    blend = fit_blend(scores, loss, _EVENNESS, charges)
    return blend._replace(optimism=float(np.sum(blend.weights * charges)) / scores.shape[1])
