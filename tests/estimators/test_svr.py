import numpy as np
import pytest
from sklearn import svm

from mercer import SVR
from oracles import assert_close
from samples import wave


@pytest.mark.parametrize(
    "options",
    [{}, {"kernel": "linear"}, {"kernel": "poly", "degree": 2}, {"epsilon": 0, "C": 3}],
    ids=str,
)
def test_matches_scikit_learn(options, rng):
    X, y = wave(150)
    weights = rng.uniform(0.5, 2, 150)
    options = options if options.get("kernel") == "linear" else {"gamma": 0.4} | options
    ours, theirs = (machine(tol=1e-9, **options).fit(X, y, weights) for machine in (SVR, svm.SVR))
    for name in ("support_", "support_vectors_", "n_support_"):
        assert np.array_equal(getattr(ours, name), getattr(theirs, name)), name
    assert_close(ours.dual_coef_, theirs.dual_coef_, 1e-3)
    assert_close(ours.intercept_, theirs.intercept_, 1e-3)
    assert_close(ours.predict(X + 0.1), theirs.predict(X + 0.1), 1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_a_tube_that_holds_every_row_needs_no_support_vectors(kernel):
    model = SVR(kernel=kernel, epsilon=5).fit(np.eye(3), [10, 11, 14])
    assert model.support_.size == 0
    assert model.predict(np.eye(3)).tolist() == [12, 12, 12]


def test_a_single_row():
    assert SVR().fit([[1.0]], [3.0]).predict([[0.0]]) == pytest.approx([3])
