"""Rare, unseen and very many levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from mercer import SVC, SVR, TableEncoder


def table(codes):
    return pd.DataFrame({"c": [f"level {code}" for code in codes]})


def test_rare_levels_are_pooled_with_unseen_ones():
    encoder = TableEncoder().fit(table([0] * 300 + [1] * 200 + [2, 3, 3]))
    assert list(encoder.get_feature_names_out()) == ["c_level 0", "c_level 1", "c_infrequent"]
    assert_array_equal(encoder.transform(table([1, 2, 3, 9])), np.eye(3)[[1, 2, 2, 2]])
    assert "2 rarer levels pooled" in encoder.summary()


def test_codes_match_in_any_type():
    forms = [[7, 10, 2], [7.0, 10.0, 2.0], ["7", "10", "2"], ["7.0", " 10", "+2"]]
    for training in forms:
        encoder = TableEncoder(["c"]).fit(pd.DataFrame({"c": training}))
        for cells in forms:
            assert_array_equal(encoder.transform(pd.DataFrame({"c": cells})), np.eye(3)[[1, 2, 0]])


def test_long_codes_stay_apart():
    cells = pd.array([2**60, 2**60 + 1, None], "Int64")
    assert_array_equal(TableEncoder(["c"]).fit_transform(pd.DataFrame({"c": cells})), np.eye(3))


@pytest.mark.parametrize("classes", [0, 2, 5, 40])
def test_hundreds_of_levels_are_learnt(rng, classes):
    codes = rng.integers(0, 500, 4000)
    if classes:
        y, model = codes % classes, SVC()
    else:
        y, model = rng.normal(size=500)[codes] + rng.normal(0, 0.3, 4000), SVR()
    model = make_pipeline(TableEncoder(target_type="classes" if classes else "numbers"), model)
    assert model.fit(table(codes[:3500]), y[:3500]).score(table(codes[3500:]), y[3500:]) > 0.85
    assert model[-1].n_features_in_ <= 10


def test_training_rows_do_not_show_their_targets(rng):
    codes, y = rng.integers(0, 1000, 3000), rng.integers(0, 2, 3000)
    codes[:300], y[:300] = np.arange(300) % 10 + 1000, np.arange(300) % 2  # a real effect
    encoder = TableEncoder()
    own = encoder.fit_transform(table(codes), y)[300:, -1]
    assert roc_auc_score(y[300:], own) == pytest.approx(0.5, abs=0.05)
    assert roc_auc_score(y[300:], encoder.transform(table(codes))[300:, -1]) > 0.75

    changed = y.copy()
    changed[400] ^= 1
    assert TableEncoder().fit_transform(table(codes), changed)[400, -1] == pytest.approx(
        own[100], rel=1e-3
    )


def test_a_useless_column_does_no_harm(rng):
    X = table(rng.integers(0, 300, 900)).assign(x=rng.normal(size=900))
    assert cross_val_score(make_pipeline(TableEncoder(), SVC()), X, X.x > 0).mean() > 0.97


def test_means_are_those_of_a_model_with_random_effects(rng):
    codes = np.repeat(np.arange(100), 6)
    y = (rng.uniform(-1, 1, 100)[codes] + rng.uniform(-1, 1, 600)).reshape(100, 6)
    within = y.var(axis=1, ddof=1).mean()
    between = y.mean(axis=1).var(ddof=1) - within / 6
    expected = (y.mean(axis=1) - y.mean()) * between / (between + within / 6) * 2 / y.std()
    found = TableEncoder().fit(table(codes), y.ravel()).transform(table(range(101)))[:, -1]
    assert_allclose(found, [*expected, 0], atol=1e-12)


def test_rows_of_no_weight_are_absent(rng):
    codes, weights = rng.integers(0, 200, 1000), rng.integers(0, 3, 1000) / 7
    y, is_kept = codes % 3 + rng.normal(size=1000), weights > 0
    found = TableEncoder().fit_transform(table(codes), y, weights)
    encoder = TableEncoder()
    kept = encoder.fit_transform(table(codes[is_kept]), y[is_kept], weights[is_kept])
    assert_allclose(found[is_kept], kept)
    assert_allclose(found[~is_kept], encoder.transform(table(codes[~is_kept])))


@pytest.mark.parametrize("form", [list, pd.Series, lambda y: pd.DataFrame({"y": y}), np.array])
def test_the_form_of_the_labels_does_not_matter(rng, form):
    codes = rng.integers(0, 200, 1000)
    y = np.array(["a", "b", "c"])[codes % 3]
    found = TableEncoder().fit_transform(table(codes), form(y.tolist()))
    assert_array_equal(found, TableEncoder().fit_transform(table(codes), codes % 3))


@pytest.mark.parametrize("has_targets", [True, False])
def test_the_width_is_bounded(rng, has_targets):
    codes = np.tile(np.arange(100_000), 2)
    y = rng.integers(0, 100_000, len(codes)) if has_targets else None
    assert TableEncoder(target_type="classes").fit_transform(table(codes), y).shape[1] <= 74
