import numpy as np
import pytest

from mercer import SVC, SVR
from samples import CountingRBF, blobs, wave


@pytest.mark.parametrize(
    ("machine", "data"), [(SVC, blobs(1500, features=4, distance=1)), (SVR, wave(1500))]
)
def test_with_room_no_entry_is_evaluated_twice(machine, data):
    roomy, tiny = CountingRBF(), CountingRBF()
    first = machine(kernel=roomy, C=10, cache_size=200).fit(*data)
    second = machine(kernel=tiny, C=10, cache_size=0.1).fit(*data)
    assert roomy.entries <= 1500**2 < tiny.entries
    assert first.objective_ == second.objective_
    assert first.objective_ == pytest.approx(machine(gamma=0.5, C=10).fit(*data).objective_, 1e-5)


@pytest.mark.parametrize("cache_size", [1e-6, 0.3, 2, 5000])
@pytest.mark.parametrize(("rows", "features"), [(4000, 70), (1300, 1100)])
def test_what_is_cached_does_not_change_a_bit(cache_size, rows, features):
    X, y = blobs(rows, features=features, distance=2.5)
    expected = SVC(C=5).fit(X, y)
    model = SVC(C=5, cache_size=cache_size).fit(X, y)
    assert np.array_equal(model.dual_coef_, expected.dual_coef_)
    assert model.intercept_ == expected.intercept_


def test_prediction_evaluates_each_support_vector_once():
    X, y = blobs(300, classes=4, distance=5)
    kernel = CountingRBF(gamma=0.05)
    model = SVC(kernel=kernel, C=10).fit(X, y)
    kernel.entries = 0
    model.predict(X[:7])
    assert kernel.entries == 7 * len(model.support_) < 7 * 100
