import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_circles

from mercer import SVC
from oracles import assert_close, dense
from samples import blobs, output_of


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "linear"},
        {"kernel": "poly", "degree": 2, "coef0": 1},
        {"kernel": "sigmoid", "gamma": 0.01},
        {"decision_function_shape": "ovo", "gamma": "auto"},
        {"class_weight": {"b": 3}, "C": 0.5},
        {"class_weight": "balanced", "break_ties": False},
    ],
    ids=str,
)
def test_matches_scikit_learn(classes, container, options):
    X, y = blobs(151, classes, features=4, distance=2)
    X, queries = container(X), container(blobs(500, classes, features=4, seed=1)[0])
    y = np.array(["d", "b", "a", "c"])[y]
    # scikit-learn cannot break ties beside a column for each pair.
    options = {"break_ties": "decision_function_shape" not in options} | options
    ours, theirs = (machine(tol=1e-9, **options).fit(X, y) for machine in (SVC, svm.SVC))
    for name in ("classes_", "support_", "n_support_", "shape_fit_", "fit_status_"):
        assert np.array_equal(getattr(ours, name), getattr(theirs, name)), name
    names = ["support_vectors_", "class_weight_", "dual_coef_", "intercept_"]
    for name in names + ["coef_"] * (options.get("kernel") == "linear"):
        assert sparse.issparse(getattr(ours, name)) == sparse.issparse(getattr(theirs, name))
        assert_close(dense(getattr(ours, name)), dense(getattr(theirs, name)), 1e-3)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert_close(ours.decision_function(queries), theirs.decision_function(queries), 1e-4)
    assert np.array_equal(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize("shape", ["xor", "circles"])
def test_degree_two_separates_what_a_line_cannot(shape, rng):
    if shape == "circles":
        X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    else:
        X = rng.choice([-1, 1], (200, 2)) + rng.normal(0, 0.2, (200, 2))
        y = X[:, 0] * X[:, 1] > 0
    assert SVC(kernel="poly", degree=2, coef0=1, C=100).fit(X, y).score(X, y) == 1
    assert SVC(kernel="linear", C=100).fit(X, y).score(X, y) < 0.8


def test_rows_of_zero_weight_are_left_out():
    X, y = blobs()
    model = SVC().fit(X, y, np.arange(60) >= 20)
    expected = SVC().fit(X[20:], y[20:])
    assert np.array_equal(X[model.support_], model.support_vectors_)
    assert np.array_equal(model.support_, expected.support_ + 20)
    assert np.array_equal(model.decision_function(X), expected.decision_function(X))


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_of_zero_weight_is_left_out(absent):
    X, y = blobs(90, classes=3)
    expected = SVC().fit(X[y != absent], y[y != absent]).predict(X)
    assert np.array_equal(SVC().fit(X, y, y != absent).predict(X), expected)
    assert np.array_equal(SVC(class_weight={absent: 0}).fit(X, y).predict(X), expected)


def test_balanced_counts_weights_as_copies():
    X, y = blobs()
    weights = np.where(y == 1, 5, 1)
    model = SVC(class_weight="balanced")
    expected = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).decision_function(X)
    assert_close(model.fit(X, y, weights).decision_function(X), expected, 1e-12)


def test_copies_share_a_coefficient_within_their_own_bounds():
    X, y = blobs(distance=1)
    X, y = np.tile(X, (3, 1)), np.tile(y, 3)
    model, peer = (machine(C=2, tol=1e-9).fit(X, y) for machine in (SVC, svm.SVC))
    assert np.abs(model.dual_coef_).max() == 2
    assert_close(model.decision_function(X), peer.decision_function(X), 1e-5)


def test_row_order_does_not_change_a_bit(rng):
    X, y = blobs(700, classes=3, distance=2)
    order = rng.permutation(700)
    first, second = SVC().fit(X, y), SVC().fit(X[order], y[order])
    assert np.array_equal(first.intercept_, second.intercept_)
    assert set(first.support_) == set(order[second.support_])


def test_a_linear_model_far_from_the_origin():
    X, y = blobs()
    expected = svm.SVC(kernel="linear", tol=1e-9).fit(X, y)
    model = SVC(kernel="linear", tol=1e-9).fit(X + 1e4, y)
    assert_close(model.coef_, expected.coef_, 1e-5)
    assert_close(model.decision_function(X + 1e4), expected.decision_function(X), 1e-5)


def test_only_a_linear_model_has_weights():
    assert not hasattr(SVC().fit(*blobs()), "coef_")


@pytest.mark.parametrize(("C", "precision"), [(1, "auto"), (1e5, "auto"), (1, "float32")])
def test_float32_queries_stay_within_a_tenth_of_tol(C, precision):
    X, y = blobs(200, distance=1)
    X = X.astype(np.float32)
    model = SVC(C=C, precision=precision).fit(X, y)
    exact = model.set_params(precision="float64").decision_function(X)
    rounded = model.set_params(precision=precision).decision_function(X)
    assert np.abs(rounded - exact).max() <= model.tol / 10


@pytest.mark.linux("it reads the peak memory in Linux's unit")
def test_prediction_memory_does_not_grow_with_queries_times_vectors():
    megabytes = output_of("""
        import resource, numpy as np, mercer
        X = np.random.default_rng(0).normal(size=(100_000, 3))
        model = mercer.SVC().fit(X[:4000], np.arange(4000) % 40)  # 780 pairs, 4,000 vectors
        start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        model.predict(X)
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start) // 1000)
    """)
    assert int(megabytes) < 120


def test_one_class_is_refused():
    with pytest.raises(ValueError, match=r"at least two classes.*\['a'\]"):
        SVC().fit(np.eye(3), ["a"] * 3)


def test_a_misspelt_class_weight_is_refused():
    with pytest.raises(ValueError, match=r"class_weight has \['one'\]"):
        SVC(class_weight={"one": 2}).fit(*blobs())


@pytest.mark.every_isa
@pytest.mark.parametrize("count", [1, 2, 8, 9])
def test_a_few_rows_get_the_bits_of_a_batch(count):
    X, y = blobs(900, classes=3, features=400)
    model = SVC(decision_function_shape="ovo").fit(X, y)
    np.testing.assert_array_equal(
        model.decision_function(X[:count]), model.decision_function(X)[:count]
    )
