"""scikit-learn's steps behave after loading as they did before."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OneHotEncoder, StandardScaler

from mercer import SVR, SVRCV, LowRankRidge
from saved_models import QUERIES, TARGETS, X, as_bytes, reloaded, table

TABLE = table(X).assign(size=np.arange(36) ** 2 % 7, kind=["x"] * 30 + ["y"] * 4 + ["z", None])
NEW = table(QUERIES).assign(size=[0, 1, 2, 4, 4, 1], kind=["x", "y", "z", None, "x", "x"])
NUMBERS, TEXTS = ["a", "b", "c"], ["colour", "size", "kind"]


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    else:
        dense = [each.toarray() if sparse.issparse(each) else each for each in (found, expected)]
        assert dense[0].dtype == dense[1].dtype
        np.testing.assert_equal(dense[0].tolist(), dense[1].tolist())


def assert_survives(step, rows, queries):
    loaded = reloaded(step.fit(rows))
    assert_same(loaded.transform(queries), step.transform(queries))
    assert_same(loaded.get_feature_names_out(), step.get_feature_names_out())
    assert as_bytes(loaded) == as_bytes(step)
    assert_same(clone(loaded).fit(rows).transform(queries), step.transform(queries))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(),
        StandardScaler(with_mean=False, with_std=False),
        MinMaxScaler((-1, 1), clip=True),
        MaxAbsScaler(),
        SimpleImputer(),
        SimpleImputer(strategy="median", add_indicator=True),
        SimpleImputer(strategy="constant", fill_value=0.1, keep_empty_features=True),
        SimpleImputer(missing_values=pd.NA, add_indicator=True),
    ],
    ids=repr,
)
def test_steps_on_numbers(step, dtype):
    assert_survives(step, TABLE[NUMBERS].astype(dtype), NEW[NUMBERS])


@pytest.mark.filterwarnings("ignore:Skipping features")
def test_imputers_of_other_values():
    assert_survives(SimpleImputer(), TABLE[NUMBERS].assign(c=np.nan), NEW[NUMBERS])
    assert_survives(
        SimpleImputer(missing_values=1, add_indicator=True), TABLE[["size"]], NEW[["size"]]
    )
    text = SimpleImputer(strategy="most_frequent", add_indicator=True)
    assert_survives(text, TABLE[TEXTS], NEW[TEXTS])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sparse_output": False, "dtype": np.float32, "drop": "first"},
        {"drop": ["red", 4, "y"]},
        {"drop": "if_binary", "min_frequency": 5},
        {"drop": "first", "max_categories": 3},
        {"max_categories": 1},
        {"min_frequency": 0.1, "handle_unknown": "infrequent_if_exist"},
        {"categories": [["red", "blue"], [0, 4, 9], ["y", "x"]], "handle_unknown": "ignore"},
    ],
    ids=str,
)
def test_one_hot_encoders(options):
    queries = NEW[TEXTS].assign(colour="mauve") if "handle_unknown" in options else NEW[TEXTS]
    step = OneHotEncoder(**options)
    assert_survives(step, TABLE[TEXTS], queries)
    codes = step.transform(NEW[TEXTS])
    assert_same(reloaded(step).inverse_transform(codes), step.inverse_transform(codes))


@pytest.mark.parametrize("rows", [np.array([["p"], ["q"]]), np.array([[0.5], [np.nan]])], ids=str)
def test_one_hot_encoders_of_plain_arrays(rows):
    assert_survives(OneHotEncoder(), rows, rows[::-1])


@pytest.mark.parametrize(
    "step",
    [
        ColumnTransformer([("t", OneHotEncoder(), TEXTS)], sparse_threshold=1),
        ColumnTransformer([("t", OneHotEncoder(), TEXTS)], remainder=MinMaxScaler()),
        ColumnTransformer(
            [
                ("n", StandardScaler(), make_column_selector(dtype_include=np.number)),
                ("t", OneHotEncoder(), make_column_selector(dtype_exclude=["number", bool])),
            ],
            transformer_weights={"t": 0.5},
        ),
        ColumnTransformer(
            [
                ("slice", MaxAbsScaler(), slice("a", "b")),
                ("mask", "passthrough", TABLE.columns == "size"),
                ("index", StandardScaler(), TABLE.columns[:1]),
                ("none", StandardScaler(), []),
                ("gone", "drop", [3]),
            ]
        ),
        ColumnTransformer(
            [("n", make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS)],
            remainder="passthrough",
            verbose_feature_names_out=False,
        ).set_output(transform="pandas"),
    ],
    ids=["sparse", "remainder", "selectors", "selections", "pandas"],
)
def test_column_transformers(step):
    assert_survives(step, TABLE, NEW[NEW.columns[::-1]])
    with config_context(transform_output="pandas"):
        assert reloaded(step).output_indices_ == step.output_indices_


def test_a_column_transformer_of_plain_arrays():
    step = ColumnTransformer([("n", StandardScaler(), [2, 0])], remainder="passthrough")
    assert_survives(step, X, QUERIES)


@pytest.mark.parametrize("shape", [(36,), (36, 1)])
@pytest.mark.parametrize("transformer", [None, MinMaxScaler()], ids=repr)
def test_transformed_targets(transformer, shape):
    model = TransformedTargetRegressor(LowRankRidge(), transformer=transformer)
    model.fit(X, TARGETS["values"].reshape(shape))
    assert_same(reloaded(model).predict(QUERIES), model.predict(QUERIES))


def test_a_function_of_the_target_is_refused():
    model = TransformedTargetRegressor(SVR(), func=np.log1p, inverse_func=np.expm1)
    with pytest.raises(TypeError, match="callable log1p"):
        as_bytes(model)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (Ridge(np.array([1, 2]), fit_intercept=False), "columns"),
        (Ridge(solver="lsqr"), "values"),
        (LogisticRegression(solver="liblinear", class_weight={0: 2}), "two"),
        (LogisticRegression(fit_intercept=False), "labels"),
        (Pipeline([("skipped", "passthrough"), ("none", None), ("model", SVR())]), "values"),
        (LowRankRidge(make_pipeline(StandardScaler())), "values"),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.filterwarnings("ignore:The solver 'liblinear' was deprecated")
def test_predictors(model, target):
    loaded = reloaded(model.fit(X, TARGETS[target]))
    for method in ("predict", "predict_proba"):
        if hasattr(model, method):
            assert_same(getattr(loaded, method)(QUERIES), getattr(model, method)(QUERIES))


def test_a_pipelines_cache_is_left_behind(tmp_path):
    assert reloaded(make_pipeline(SVR(), memory=str(tmp_path))).memory is None


@pytest.mark.parametrize(
    "change", [{"scaled": "passthrough"}, {"kept": "drop"}, {"remainder": "passthrough"}], ids=str
)
def test_columns_that_changed_after_the_fit_are_saved_as_fitted(change):
    step = ColumnTransformer([("scaled", StandardScaler(), [0]), ("kept", "passthrough", [1])])
    expected = step.fit(X).transform(QUERIES)
    try:
        step.set_params(**change).transform(QUERIES)
    except KeyError:
        pytest.skip("this scikit-learn cannot use the changed step either")
    assert_same(reloaded(step).transform(QUERIES), expected)


def test_a_targets_transformer_outlives_its_parameter():
    model = TransformedTargetRegressor(SVR(), transformer=StandardScaler())
    expected = model.fit(X, TARGETS["values"]).predict(QUERIES)
    assert_same(reloaded(model.set_params(transformer=None)).predict(QUERIES), expected)


@pytest.mark.parametrize(
    ("step", "change"),
    [
        (OneHotEncoder(), {"drop": "first"}),
        (OneHotEncoder(drop="first"), {"drop": None}),
        (SimpleImputer(), {"strategy": "constant", "fill_value": "text"}),
    ],
    ids=str,
)
def test_a_step_that_would_not_load_as_itself_is_refused(step, change):
    with pytest.raises(ValueError, match=r"cannot be saved.*fit it again"):
        as_bytes(step.fit(X).set_params(**change))


def test_a_generator_of_folds_is_refused_with_a_remedy():
    with pytest.raises(TypeError, match=r"iterator in SVRCV's cv\. Give it a list"):
        as_bytes(SVRCV(cv=iter([([0], [1])])))
