"""The monomials uᵅ / √α! of one degree, in the order of scikit-learn's `PolynomialFeatures`.

α holds the power of each feature, and α! is the product of their factorials.
"""

from collections import Counter
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from mercer._support.arrays import Floats, Indices


def factor_table(width: int, degree: int) -> Indices:
    """Return a row for each monomial, with its factors in order. u₀²u₃ has the row (0, 0, 3)."""
    return np.array(list(combinations_with_replacement(range(width), degree)), np.int64)


def factorials(table: Indices) -> Floats:
    """Return α! for each row of a `factor_table`."""
    products, powers = np.ones(len(table)), 1
    for at in range(1, table.shape[1]):
        powers = 1 + powers * (table[:, at] == table[:, at - 1])
        products *= powers
    return products


class Derivatives(NamedTuple):
    """The slope of monomials[i] by features[i] is scales[i] times parents[i]. All others are 0."""

    monomials: Indices
    features: Indices
    parents: Indices  # monomials of the next lower degree
    scales: Floats


def derivatives(width: int, degree: int) -> Derivatives:
    """Return the slopes. That of uᵅ / √α! by uⱼ is √αⱼ times the monomial with one uⱼ less."""
    lower, own = (map(tuple, factor_table(width, each).tolist()) for each in (degree - 1, degree))
    places = {factors: place for place, factors in enumerate(lower)}
    entries = [
        (place, feature, places[factors[: (at := factors.index(feature))] + factors[at + 1 :]], n)
        for place, factors in enumerate(own)
        for feature, n in Counter(factors).items()
    ]
    monomials, features, parents, powers = np.transpose(entries)
    return Derivatives(monomials, features, parents, np.sqrt(powers))
