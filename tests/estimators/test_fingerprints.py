"""Every estimator on fingerprints, with the Tanimoto kernel."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import mercer
import oracles
from estimator_list import WITH_ANY_KERNEL, with_kernel, with_settings
from mercer import GPRegressor
from mercer.kernels import Custom, Linear, Tanimoto
from oracles import assert_close
from saved_models import answers_to, reloaded, target_name

RANDOM = np.random.default_rng(0)
BITS = (RANDOM.random((72, 70)) < 0.2).astype(np.uint8)
BITS[[5, 70]] = 0
X, QUERIES = BITS[:60], BITS[60:]
COUNTS = QUERIES * RANDOM.integers(1, 200, QUERIES.shape, np.uint8)
VALUES = X @ RANDOM.normal(size=70)
TARGETS = {
    "labels": np.argsort(np.argsort(VALUES)) // 20,
    "two": np.median(VALUES) < VALUES,
    "values": VALUES,
    "none": None,
}
# KernelLearner starts from a native kernel, so it cannot take the oracle.
KINDS = [kind for kind in WITH_ANY_KERNEL if kind is not mercer.KernelLearner]


def fit(kind, kernel, rows=X):
    model = with_settings(with_kernel(kind, kernel), {"tol": 1e-8})
    return model.fit(rows, TARGETS[target_name(model)])


def assert_same_answers(actual, expected, tolerance=0):
    assert expected
    for name, values in expected.items():
        assert_close(np.float64(actual[name]), np.float64(values), tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_it_gives_the_model_of_the_slow_formula(kind):
    model = fit(kind, Tanimoto())
    slow = fit(kind, Custom(lambda A, B: oracles.gram(Tanimoto(), A, B)), np.float64(X))
    for queries in (QUERIES, COUNTS):
        expected = answers_to(model, np.float64(queries))
        assert_same_answers(expected, answers_to(slow, np.float64(queries)), 1e-5)
        for form in (queries, np.int32(queries), sparse.csr_array(queries)):
            assert_same_answers(answers_to(model, form), expected)
        assert_same_answers(answers_to(reloaded(model), queries), expected)
    from_sparse = fit(kind, Tanimoto(), sparse.csr_array(X > 0))
    assert_same_answers(answers_to(from_sparse, QUERIES > 0), answers_to(model, QUERIES), 1e-12)


@pytest.mark.parametrize("kind", WITH_ANY_KERNEL)
def test_bytes_do_not_wrap_around_beside_a_linear_term(kind):
    model = fit(kind, Tanimoto() + 0.1 * Linear())
    assert_same_answers(answers_to(model, COUNTS), answers_to(model, np.float64(COUNTS)))


@pytest.mark.parametrize("kind", [GPRegressor, mercer.KernelPerceptron])
def test_more_rows_may_be_bytes(kind):
    model = fit(kind, Tanimoto())
    y = TARGETS[target_name(model)][: len(COUNTS)]
    ours, floats = (reloaded(model).partial_fit(rows, y) for rows in (COUNTS, np.float64(COUNTS)))
    assert_same_answers(answers_to(reloaded(ours), QUERIES), answers_to(floats, QUERIES))


def test_a_model_is_explained_at_rows_of_bytes():
    model, rows = fit(mercer.SVR, Tanimoto()), COUNTS[:2]
    expected = oracles.slopes(lambda A: model.predict(A).sum(), np.float64(rows))
    assert_close(mercer.inspect.gradients(model, rows), expected, 1e-6)
    ours, floats = (
        mercer.inspect.attributions(model, kind(rows), kind(X[:3]), n_permutations=4).values
        for kind in (np.uint8, np.float64)
    )
    assert np.array_equal(ours, floats)


@pytest.mark.parametrize("solver", ["cholesky", "ridge", "vecchia"])
def test_a_process_learns_its_factor_and_noise(solver, rng):
    rows = rng.random((400, 12)) < 0.4
    K = oracles.gram(Tanimoto(), rows)
    y = np.linalg.cholesky(9 * K + 0.25 * np.eye(400)) @ rng.normal(size=400)
    model = GPRegressor(1.0 * Tanimoto(), normalize_y=False, solver=solver)
    model.fit(rows[:350], y[:350])
    factor, noise = model.kernel_.k1.value, model.noise_
    assert (factor, noise) == pytest.approx((9, 0.25), rel=0.4)
    weights = np.linalg.solve(factor * K[:350, :350] + noise * np.eye(350), factor * K[:350, 350:])
    mean, deviation = model.predict(rows[350:], return_std=True)
    assert_close(mean, weights.T @ y[:350], 0.02)
    assert_close(deviation**2, factor * (1 - (weights * K[:350, 350:]).sum(axis=0)), 0.05)


@pytest.mark.parametrize(
    "kind",
    [
        mercer.SVC,
        GPRegressor,
        mercer.GPClassifier,
        mercer.KernelNeighborsRegressor,
        mercer.KernelPCA,
        mercer.MKLClassifier,
        mercer.Nystroem,
        mercer.LowRankRidge,
    ],
)
def test_a_library_of_bytes_is_not_converted_at_once(kind, rng):
    library = np.tile(rng.random((100, 8192)) < 0.02, (200, 1))
    model = with_kernel(kind, Tanimoto())
    y = np.resize(TARGETS[target_name(model)], len(library))
    count = len(library) if kind in (mercer.Nystroem, mercer.LowRankRidge) else 40
    tracemalloc.start()
    try:
        answers_to(clone(model).fit(library[:count], y[:count]), library)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < library.nbytes
