"""Products with A = K + diag(ridge), for conjugate gradients.

A narrow kernel's products skip negligible terms. No eigenvalue of A is below the least ridge ρ. So
if a product with v leaves out at most η·ρ·‖v‖, that is at most the share η of A·v.
"""

import math

import numpy as np

from mercer._engine.gram import Gram
from mercer._engine.near import NearGram
from mercer._solvers.linalg.cg import Operator, robust_norms
from mercer._support.arrays import Floats

# This is η for a rough product. The terms that it leaves out have both signs, so their sum is far
# below the bound.
ROUGH_ERROR = 1.0

# The terms that a sum leaves out add up to about this many times the largest of them.
_SKIPPED_TERMS = 10_000


def fastest_form(gram: Gram, diagonal: Floats, ridge: Floats, memory: float) -> tuple[Gram, float]:
    """Return the near Gram if it pays and fits, or else the plain one, and the memory left."""
    negligible = ROUGH_ERROR * min(ridge.min() / (diagonal.max() or 1), 1) / _SKIPPED_TERMS
    near = NearGram.of(gram, negligible, memory)
    return (gram, memory) if near is None else (near, memory - near.nbytes)


def ridge_product(gram: Gram, ridge: Floats, error: float, *, single: bool = False) -> Operator:
    """Return the function V → A·V, with η = `error`. `single` allows float32 kernel values."""
    if isinstance(gram, NearGram):
        gram = gram.within(error * ridge.min())

    def multiply(V: Floats) -> Floats:
        # Entries of about 1 suit both float32 and the bound. A power of two changes no digit.
        _, largest = np.frexp(np.abs(V).max(axis=0))
        _, usual = np.frexp(robust_norms(np.ldexp(V, -largest)) / math.sqrt(len(V)))
        exponents = largest + usual - 1
        product = gram.matmul(np.ldexp(V, -exponents), single=single)
        return np.asarray(np.ldexp(product, exponents) + ridge[:, None] * V)

    return multiply
