"""The models for raw tables on generated data, whose best possible answers are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error

from mercer import AutoClassifier, AutoRegressor
from samples import blobs, wave

NEW = 3000  # The last rows of each table are for testing.


def fit(kind, X, y, weights=None):
    return kind(random_state=0).fit(X[:-NEW], y[:-NEW], weights)


def loss(model, X, y):
    if isinstance(model, AutoRegressor):
        return root_mean_squared_error(y[-NEW:], model.predict(X[-NEW:]))
    return log_loss(y[-NEW:], model.predict_proba(X[-NEW:]), labels=model.classes_)


def covered(model, X, y, level=0.9):
    low, high = model.predict_interval(X[-NEW:], level).T
    return (low <= y[-NEW:]) & (y[-NEW:] <= high)


def test_two_hidden_directions_among_many_columns(rng):
    X = rng.normal(size=(800 + NEW, 30))
    y = np.prod(X @ np.linalg.qr(rng.normal(size=(30, 2)))[0], axis=1)
    assert fit(AutoRegressor, X, y).score(X[-NEW:], y[-NEW:]) > 0.9


def test_a_raw_table_with_irrelevant_columns(rng):
    rows = 500 + NEW
    X = pd.DataFrame(rng.normal(size=(rows, 12))).add_prefix("noise")
    size, colour = rng.normal(size=rows), rng.integers(0, 3, rows)
    is_gap = rng.random(rows) < 0.2
    X["size"] = np.where(is_gap, np.nan, np.exp(2 * size))
    X["colour"], X["row"] = np.array(["red", "green", "blue"])[colour], np.arange(rows)
    y = np.where(is_gap, 1, size) * np.array([2, -1, 0])[colour] + rng.normal(0, 0.3, rows)
    model = fit(AutoRegressor, X, y)
    assert loss(model, X, y) < 0.4
    assert model.loss_ == pytest.approx(loss(model, X, y), rel=0.2)

    shares = pd.Series(model.feature_importances_, X.columns)
    assert shares.sum() == pytest.approx(1)
    assert min(shares["colour"], shares["size"]) > 0.35
    assert shares.filter(like="noise").sum() < 0.02
    assert shares["row"] == 0
    head, columns = model.summary().split("\nimportance")
    assert head.split()[:4] == ["task", "regression", "rows", "500"]
    names = [line.split()[1] for line in columns.splitlines()]
    assert set(names[:2]) == {"colour", "size"}
    assert sorted(names) == sorted(X.columns)


def test_importances_are_the_shares_of_the_variance(rng):
    X = rng.uniform(-1, 1, (300, 4))
    model = AutoRegressor(random_state=0).fit(X, X @ [1, 2, 0, 3])
    assert model.feature_importances_ == pytest.approx(np.array([1, 4, 0, 9]) / 14, abs=0.05)


def test_more_columns_than_rows(rng):
    X = rng.normal(size=(60 + NEW, 150))
    y = 2 * X[:, 0] + X[:, 1] + rng.normal(0, 0.3, len(X))
    assert fit(AutoRegressor, X, y).score(X[-NEW:], y[-NEW:]) > 0.7


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_pure_noise_gives_about_the_constant(rng, classes):
    X = rng.normal(size=(500 + NEW, 8))
    y = rng.integers(classes, size=len(X)) if classes else rng.normal(size=len(X))
    constant = np.log(classes) if classes else y[-NEW:].std()
    model = fit(AutoClassifier if classes else AutoRegressor, X, y)
    assert loss(model, X, y) < 1.02 * constant


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_calibrated(rng, classes):
    X = rng.normal(size=(900 + NEW, 3))
    logits = np.column_stack([2 * X[:, 0] * X[:, 1], 2 * np.sin(2 * X[:, 2]), X[:, 0], X[:, 1] - 1])
    truth = softmax(logits[:, :classes], axis=1)
    y = (rng.random((len(X), 1)) > truth.cumsum(axis=1)[:, :-1]).sum(axis=1)
    model, truth = fit(AutoClassifier, X, y), truth[-NEW:]
    chances = model.predict_proba(X[-NEW:])
    assert chances.sum(axis=1) == pytest.approx(1)
    bins = np.digitize(chances, [0.05, 0.2, 0.4, 0.6, 0.8])
    for each in range(6):
        assert np.mean((chances - truth)[bins == each]) == pytest.approx(0, abs=0.06)
    assert loss(model, X, y) < log_loss(y[-NEW:], truth) + 0.07
    assert model.loss_ == pytest.approx(loss(model, X, y), rel=0.15)


def test_intervals_follow_the_noise(rng):
    X = rng.uniform(-1, 1, (900 + NEW, 3))
    y = np.sin(3 * X[:, 0]) + np.where(X[:, 1] > 0, 0.8, 0.15) * rng.normal(size=len(X))
    model, is_noisy = fit(AutoRegressor, X, y), X[-NEW:, 1] > 0
    for level in (0.5, 0.9, 0.99):
        assert covered(model, X, y, level).mean() == pytest.approx(level, abs=0.1 * (1.35 - level))
    for part in (is_noisy, ~is_noisy):
        assert covered(model, X, y)[part].mean() == pytest.approx(0.9, abs=0.06)
    widths = np.diff(model.predict_interval(X[-NEW:]))[:, 0]
    assert np.median(widths[is_noisy]) > 3.5 * np.median(widths[~is_noisy])


@pytest.mark.parametrize("flags", [1, 3, 5])
def test_intervals_cover_where_many_rows_are_equal(rng, flags):
    X = rng.integers(0, 2, (400 + NEW, flags))
    y = X @ np.arange(1, flags + 1) + rng.normal(size=len(X))
    model = fit(AutoRegressor, X, y)
    assert covered(model, X, y).mean() == pytest.approx(0.9, abs=0.06)
    assert loss(model, X, y) < 1.06


def test_a_skewed_target_gets_its_mean_and_intervals_that_grow_with_it(rng):
    X = rng.uniform(-2, 2, (700 + NEW, 3))
    logs = X[:, 0] + np.sin(2 * X[:, 1])
    y, truth = np.exp(logs + rng.normal(0, 0.6, len(X))), np.exp(logs + 0.18)[-NEW:]
    model = fit(AutoRegressor, X, y)
    predictions = model.predict(X[-NEW:])
    assert predictions.mean() == pytest.approx(truth.mean(), rel=0.1)
    assert root_mean_squared_error(truth, predictions) < 0.35 * truth.std()
    for part in (truth < np.median(truth), truth >= np.median(truth)):
        assert covered(model, X, y)[part].mean() == pytest.approx(0.9, abs=0.07)
    low, high = model.predict_interval(X[-NEW:]).T
    assert ((low >= 0) & (low <= predictions) & (predictions <= high)).all()


def test_one_wild_target_does_no_more_harm_than_to_the_constant():
    X, y = wave(200 + NEW)
    y[3] = 1e6
    assert loss(fit(AutoRegressor, X, y), X, y) < 2 * y[:-NEW].mean()


def test_a_rare_class_and_a_class_of_one_row(rng):
    X = rng.normal(size=(700 + NEW, 4))
    y = np.where(rng.random(len(X)) < expit(3 * X[:, 0] - 7), "rare", "usual")
    y[5] = "once"
    model = fit(AutoClassifier, X, y)
    once, rare, _ = model.predict_proba(X[-NEW:]).T
    # The logistic model is the true one.
    assert loss(model, X, y) < 1.3 * loss(LogisticRegression().fit(X[:-NEW], y[:-NEW]), X, y)
    assert rare.mean() == pytest.approx(np.mean(y == "rare"), rel=0.5)
    assert 0 < once.min() <= once.mean() < 0.01


def test_many_classes():
    X, y = blobs(400 + NEW, classes=40, features=6, distance=2)
    linear = LogisticRegression(max_iter=2000).fit(X[:-NEW], y[:-NEW])
    model = fit(AutoClassifier, X, y)
    assert model.score(X[-NEW:], y[-NEW:]) > linear.score(X[-NEW:], y[-NEW:]) - 0.03
    assert loss(model, X, y) < 1.3 * loss(linear, X, y)


def test_weights_decide_between_rows_that_disagree(rng):
    X = rng.uniform(-1, 1, (400 + NEW, 2))
    is_heavy = np.arange(len(X)) % 2 == 0
    y, weights = np.where(is_heavy, 1, -1) * X[:, 0], np.where(is_heavy, 9, 1)[:-NEW]
    model = fit(AutoRegressor, X, y, weights)
    assert root_mean_squared_error(0.8 * X[-NEW:, 0], model.predict(X[-NEW:])) < 0.15
    chances = fit(AutoClassifier, X, is_heavy, weights).predict_proba(X[-NEW:])[:, 1]
    assert chances.mean() == pytest.approx(0.9, abs=0.03)


def test_one_very_heavy_row_gives_no_false_certainty():
    X, y = wave(200 + NEW)
    weights = np.append(np.ones(199), 1000)
    assert covered(fit(AutoRegressor, X, y, weights), X, y).mean() > 0.8
    assert loss(fit(AutoClassifier, X, y > 0, weights), X, y > 0) < np.log(2)


@pytest.mark.parametrize("flips", [0, 0.03])
def test_a_table_of_few_patterns_is_not_taken_for_copies(rng, flips):
    X = rng.integers(0, 2, (300 + NEW, 3))
    y = (X.sum(axis=1) + (rng.random(len(X)) < flips)) % 2
    model = fit(AutoClassifier, X, y)
    assert loss(model, X, y) < (0.18 if flips else 0.02)
    assert model.loss_ == pytest.approx(loss(model, X, y), abs=0.07)
    assert model.feature_importances_ == pytest.approx([1 / 3] * 3, abs=0.1)


def test_an_oversampled_class_is_as_good_as_a_weighted_one(rng):
    X = rng.normal(size=(300 + NEW, 4))
    y = rng.random(len(X)) < expit(2 * X[:, 0] - 3)
    weights = np.where(y[:-NEW], 6, 1)
    rows = rng.permutation(np.repeat(np.arange(300), weights))
    copied = AutoClassifier(random_state=0).fit(X[rows], y[rows])
    weighted = fit(AutoClassifier, X, y, weights)
    found, expected = (
        log_loss(y[-NEW:], each.predict_proba(X[-NEW:]), sample_weight=np.where(y[-NEW:], 6, 1))
        for each in (copied, weighted)
    )
    assert found < 1.1 * expected < np.log(2)
    assert copied.loss_ == pytest.approx(found, rel=0.3)
