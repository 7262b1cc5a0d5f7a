"""What holds for every estimator. The package's exports are found automatically."""

import pickle
from unittest import SkipTest

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_sample_weight_equivalence_on_dense_data,
    estimator_checks_generator,
)
from sklearn.utils.validation import has_fit_parameter

import mercer as m
import oracles
from estimator_list import ESTIMATORS, WITH_ANY_KERNEL, with_settings
from mercer.kernels import RBF, Constant, Custom
from oracles import assert_close
from samples import blobs, rbf_block, thinned
from saved_models import LEARN_KERNELS, TAKE_RAW_TABLES, reloaded, uses

pytestmark = [
    pytest.mark.filterwarnings("ignore:The best .* (edge|grid)", "ignore:gammas=1 has no"),
    pytest.mark.usefixtures("few_steps"),
]

# An estimator takes those that it has. They make a fit quick and repeatable.
SETTINGS = {
    **{"random_state": 0, "fit_intercept": True, "optimize": False, "nu": 0.2, "order": 2},
    **{"n_components": 10, "n_clusters": 3, "alphas": [0.1, 3], "Cs": [1], "epsilons": [0.1]},
    **{"kernel": "rbf", "features": m.Nystroem(n_components=20, random_state=0), "cv": 3},
}


def prototype_of(kind):
    model = with_settings(kind(), SETTINGS)
    if hasattr(model, "cache_size"):
        model.set_params(tol=1e-10)  # So that two fits of an SVM agree closely.
    if hasattr(model, "kernels"):
        model.set_params(kernels=[RBF(gamma=0.1), RBF(gamma=1)], method="align")
    return model.set_params(gammas=1) if getattr(model, "gammas", None) else model


def each(condition=lambda model: True, also=()):
    chosen = [*filter(condition, map(prototype_of, ESTIMATORS)), *also]
    return pytest.mark.parametrize("prototype", chosen, ids=lambda model: type(model).__name__)


def takes_any_kernel(model):
    return type(model) in WITH_ANY_KERNEL


def has_a_kernel(model):
    return "kernel" in model.get_params()


def needs_targets(model):
    return get_tags(model).target_tags.required


def repeats_by_weight(model):
    return has_fit_parameter(model, "sample_weight") and not isinstance(model, LEARN_KERNELS)


every_estimator = each()
every_sparse_estimator = each(lambda model: get_tags(model).input_tags.sparse)


@pytest.fixture
def model(prototype):
    return clone(prototype)


@pytest.fixture
def data():
    X, y = blobs(90, classes=3, features=8)
    return thinned(X, 0.6), y


def with_kernel(model, kernel):
    """Return a clone with this kernel, wherever the estimator takes it."""
    model = clone(model)
    if hasattr(model, "features"):
        return model.set_params(features__kernel=kernel)
    return with_settings(model, {"kernel": kernel, "kernels": [kernel]})


def with_gamma(model, gamma):
    """Return a clone with this gamma, which it takes by name if it can."""
    for name, value in [("gamma", gamma), ("features__gamma", gamma), ("gammas", [gamma])]:
        if name in model.get_params():
            return clone(model).set_params(**{name: value})
    return with_kernel(model, RBF(gamma=gamma))


def output(model, X):
    [use, *_] = uses(model, ("decision_function", "predict", "transform")).values()
    return use(X)


def outputs(model, X):
    """Return the result of every method that takes new rows."""
    methods = ("decision_function", "predict", "predict_proba", "transform")
    return {name: use(X) for name, use in uses(model, methods).items()}


def assert_same_outputs(found, expected, tolerance):
    for method, values in expected.items():
        assert_close(found[method], values, tolerance)


SMALL_SEARCHES = {"Cs": 2, "epsilons": 1, "alphas": 5, "cv": 2, "kernels": ["rbf", RBF(gamma=0.5)]}


def failed_checks(model):
    checks, failures = list(estimator_checks_generator(model)), {}
    assert len(checks) > 40
    for instance, check in checks:
        name = getattr(check, "func", check).__name__
        if isinstance(model, m.GPRegressor) and "sample_weight_equivalence" in name:
            # A weight divides a row's noise. Exact copies would also teach that there is no noise,
            # so the two agree only while the noise is not learnt.
            instance = clone(instance).set_params(optimize=False)
        if isinstance(model, TAKE_RAW_TABLES) and "sample_weight_equivalence" in name:
            continue  # The weights are relative. tests/learnt checks what they do.
        try:
            check(instance)
        except SkipTest:
            pass
        except Exception as error:
            if "weight" not in name or "largest feasible nu" not in str(error):
                failures[name] = error
    return failures


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ESTIMATORS, ids=lambda kind: kind.__name__)
def test_scikit_learns_checks(kind):
    model = with_settings(kind(), SMALL_SEARCHES)
    assert failed_checks(model.set_params(gammas=2) if hasattr(model, "Cs") else model) == {}


@pytest.mark.filterwarnings("ignore")
@each(lambda model: has_a_kernel(model) and not hasattr(model, "Cs"))
def test_scikit_learns_checks_with_a_kernel_object(prototype):
    model = type(prototype)(kernel=RBF(gamma=0.5))
    if isinstance(model, m.GPClassifier):  # Class weights act far from the rows only through this.
        model.set_params(kernel=model.kernel + Constant())
    assert failed_checks(with_settings(model, SMALL_SEARCHES | {"optimize": False})) == {}


def rbf_of_pair(x, z):
    return np.exp(-0.5 * ((x - z) ** 2).sum())


def rbf_of_texts(*sides):
    return rbf_block(*(np.loadtxt(list(side), ndmin=2) for side in sides))


@each(takes_any_kernel)
def test_every_way_to_give_a_kernel_agrees(model, data):
    (X, y), kernel = data, RBF(gamma=0.5)
    queries = X[:20] + 0.1
    expected = output(with_gamma(model, 0.5).fit(X, y), queries)
    by_rows = any(name.endswith("kernel_params") for name in model.get_params())
    ways = [(form, X, queries) for form in (kernel, Custom(rbf_block))]
    ways.append((rbf_of_pair if by_rows else rbf_block, X, queries))
    if not isinstance(model, m.KernelKMeans):  # Its seeds follow the order of the rows' values.
        texts = ([" ".join(map(str, row)) for row in rows] for rows in (X, queries))
        ways.append((Custom(rbf_of_texts), *texts))
        if not hasattr(model, "kernels"):
            ways.append(("precomputed", oracles.gram(kernel, X), oracles.gram(kernel, queries, X)))
    tolerance = 1e-8 if hasattr(model, "cache_size") else 1e-10
    for form, rows, new_rows in ways:
        fitted = pickle.loads(pickle.dumps(with_kernel(model, form).fit(rows, y)))
        assert_close(output(fitted, new_rows), expected, tolerance)


# These settings make an estimator use its weights in another way.
OTHER_USES_OF_WEIGHTS = [
    m.KernelPCA(4, kernel="rbf", fit_inverse_transform=True),
    m.KernelPCA(2, kernel="rbf", eigen_solver="arpack", tol=1e-12),
    m.KernelPCA(),
    m.KernelNeighborsClassifier(100, kernel="poly", weights="distance"),
    m.KernelNeighborsRegressor(weights="distance"),
    m.KernelPerceptron(kernel="linear", shuffle=False, tol=None, max_iter=4),
]


@each(repeats_by_weight, also=OTHER_USES_OF_WEIGHTS)
def test_weights_are_repetition(model, data, rng):
    X, y = data
    # With more copies, PCA would use an iterative solver, which is less exact.
    weights = rng.integers(0, 4, len(y)) * np.where(
        y == 0, 2 if hasattr(model, "eigen_solver") else 5, 1
    )
    copies = np.repeat(np.arange(len(y)), weights)
    if not hasattr(model, "shuffle") and not hasattr(model, "n_neighbors"):
        copies = rng.permutation(copies)  # The other two depend on the order of the rows.
    if hasattr(model, "features"):  # The landmarks are drawn from the rows, copies included.
        model.set_params(features=FrozenEstimator(model.features.fit(X)))
        with_settings(model, {"alphas": [0.1]})
    tolerance = 1e-9 if isinstance(model, m.KernelPCA) else 1e-10
    has_rules = hasattr(model, "gamma") and model.kernel == "rbf"
    for rule in ("scale", "median") if has_rules else [None]:
        with_settings(model, {"gamma": rule} if rule else {})
        weighted, repeated = clone(model).fit(X, y, weights), model.fit(X[copies], y[copies])
        expected = outputs(repeated, X + 0.1)
        assert_same_outputs(outputs(weighted, X + 0.1), expected, tolerance)
        if getattr(model, "fit_inverse_transform", False):
            found, rows = (
                each.inverse_transform(expected["transform"]) for each in (weighted, repeated)
            )
            assert_close(found, rows, 1e-8)


@each(lambda model: hasattr(model, "features"))
def test_the_type_of_the_rows_does_not_matter(model, data):
    X, y = np.round(data[0] * 2), data[1]
    expected = output(model.fit(X, y), X)
    for rows in (X.astype(np.float32), X.astype(np.int8), pd.DataFrame(X, columns=[*"abcdefgh"])):
        assert_close(output(model.fit(rows, y), rows), expected, 1e-10)


@every_sparse_estimator
def test_dense_and_sparse_mix(model, data):
    X, y = data
    X[0] = 0
    narrow, wide = sparse.csr_array(X), sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    expected = output(model.fit(X, y), X)
    for training in (X, narrow, wide):
        model.fit(training, y)
        for rows in (X, narrow, wide, narrow[[0]], wide[[0]]):
            assert_close(output(model, rows), expected[: rows.shape[0]], 1e-12)


@every_sparse_estimator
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


@each(lambda model: takes_any_kernel(model) or isinstance(model, m.RandomFourierFeatures))
def test_unix_times_give_the_unshifted_model(model):
    X, y = blobs()
    X = X + 1.7e9 - 1.7e9
    model = with_settings(with_gamma(model, 0.5), {"init": [0, 1, 2]})
    expected, shifted = (output(model.fit(rows, y), rows) for rows in (X, X + 1.7e9))
    if isinstance(model, m.RandomFourierFeatures):  # A shift turns each wave's phase.
        expected, shifted = expected @ expected.T, shifted @ shifted.T
    assert_close(shifted, expected, 1e-6)


@every_estimator
def test_a_file_and_a_pickle_hold_the_whole_fit(model, data):
    expected = outputs(model.fit(*data), data[0])
    for loaded in (reloaded(model), pickle.loads(pickle.dumps(model))):
        np.testing.assert_equal(outputs(loaded, data[0]), expected)
        assert {name for name in vars(model) if name.endswith("_")} <= vars(loaded).keys()


# The order of the nearest neighbours does not depend on gamma.
@each(
    lambda model: needs_targets(model) and has_a_kernel(model) and not hasattr(model, "n_neighbors")
)
def test_grid_search_over_a_kernels_parts(model, data):
    search = GridSearchCV(
        model.set_params(kernel=RBF() + Constant()), {"kernel__k1__gamma": [1e4, 0.1]}, cv=3
    )
    assert search.fit(*data).best_estimator_.kernel.k1 == RBF(gamma=0.1)
    assert model.kernel.k1 == RBF()


BAD_ROWS = [
    (lambda X: np.where(X > 2, np.nan, X), "NaN"),
    (lambda X: sparse.csr_array(np.where(X > 2, np.inf, X)), "infinity"),
    (lambda X: X[:0], "0 sample"),
    (lambda X: X[:, :0], "0 feature"),
    (lambda X: X[:, 0], "2D array"),
    (lambda X: X[:, :, None], "dim 3"),
    (lambda X: X + 1j, "Complex"),
    (lambda X: np.full(X.shape, "word"), "could not convert|arrays of bytes/strings"),
]
BAD_RAW_TABLES = [
    (lambda X: np.where(X > 2, np.inf, X), "infinit"),
    (lambda X: X[:0], "0 sample"),
    (lambda X: X[:, :0], "0 feature"),
    (lambda X: X[:, 0], "2D array"),
    (lambda X: X[:, :, None], "2D array"),
    (lambda X: X + 1j, "Complex"),
]


@every_estimator
def test_bad_rows_are_named_and_lose_nothing(model, data):
    X, y = data
    expected = output(model.fit(X, y), X)
    for spoil, cause in BAD_RAW_TABLES if isinstance(model, TAKE_RAW_TABLES) else BAD_ROWS:
        with pytest.raises(ValueError, match=cause):
            model.fit(spoil(X), y)
        with pytest.raises(ValueError, match=cause):
            output(model, spoil(X))
        assert np.array_equal(output(model, X), expected)


@every_estimator
def test_queries_need_a_fit_and_its_features(model, data):
    with pytest.raises(NotFittedError):
        output(model, data[0])
    is_kernel = isinstance(model, m.KernelLearner)
    with pytest.raises(ValueError, match=r"3.* 8|8.* 3" if is_kernel else "X has 3 features"):
        output(model.fit(*data), data[0][:, :3])


@each(needs_targets)
def test_bad_targets_and_weights_are_named(model, data):
    X, y = data
    with_settings(model, {"target_type": "numbers"})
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
    with_settings(model, {"optimize": True})  # Otherwise its options have no effect.
    for name in model.get_params(deep=False).keys() - NEVER_WRONG:
        for value in ("nonsense", BAD_VALUES.get(name, -1.5)):
            with pytest.raises(ValueError, match=name):
                clone(model).set_params(**{name: value}).fit(*data)


@each(lambda model: has_a_kernel(model) and hasattr(model, "gamma"))
def test_gamma_beside_a_kernel_object_is_refused(model, data):
    with pytest.raises(ValueError, match=r"gamma=0\.3 has no effect"):
        model.set_params(kernel=RBF(), gamma=0.3).fit(*data)


@each(lambda model: takes_any_kernel(model) and has_a_kernel(model))
def test_bad_kernels_are_named(model, data):
    X, y = data
    with pytest.raises(ValueError, match="must be square"):
        model.set_params(kernel="precomputed").fit(X, y)
    with pytest.warns(UserWarning, match="not symmetric"):
        model.fit(X @ X.T + np.triu(np.ones((90, 90))) / 10, y)
    with pytest.raises(ValueError, match="returned shape"):
        model.set_params(kernel=lambda A, B: np.ones(2)).fit(X, y)
    with pytest.raises(ValueError, match="polynomial overflows"):
        with_gamma(model.set_params(kernel="poly", degree=300), 100).fit(X, y)


@pytest.mark.parametrize("kind", [m.KernelRidgeCV, m.LowRankRidgeCV])
def test_a_whole_default_grid_treats_weights_as_copies(kind):
    """The check's folds can be predicted exactly, so the grid must not grow into rounding noise."""
    check_sample_weight_equivalence_on_dense_data(kind.__name__, kind())
