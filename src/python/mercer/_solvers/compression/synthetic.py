"""Make up rows that resemble the given ones, for the original function to label.

Moving centres have more parameters than there are rows, so they would fit the rows and not the
function. Each new row moves each column of a real row part of the way to a neighbour's value, as
MUNGE does (Buciluǎ, Caruana and Niculescu-Mizil, 2006).
"""

import numpy as np

from mercer._support.arrays import Floats, batches
from mercer.kernels import Kernel

_NEIGHBOURS = 5
# A column's share of the way is normal. It may overshoot, since new rows also lie outside the old.
_MEAN_SHARE, _SHARE_DEVIATION = 0.25, 0.5


def synthetic_rows(
    kernel: Kernel,
    X: Floats,
    chances: Floats,
    count: int,
    searched: int,
    random: np.random.Generator,
    threads: int,
) -> Floats:
    """Return `count` rows around rows drawn by `chances`, with neighbours among `searched` rows."""
    seeds = random.choice(len(X), count, p=chances / chances.sum())
    distinct, places = np.unique(seeds, return_inverse=True)
    others = X[random.permutation(len(X))[:searched]]
    ranks = min(_NEIGHBOURS + 1, len(others))  # The first is usually the row itself.
    gram = kernel._between(others, X[distinct], threads)
    nearest = gram.nearest(kernel._self_values(others, threads), -2, ranks)[1]
    partners = nearest[places, random.integers(ranks > 1, ranks, count)]
    low, high = X.min(axis=0), X.max(axis=0)
    is_flag = ((low == X) | (high == X)).all(axis=0)
    made = X[seeds]
    for rows, batch in batches(made, 4 * X.shape[1]):
        shares = random.normal(_MEAN_SHARE, _SHARE_DEVIATION, batch.shape)
        np.copyto(shares, shares > 0.5, where=is_flag)
        made[rows] = np.clip(batch + shares * (others[partners[rows]] - batch), low, high)
    return made
