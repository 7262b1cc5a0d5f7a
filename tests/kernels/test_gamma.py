import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

from mercer import SVC
from oracles import assert_close
from samples import blobs, thinned


def decisions(X, y, gamma):
    return SVC(gamma=gamma, tol=1e-10).fit(X, y).decision_function(X)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("rule", "formula"),
    [
        ("auto", lambda X: 1 / X.shape[1]),
        ("scale", lambda X: 1 / (X.shape[1] * X.var())),
        ("median", lambda X: 1 / np.median(pdist(X, "sqeuclidean"))),
    ],
)
def test_rules_follow_their_formulas(rule, formula, container):
    X, y = blobs(features=20)
    X = thinned(X + 1, 0.4)
    assert_close(decisions(container(X), y, rule), decisions(X, y, formula(X)), 1e-8)


def test_scale_warns_of_a_shifted_column_and_median_ignores_it():
    X, y = blobs()
    shifted = X + np.array([0, 2000])
    with pytest.warns(UserWarning, match='column 1 .* gamma="median"'):
        SVC().fit(shifted, y)
    assert_close(decisions(shifted, y, "median"), decisions(X, y, "median"), 1e-8)


@pytest.mark.parametrize("rule", ["scale", "median"])
def test_constant_features_give_the_majority_class(rule):
    model = SVC(gamma=rule).fit(np.full((5, 2), 0.1), [0, 1, 1, 0, 1])
    assert model.predict([[0.1, 0.1]]) == [1]
