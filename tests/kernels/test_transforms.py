"""A kernel after a transform is that kernel on rows that were transformed beforehand."""

import copy
import io
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import mercer
import oracles
from estimator_list import WITH_ANY_KERNEL, target_for, with_kernel
from mercer import SVC, SVCCV, SVR, GPRegressor, Gram, KernelRidgeCV, RandomFourierFeatures
from mercer._engine.transforms import Projection
from mercer.kernels import RBF, Chi2, Custom, Laplacian, Linear, Matern, Periodic, Polynomial, Warp
from oracles import assert_close, transformed
from samples import rbf_block, thinned, wave
from saved_models import X as ROWS

CONTAINERS = [np.asarray, sparse.csr_array, np.float32]


def random_warp(width, seed=0, *, keeps_zeros=False):
    rng = np.random.default_rng(seed)
    knots = [np.sort(np.append(rng.normal(size=count), 0)) for count in rng.integers(1, 9, width)]
    values = [np.cumsum(rng.uniform(0, 1, len(each))) for each in knots]
    if keeps_zeros:
        values = [v - v[k == 0] for k, v in zip(knots, values, strict=True)]
    return Warp(knots=knots, values=values)


def random_matrix(*shape):
    return np.random.default_rng(1).normal(size=shape) / np.sqrt(shape[0])


def reloaded(model):
    file = io.BytesIO()
    mercer.save(model, file)
    return mercer.load(io.BytesIO(file.getvalue()))


@pytest.mark.every_isa
@pytest.mark.parametrize("keeps_zeros", [False, True])
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_warp_interpolates(container, keeps_zeros, rng):
    warp = random_warp(37, keeps_zeros=keeps_zeros)
    X = container(thinned(2 * rng.normal(size=(900, 37)), 0.5))
    result = warp(X)
    assert sparse.issparse(result) == (keeps_zeros and sparse.issparse(X))
    assert_close(oracles.dense(result), transformed(warp, X), 1e-15)


def test_a_warp_is_exact_at_its_knots_and_monotone_beside_them(rng):
    knots, values = np.sort(rng.normal(size=(2, 300)) ** 5)
    warp = Warp(knots=[knots, [3]], values=[values, [7]])
    assert np.array_equal(warp(np.c_[knots, knots]), np.c_[values, np.full(300, 7)])
    x = np.sort(np.r_[knots, np.nextafter(knots, -9e9), np.nextafter(knots, 9e9), -1e308, 1e308])
    assert (np.diff(warp(np.c_[x, x])[:, 0]) >= 0).all()


def test_transforms_are_values():
    knots, matrix = np.array([[0.0, 1], [2, 3]]), np.eye(2)
    warp = Warp(knots=knots, values=knots)
    kernel = RBF().after(matrix).after(warp)
    knots[0, 0] = matrix[0, 0] = -1
    same = RBF().after([[1, -0.0], [0, 1]])
    same = same.after(Warp(knots=[[0, 1], [2, 3]], values=[[0, 1], [2, 3]]))
    kernel(knots)  # a compiled kernel can still be copied
    for other in (
        same,
        pickle.loads(pickle.dumps(kernel)),
        copy.deepcopy(kernel),
        reloaded(kernel),
    ):
        assert other == kernel
        assert hash(other) == hash(kernel)
    assert warp != Warp(knots=[[0], [1, 2, 3]], values=[[0], [1, 2, 3]])
    assert RBF().after(np.ones((2, 3))) != RBF().after(np.ones((3, 2)))
    assert repr(kernel) == f"{RBF()!r}.after(<2 × 2 matrix>).after(Warp(<2 columns, 4 knots>))"
    with pytest.raises(AttributeError):
        warp.knots = knots
    for array in (warp.values[0], np.asarray(kernel.kernel.transform)):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 5


@pytest.mark.parametrize(
    ("knots", "values", "message"),
    [
        (
            [[0, 1], [1, 1]],
            [[0, 1], [0, 1]],
            "knots of column 1 must increase, but 1.0 follows 1.0",
        ),
        ([[0, 1]], [[1, 0]], "values of column 0 must not decrease"),
        ([[0], [np.nan]], [[0], [0]], "knots of column 1 must be finite"),
        ([[0, 1]], [[0, np.inf]], "values of column 0 must be finite"),
        ([[-1e308, 1e308]], [[0, 1]], "differ by a finite number"),
        ([[0, 1]], [[0]], "Column 0 has 2 knots, but 1 values"),
        ([[0], [1]], [[0]], "knots for 2 columns, but values for 1"),
        ([0, 1], [0, 1], "a sequence of at least one number for each column"),
        ([[]], [[]], "at least one number"),
        ([["a"]], [[0]], "at least one number"),
        (None, None, "at least one number"),
        ([], [], "at least one column"),
    ],
)
def test_a_bad_warp_is_refused(knots, values, message):
    with pytest.raises(ValueError, match=message):
        Warp(knots=knots, values=values)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (np.log, "a matrix of real numbers or a Warp"),
        (np.eye(3) * 1j, "a matrix of real numbers"),
        ([1, 2, 3], r"got shape \(3,\)"),
        (np.ones((3, 0)), "at least one column"),
        ([[1, 2], [3, np.nan], [0, 0]], "row 1 has nan in column 1"),
        (np.ones((2, 3)), r"shape \(2, 3\), but it gets 3 features"),
        (np.full((3, 1), 1e308), "overflow"),
        (random_warp(4), "warp has 4 columns, but it gets 3 features"),
    ],
)
@pytest.mark.parametrize("kernel", [RBF(), Custom(rbf_block)], ids=["native", "python"])
def test_a_bad_transform_is_refused(kernel, transform, message):
    with pytest.raises(ValueError, match=message):
        kernel.after(transform)(np.ones((2, 3)))


def test_the_inner_kernel_judges_the_transformed_rows():
    with pytest.raises(ValueError, match="3 per-feature scales, but sees 2"):
        RBF(gamma=[1, 2, 3]).after(np.ones((3, 2)))(np.ones((2, 3)))
    with pytest.raises(ValueError, match="Negative values"):
        Chi2().after(-np.eye(3))(np.ones((2, 3)))
    assert Chi2().after(-np.eye(3))(-np.ones((1, 3))) == 1
    assert Periodic().after(np.ones((3, 1))).is_positive_definite
    assert not Periodic().after(np.ones((1, 2))).on([0]).is_positive_definite


@pytest.mark.every_isa
@pytest.mark.parametrize("width", [1, 2, 3, 31, 63, 70])
def test_a_row_has_the_same_bits_in_any_batch(width, rng):
    X = thinned(rng.normal(size=(700, 300)), 0.6)
    matrix, warp = random_matrix(300, width), random_warp(300, keeps_zeros=True)
    kernel = Laplacian(gamma=0.1).after(matrix).after(warp)
    whole = Gram(kernel, X[:9], X, n_jobs=2).to_array()
    assert_close(whole, oracles.gram(kernel, X[:9], X), 1e-13)
    assert np.array_equal(Gram(kernel, X[:9], X, n_jobs=1).to_array(), whole)
    assert np.array_equal(kernel(*map(sparse.csr_array, (X[:9], X))), whole)
    for rows in (slice(5, 6), slice(1, 4), slice(600, None)):
        assert np.array_equal(kernel(X[:9], X[rows]), whole[:, rows])


@pytest.mark.parametrize("inner", [RBF(), Custom(rbf_block)], ids=["native", "python"])
def test_equal_transforms_run_once_for_each_row(inner, monkeypatch, rng):
    counts, apply = [], Projection._apply
    monkeypatch.setattr(
        Projection, "_apply", lambda self, X, n: counts.append(len(X)) or apply(self, X, n)
    )
    matrix = random_matrix(4, 2)
    kernel = inner.after(matrix) + Linear().on([0]).after(matrix.copy())
    Gram(kernel, rng.normal(size=(1500, 4))) @ np.ones(1500)
    assert counts == [1500]


@pytest.mark.parametrize("container", CONTAINERS)
def test_around_a_python_kernel(container, rng):
    def expression(inner):
        mixed = (inner.on([1, 0]) * Matern()).after(random_matrix(3, 2)).after(random_warp(3))
        return (mixed.on([0, 3, 3]) + 2 * inner.after(random_warp(4, 1))).normalized()

    X, W = container(rng.normal(size=(30, 4))), rng.normal(size=(30, 30))
    python = expression(Custom(lambda A, B: rbf_block(A, B)))
    native = expression(RBF(gamma=0.5).fixed())
    assert_close(python(X), oracles.gram(native, X), 1e-6 if container is np.float32 else 1e-13)
    expected = oracles.theta_slopes(native, lambda k: (W * oracles.gram(k, X)).sum())
    assert_close(python._backward(X, None, W, 1).theta, expected, 1e-7)


def answers(model, X):
    names = ("decision_function", "transform", "predict_proba", "predict")
    return getattr(model, next(name for name in names if hasattr(model, name)))(X)


@pytest.mark.filterwarnings("ignore")  # searches on so few rows end on an edge
@pytest.mark.parametrize("kind", WITH_ANY_KERNEL)
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "inner",
    [RBF(gamma=0.5).fixed(), Linear(), Linear() + Laplacian().fixed()],
    ids=["rbf", "linear", "sum"],
)
def test_every_estimator_equals_itself_on_transformed_rows(kind, container, inner):
    width = ROWS.shape[1]
    matrix, warp = random_matrix(width + 1, 6), random_warp(width + 1)
    columns = [*range(width), 0]
    X, new = container(ROWS), container(ROWS[:9] + 0.25)
    Z, new_Z = (transformed(warp, oracles.dense(A)[:, columns]) @ matrix for A in (X, new))
    model, plain = (
        with_kernel(kind, each) for each in (inner.after(matrix).after(warp).on(columns), inner)
    )
    for each in (model, plain):  # the order of merged rows depends on their values
        settings = {"tol": 1e-8, "shuffle": False, "init": [0, 1, 2]}
        settings["nu"] = 0.8  # below it, the linear margin vanishes and no solution is unique
        each.set_params(**{k: settings[k] for k in settings.keys() & each.get_params(deep=False)})
    y = target_for(model)
    actual = answers(model.fit(X, y), new)
    assert_close(actual, answers(plain.fit(Z, y), new_Z), 1e-4)
    for other in (reloaded(model), pickle.loads(pickle.dumps(model)), clone(model).fit(X, y)):
        assert np.array_equal(answers(other, new), actual)


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("transform", [random_matrix(3, 3), random_warp(3)], ids=["mix", "warp"])
def test_the_intercept_of_a_centred_linear_svm(transform, offset):
    X, y = wave()
    X = np.exp(X) - 1 + (0 if isinstance(transform, Warp) else offset)
    model = SVR(kernel=Linear().after(transform), tol=1e-8).fit(X, y)
    plain = SVR(kernel="linear", tol=1e-8).fit(transformed(transform, X), y)
    assert_close(model.intercept_, plain.intercept_, 1e-5)
    assert_close(model.predict(X), plain.predict(transformed(transform, X)), 1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("length_scale", [1.0, [1.0, 1.0]])
def test_a_process_learns_in_the_units_of_the_transformed_rows(length_scale, unit):
    X, y = wave(120)
    matrix = unit * np.array([[1, 0], [0, 0], [0, 1.0]])
    inner = 1 * RBF(length_scale=length_scale)
    model = GPRegressor(inner.after(matrix)).fit(X, y)
    plain = GPRegressor(inner).fit(X @ matrix, y)
    np.testing.assert_allclose(model.kernel_._theta(), plain.kernel_._theta(), rtol=1e-2)
    assert model.kernel_.transform == inner.after(matrix).transform


def test_a_polynomial_process_sees_the_transform():
    X, y = wave()
    kernel, matrix = Polynomial(degree=2).fixed(), random_matrix(3, 3)
    model, plain = GPRegressor(kernel.after(matrix)), GPRegressor(kernel)
    assert_close(model.fit(X, y).predict(X), plain.fit(X @ matrix, y).predict(X @ matrix), 1e-4)


@pytest.mark.filterwarnings("ignore:.*edge")
@pytest.mark.parametrize("kind", [SVCCV, KernelRidgeCV])
def test_a_search_over_gamma_sees_the_transformed_rows(kind):
    X, y = wave()
    matrix, gammas = 1e3 * random_matrix(2, 2), ["median", "scale", 1e-12]
    model = kind(kernel=RBF().after(matrix).on([0, 2]), gammas=gammas).fit(X, y > 0)
    plain = kind(kernel=RBF(), gammas=gammas).fit(X[:, [0, 2]] @ matrix, y > 0)
    gamma = model.best_params_["kernel__kernel__kernel__gamma"]
    assert gamma == pytest.approx(plain.best_params_["kernel__gamma"])
    assert model.best_score_ == pytest.approx(plain.best_score_)
    assert model.best_estimator_.kernel.kernel.kernel.gamma == gamma


def test_a_search_can_set_the_transform():
    model = SVC(kernel=RBF().after(np.eye(2))).set_params(kernel__transform=np.ones((2, 1)))
    assert model.kernel == RBF().after([[1], [1]])


@pytest.mark.parametrize("inner", [RBF(), Custom(rbf_block)], ids=["native", "python"])
def test_the_inverse_of_pca_does_not_transform_components(inner):
    X, _ = wave()
    pca = mercer.KernelPCA(2, kernel=inner.after(np.eye(3) / 4), fit_inverse_transform=True)
    assert np.std(pca.inverse_transform(pca.fit_transform(X)) - X) < 0.75 * np.std(X)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("first", [np.eye(3), random_warp(3)], ids=["mix", "warp"])
def test_fourier_features(first, container, rng):
    X = container(rng.normal(size=(12, 3)))
    kernel = 2 * RBF(gamma=[1, 0.2]).after(random_matrix(3, 2)).after(first) + Laplacian().on([1])
    features = RandomFourierFeatures(kernel, n_components=60_000, random_state=0)
    Z = features.fit_transform(X)
    assert_close(Z @ Z.T, oracles.gram(kernel, X), 0.02)
    assert np.array_equal(reloaded(features).transform(X), Z)
    Z = features.set_params(kernel=RBF()).fit_transform(X)  # nothing of the warp is left
    assert_close(Z @ Z.T, oracles.gram(RBF(), X), 0.02)
