"""Raw tables and scikit-learn's steps."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

import mercer as m
from mercer._onnx import estimators, steps
from mercer._tables.scale_names import SCALES
from mercer.io._sklearn_steps import STEPS
from onnx_runs import assert_same, check_export, feed, run, session_of
from saved_models import TARGETS, VALUES, X, table


def people(rng, count):
    start = pd.Timestamp("1965-01-01", tz="America/New_York")
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 90, count).astype(float),
            "income": np.exp(3 * rng.normal(size=count)),
            "city": rng.choice(["Paris", "São Paulo", "NA", "東京", "rare"], count),
            "shop": [f"shop {each}" for each in rng.integers(60, size=count)],
            "zip": rng.choice([1001, 2002, 3003], count),
            "member": rng.uniform(size=count) > 0.5,
            "seen": start + pd.to_timedelta(rng.integers(2 * 10**9, size=count), unit="s"),
            "label": rng.normal(size=count),
            "constant": 1,
        }
    )
    for name in ("age", "city", "seen"):
        frame.loc[rng.uniform(size=count) < 0.1, name] = None
    return frame


@pytest.mark.parametrize("scale", SCALES)
def test_every_kind_of_column(rng, scale):
    train, new = people(rng, 300), people(rng, 200)
    new.loc[:3, ["city", "shop", "zip", "income"]] = ["Oslo", None, 4004, np.nan]
    new.loc[4, "income"] = -1e300 if scale == "robust" else -1
    encoder = m.TableEncoder(["zip"], scale=scale, max_levels=8).fit(train, train["label"])
    session = check_export(encoder, new)
    found, expected = run(session, new)["features"], encoder.transform(new)
    np.testing.assert_allclose(found, expected, 1e-12, 1e-12)
    texts = [each.name for each in session.get_inputs() if each.type == "tensor(string)"]
    assert texts == ["city", "shop", "zip", "member"]
    assert [each.name for each in session.get_inputs()][6:8] == ["seen", "label_"]


def test_the_second_at_which_clocks_change(rng):
    encoder, new = m.TableEncoder().fit(people(rng, 100)[["seen"]]), pd.DataFrame()
    moments = pd.to_datetime(["2024-03-10 07:00", "1999-10-31 06:00", "2150-03-08 07:00"], utc=True)
    new["seen"] = moments.append(moments - pd.Timedelta(seconds=1))
    found = run(session_of(m.to_onnx(encoder)), new)
    assert_same(found, {"features": encoder.transform(new)}, 1e-12)


def test_usual_spellings_of_flags_and_codes(rng):
    encoder = m.TableEncoder(["zip"]).fit(people(rng, 100)[["zip", "member"]])
    new = {
        "zip": ["1001", "1001.0", "2002", "", "9"],
        "member": ["true", "TRUE", "0", "False", "1"],
    }
    check_export(encoder, pd.DataFrame(new))


def test_categories_with_the_spaces_that_they_had_in_training():
    """A file with ", " between its cells gives pandas such texts."""
    train = pd.DataFrame({"job": [" Private", " State gov", "Caf\u00e9   ", " ?"] * 9})
    session = check_export(encoder := m.TableEncoder().fit(train), train)
    for cells in (["Private", "  State gov ", "Cafe\u0301", "new", " ", None], [" ", ""]):
        new = pd.DataFrame({"job": cells})
        assert_same(run(session, new), {"features": encoder.transform(new)})


def test_the_file_says_what_each_input_holds(rng):
    frame = people(rng, 50)[["label", "constant", "seen", "age"]].rename(columns={"age": "label_"})
    exported = m.to_onnx(m.TableEncoder().fit(frame))
    inputs = [(each.name, each.doc_string) for each in exported.graph.input]
    assert inputs == [("label__", ""), ("seen", "seconds since 1970 in UTC"), ("label_", "")]
    assert json.loads(exported.metadata_props[0].value) == ["label", "seen", "label_"]


def test_the_file_lists_the_quantiles():
    exported = m.to_onnx(make_pipeline(m.KernelQuantileRegressor([0.8, 0.3])).fit(X, VALUES))
    assert [(x.key, x.value) for x in exported.metadata_props] == [("quantiles", "[0.8, 0.3]")]


def test_an_array_is_one_input_unless_it_has_text(rng):
    numbers = np.column_stack([X, rng.integers(3, size=len(X))])
    numbers[::5, [0, 3]] = np.nan
    session = check_export(m.TableEncoder([3]).fit(numbers), numbers)
    assert [each.name for each in session.get_inputs()] == ["X"]
    mixed = table(X).to_numpy()
    session = check_export(m.TableEncoder().fit(mixed), mixed)
    assert [each.name for each in session.get_inputs()] == ["x0", "x1", "x2", "x3"]


def test_the_file_lists_columns_and_classes():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    exported = m.to_onnx(m.SVC().fit(frame, TARGETS["labels"]))
    properties = {each.key: json.loads(each.value) for each in exported.metadata_props}
    assert properties == {"columns": ["a", "b", "c"], "classes": ["high", "low", "middle"]}


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize(
    "options",
    [
        {"handle_unknown": "ignore"},
        {"handle_unknown": "ignore", "drop": "first"},
        {"handle_unknown": "ignore", "min_frequency": 4, "drop": "if_binary"},
        {"handle_unknown": "infrequent_if_exist", "max_categories": 3, "drop": "first"},
    ],
    ids=repr,
)
def test_one_hot_columns(rng, options):
    train, new = (people(rng, 100)[["age", "city", "shop", "zip", "member"]] for _ in range(2))
    check_export(OneHotEncoder(**options).fit(train), new)


@pytest.mark.parametrize("strategy", ["most_frequent", "constant"])
def test_a_transformer_of_columns(rng, strategy):
    text = make_pipeline(SimpleImputer(strategy=strategy, add_indicator=True), OneHotEncoder())
    parts = [
        ("text", text, ["city"]),
        ("numbers", make_pipeline(SimpleImputer(), RobustScaler()), slice("age", "income")),
        ("flags", "passthrough", make_column_selector(dtype_include=bool)),
        ("code", MinMaxScaler(clip=True), [4]),
        ("none", StandardScaler(), []),
    ]
    columns = ColumnTransformer(parts, transformer_weights={"code": 0.3})
    train, new = (people(rng, count).astype({"city": object}) for count in (100, 50))
    for frame in (train, new):  # pandas 2 would keep None, which the imputer does not fill.
        frame.loc[frame["city"].isna(), "city"] = np.nan
    model = make_pipeline(columns, "passthrough", m.SVR()).fit(train, train["label"])
    check_export(model, new)


def test_a_number_that_marks_gaps_beside_text():
    rows = pd.DataFrame({"size": [1.0, -1, 1, 3], "colour": ["red", "red", "-", "blue"]})
    imputer = SimpleImputer(missing_values=-1, strategy="most_frequent")
    check_export(make_pipeline(imputer, OneHotEncoder()).fit(rows), rows)


def test_a_low_rank_model_whose_map_reads_a_table():
    features = make_pipeline(m.TableEncoder(), m.Nystroem(n_components=9, random_state=0))
    rows = table(X).drop(columns="colour").fillna(0)
    check_export(m.LowRankRidge(features).fit(rows, VALUES), rows)


@pytest.mark.parametrize("y", [VALUES[:, None], TARGETS["columns"] + 1e6], ids=["one", "two"])
def test_scaled_targets(y):
    model = TransformedTargetRegressor(m.KernelRidge(kernel="rbf"), transformer=StandardScaler())
    check_export(model.fit(X, y), X, 1e-12)


class Clipped(StandardScaler):
    def transform(self, X):
        return super().transform(X).clip(-1, 1)


def test_every_step_of_a_model_file_has_a_rule():
    known = {*steps.STEPS, *estimators.ESTIMATORS, TransformedTargetRegressor}
    for kind in (each.kind for each in STEPS if hasattr(each.kind, "fit")):
        assert issubclass(kind, tuple(known)), kind


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (make_pipeline(PCA(), m.SVR()), "PCA cannot be exported"),
        (make_pipeline(FunctionTransformer(np.tanh), m.SVR()), "calls Python code"),
        (
            TransformedTargetRegressor(m.SVR(), func=np.arcsinh, inverse_func=np.sinh),
            "not a scaler",
        ),
        (m.KernelNeighborsRegressor(weights=np.exp), "weights are a Python function"),
        (make_pipeline(Clipped(), m.SVR()), "its transform is its own Python code"),
        (GridSearchCV(m.SVR(), {"C": [1]}, refit=False), "Fit it with refit=True"),
    ],
    ids=["step", "function", "targets", "weights", "subclass", "search"],
)
def test_other_steps_are_refused(model, reason):
    with pytest.raises(ValueError, match=reason):
        m.to_onnx(model.fit(X, VALUES))


@pytest.mark.parametrize(
    ("model", "column", "cell", "message"),
    [
        (m.TableEncoder(), "a", np.inf, "has an infinity"),
        (m.TableEncoder(missing="error"), "a", np.nan, "refuse missing values"),
        (m.TableEncoder(missing="error"), "colour", "", "refuse missing values"),
        (ColumnTransformer([("hot", OneHotEncoder(), [2])]), "colour", "pink", "unknown category"),
    ],
    ids=["infinity", "number", "text", "category"],
)
def test_a_run_fails_where_the_model_does(model, column, cell, message):
    rows = table(X).drop(columns="b")
    session = session_of(m.to_onnx(model.fit(rows)))
    rows.loc[30, column] = cell
    with pytest.raises(Exception, match=message):
        run(session, rows)


def test_columns_of_different_lengths_are_refused():
    session = session_of(m.to_onnx(m.TableEncoder().fit(table(X))))
    inputs = feed(session, table(X))
    for name in inputs:
        with pytest.raises(Exception, match="differ in length"):
            session.run(None, inputs | {name: inputs[name][:-1]})


def test_the_file_does_not_name_rare_levels():
    frame = pd.DataFrame({"doctor": ["Adams", "Brown"] * 100 + ["Rare one", "Rare two"]})
    encoder = m.TableEncoder().fit(frame)
    check_export(encoder, frame)
    content = m.to_onnx(encoder).SerializeToString()
    assert b"Adams" in content
    assert b"Rare" not in content
