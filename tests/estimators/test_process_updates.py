"""A Gaussian process's `partial_fit` and leave-one-out predictions, against fits from scratch."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.gaussian_process import kernels as theirs

import mercer
import oracles
from mercer import GPRegressor
from mercer.kernels import RBF, Custom, Linear, Matern, Polynomial
from oracles import assert_close
from samples import rbf_block, wave
from saved_models import FIXTURES, reloaded

KERNELS = {
    "native": 2 * Matern(length_scale=[0.7, 1.5, 3]),
    "custom": Custom(rbf_block),
    "monomials": Polynomial(degree=2),
    "inner-noise": 2 * (theirs.RBF() + theirs.WhiteKernel(0.2)),
}
every_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


def fixed(kernel=KERNELS["native"], noise=0.05, **options):
    return GPRegressor(kernel, noise=noise, optimize=False, **options)


def assert_same_model(found, expected, queries, tolerance=1e-9):
    for each in zip(*(m.predict(queries, return_std=True) for m in (found, expected)), strict=True):
        assert_close(*each, tolerance)
    assert found.log_marginal_likelihood() == pytest.approx(expected.log_marginal_likelihood())
    assert_close(found.loo_predictions(True), expected.loo_predictions(True), tolerance)


@every_kernel
@pytest.mark.parametrize("normalize_y", [False, True])
def test_partial_fit_equals_a_refit(kernel, normalize_y, rng):
    X, y = wave(120)
    Y = np.column_stack([y + np.arange(120) / 10, np.full(120, 3), y**2])
    weights = rng.choice([0, 0.5, 1, 4], 120)
    weights[[0, 41]] = 1, 0
    model, ends = fixed(kernel, normalize_y=normalize_y), [0, 40, 41, 42, 45, 50, 110, 111, 120]
    for rows in map(slice, ends, ends[1:]):
        model.partial_fit(X[rows], Y[rows], weights[rows])
        whole = clone(model).fit(X[: rows.stop], Y[: rows.stop], weights[: rows.stop])
        assert_same_model(model, whole, X[:10] + 0.1)


def test_partial_fit_learns_only_at_first():
    X, y = wave(80)
    X, y = np.vstack([X[:9], X]), np.append(y[:9], y)  # learning merges these copies
    model = GPRegressor().partial_fit(X[:60], y[:60])
    first = GPRegressor().fit(X[:60], y[:60])
    model.partial_fit(X[60:], y[60:])
    assert (model.kernel_, model.noise_) == (first.kernel_, first.noise_)
    whole = fixed(first.kernel_, first.noise_).fit(X, y)
    assert_close(model.predict(X + 0.1, True), whole.predict(X + 0.1, True), 1e-8)
    assert_close(model.loo_predictions(True), whole.loo_predictions(True), 1e-8)


def shared_letters(A, B):
    return [[len({*a} & {*b}) + (a == b) for b in B] for a in A]


@pytest.mark.parametrize("form", ["sparse", "mixed", "single", "frame", "text"])
def test_partial_fit_takes_every_form_of_rows(form):
    X, y = wave(50)
    kernel, rows = RBF(gamma=0.3).on([0, 1]), X * (X > 0)
    if form == "text":
        kernel, rows = Custom(shared_letters), [f"{value:.3f}" for value in y]
    elif form == "frame":
        kernel, rows = RBF().on(["a", "c"]), pd.DataFrame(X, columns=[*"abc"])
    elif form != "mixed":
        rows = sparse.csr_matrix(rows) if form == "sparse" else rows.astype(np.float32)
    later = sparse.csr_array(rows[45:]) if form == "mixed" else rows[45:]
    model = fixed(kernel).fit(rows[:45], y[:45]).partial_fit(later, y[45:])
    assert_same_model(model, fixed(kernel).fit(rows, y), rows[:7])


def test_each_new_row_may_have_its_own_alpha(rng):
    X, y = wave(60)
    alphas = np.append(np.full(50, 0.2), rng.uniform(0, 1, 10))
    model = GPRegressor(RBF(), optimize=False).partial_fit(X[:40], y[:40], alpha=0.2)
    with pytest.raises(ValueError, match="Pass alpha for the new rows"):
        model.partial_fit(X[40:], y[40:])
    model.partial_fit(X[40:50], y[40:50], alpha=0.2).partial_fit(X[50:], y[50:], alpha=alphas[50:])
    assert_same_model(model, GPRegressor(RBF(), alpha=alphas, optimize=False).fit(X, y), X + 0.1)


def test_copies_of_a_model_go_their_own_ways():
    X, y = wave(60)
    model = fixed().fit(X[:50], y[:50]).partial_fit(X[50:52], y[50:52])
    twins = [copy.copy(model), reloaded(model), pickle.loads(pickle.dumps(model)), model]
    for row, twin in enumerate(twins, 52):
        twin.partial_fit(X[[row]], y[[row]])
    for row, twin in enumerate(twins, 52):
        rows = [*range(52), row]
        assert_same_model(twin, fixed().fit(X[rows], y[rows]), X)
        assert_close(twin.L_, fixed().fit(X[rows], y[rows]).L_, 1e-12)


def test_a_failed_update_changes_nothing():
    X, y = wave(200)
    model = fixed(max_memory=0.2).fit(X[:50], y[:50])
    before = model.predict(X, return_std=True), model.loo_predictions()
    for arguments, cause in [
        ((X[:2], y[:3]), r"y has shape \(3,\)"),
        ((X[:2], np.ones((2, 2))), "1 targets"),
        ((X[:2, :2], y[:2]), "2 features"),
        ((X[:2], [1, np.nan]), "NaN"),
        ((X[:2], [1, 1e200]), "Scale the targets"),
        ((X[:2], y[:2], [1, -1]), "negative"),
        ((X[50:], y[50:]), "200 rows needs"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(*arguments)
        np.testing.assert_equal((model.predict(X, True), model.loo_predictions()), before)


def test_a_noise_free_model_takes_the_same_row_again():
    X = np.linspace(0, 1, 30)[:, None]
    y = np.sin(3 * X[:, 0])
    model = fixed(RBF(length_scale=1.0), noise=0).fit(X, y)
    for row in (3, 3, 29):
        model.partial_fit(X[[row]], y[[row]])
    assert_close(model.predict(X[:-1] + 0.01), np.sin(3 * X[:-1, 0] + 0.03), 1e-5)


def test_one_more_row_does_not_copy_the_factor():
    X, y = wave(801)
    model = fixed().fit(X[:800], y[:800])
    tracemalloc.start()
    model.partial_fit(X[800:], y[800:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 800**2 / 10


def left_out(model, X, y, weights, row, **options):
    others = np.where(np.arange(len(y)) == row, 0, weights)
    return clone(model).fit(X, y, others).predict(X[[row]], return_std=True, **options)


@every_kernel
def test_each_row_is_predicted_by_a_fit_without_it(kernel, rng):
    X, y = wave(30)
    Y, weights = np.column_stack([y, y**2]), rng.choice([0, 0.5, 1, 4], 30)
    model = fixed(kernel, normalize_y=False, max_memory=1e3).fit(X, Y, weights)
    means, deviations = model.loo_predictions(return_std=True)
    noisy = model.loo_predictions(return_std=True, include_noise=True)[1]
    for row, weight in enumerate(weights):
        assert_close([means[[row]], deviations[[row]]], left_out(model, X, Y, weights, row), 1e-9)
        if weight:
            options = {"include_noise": True, "sample_weight": weight}
            assert_close(noisy[[row]], left_out(model, X, Y, weights, row, **options)[1], 1e-9)
    assert np.isinf(noisy[weights == 0]).all()


def test_leaving_out_many_rows_matches_the_inverse_matrix():
    X, y = wave(600)
    model = fixed().fit(X[:570], y[:570]).partial_fit(X[570:], y[570:]).set_params(max_memory=0.2)
    inverse = np.linalg.inv(oracles.gram(model.kernel_, X) + 0.05 * np.eye(600))
    means, deviations = model.loo_predictions(True, include_noise=True)
    assert_close(means, y - inverse @ (y - y.mean()) / inverse.diagonal(), 1e-9)
    assert_close(deviations, y.std() / np.sqrt(inverse.diagonal()), 1e-9)


def test_a_row_that_alone_decides_a_weight_is_left_out_exactly():
    X, y = wave(40)
    X[:, 2] = 1e6 * (np.arange(40) == 7)
    model = fixed(Linear(), noise=1e-4, normalize_y=False).fit(X, y)
    found = np.array(model.loo_predictions(True))[:, [7]]
    np.testing.assert_allclose(found, left_out(model, X, y, np.ones(40), 7), rtol=1e-8)


def test_a_precomputed_kernel_leaves_out_the_same(rng):
    X, y = wave(30)
    weights, K = rng.choice([0, 1, 2], 30), oracles.gram(KERNELS["native"], X)
    found = fixed("precomputed").fit(K, y, weights).loo_predictions(True)
    assert_close(found, fixed().fit(X, y, weights).loo_predictions(True), 1e-9)


def test_what_needs_the_training_data_says_so():
    X, y = wave(30)
    old = mercer.load(FIXTURES / "format-3" / "GPRegressor.mercer")
    for model in (fixed(n_inducing=9).fit(X, y), old):
        for call in (
            model.loo_predictions,
            lambda model=model: model.partial_fit(X, y),
            lambda model=model: model.log_marginal_likelihood(np.zeros(4)),
        ):
            with pytest.raises(ValueError, match="needs the training data"):
                call()
        assert not hasattr(model, "X_train_")
        assert model.predict_interval(X).shape == (30, 2)
    with pytest.raises(ValueError, match="kernel is precomputed"):
        fixed("precomputed").fit(X @ X.T, y).partial_fit(X[:1] @ X.T, y[:1])
