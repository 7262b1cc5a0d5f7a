import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from mercer import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from oracles import assert_close
from samples import blobs

every_machine = pytest.mark.parametrize("machine", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])


@pytest.fixture
def data():
    return blobs(900, classes=3, features=4, distance=2)


def output(model, X):
    if hasattr(model, "classes_"):
        model.set_params(decision_function_shape="ovo")
    return getattr(model, "decision_function", model.predict)(X)


def assert_equals_a_cold_fit(model, X, y):
    cold = clone(model).fit(X, y)
    assert_close(output(model, X), output(cold, X), 1e-4)


@every_machine
def test_the_same_problem_needs_no_step(machine, data):
    model = machine(warm_start=True).fit(*data)
    expected = output(model, data[0])
    assert np.sum(model.fit(*data).n_iter_) <= 20
    assert_close(output(model, data[0]), expected, 1e-3)


@every_machine
@pytest.mark.parametrize("factor", [0.3, 1.5])
def test_after_a_change_of_the_cost(machine, data, factor):
    model = machine(warm_start=True, tol=1e-6).fit(*data)
    name = "C" if hasattr(model, "C") else "nu"
    model.set_params(**{name: factor * getattr(model, name)}).fit(*data)
    assert_equals_a_cold_fit(model, *data)


@every_machine
def test_after_rows_are_appended(machine, data):
    X, y = data
    model = machine(warm_start=True, tol=1e-6).fit(X[:-3], y[:-3]).fit(X, y)
    assert_equals_a_cold_fit(model, X, y)


@every_machine
def test_a_small_change_starts_near_the_answer(machine, data):
    X, y = data
    cold = machine(gamma=0.2, max_iter=1)
    name = "C" if hasattr(cold, "C") else "nu"
    warm = machine(gamma=0.2, warm_start=True).set_params(**{name: 0.98 * getattr(cold, name)})
    warm.fit(X[:-3], y[:-3]).set_params(**cold.get_params() | {"warm_start": True})
    best = output(machine(gamma=0.2).fit(X, y), X)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        errors = [np.abs(output(model.fit(X, y), X) - best).mean() for model in (warm, cold)]
    assert errors[0] < errors[1] / 2


@every_machine
def test_unrelated_data_still_gets_its_own_model(machine, data):
    model = machine(warm_start=True, tol=1e-6).fit(*data)
    for X, y in (blobs(200, classes=3, seed=1), blobs(300, classes=2, seed=2)):
        assert_equals_a_cold_fit(model.fit(X, y), X, y)


@every_machine
@pytest.mark.parametrize("limit", [{"max_iter": 100}, {"max_time": 1e-9}], ids=str)
def test_a_stopped_fit_resumes(machine, data, limit):
    X, y = data
    model = machine(warm_start=True, tol=1e-6, **limit)
    with pytest.warns(ConvergenceWarning, match="KKT gap of"):
        model.fit(X, y)
    assert np.isfinite(output(model, X)).all()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert any(model.fit(X, y).fit_status_ == 0 for _ in range(2000))
    assert_equals_a_cold_fit(model.set_params(max_iter=-1, max_time=None), X, y)


def test_to_and_from_the_hard_margin():
    X, y = blobs(distance=6)
    model = SVC(warm_start=True, tol=1e-7)
    for C in (1, np.inf, np.inf, 0.1):
        assert_equals_a_cold_fit(model.set_params(C=C).fit(X, y), X, y)


def test_a_huge_start_is_no_sign_of_inseparable_classes():
    model = SVC(kernel="linear", C=1e4, warm_start=True).fit(*blobs(200, distance=1))
    X, y = blobs(200, distance=8)
    assert model.set_params(C=np.inf).fit(1e3 * X, y).score(1e3 * X, y) == 1
