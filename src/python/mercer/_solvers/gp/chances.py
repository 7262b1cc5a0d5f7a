"""From the normal log odds of Laplace's method to the probabilities of classes.

Where the classes barely overlap, the true posterior is skewed, and its mode lies much nearer to 0
than its mean. The probabilities are then far too timid. A temperature T corrects that: they are
raised to the power 1 / T, and scaled to add up to 1.
"""

import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_ndtr, log_softmax, logsumexp
from scipy.stats import kstwobign

from mercer._support.arrays import Floats, Indices, batches

# A logistic variable is a normal one whose deviation is twice a Kolmogorov variable (Andrews and
# Mallows, 1974). The trapezoidal rule on that deviation's logarithm converges exponentially.
DEVIATIONS = np.geomspace(0.4, 12, 32)
SHARES = DEVIATIONS * kstwobign.pdf(DEVIATIONS / 2)
SHARES /= SHARES.sum()

_TEMPERATURES = (0.01, 10.0)

# A temperature must gain this much log likelihood. Less is within chance, at the 5% level.
_LEAST_GAIN = 2.0


def log_chances(means: Floats, variances: Floats, temperature: float = 1) -> Floats:
    """Return each class's log probability. A single column holds the second class's log odds."""
    if means.shape[1] == 1:
        means = np.hstack([-means, means])
    logs = np.empty(means.shape)
    for span, batch in batches(means, 4 * len(SHARES) * means.shape[1]):
        scores = batch[..., None] / np.sqrt(variances[span, :, None] + DEVIATIONS**2)
        averaged = logsumexp(log_ndtr(scores), axis=-1, b=SHARES)
        logs[span] = log_softmax(averaged / temperature, axis=1)
    return logs


def left_out(
    means: Floats, variances: Floats, coef: Floats, noises: Floats
) -> tuple[Floats, Floats]:
    """Return the moments at some training rows, had each one's own label been unknown."""
    variances = variances / np.maximum(1 - variances / noises, np.finfo(np.float64).eps)
    return means - variances * coef, variances


def fit_temperature(logs: Floats, labels: Indices, weights: Floats) -> float:
    """Return the temperature that suits these log probabilities of unseen labels best.

    As in Platt's method, each label is doubted a little, so that flawless predictions do not send
    the temperature to 0.
    """
    (count, classes), total = logs.shape, float(weights.sum())
    doubt = 1 / (total + classes)
    targets = np.full(logs.shape, doubt)
    targets[np.arange(count), labels] = 1 - (classes - 1) * doubt
    targets *= weights[:, None]

    def loss(logarithm: float) -> float:
        return -float((targets * log_softmax(logs / math.exp(logarithm), axis=1)).sum())

    best = minimize_scalar(loss, bounds=np.log(_TEMPERATURES), options={"xatol": 1e-3})
    return math.exp(best.x) if loss(0) - best.fun > _LEAST_GAIN else 1.0
