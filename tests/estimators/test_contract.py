"""What holds for every estimator."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import has_fit_parameter

import oracles
from mercer import (
    SVC,
    SVR,
    ExplicitFeatures,
    KernelRidge,
    KernelRidgeClassifier,
    KernelRidgeCV,
    NuSVC,
    NuSVR,
    Nystroem,
    OneClassSVM,
    PolynomialCountSketch,
    RandomFourierFeatures,
    RBFSampler,
)
from mercer.kernels import RBF, Constant, Custom
from oracles import assert_close
from samples import blobs, rbf_block, thinned

ESTIMATORS = [
    SVC(tol=1e-10),
    SVR(tol=1e-10),
    NuSVC(nu=0.2, tol=1e-10),
    NuSVR(tol=1e-10),
    OneClassSVM(tol=1e-10),
    KernelRidge(kernel="rbf", fit_intercept=True),
    Nystroem(n_components=10, random_state=0),
    RandomFourierFeatures(random_state=0),
    KernelRidgeClassifier(),
    KernelRidgeCV([0.1, 3]),
    RBFSampler(random_state=0),
    PolynomialCountSketch(random_state=0),
    ExplicitFeatures(order=2),
]
WAVES = RandomFourierFeatures | RBFSampler
POLYNOMIALS = ExplicitFeatures | PolynomialCountSketch


def each(condition=lambda estimator: True):
    chosen = filter(condition, ESTIMATORS)
    return pytest.mark.parametrize("prototype", list(chosen), ids=lambda e: type(e).__name__)


every_estimator = each()
with_any_kernel = each(lambda estimator: not isinstance(estimator, WAVES | POLYNOMIALS))
with_a_kernel = each(lambda estimator: "kernel" in estimator.get_params())
with_weights = each(lambda estimator: has_fit_parameter(estimator, "sample_weight"))
with_targets = each(lambda estimator: get_tags(estimator).target_tags.required)


@pytest.fixture
def model(prototype):
    return clone(prototype)


@pytest.fixture
def data():
    X, y = blobs(90, classes=3, features=8)
    return thinned(X, 0.6), y


def output(model, X):
    [method, *_] = [m for m in ("decision_function", "predict", "transform") if hasattr(model, m)]
    return getattr(model, method)(X)


@pytest.mark.filterwarnings("ignore")
@every_estimator
def test_scikit_learns_checks(prototype):
    model = type(prototype)()
    results = check_estimator(model, on_fail=None)
    if "kernel" in model.get_params():
        results += check_estimator(model.set_params(kernel=RBF(gamma=0.5)), on_fail=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 40
    if isinstance(prototype, NuSVC):
        failures = {
            name: error
            for name, error in failures.items()
            if "weight" not in name or "largest feasible nu" not in str(error)
        }
    assert failures == {}


@with_any_kernel
def test_every_way_to_give_a_kernel_agrees(model, data):
    (X, y), kernel = data, RBF(gamma=0.5)
    queries = X[:20] + 0.1
    expected = output(clone(model).set_params(gamma=0.5).fit(X, y), queries)
    by_rows = hasattr(model, "kernel_params")
    function = (lambda x, z: np.exp(-0.5 * ((x - z) ** 2).sum())) if by_rows else rbf_block
    for form in (kernel, Custom(rbf_block), function):
        assert_close(output(model.set_params(kernel=form).fit(X, y), queries), expected, 1e-8)
    model.set_params(kernel="precomputed").fit(oracles.gram(kernel, X), y)
    assert_close(output(model, oracles.gram(kernel, queries, X)), expected, 1e-8)


@with_weights
@pytest.mark.parametrize("gamma", ["scale", "median"])
def test_weights_are_repetition(model, data, gamma, rng):
    X, y = data
    weights = rng.integers(0, 4, len(y)) * np.where(y == 0, 5, 1)
    copies = rng.permutation(np.repeat(np.arange(len(y)), weights))
    model.set_params(gamma=gamma)
    expected = output(model.fit(X[copies], y[copies]), X)
    assert_close(output(model.fit(X, y, weights), X), expected, 1e-10)


@every_estimator
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_dense_and_sparse_mix(model, data, index_type):
    X, y = data
    X[0] = 0
    rows = sparse.csr_array(X)
    rows.indices, rows.indptr = rows.indices.astype(index_type), rows.indptr.astype(index_type)
    expected = output(model.fit(X, y), X)
    for training in (X, rows):
        model.fit(training, y)
        assert_close(output(model, X), expected, 1e-12)
        assert_close(output(model, rows), expected, 1e-12)
        assert_close(output(model, rows[[0]]), expected[:1], 1e-12)


@every_estimator
def test_repeated_sparse_entries_add_up_and_stay_as_given(model, data):
    X, y = data
    half = sparse.csr_array(X / 2)
    twice = sparse.csr_array(
        (np.repeat(half.data, 2), np.repeat(half.indices, 2), 2 * half.indptr), X.shape
    )
    assert_close(output(model.fit(twice, y), twice), output(model.fit(X, y), X), 1e-12)
    assert np.array_equal(twice.data, np.repeat(half.data, 2))


@every_estimator
def test_the_callers_arrays_are_neither_changed_nor_kept(model, data):
    X, y = data[0], data[1].astype(float)
    arrays = [X, y, np.ones(len(y))][: 3 if has_fit_parameter(model, "sample_weight") else 2]
    copies = [array.copy() for array in arrays]
    expected = output(clone(model).fit(*arrays), X)
    model.fit(*arrays)
    for array, copy in zip(arrays, copies, strict=True):
        assert np.array_equal(array, copy)
        array[:] = 7
    assert np.array_equal(output(model, copies[0]), expected)


@each(lambda estimator: not isinstance(estimator, POLYNOMIALS | RBFSampler))
def test_unix_times_give_the_unshifted_model(model):
    X, y = blobs()
    X = X + 1.7e9 - 1.7e9
    model.set_params(gamma=0.5)
    expected, shifted = (output(model.fit(rows, y), rows) for rows in (X, X + 1.7e9))
    if isinstance(model, RandomFourierFeatures):  # a shift turns each wave's phase
        expected, shifted = expected @ expected.T, shifted @ shifted.T
    assert_close(shifted, expected, 1e-6)


@every_estimator
def test_pickle_after_use(model, data):
    expected = output(model.fit(*data), data[0])
    assert np.array_equal(output(pickle.loads(pickle.dumps(model)), data[0]), expected)


@with_targets
def test_grid_search_over_a_kernels_parts(model, data):
    search = GridSearchCV(
        model.set_params(kernel=RBF() + Constant()), {"kernel__k1__gamma": [1e4, 0.1]}, cv=3
    )
    assert search.fit(*data).best_estimator_.kernel.k1 == RBF(gamma=0.1)
    assert model.kernel.k1 == RBF()


@every_estimator
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda X: np.where(X > 2, np.nan, X), "NaN"),
        (lambda X: sparse.csr_array(np.where(X > 2, np.inf, X)), "infinity"),
        (lambda X: X[:0], "0 sample"),
        (lambda X: X[:, :0], "0 feature"),
        (lambda X: X[:, 0], "2D array"),
        (lambda X: X[:, :, None], "dim 3"),
        (lambda X: X + 1j, "Complex"),
        (lambda X: np.full(X.shape, "word"), "could not convert|arrays of bytes/strings"),
    ],
)
def test_bad_rows_are_named_and_lose_nothing(model, data, spoil, cause):
    X, y = data
    expected = output(model.fit(X, y), X)
    with pytest.raises(ValueError, match=cause):
        model.fit(spoil(X), y)
    with pytest.raises(ValueError, match=cause):
        output(model, spoil(X))
    assert np.array_equal(output(model, X), expected)


@every_estimator
def test_queries_need_a_fit_and_its_features(model, data):
    with pytest.raises(NotFittedError):
        output(model, data[0])
    with pytest.raises(ValueError, match="X has 3 features"):
        output(model.fit(*data), data[0][:, :3])


@with_targets
def test_bad_targets_and_weights_are_named(model, data):
    X, y = data
    for arguments, cause in [
        ((y[1:],), "inconsistent numbers of samples"),
        ((np.where(y == 0, np.nan, y),), "y contains NaN"),
        ((y + 0.5,), "continuous") if is_classifier(model) else ((["a"] * 90,), "numeric"),
        ((y, np.where(np.arange(90) == 4, -1, 1)), "negative; row 4"),
        ((y, np.ones(5)), "sample_weight has shape"),
        ((y, np.full(90, np.nan)), "sample_weight contains NaN"),
        ((y, np.zeros(90)), "weight is zero"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(X, *arguments)


BAD_VALUES = {"class_weight": {0: -1}, "max_iter": -2, "coef0": np.nan, "n_jobs": 0}
NEVER_WRONG = {"verbose", "kernel_params", "random_state"}


@every_estimator
def test_each_bad_parameter_is_named(model, data):
    for name in model.get_params().keys() - NEVER_WRONG:
        for value in ("nonsense", BAD_VALUES.get(name, -1.5)):
            with pytest.raises(ValueError, match=name):
                clone(model).set_params(**{name: value}).fit(*data)


@with_a_kernel
def test_gamma_beside_a_kernel_object_is_refused(model, data):
    with pytest.raises(ValueError, match=r"gamma=0\.3 has no effect"):
        model.set_params(kernel=RBF(), gamma=0.3).fit(*data)


@with_any_kernel
def test_bad_kernels_are_named(model, data):
    X, y = data
    with pytest.raises(ValueError, match="must be square"):
        model.set_params(kernel="precomputed").fit(X, y)
    with pytest.warns(UserWarning, match="not symmetric"):
        model.fit(X @ X.T + np.triu(np.ones((90, 90))) / 10, y)
    with pytest.raises(ValueError, match="returned shape"):
        model.set_params(kernel=lambda A, B: np.ones(2)).fit(X, y)
    with pytest.raises(ValueError, match="polynomial overflows"):
        model.set_params(kernel="poly", degree=300, gamma=100).fit(X, y)
