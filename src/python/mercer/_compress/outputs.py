"""What a compressed model's function imitates, and how its answers are compared."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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


class Answers(NamedTuple):
    """Some rows, their shares of the weight, and what the original gives for them."""

    X: Rows
    shares: Floats
    values: Floats
    labels: NDArray[Any] | None

    @property
    def resolution(self) -> float:
        """The share of labels that may well change elsewhere, even if none changes here."""
        return 0.0 if self.labels is None else float(np.sum(self.shares**2))


class Outputs(NamedTuple):
    """A function of checked rows, and the link that turns it into the original's answers."""

    function: Callable[[Rows], Floats]
    link: Link
    labels: Callable[[Rows], NDArray[Any]] | None = None  # if the link only comes close to them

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

    def answers(self, X: Rows, counts: Floats) -> Answers:
        values = self.function(X)
        if isinstance(self.link, Targets):
            return Answers(X, counts / counts.sum(), values, None)
        labels = self.link.predict(values) if self.labels is None else self.labels(X)
        return Answers(X, counts / counts.sum(), values, labels)

    def distance(self, found: Floats, wanted: Answers) -> tuple[float, float]:
        """Return `error_` for these values, and that plus its standard error."""
        link: Any = self.link
        if isinstance(link, Targets):
            targets = link.columns(wanted.values)
            squares = ((link.columns(found) - targets) / deviations(targets)) ** 2
            mean, bound = np.sqrt(_largest_mean(squares.T, wanted.shares))
            return float(mean), float(bound)
        changes = [link.predict(found) != wanted.labels]
        if has_probabilities(link):
            moved = np.abs(link.predict_proba(found) - link.predict_proba(wanted.values))
            changes.append(moved.sum(axis=1) / 2)
        return _largest_mean(np.array(changes, np.float64), wanted.shares)


def deviations(values: Floats) -> Floats:
    """Return each column's standard deviation. A column that is constant gets its size, or 1."""
    sizes = np.abs(values).max(axis=0)
    sizes[sizes == 0] = 1
    shares = (values / sizes).std(axis=0)
    return np.asarray(sizes * np.where(shares > 1e-14, shares, 1))


def _largest_mean(values: Floats, shares: Floats) -> tuple[float, float]:
    """Return the largest weighted mean of any row, without and with its standard error."""
    means = (values * shares).sum(axis=1)
    errors = np.linalg.norm((values - means[:, None]) * shares, axis=1)
    return float(means.max()), float((means + errors).max())


def outputs_of(model: Model) -> Outputs:
    estimator, link, threads = model.estimator, model.link, model.threads

    def converted(convert: Callable[[Floats], Any], width: int) -> Callable[[Rows], Any]:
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
            labels = converted(model.link.predict, count**2)
            if not has_probabilities(link):
                return Outputs(converted(_least_leads, count**2), Highest(link.classes), labels)
            by_pairs = converted(lambda values: _log_odds(pairs.probabilities(values)), count**2)
            return Outputs(by_pairs, Softmax(link.classes), labels)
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
