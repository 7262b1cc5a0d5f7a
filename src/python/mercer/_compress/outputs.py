"""What a compressed model's function imitates, and how its answers are compared."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mercer._estimators.compressed import has_probabilities
from mercer._estimators.expansion import map_batches
from mercer._estimators.gp.latent import LatentClassifier
from mercer._estimators.links import Highest, Labels, Link, Softmax, Targets
from mercer._estimators.svm.one_vs_one import OneVsOne, Votes, pairs_of_each_class
from mercer._model import Model
from mercer._solvers.compression.problem import Focus
from mercer._solvers.gp.chances import log_chances
from mercer._support.arrays import Floats, Rows

# With more classes, a weight for every pair would take back much of what fewer centres save.
_MAX_CLASSES_BY_PAIR = 4
# Probabilities change little beyond this many logits from a boundary.
_LOGIT_WIDTH = 2.5
_LEAST_LOG_PROBABILITY = -30.0


class Outputs(NamedTuple):
    """A function of checked rows, and the link that turns it into the original's answers."""

    function: Callable[[Rows], Floats]
    link: Link

    def focus(self, values: Floats) -> Focus:
        """Return which errors matter, for rows on which the function has these values."""
        link = self.link
        if isinstance(link, Targets):
            return Focus()
        focus = Focus(is_ranked=isinstance(link, Highest) and values.shape[1] > 1)
        if isinstance(link, Softmax):
            return focus._replace(width=_LOGIT_WIDTH, are_logits=True)
        if isinstance(link, Votes) and has_probabilities(link) and link.pairs.slopes.any():
            return focus._replace(width=_LOGIT_WIDTH / float(np.abs(link.pairs.slopes).mean()))
        return focus._replace(width=float(np.median(focus.gaps(values))) / 2 or 1.0)

    def distance(self, found: Floats, wanted: Floats) -> tuple[float, float]:
        """Return `error_` for these two sets of values, and its standard error."""
        link: Any = self.link
        if isinstance(link, Targets):
            found, wanted = link.columns(found), link.columns(wanted)
            squares = ((found - wanted) / deviations(wanted)) ** 2
            mean, error = max(map(_mean_and_error, squares.T))
            return math.sqrt(mean), math.sqrt(mean + error) - math.sqrt(mean)
        changes = [link.predict(found) != link.predict(wanted)]
        if has_probabilities(link):
            moved = np.abs(link.predict_proba(found) - link.predict_proba(wanted))
            changes.append(moved.sum(axis=1) / 2)
        return max(map(_mean_and_error, changes))


def deviations(values: Floats) -> Floats:
    """Return each column's standard deviation. A column that is constant gets its size, or 1."""
    sizes = np.abs(values).max(axis=0)
    sizes[sizes == 0] = 1
    shares = (values / sizes).std(axis=0)
    return np.asarray(sizes * np.where(shares > 1e-14, shares, 1))


def _mean_and_error(values: Floats) -> tuple[float, float]:
    return float(values.mean()), float(values.std() / math.sqrt(len(values)))


def outputs_of(model: Model) -> Outputs:
    estimator, link, threads = model.estimator, model.link, model.threads

    def converted(convert: Callable[[Floats], Floats], width: int) -> Callable[[Rows], Floats]:
        return lambda X: map_batches(
            lambda _, part: convert(model.function(part, threads)), X, width
        )

    if isinstance(estimator, LatentClassifier) and isinstance(link, Labels):
        # The variances need every training row, so the probabilities themselves are imitated.
        def logits(X: Rows) -> Floats:
            return _as_logits(log_chances(*estimator._moments(X, None), estimator.temperature_))

        return Outputs(logits, Softmax(link.classes))
    if isinstance(link, Softmax):
        return Outputs(converted(_as_logits, len(link.classes)), link)
    if isinstance(link, Votes):
        count, pairs = len(link.classes), link.pairs
        kept = slice(None if hasattr(estimator, "predict_proba") else 0)
        pairs = OneVsOne(count, pairs.slopes[kept], pairs.offsets[kept], pairs.break_ties, threads)
        link = replace(link, pairs=pairs)
        if count > _MAX_CLASSES_BY_PAIR and not link.is_by_pair:
            if not has_probabilities(link):
                return Outputs(converted(_least_leads, count**2), Highest(link.classes))
            by_pairs = converted(lambda values: _log_odds(pairs.probabilities(values)), count**2)
            return Outputs(by_pairs, Softmax(link.classes))
    return Outputs(lambda X: model.function(X, threads), link)


def _as_logits(scores: Floats) -> Floats:
    """Remove what the softmax ignores. Two classes need only the log odds of the second."""
    if scores.shape[1] <= 2:
        return scores if scores.shape[1] == 1 else np.diff(scores, axis=1)
    return np.asarray(scores - scores.mean(axis=1, keepdims=True))


def _log_odds(probabilities: Floats) -> Floats:
    return _as_logits(np.log(np.maximum(probabilities, math.exp(_LEAST_LOG_PROBABILITY))))


def _least_leads(decisions: Floats) -> Floats:
    """Return each class's decision value against its strongest rival.

    Only a class that wins all its pairs has a positive one, and that class also has most votes.
    """
    count = math.isqrt(2 * decisions.shape[1]) + 1
    is_first = np.arange(count)[:, None] <= np.arange(count - 1)
    leads = decisions[:, pairs_of_each_class(count)] * np.where(is_first, 1, -1)
    return np.asarray(leads.min(axis=2))
