import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn import linear_model

import oracles
from mercer import KernelRidge
from mercer._support.memory import memory_limit
from mercer.kernels import RBF, Custom, Laplacian, Linear, Sigmoid
from oracles import assert_close
from samples import rbf_block, thinned, wave


@pytest.mark.parametrize(
    ("solver", "kernel"),
    [
        ("cholesky", RBF(gamma=0.3)),
        ("cg", RBF(gamma=0.3)),
        ("cg", Laplacian(gamma=0.1)),
        ("cg", Linear()),
        ("primal", Linear()),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("intercept", [False, True])
def test_every_solver_equals_a_float64_solve(solver, kernel, dtype, intercept, rng):
    X, y = (array.astype(dtype) for array in wave(1500, 4))
    Y, weights, alphas = np.column_stack([y + 3, y**2]), rng.uniform(0.5, 2, 1500), [1e-6, 0.1]
    model = KernelRidge(alphas, kernel=kernel, solver=solver, fit_intercept=intercept)
    predictions, K = model.fit(X, Y, weights).predict(X[:99] + dtype(0.1)), oracles.gram(kernel, X)
    assert model.solver_ == solver
    for target, alpha in enumerate(alphas):
        coef, bias = oracles.ridge(K, Y[:, target].astype(float), alpha, weights, intercept)
        expected = oracles.gram(kernel, X[:99] + dtype(0.1), X) @ coef + bias
        if isinstance(kernel, Linear):  # its dual form cancels, also in the oracle
            primal = linear_model.Ridge(alpha, fit_intercept=intercept)
            expected = primal.fit(X.astype(float), Y[:, target], weights).predict(
                (X[:99] + dtype(0.1)).astype(float)
            )
        assert_close(predictions[:, target], expected, 1e-6)
        assert_close(model.dual_coef_[:, target], coef, 1e-5)


@pytest.mark.parametrize("density", [0.02, 0.5])
def test_the_primal_form_of_sparse_rows_and_of_far_ones(density, rng):
    X = thinned(rng.normal(size=(400, 60)), density)
    y = X @ rng.normal(size=60) + rng.normal(size=400)
    expected = linear_model.Ridge(0.3).fit(X, y).coef_
    for rows in (sparse.csr_array(X), X + 1e7):
        model = KernelRidge(0.3, fit_intercept=True).fit(rows, y)
        assert model.solver_ == "primal"
        assert_close(model.coef_, expected, 1e-7)


def test_auto_follows_the_memory():
    (X, y), kernel = wave(3000), RBF(gamma=0.3)
    expected = oracles.gram(kernel, X) @ oracles.ridge(oracles.gram(kernel, X), y, 0.01)[0]
    for megabytes, solver in [(None, "cholesky"), (30, "cholesky"), (5, "cg")]:
        model = KernelRidge(0.01, kernel=kernel, max_memory=megabytes).fit(X, y)
        assert model.solver_ == solver
        assert_close(model.predict(X), expected, 1e-7)


def test_conjugate_gradients_stay_within_max_memory():
    X, y = wave(20_000, 6)
    tracemalloc.start()
    KernelRidge(0.01, kernel="rbf", max_memory=100, tol=1e-3).fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 50e6 < peak < 100e6


def test_a_python_kernel_goes_through_conjugate_gradients():
    X, y = wave(300)
    models = (KernelRidge(0.01, kernel=Custom(rbf_block), solver=s) for s in ("cg", "cholesky"))
    assert_close(*(model.fit(X, y).predict(X + 0.1) for model in models), 1e-8)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"solver": "cholesky"}, r'200,000 rows needs 80\.8 GB, but max_memory is 8,000 MB.*"cg"'),
        ({"max_memory": 1}, "needs 25.6 MB.*LowRankRidge"),
        ({"solver": "primal"}, "needs the linear kernel"),
    ],
)
def test_what_cannot_be_done_is_refused_at_once(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        KernelRidge(**{"kernel": "rbf", "max_memory": 8000} | arguments).fit(*wave(200_000))


@pytest.mark.parametrize("max_memory", [None, 0.1])
@pytest.mark.parametrize("intercept", [False, True])
def test_bad_systems_get_least_squares_without_a_factor_too(max_memory, intercept):
    X, y = wave()
    options = {"solver": "cg", "max_memory": max_memory, "fit_intercept": intercept}
    with pytest.warns(LinAlgWarning, match="singular or indefinite"):
        singular = KernelRidge(0, **options).fit(X, y)
    expected = linear_model.LinearRegression(fit_intercept=intercept).fit(X, y)
    assert_close(singular.predict(X), expected.predict(X), 1e-7)
    with pytest.warns(LinAlgWarning, match="singular or indefinite"):
        indefinite = KernelRidge(0.1, kernel=Sigmoid(), **options).fit(X, y)
    K = oracles.gram(Sigmoid(), X)
    assert_close(indefinite.dual_coef_, oracles.ridge(K, y, 0.1, None, intercept)[0], 1e-6)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/pod/job", {"pod/job/memory.max": "max", "pod/memory.max": "5000000"}),
        ("4:memory:/hidden", {"memory/memory.limit_in_bytes": "5000000"}),
    ],
)
def test_the_memory_limit_follows_the_container(line, files, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": f"5:cpu:/\n{line}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory_limit(tmp_path) == 5e6 < memory_limit(tmp_path / "nothing")
