"""A training row's contribution is its coefficient times its kernel value."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

import mercer as m
from explained import classes_of, numbers, table
from mercer.inspect import influential_rows

X, Y = numbers(40, 3)
NEW = numbers(4, 3, seed=1)[0]


def check(found, terms):
    """`terms` has a column for every training row."""
    assert_array_equal(found.rows, np.argsort(-np.abs(terms), axis=1)[:, : found.rows.shape[1]])
    assert_allclose(found.contributions, np.take_along_axis(terms, found.rows, 1), atol=1e-10)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("kind", [m.SVR, m.KernelRidge], ids=["svm", "ridge"])
def test_the_terms_of_the_dual_form(kind, kernel):
    K = NEW @ X.T if kernel == "linear" else rbf_kernel(NEW, X, gamma=0.5)
    rows, new = (rbf_kernel(X, gamma=0.5), K) if kernel == "precomputed" else (X, NEW)
    model = kind(kernel=kernel, **{"gamma": 0.5} if kernel == "rbf" else {}).fit(rows, Y)
    coef = np.zeros(len(X))
    coef[getattr(model, "support_", slice(None))] = model.dual_coef_.ravel()
    found = influential_rows(model, new, count=5)
    check(found, K * coef)
    assert found.targets is None
    assert_allclose(found.contributions.sum(axis=1) + found.rest, model.predict(new))


def test_contributions_are_in_the_targets_units():
    ridge = m.KernelRidge(kernel="rbf", gamma=0.5)
    model = TransformedTargetRegressor(ridge, transformer=StandardScaler()).fit(X, 50 * Y)
    terms = rbf_kernel(NEW, X, gamma=0.5) * model.regressor_.dual_coef_ * np.std(50 * Y)
    check(influential_rows(model, NEW), terms)


def test_a_row_speaks_for_its_own_class():
    labels = classes_of(Y, 3)
    model = m.SVC().fit(X, labels)
    found = influential_rows(model, NEW)
    assert_array_equal(found.targets, model.predict(NEW))
    assert_array_equal(found.contributions > 0, labels[found.rows] == found.targets[:, None])
    model.fit(X, labels == "a")
    assert_allclose(
        influential_rows(model, NEW, target=False).scores, -model.decision_function(NEW)
    )
    with pytest.raises(ValueError, match=r"target must be one of \[False, True\]"):
        influential_rows(model, NEW, target="a")


def test_a_model_that_merges_its_rows_tells_equal_rows_apart():
    rows, y = np.vstack([X[:9], X[:9], X]), np.concatenate([Y[:9], Y[:9], Y])
    y[20] += 9
    model = m.MKLRegressor().fit(rows, y)
    found, svm = influential_rows(model, NEW, count=len(y)), model.estimator_
    terms = model.kernel_(NEW, svm.support_vectors_) * svm.dual_coef_
    assert_array_equal(rows[found.rows[:, 0]], svm.support_vectors_[np.abs(terms).argmax(axis=1)])
    assert found.contributions[0][found.rows[0] == 20] > 0
    del model._positions
    with pytest.raises(ValueError, match="Fit it again"):
        influential_rows(model, NEW)


def test_a_sum_of_string_kernels():
    words = ["abcab", "bbca", "ccab", "abab", "cbcb", "aacc"]
    model = m.MKLRegressor([m.kernels.Spectrum(length=n) for n in (1, 2)]).fit(words, Y[:6])
    svm, terms = model.estimator_, np.zeros((1, 6))
    places = [words.index(each) for each in svm.support_vectors_]
    terms[:, places] = model.kernel_(["abc"], words)[:, places] * svm.dual_coef_
    check(influential_rows(model, ["abc"], count=3), terms)


def test_an_auto_model_tells_rows_apart_that_differ_only_in_a_rare_category(tmp_path):
    random = np.random.default_rng(0)
    codes, sizes = random.integers(0, 100, 300), random.integers(0, 3, 300)
    frame = pd.DataFrame({"zip": [f"z{code}" for code in codes], "size": sizes})
    model = m.AutoRegressor(random_state=0).fit(frame, codes % 7 + 3 * sizes + random.random(300))
    assert "target" in model.encoder_._roles
    found = influential_rows(model, frame[:4], count=300)
    assert_array_equal(np.sort(found.rows), np.tile(np.arange(300), (4, 1)))
    m.save(model, tmp_path / "m")
    assert_array_equal(
        influential_rows(m.load(tmp_path / "m"), frame[:4], count=300).rows, found.rows
    )


def test_an_auto_model_names_the_row_that_pulls_a_prediction():
    frame, y = table(60)
    y[7] += 12
    found = influential_rows(m.AutoRegressor(random_state=0).fit(frame, y), frame[7:8])
    assert found.rows[0, 0] == 7
    assert found.contributions[0, 0] > 0
