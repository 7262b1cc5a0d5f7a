"""Attributions are Shapley values, and always add up."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import mercer as m
from explained import classes_of, method_of, numbers, shapley_values, table
from mercer import kernels as k
from mercer.inspect import _product_values, attributions, gradients, influential_rows

pl = pytest.importorskip("polars")

X, Y = numbers(45, 4)
X = np.abs(X)
NEW, BACKGROUND = np.abs(numbers(3, 4, seed=1)[0]), X[:4]
WARP = k.Warp(knots=[[0, 1, 2]] * 4, values=[[0, 1, 1.2], [1, 1.1, 3], [0, 0, 1], [0, 2, 3]])
MATRIX = np.random.default_rng(0).normal(size=(4, 3))


def check(model, method, rows=NEW, background=BACKGROUND, tolerance=1e-9, **options):
    found = attributions(model, rows, background, **options)
    assert found.method == method
    expected = shapley_values(method_of(model, found.output), rows, background)
    assert np.abs(expected).max() > 1e-3
    assert_allclose(found, expected, atol=tolerance)
    return found


PRODUCTS = {
    "rbf": k.RBF(gamma=0.4),
    "narrow": k.RBF(gamma=[2000, 0.1, 0.1, 0.1]) + k.RBF(),
    "scales": k.RBF(length_scale=[1, 2, 0.5, 4]),
    "laplacian": k.Laplacian(gamma=[0.1, 0, 0.5, 1]),
    "chi2": k.Chi2(gamma=0.5),
    "warp": k.Laplacian().after(WARP),
    "diagonal": k.RBF().after(np.diag([1, 2, 0, -1.0])),
    "columns": k.RBF().on([0, 0, 2]) * k.Laplacian().on([-1, 2]),
    "linear": k.Linear(),
    "affine": 2 * k.Linear().on([1, 3]) + 3,
    "mixed linear": k.Linear().after(MATRIX).after(WARP) + k.RBF(),
    "sum": 0.5 * k.RBF() + k.Laplacian(gamma=0.2) + k.Polynomial(degree=1, gamma=0.3),
    "single columns": k.Periodic().on([0]) * k.RBF() + k.Linear().on([1]) * k.Matern().on([2]),
    "powers": (2 * k.RBF()) ** 0.5 + (k.RBF().on([0, 1]) + k.Laplacian() + 1) ** 2,
}
OTHERS = {
    "matern": k.Matern(),
    "projected": k.RBF().after(MATRIX),
    "polynomial": k.Polynomial(degree=3, gamma=0.3),
    "cosine": k.Cosine(),
    "linear times rbf": k.Linear() * k.RBF(),
    "normalised": (k.Linear() + 1).normalized(),
    "custom": k.Custom(lambda A, B: (A @ B.T) ** 2),
}


@pytest.mark.parametrize("kind", [m.SVR, m.KernelRidge], ids=["svm", "ridge"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_product_kernels(name, kind):
    check(kind(kernel=PRODUCTS[name]).fit(X, Y), "exact-product")


@pytest.mark.parametrize("name", OTHERS)
def test_other_kernels(name):
    check(m.KernelRidge(kernel=OTHERS[name]).fit(X, Y), "exact-enumeration")


@pytest.mark.parametrize(
    "model",
    [
        m.GPRegressor(k.Linear(), optimizer=None, noise=0.1),
        m.GPRegressor(k.RBF(), normalize_y=True),
        m.LowRankRidge(m.Nystroem(n_components=9, random_state=0)),
        TransformedTargetRegressor(m.SVR(), transformer=pre.MinMaxScaler()),
        make_pipeline(pre.QuantileTransformer(n_quantiles=9), pre.StandardScaler(), m.SVR()),
    ],
    ids=["linear process", "process", "landmarks", "scaled target", "curves"],
)
def test_models_that_keep_the_product_form(model):
    check(model.fit(X, Y), "exact-product")


@pytest.mark.every_isa
@pytest.mark.parametrize(("kernel", "method"), [("rbf", "product"), ("poly", "enumeration")])
def test_ten_columns(kernel, method):
    rows, y = numbers(40, 10)
    check(m.SVR(kernel=kernel).fit(rows, y), f"exact-{method}", rows[:2], rows[5:8])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_rows_far_from_the_origin(kernel):
    model = m.SVR(kernel=kernel).fit(X + 1e6, Y)
    check(model, "exact-product", NEW + 1e6, BACKGROUND + 1e6, tolerance=1e-8)


def test_whole_numbers_are_not_another_case():
    counts = np.asfortranarray(3 * X).astype(int)
    model = m.LowRankRidge(m.Nystroem(n_components=9, random_state=0)).fit(counts, Y)
    check(model, "exact-product", counts[:3], counts[3:7])
    assert_allclose(gradients(model, counts), gradients(model, 1.0 * counts))


def test_pairs_of_classes_are_exact_and_named():
    model = m.SVC(decision_function_shape="ovo").fit(X, classes_of(Y, 3))
    assert check(model, "exact-product").targets == [("a", "b"), ("a", "c"), ("b", "c")]


def test_blocks_and_threads_change_nothing(monkeypatch):
    model = m.KernelRidge(kernel="rbf", n_jobs=2).fit(X, np.column_stack([Y, X[:, 0]]))
    many = np.tile(X, (10, 1))
    whole = attributions(model, X, many)
    assert_array_equal(whole, attributions(model.set_params(n_jobs=1), X, many))
    monkeypatch.setattr(_product_values, "_BLOCK_ENTRIES", 1000)
    assert_allclose(attributions(model, X, X), whole, atol=1e-13)


@pytest.mark.every_isa
@pytest.mark.parametrize("gamma", [0.001, 0.01, 0.1])
def test_many_columns_need_fewer_nodes(gamma, monkeypatch):
    rows, y = numbers(20, 120)
    model = m.KernelRidge(kernel="rbf", gamma=gamma).fit(rows, y)
    found = attributions(model, rows[:2], rows[2:5])
    assert_allclose(found.sum(axis=1) + found.base_value, model.predict(rows[:2]), atol=1e-13)
    monkeypatch.setattr(_product_values, "_node_count", lambda players, _: players)
    assert_allclose(found, attributions(model, rows[:2], rows[2:5]), atol=1e-14)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("method", ["auto", "permutation"])
def test_sparse_rows_equal_dense_ones(kernel, method):
    rows = np.insert(X * (X > 0.7), [1] * 300, 0, axis=1)
    rows[:9, 2], rows[20:, 3] = 1, 0.5
    model = m.SVR(kernel=kernel).fit(sparse.csr_array(rows), Y)
    found = attributions(
        model, sparse.coo_matrix(rows[:3]), sparse.csr_array(rows[3:9]), method=method
    )
    assert_allclose(found, attributions(model, rows[:3], rows[3:9], method=method), atol=1e-10)
    assert_allclose(found.sum(axis=1) + found.base_value, model.predict(rows[:3]), atol=1e-10)
    assert not found[:, 4:301].any()


def test_samples_add_up_and_their_errors_are_honest():
    rows, y = numbers(60, 14)
    model, sides = m.SVR(gamma=0.1).fit(rows, y), (rows[:12], rows[20:40])
    exact, found = (attributions(model, *sides, method=each) for each in ("auto", "permutation"))
    assert (exact.is_exact, found.is_exact, found.method) == (True, False, "permutation")
    assert not exact.standard_errors.any()
    assert_allclose(found.sum(axis=1), exact.sum(axis=1), atol=1e-12)
    assert 0.7 < np.std((found - exact) / found.standard_errors) < 1.4
    assert_array_equal(found[3:], attributions(model, rows[3:12], sides[1], method="permutation"))
    more = attributions(model, rows[:2], sides[1], method="permutation", n_permutations=4480)
    assert 3 < found.standard_errors[:2].mean() / more.standard_errors.mean() < 5


def test_the_method_follows_the_number_of_columns():
    rows, y = numbers(30, 21)
    model = m.SVR(kernel="poly").fit(rows[:, :11], y)
    sides = rows[:1, :11], rows[1:3, :11]
    assert attributions(model, *sides).method == "permutation"
    assert_allclose(
        attributions(model, *sides, method="exact"),
        shapley_values(model.predict, *sides),
        atol=1e-10,
    )
    with pytest.raises(ValueError, match="limit is 20 columns"):
        attributions(model.fit(rows, y), rows[:1], rows[1:3], method="exact")


def encoded_by_sklearn():
    filled = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    hot = pre.OneHotEncoder(drop="first", max_categories=3)
    return make_column_transformer((hot, ["city"]), (filled, ["age", "price"]))


RAW = {
    "encoder": (lambda: [m.TableEncoder()], "exact-product"),
    "sparse encoder": (lambda: [m.TableEncoder(sparse_output=True)], "exact-product"),
    "frames": (lambda: [m.TableEncoder().set_output(transform="pandas")], "exact-product"),
    "sklearn": (lambda: [encoded_by_sklearn()], "exact-product"),
    "mixed later": (lambda: [m.TableEncoder(), PCA(3)], "exact-enumeration"),
    "mixed first": (
        lambda: [pre.FunctionTransformer(pd.DataFrame), m.TableEncoder()],
        "exact-enumeration",
    ),
}


@pytest.mark.parametrize("name", RAW)
def test_a_column_of_a_raw_table_is_one_player(name):
    (frame, y), (steps, method) = table(), RAW[name]
    model = make_pipeline(*steps(), m.SVR()).fit(frame, y)
    found = check(model, method, frame[:3], frame[10:16])
    assert found.feature_names == list(frame.columns)
    assert not found[:, -1].any()


def test_the_result_has_the_columns_of_the_rows_given():
    frame, y = table()
    model = make_pipeline(m.TableEncoder(), m.SVR()).fit(frame, y)
    expected = attributions(model, frame[:3], frame[10:16])
    found = attributions(model, frame.iloc[:3, ::-1].assign(target=1), frame[10:16])
    assert found.feature_names == ["id", "sold", "city", "age", "price", "target"]
    assert_allclose(found, np.pad(expected[:, ::-1], ((0, 0), (0, 1))), atol=1e-12)


@pytest.mark.parametrize("targets", [Y, np.column_stack([Y, X[:, 0]])], ids=["one", "two"])
def test_the_parts_of_a_logarithmic_target_are_in_its_own_units(targets):
    inner = make_pipeline(pre.MinMaxScaler(), m.KernelRidge(kernel="rbf"))
    logarithmic = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    model = make_pipeline(pre.FunctionTransformer(np.sqrt), logarithmic).fit(X, np.exp(targets))
    check(model, "exact-enumeration")


def test_polars_frames_are_mixed_as_they_are():
    frame = pl.DataFrame(X, schema=list("abcd"))
    product = pre.FunctionTransformer(lambda rows: rows.with_columns(pl.col("a") * pl.col("b")))
    model = make_pipeline(product, m.SVR()).fit(frame, Y)
    expected = shapley_values(
        lambda rows: model.predict(pl.DataFrame(rows, list("abcd"))), X[:2], X[2:5]
    )
    assert_allclose(attributions(model, frame[:2], frame[2:5]), expected, atol=1e-10)
    whole = frame[:2].with_columns(pl.col("c").cast(int))
    found = attributions(model, whole, frame[2:5])
    assert_allclose(found.sum(axis=1) + found.base_value, model.predict(whole))


@pytest.mark.parametrize("kind", [m.AutoRegressor, m.AutoClassifier], ids=["numbers", "classes"])
def test_an_auto_model_that_looks_up_copies(kind):
    frame, y = table(30)
    frame, y = frame.drop(columns="id").iloc[np.arange(90) % 30], np.tile(y, 3)
    model = kind(random_state=0).fit(frame, y if kind is m.AutoRegressor else y > np.median(y))
    assert model._copies is not None
    check(model, "exact-enumeration", frame[:2], frame[5:8])


def test_fingerprints_are_mixed_as_bits():
    bits = X > 0.7
    check(m.SVR(kernel=k.Tanimoto()).fit(bits, Y), "exact-enumeration", bits[:3], bits[3:8])


def test_a_column_of_strings_is_one_player():
    words = ["".join("abc"[int(x)] for x in np.minimum(2 * row, 2)) for row in X]
    frame = pd.DataFrame({"word": words, "a": X[:, 0], "b": X[:, 1]})
    model = m.SVR(kernel=k.Spectrum(length=2).on("word") * k.RBF().on(["a", "b"])).fit(frame, Y)
    check(model, "exact-enumeration", frame[:3], frame[3:8])
    with pytest.raises(TypeError, match="reads strings or series, which have no gradient"):
        gradients(model, frame)
    model = m.SVR(kernel=k.Spectrum(length=2)).fit(frame[["word"]], Y)
    check(model, "exact-enumeration", frame[["word"]][:3], frame[["word"]][3:8])
    with pytest.raises(ValueError, match="whole strings or series, influential_rows explains"):
        attributions(model.fit(words, Y), words, words)
    found = influential_rows(model, words[:1], count=1)
    terms = k.Spectrum(length=2)(words[:1], words)[0, model.support_] * model.dual_coef_[0]
    assert abs(found.contributions[0, 0]) == pytest.approx(abs(terms).max())


def test_a_series_across_columns_has_a_part_for_each_step():
    model = m.SVR(kernel=k.GlobalAlignment()).fit(X, Y)
    check(model, "exact-enumeration")
    with pytest.raises(TypeError, match="reads strings or series"):
        gradients(model, NEW)


def test_the_result_behaves_like_an_array():
    found = attributions(m.SVR().fit(X, Y), NEW.tolist(), BACKGROUND.tolist())
    values = found.values
    assert (len(found), found.shape, found.ndim, found.targets) == (3, (3, 4), 2, None)
    assert type(values) is np.ndarray
    assert_array_equal(abs(found).mean(axis=0), found.importances)
    assert_array_equal(2 * found - values, list(found))
    assert_array_equal(np.sum(found, axis=1), values.sum(axis=1))
    assert_array_equal(pd.DataFrame(found, columns=found.feature_names).x1, found[:, 1])
    assert_array_equal(pickle.loads(pickle.dumps(found)), values)
    assert "exact-product" in repr(found)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_row_that_is_its_own_background_has_no_parts(kernel):
    model = m.SVR(kernel=kernel).fit(X, Y)
    assert not attributions(model, NEW[:1], NEW[:1]).any()
    assert not attributions(model, NEW[:2], NEW[:1], method="permutation")[0].any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": NEW[0]}, "X must have rows and columns.*Pass one row as a table"),
        ({"X": NEW[:0]}, "0 sample"),
        ({"background": BACKGROUND[:, :2]}, "does not take the background.*2 features"),
        ({"background": BACKGROUND * np.nan}, "does not take the background.*NaN"),
        ({"background": BACKGROUND[:0]}, "does not take the background"),
        ({"output": "prediction"}, 'A label is not a number. Set output to "decision"'),
        ({"output": "probability"}, "It has no probability"),
        ({"method": "kernel"}, "method must be"),
        ({"n_permutations": 0}, "n_permutations must be"),
    ],
    ids=str.split("flat empty narrow gaps nothing label probability method permutations"),
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        attributions(m.SVC().fit(X, Y > 0), **{"X": NEW, "background": BACKGROUND} | arguments)


def test_an_unfitted_model():
    with pytest.raises(NotFittedError):
        attributions(m.SVC(), NEW, BACKGROUND)
