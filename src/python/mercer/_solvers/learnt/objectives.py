"""The losses of a kernel on one batch, with their slopes by the batch's matrix.

With C = K + diag(noise), A = C⁻¹ and α = A·Y, ridge regression without row i predicts
Yᵢ − αᵢ / Aᵢᵢ for it. Each loss is a negative log-likelihood, so that priors can be added to it.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import softmax

from mercer._engine import linalg
from mercer._solvers.learnt.problem import Problem
from mercer._support.arrays import Floats

# A class's logit is sharpness · asinh(prediction / _KNEE). That is about the logarithm of a large
# prediction, as a probability needs, and it is still defined where ridge goes below zero.
_KNEE = 0.3

# A batch whose targets are all equal, or are predicted exactly, has nothing to teach.
_LEAST_VARIANCE = 1e-8


class Slopes(NamedTuple):
    """A change dC of the matrix changes the loss by ½ Σ by_matrix ⊙ dC."""

    by_matrix: Floats  # It is symmetric, and only its lower triangle is set.
    by_log_sharpness: float = 0.0


# An objective takes A's lower triangle, which it may overwrite, α, the batch and the sharpness.
Objective: TypeAlias = Callable[[Floats, Floats, Problem, float], Slopes]


def marginal_likelihood(inverse: Floats, coef: Floats, batch: Problem, sharpness: float) -> Slopes:
    """Take each target as a Gaussian process, at the amplitude that suits them best."""
    amplitude = np.mean(batch.targets() * coef) + _LEAST_VARIANCE
    linalg.add_product(inverse, coef, coef.T, 1, -1 / amplitude / coef.shape[1], lower=True)
    return Slopes(inverse)


def leave_one_out(inverse: Floats, coef: Floats, batch: Problem, sharpness: float) -> Slopes:
    """Score each row's prediction from the others: by squared error, or by log loss for classes."""
    diagonal, weights = inverse.diagonal()[:, None].copy(), batch.weights[:, None]
    errors, by_log_sharpness = -coef / diagonal, 0.0
    if (coding := batch.coding).classes:
        shares = coding.decode(batch.targets() + errors)
        logits = sharpness * np.arcsinh(shares / _KNEE)
        by_logits = softmax(logits, axis=1)
        by_logits[np.arange(len(logits)), batch.y] -= 1
        by_logits *= weights
        by_log_sharpness = float(np.sum(by_logits * logits))
        by_errors = by_logits * (sharpness * coding.scale) / np.hypot(shares, _KNEE)
        if coding.classes == 2:
            by_errors = np.diff(by_errors)
    else:
        variance = np.sum(weights * errors**2) / weights.sum() + _LEAST_VARIANCE
        by_errors = weights * errors / variance
    # dα is −A·dC·α, and dA is −A·dC·A.
    A = np.where(np.tri(len(inverse), dtype=bool), inverse, inverse.T)
    by_coef = linalg.matmul(A, by_errors / diagonal, 1)
    by_diagonal = np.sum(by_errors * coef, axis=1, keepdims=True) / diagonal**2
    slopes = np.zeros(A.shape)
    linalg.add_product(slopes, A, A * by_diagonal, 1, -2, lower=True)
    left, right = np.hstack([by_coef, coef]), np.hstack([coef, by_coef])
    linalg.add_product(slopes, left, right.T, 1, lower=True)
    return Slopes(slopes, by_log_sharpness)
