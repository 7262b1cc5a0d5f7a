"""Gradients equal central differences, through every kernel, feature map and step."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import mercer as m
from explained import classes_of, differences, numbers, table
from mercer import kernels as k
from mercer._solvers.learnt import ensemble
from mercer._solvers.learnt.local_ridge import Size
from mercer.inspect import gradients
from mercer.inspect._curves import _DERIVATIVES
from saved_models import EVERY_LEAF, NETWORKS, TRANSFORMED, WARP

X, Y = numbers(50, 3)
NEW = numbers(5, 3, seed=1)[0]
X, NEW = np.abs(X) + 0.1, np.abs(NEW) + 0.1


def check(model, rows=NEW, function=None, tolerance=1e-6, step=1e-5, **options):
    expected = differences(function or model.predict, rows, step)
    assert np.abs(expected).max() > 0
    assert_allclose(
        gradients(model, rows, **options), expected, atol=tolerance * abs(expected).max()
    )


def ridge(kernel):
    return m.KernelRidge(kernel=kernel, alpha=0.1)


def on_map(features):
    return m.LowRankRidge(features, alpha=0.1)


def after(*steps):
    return make_pipeline(*steps, ridge("rbf"))


MODELS = {
    "every leaf": m.SVR(kernel=EVERY_LEAF, max_iter=-1),
    "transformed": ridge(TRANSFORMED),
    "networks": ridge(NETWORKS),
    "linear": ridge("linear"),
    "linear svm": m.SVR(kernel="linear"),
    "linear sum": ridge(
        2 * k.Linear().on([0, 2]) + k.Cosine() + k.Linear().after(WARP).on([0, 1]) + 1
    ),
    "polynomial": ridge(k.Polynomial(degree=3, gamma=0.5)),
    "monomial process": m.GPRegressor(k.Polynomial(degree=2), noise=0.1, normalize_y=True),
    "inducing process": m.GPRegressor(n_inducing=10, random_state=0),
    "quantiles": m.KernelQuantileRegressor(quantile=[0.55, 0.45, 0.5]),
    "centred linear term": m.KernelQuantileRegressor(kernel=k.Linear().on([0, 1]) + k.RBF()),
    "landmarks": on_map(m.Nystroem(n_components=10, random_state=0)),
    "polynomial landmarks": on_map(m.Nystroem(kernel="poly", n_components=30, random_state=0)),
    "waves": on_map(m.RandomFourierFeatures(n_components=21, random_state=0)),
    "warped waves": on_map(m.RandomFourierFeatures(TRANSFORMED + k.RBF(), random_state=0)),
    "sampler": on_map(m.RBFSampler(n_components=15, random_state=0)),
    "taylor": on_map(m.ExplicitFeatures(gamma=0.2, order=3)),
    "monomials": on_map(m.ExplicitFeatures("poly", degree=3, coef0=0)),
    "sketch": on_map(m.PolynomialCountSketch(degree=3, coef0=1, n_components=17, random_state=0)),
    "foreign map": on_map(pre.StandardScaler()),
    "scalers": after(pre.StandardScaler(), pre.MinMaxScaler(), pre.RobustScaler(), "passthrough"),
    "unscaled": after(pre.StandardScaler(with_std=False), pre.MaxAbsScaler()),
    "components": after(PCA(2, whiten=True)),
    "kernel components": after(m.KernelPCA(3, kernel="rbf")),
    "polynomial components": after(m.KernelPCA(3, kernel="poly")),
    "linear components": after(m.KernelPCA(2)),
    "box-cox": after(pre.PowerTransformer("box-cox", standardize=False)),
    "yeo-johnson": after(pre.StandardScaler(), pre.PowerTransformer()),
    "ranks": after(pre.QuantileTransformer(n_quantiles=9)),
    "normal ranks": after(pre.QuantileTransformer(n_quantiles=9, output_distribution="normal")),
    **{x: after(pre.StandardScaler(), pre.Normalizer(x)) for x in ("l1", "l2", "max")},
    **{x.__name__: after(pre.FunctionTransformer(x)) for x in _DERIVATIVES},
    "selection": after(SelectKBest(f_regression, k=2)),
    "map as a step": after(m.Nystroem(n_components=5, random_state=0)),
    "branches": after(
        make_column_transformer(
            (PCA(1), [0, 1]), (pre.MinMaxScaler(), slice(1, 2)), remainder="passthrough"
        ).set_params(transformer_weights={"pca": 3})
    ),
    "scaled target": TransformedTargetRegressor(ridge("rbf"), transformer=pre.StandardScaler()),
}


@pytest.mark.parametrize("name", MODELS)
def test_models(name):
    check(MODELS[name].fit(X, Y))


@pytest.mark.parametrize(
    "bend",
    [
        {"func": np.log1p, "inverse_func": np.expm1},
        {"transformer": pre.PowerTransformer()},
        {"transformer": pre.QuantileTransformer(n_quantiles=9, output_distribution="normal")},
    ],
    ids=["logarithm", "power", "ranks"],
)
def test_targets_that_go_through_a_curve(bend):
    check(TransformedTargetRegressor(after(pre.StandardScaler()), **bend).fit(X, np.exp(Y)))


def test_several_targets_are_the_last_axis():
    check(ridge("rbf").fit(X, np.column_stack([Y, X[:, 0]])))
    scaled = TransformedTargetRegressor(ridge("rbf"), transformer=pre.StandardScaler())
    check(scaled.fit(X, np.column_stack([Y, 9 * X[:, 0]])))


def test_pairs_of_classes():
    model = m.SVC(decision_function_shape="ovo").fit(X, classes_of(Y, 4))
    check(model, function=model.decision_function)


def test_a_process_whose_prior_variance_varies():
    model = m.GPClassifier(k.RBF() + k.Linear(), optimizer=None).fit(X, classes_of(Y, 3))
    check(model, function=model.predict_proba)
    check(model, function=lambda rows: model.latent_mean_and_variance(rows)[0], output="decision")


@pytest.mark.parametrize(
    "model",
    [m.SVR(kernel="linear"), m.SVR(gamma=1.0), ridge(k.Polynomial(degree=2))],
    ids=["linear", "rbf", "polynomial"],
)
def test_rows_far_from_the_origin(model):
    check(model.fit(X + 1e4, Y), NEW + 1e4, tolerance=1e-4, step=1e-3)


def test_a_centred_kernel():
    model = m.KernelPerceptron(kernel="poly", degree=2, gamma=1.0, random_state=0, max_iter=500)
    model.fit(X + 1e3, X[:, 0] > 0.8)
    assert model._origin is not None
    check(model, NEW + 1e3, model.decision_function, step=1e-3)


def test_a_clipped_column_has_no_slope():
    model = after(pre.MinMaxScaler(clip=True)).fit(X, Y)
    check(model, NEW + np.array([10, 0, 0]))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_rows(kernel):
    rows = np.insert(X * (X > 0.7), [1, 1], 0, axis=1)
    model = make_pipeline(pre.MaxAbsScaler(), m.SVR(kernel=kernel)).fit(sparse.csr_array(rows), Y)
    expected = differences(model.predict, rows[:4])
    assert_allclose(gradients(model, sparse.csr_array(rows[:4])), expected, atol=1e-7)


@pytest.mark.parametrize("scale", ["robust", "minmax", "positive"])
def test_a_raw_table(scale):
    frame, y = table()
    model = make_pipeline(m.TableEncoder(scale=scale), m.SVR()).fit(frame, y)
    rows = frame.iloc[:30, ::-1].assign(price=frame.price * 3 - 0.5, extra=1.0)
    rows["sold"] += pd.Timedelta(7, "min")  # The range has a kink at its first date.
    found = pd.DataFrame(gradients(model, rows), columns=rows.columns)
    for name, step, size in [
        ("price", 1e-6, 1e-6),
        ("age", 1e-5, 1e-5),
        ("sold", pd.Timedelta(1, "s"), 1),
    ]:
        up, down = (model.predict(rows.assign(**{name: rows[name] + h})) for h in (step, -step))
        expected = np.where(rows[name].isna(), np.nan, (up - down) / (2 * size))
        assert_allclose(found[name], expected, atol=1e-6 * np.nanmax(np.abs(expected)))
    assert found.age.isna().any()
    assert found.city.isna().all()
    assert (found[["id", "extra"]] == 0).all(axis=None)


def test_a_column_transformer_on_names():
    frame, y = table()
    filled = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    columns = make_column_transformer((pre.OneHotEncoder(), ["city"]), (filled, ["age", "price"]))
    model = make_pipeline(columns, m.SVR()).fit(frame, y)
    rows = frame.iloc[:20, ::-1]
    found = pd.DataFrame(gradients(model, rows), columns=rows.columns)
    up, down = (model.predict(rows.assign(age=rows.age + h)) for h in (1e-5, -1e-5))
    assert_allclose(found.age, np.where(rows.age.isna(), np.nan, (up - down) / 2e-5), atol=1e-8)
    assert found.city.isna().all()
    assert not found.sold.any()


def test_an_auto_model_of_local_blocks(monkeypatch):
    monkeypatch.setattr(ensemble, "affordable_size", lambda *_, **__: Size(200, 60, 16))
    model = m.AutoRegressor(random_state=0).fit(*numbers(200, 3))
    assert "local models" in model.summary()
    check(model, tolerance=5e-3, step=1e-4)


def test_memory_does_not_grow_with_rows_times_centres():
    rows, y = numbers(8000, 3)
    model = m.SVR(epsilon=0.01).fit(rows[:2500], y[:2500])
    tracemalloc.start()
    found = gradients(model, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * 8 * len(rows) * len(model.support_)
    assert_allclose(found[-3:], differences(model.predict, rows[-3:]), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ridge(k.Custom(lambda A, B: A @ B.T)), "written in Python"),
        (after(pre.Binarizer()), "derivative of the step Binarizer"),
        (TransformedTargetRegressor(m.SVR(), func=np.arcsinh, inverse_func=np.sinh), "targets' F"),
        (m.GPRegressor(solver="vecchia", optimizer=None), "nearest neighbours"),
        (ridge("precomputed"), "precomputed kernel has no input columns"),
    ],
    ids=["custom", "step", "targets", "vecchia", "precomputed"],
)
def test_refusals(model, message):
    square = X[:20] @ X[:20].T
    with pytest.raises((TypeError, ValueError), match=message):
        gradients(model.fit(square, Y[:20]), square)
