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

from mercer._engine import linalg
from mercer._engine.threads import serial_blas
from mercer._solvers.learnt.problem import Problem
from mercer._support.arrays import Floats

# From scores to the summed loss, and its slopes by them.
Loss: TypeAlias = Callable[[Floats], tuple[float, Floats]]

# The precision of a prior that the weights are equal. Similar models are hard to tell apart.
_EVENNESS = 50.0
# A difference is clear if its square is this many times its variance.
_SIGNIFICANCE = 2.0
_ROUNDS = 3
# Each free parameter gains ½ by chance, and the prior leaves the weights about two.
_CHANCE_GAIN = 1.0

_FEWEST_ROWS, _LEAST_VARIANCE = 30, 1e-14


class Blend(NamedTuple):
    weights: Floats
    bias: Floats

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(np.einsum("j,jik->ik", self.weights, scores) + self.bias)


def log_loss(problem: Problem) -> Loss:
    classes, weights = problem.coding.classes, problem.weights
    # As in Platt's method, n rows without an error show only that errors are rarer than 1 in n.
    doubt = 1 / (problem.as_evidence().weights.sum() + 2)
    truth = (problem.y[:, None] == np.arange(classes)) * (1 - doubt) + doubt / classes

    def loss(scores: Floats) -> tuple[float, Floats]:
        logs = log_softmax(scores, axis=1)
        value = -np.einsum("i,ik,ik->", weights, truth, logs)
        return float(value), weights[:, None] * (np.exp(logs) - truth)

    return loss


def loss_of(problem: Problem, usual: Floats) -> Loss:
    """Return the negative log-likelihood. For numbers, the usual scores give the noise."""
    if problem.coding.classes:
        return log_loss(problem)
    truth, weights = problem.y[:, None], problem.weights[:, None]
    variance = np.average((usual - truth) ** 2, weights=weights) + _LEAST_VARIANCE

    def loss(scores: Floats) -> tuple[float, Floats]:
        slopes = weights * (scores - truth) / variance
        return float(np.sum(slopes * (scores - truth))) / 2, slopes

    return loss


def fit_blend(
    scores: Floats,
    loss: Loss,
    evenness: float = 0,
    charges: Floats | float = 0,
    shares: Floats | None = None,
) -> Blend:
    """Return the weights, none negative, and the bias with the least loss + charges · weights.

    With many classes, these rows may hold few or none of some. So, given the classes' `shares` of
    all rows, the biases have a standard normal prior around a line in the shares' logarithms.
    """
    count, rows, outputs = scores.shape
    # The bias is solved around the mean scores, where it hardly interacts with the weights.
    means = scores.mean(axis=1)
    centred, line = scores - means[:, None], None
    if shares is not None and outputs > 2:
        directions, sizes, _ = linalg.svd(np.column_stack([np.ones(outputs), np.log(shares)]))
        line = directions[:, sizes > 1e-9 * sizes[0]]

    def objective(x: Floats) -> tuple[float, Floats]:
        weights, bias = np.split(x, [count])
        value, slopes = loss(Blend(weights, bias)(centred))
        pull = evenness * (weights - weights.mean())
        value += np.sum(weights * (charges + pull / 2))
        by_weights = np.einsum("jik,ik->j", centred, slopes) + charges + pull
        by_bias = slopes.sum(axis=0)
        if line is not None:
            off_line = bias - weights @ means
            off_line -= line @ (off_line @ line)
            value += off_line @ off_line / 2
            by_weights, by_bias = by_weights - means @ off_line, by_bias + off_line
        return value / rows, np.append(by_weights, by_bias) / rows

    start = np.append(np.full(count, 1 / count), means.mean(axis=0))
    bounds = [(0, None)] * count + [(None, None)] * outputs
    with serial_blas():
        found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-8).x
    weights, bias = np.split(found, [count])
    return Blend(weights, bias - np.einsum("j,jk->k", weights, means))


def honest_blend(
    scores: Floats, loss: Loss, is_held_out: NDArray[np.bool_], shares: Floats | None = None
) -> tuple[Blend, float]:
    """Blend scores of shape (models, rows, outputs). `is_held_out` has a row for each model.

    Also return the factor by which a new row's loss is expected to exceed that of these rows.
    """
    # Taking the mean scores away leaves the covariances, and removes most of their sampling error.
    deviations = scores - scores.mean(axis=0)
    # The noise is estimated by the blend's residuals. An overfitted blend would hide it, so the
    # first one is a constant.
    nothing = np.zeros((1, *scores.shape[1:]))
    constant = fit_blend(nothing, loss, shares=shares)
    blended = constant(nothing)
    for _ in range(_ROUNDS):
        gains = -np.einsum("jik,ik->ji", deviations, loss(blended)[1])
        charges = _optimism(gains, is_held_out)
        blend = fit_blend(scores, loss, _EVENNESS, charges, shares)
        blended = blend(scores)
    # A blend that gains little more than it could by chance is shrunk, as by James and Stein.
    gain = loss(constant(nothing))[0] - loss(blended)[0] - np.sum(blend.weights * charges)
    trust = 1 - _CHANCE_GAIN / max(gain, _CHANCE_GAIN)
    blend = Blend(trust * blend.weights, trust * blend.bias + (1 - trust) * constant.bias)
    return blend, 1 + float(np.sum(blend.weights * charges)) / (loss(blend(scores))[0] or 1)


def error_optimism(errors: Floats, shares: Floats, is_held_out: NDArray[np.bool_]) -> float:
    """Return the factor by which a new row's squared error exceeds that of these rows.

    `errors` has a row for each model, and `shares` are their weights in the blend. Covariances
    cannot show the optimism of a model that is far better than the others. This compares each
    model's errors on its two kinds of rows instead, less what the others' errors say of those rows.
    """
    roots, logarithm = np.sqrt(np.abs(errors)), 0.0  # Roots have no long tail.
    for own, share, held in zip(roots, shares, is_held_out, strict=True):
        if len(roots) > 1 and min(held.sum(), np.sum(~held)) >= _FEWEST_ROWS and own.any():
            others = (roots.sum(axis=0) - own) / (len(roots) - 1)
            others -= others.mean()
            rest = own - others * np.sum(own * others) / (np.sum(others**2) or 1)
            excess = (rest[held].mean() - rest[~held].mean()) * np.mean(~held)
            logarithm += 4 * share / (shares.sum() or 1) * excess / own.mean()
    return float(np.exp(logarithm))


def _optimism(gains: Floats, is_held_out: NDArray[np.bool_]) -> Floats:
    """Return what each model gains on the rows that it learnt from, beyond what others would."""
    held, learnt = is_held_out.sum(axis=1), np.sum(~is_held_out, axis=1)
    charges, known = np.zeros(len(gains)), (held > 0) & (learnt > 0)
    if known.any():
        gains, held, learnt = gains[known], held[known], learnt[known]
        excess = gains.sum(axis=1) - (held + learnt) * gains.mean(axis=1, where=is_held_out[known])
        variances = gains.var(axis=1) * learnt * (1 + learnt / held) + _LEAST_VARIANCE
        # One model's excess is measured on few rows. So it counts only where it clearly differs
        # from that of all the models.
        usual = max(np.average(excess, weights=1 / variances), 0)
        own = 1 - 1 / np.maximum((excess - usual) ** 2 / (_SIGNIFICANCE * variances), 1)
        charges[known] = np.maximum(usual + own * (excess - usual), 0)
    return charges
