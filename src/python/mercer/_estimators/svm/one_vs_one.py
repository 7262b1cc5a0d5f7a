"""A classifier's link: from a decision value for each pair of classes to labels and probabilities.

The pairs are in the order (0, 1), (0, 2), ..., (1, 2), ... A decision is positive for the first
class of its pair. With only two classes it is positive for the second, as in scikit-learn.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mercer._engine import loops
from mercer._engine.threads import thread_count
from mercer._estimators.links import Labels
from mercer._support.arrays import Floats, Indices, read_only
from mercer._support.memory import require_room

_MAX_CLASSES = 2048
_BYTES_PER_VARIABLE = 100


@dataclass
class OneVsOne:
    """`slopes` and `offsets` are Platt's A and B for each pair, with LIBSVM's signs."""

    class_count: int
    slopes: Floats
    offsets: Floats
    break_ties: bool
    n_jobs: int | None

    def scores(self, decisions: Floats) -> Floats:
        """Return each class's votes, plus a fraction that orders the tied classes."""
        votes, margins = loops.tally_votes(decisions, self.class_count)
        # The margins are squeezed into (−⅓, ⅓), so they never outweigh a vote.
        return np.asarray(votes + margins / (3 * (np.abs(margins) + 1)))

    def most_votes(self, decisions: Floats) -> Indices:
        if self.class_count == 2:
            return (decisions[:, 0] >= 0).astype(np.int64)
        if self.break_ties:
            return np.asarray(self.scores(decisions).argmax(axis=1))
        return np.asarray(loops.tally_votes(decisions, self.class_count)[0].argmax(axis=1))

    def most_probable(self, decisions: Floats) -> Indices:
        return np.asarray(self.probabilities(decisions).argmax(axis=1))

    def probabilities(self, decisions: Floats) -> Floats:
        slopes = -self.slopes if self.class_count == 2 else self.slopes
        return self._couple(decisions, slopes, self.offsets)

    def _couple(self, decisions: Floats, slopes: Floats, offsets: Floats) -> Floats:
        return loops.couple(decisions, slopes, offsets, self.class_count, thread_count(self.n_jobs))


@dataclass
class Votes(Labels):
    """The link of an SVM classifier. It has probabilities only if the pairs have sigmoids."""

    pairs: OneVsOne
    is_by_pair: bool  # whether `decision_function` has a column for each pair, and not each class
    is_by_probability: bool  # whether the label is the most probable class

    def places(self, values: Floats) -> Indices:
        choose = self.pairs.most_probable if self.is_by_probability else self.pairs.most_votes
        return choose(values)

    def decision_function(self, values: Floats) -> Floats:
        if self.pairs.class_count == 2:
            return values[:, 0]
        return values if self.is_by_pair else self.pairs.scores(values)

    def predict_proba(self, values: Floats) -> Floats:
        return self.pairs.probabilities(values)

    def predict_log_proba(self, values: Floats) -> Floats:
        return np.log(self.predict_proba(values))


def require_few_classes(count: int, rows: int) -> None:
    remedy = "If y is a quantity, use SVR. KernelRidgeClassifier and LowRankSVC take more classes."
    if count > _MAX_CLASSES:
        raise ValueError(f"y has {count:,} classes, but the limit is {_MAX_CLASSES:,}. {remedy}")
    require_room((count - 1, rows), _BYTES_PER_VARIABLE, "The pairs' variables", remedy)


def pair_numbers(first: Indices, second: Indices, count: int) -> Indices:
    """Return the numbers of these pairs, among `count` classes."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    return np.asarray(low * (2 * count - low - 3) // 2 + high - 1)


@lru_cache(maxsize=4)
def pairs_of_each_class(count: int) -> Indices:
    """Return a row for each class, with the numbers of its pairs against the others in order."""
    own, other = np.arange(count)[:, None], np.arange(count - 1)
    return np.asarray(read_only(pair_numbers(own, other + (other >= own), count)))
