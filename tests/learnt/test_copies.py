"""Which rows count as copies, and what a query that equals one of them gets."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mercer import AutoClassifier, AutoRegressor
from mercer._tables.auto.copies import copies_of, merged_weights
from samples import wave

pytestmark = pytest.mark.usefixtures("few_steps")


def merged(X, y, classes=0):
    X = X.astype(np.float32)
    return merged_weights(X, y, classes, np.ones(len(y)), np.arange(X.shape[1]), 1)


def test_only_rows_that_were_copied_are_merged(rng):
    (X, y), flags = wave(200), rng.integers(0, 2, (200, 3))
    rows = np.repeat(np.arange(200), 3)
    assert_array_equal(merged(X[rows], y[rows]).reshape(200, 3).max(axis=1), 3)
    assert merged(X[rows], y[rows]).sum() == 600
    assert merged(X, y) is None
    some = np.r_[:200, :60]
    assert np.count_nonzero(merged(X[some], y[some])) == 200
    assert merged(X[rows], rng.integers(2, size=600), 2) is None  # repeated measurements
    assert merged(flags, flags.sum(axis=1) * 1.0) is None
    assert merged(0 * X, np.arange(200) % 2, 2) is None
    few = np.r_[:200, 0, 0]
    assert merged(X[few], (few == 0) * 1, 2) is None


@pytest.mark.parametrize("classes", [0, 3])
def test_each_copy_holds_the_weighted_mean_of_its_rows(rng, classes):
    X = (rng.integers(-2, 3, (150, 3)) * rng.choice([-1.0, 1], (150, 1))).astype(np.float32)
    y, weights = rng.integers(3, size=150), rng.integers(0, 4, 150) / 2
    groups = defaultdict(list)
    for at in np.flatnonzero(weights):
        groups[tuple(X[at])].append(at)
    copies, targets = copies_of(X, y, classes, weights, 1), np.eye(3)[y] if classes else y[:, None]
    rows, places = copies.find(X)
    assert rows.tolist() == [at for at in range(150) if len(groups[tuple(X[at])]) > 1]
    for row, place in zip(rows, places, strict=True):
        own = groups[tuple(X[row])]
        assert copies.counts[place] == len(own)
        assert_allclose(copies.means[place], np.average(targets[own], axis=0, weights=weights[own]))


def test_a_doubled_table_gives_the_same_model_and_remembers_its_rows(rng):
    (X, y), shops = wave(400), rng.integers(100, size=400)
    X = pd.DataFrame(X).add_prefix("x").assign(shop=[f"shop {each}" for each in shops])
    twice, y = np.tile(np.arange(300), 2), y + shops % 2
    doubled = AutoRegressor(random_state=0).fit(X.iloc[twice], y[twice])
    single = AutoRegressor(random_state=0).fit(X[:300], y[:300])
    assert "target" in doubled.encoder_._roles
    assert doubled.loss_ == pytest.approx(single.loss_, rel=0.1)
    assert doubled.score(X[300:], y[300:]) == pytest.approx(
        single.score(X[300:], y[300:]), abs=0.05
    )
    assert_allclose(doubled.predict(X[:300]), y[:300])
    low, high = doubled.predict_interval(X[:300]).T
    assert ((low <= y[:300]) & (y[:300] <= high)).all()


def test_copies_that_disagree_all_have_a_say():
    X, y = wave(100)
    rows = np.repeat(np.arange(100), 4)
    values, labels = y[rows], (y > 0)[rows]
    values[0], labels[:2] = values[0] + 8, ~labels[:2]
    assert AutoRegressor().fit(X[rows], values).predict(X[:1]) == pytest.approx(y[0] + 2)
    chances = AutoClassifier().fit(X[rows], labels).predict_proba(X)
    assert chances[0] == pytest.approx([0.5, 0.5], abs=0.1)
    assert chances[np.arange(1, 100), (y[1:] > 0) * 1].min() >= 0.8
