"""A search with a time limit, on a clock that only fits and scores advance."""

import time

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from mercer import SVC, SVCCV
from samples import blobs

# Far longer than any real fit here, so that the solver's own clock never stops one.
SECONDS = 1000


@pytest.fixture
def scorer(monkeypatch):
    """Scoring a fold takes one unit of time, and so does a fit on all rows."""
    fit = SVC._fit

    def timed_fit(*arguments):
        model = fit(*arguments)
        score.units += 1
        return model

    def score(model, X, y):
        assert model.fit_status_ == 0
        score.units += 1
        return model.score(X, y)

    score.units = 0
    monkeypatch.setattr(time, "monotonic", lambda: score.units * SECONDS)
    monkeypatch.setattr(SVC, "_fit", timed_fit)
    return score


def rings():
    X, _ = blobs(150)
    return X, np.sin(3 * X[:, 0]) > 0


@pytest.mark.parametrize("units", [15, 40])
def test_fewer_points_converge_and_the_best_is_fitted_in_time(scorer, units):
    X, y = rings()
    with pytest.warns(ConvergenceWarning, match="ran out of time"):
        search = SVCCV(cv=3, scoring=scorer, max_time=units * SECONDS).fit(X, y)
    assert scorer.units <= units
    points, means = (search.cv_results_[key] for key in ("params", "mean_test_score"))
    assert units / 3 - 3 <= len(points) < units / 3
    untuned = points.index({"C": 1, "gamma": pytest.approx(1 / (2 * X.var()))})
    assert search.best_score_ > means[untuned]
    expected = SVC(**search.best_params_).fit(X, y)
    assert np.array_equal(search.decision_function(X), expected.decision_function(X))


def test_time_for_one_fit_gives_the_untuned_machine(scorer):
    X, y = rings()
    with pytest.warns(ConvergenceWarning, match="keeps the first"):
        search = SVCCV(scoring=scorer, max_time=SECONDS).fit(X, y)
    assert np.array_equal(search.decision_function(X), SVC().fit(X, y).decision_function(X))


@pytest.mark.filterwarnings("error")
def test_ample_time_scores_the_whole_grid():
    X, y = rings()
    free, limited = (SVCCV(max_time=limit).fit(X, y) for limit in (None, SECONDS))
    assert len(limited.cv_results_["params"]) >= 49
    assert limited.best_score_ >= free.best_score_
