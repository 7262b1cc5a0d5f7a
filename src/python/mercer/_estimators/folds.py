"""A splitter's folds, as weights on all the rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mercer._arrays import Floats, Indices, Rows


class Fold(NamedTuple):
    weights: Floats  # of every row; zero unless it trains
    test: Indices


def weighted_folds(
    splitter: Any, X: Rows, y: ArrayLike, groups: ArrayLike | None, weights: Floats
) -> list[Fold]:
    numbers = np.arange(len(weights))
    folds: list[Fold] = []
    for train, test in splitter.split(X, y, groups):
        if len(train) == 0 or len(test) == 0:
            raise ValueError(f"Split {len(folds)} of cv has no training rows or no test rows.")
        trained = np.bincount(numbers[np.asarray(train)], minlength=len(numbers)) * weights
        if not (trained.any() and weights[np.asarray(test)].any()):
            raise ValueError(
                f"Split {len(folds)} of cv trains or tests on rows of no weight alone."
            )
        folds.append(Fold(trained, numbers[np.asarray(test)]))
    if not folds:
        raise ValueError("cv gave no splits. A generator can be used only once.")
    return folds
