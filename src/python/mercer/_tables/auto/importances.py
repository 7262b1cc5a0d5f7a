"""How much a model's scores depend on each input column."""

import numpy as np

from mercer._support.arrays import Floats, Indices, batches, read_only
from mercer._tables.auto.predictor import Predictor

# All columns together get about this many queries, within these limits for each.
_QUERIES, _FEWEST_ROWS, _MOST_ROWS = 10_000, 10, 1000


def importances(predictor: Predictor, sources: Indices, count: int, threads: int) -> Floats:
    """Return the mean squared change of the scores when a column is taken from another row.

    These are Sobol's total indices, scaled to add up to 1. They are all 0 for a constant model.
    """
    changes, columns = np.zeros(count), np.unique(sources)
    if len(columns) and predictor.members:
        X = predictor.X[: np.clip(_QUERIES // len(columns), _FEWEST_ROWS, _MOST_ROWS)]
        scores, others = predictor(X, threads), np.roll(X, 1, axis=0)
        for _, some in batches(columns, X.size):
            queries = np.where((sources == some[:, None])[:, None], others, X)
            steps = (
                predictor(np.concatenate(queries), threads).reshape(len(some), *scores.shape)
                - scores
            )
            if steps.shape[2] > 1:  # Adding one number to all logits changes no probability.
                steps -= steps.mean(axis=2, keepdims=True)
            changes[some] = np.sum(steps**2, axis=(1, 2))
    shares: Floats = read_only(changes / (changes.sum() or 1))
    return shares
