import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import mercer


def fit_labels(cli, labels):
    rows = [(at + noise, label) for at, label in enumerate(labels) for noise in (0, 0.1, 0.2)]
    pd.DataFrame(rows, columns=["x", "y"]).to_csv("data", index=False)
    cli.warning("fit data -o model --C 100 --gamma 10 --categorical y")


def every_third(text):
    return [row[0] for row in csv.reader(io.StringIO(text))][1::3]


@pytest.mark.parametrize(
    "labels",
    [
        ["+1", "-1"],
        ["01", "02", "10"],
        ["1.0", "2.0"],
        ["0.5", "1.5", "2.5"],
        ["TRUE", "FALSE"],
        ["+", "-"],
        ["1.1", "1.10", "7", "007"],
        ["NA", "None", "007", "1e5", "1-2", "a, b", 'the "best"', "é"],
    ],
)
def test_labels_come_back_as_typed(cli, labels):
    fit_labels(cli, labels)
    assert every_third(cli("predict model data")) == labels
    assert json.loads(cli("score model data --json"))["accuracy"] == 1


@pytest.mark.parametrize(
    ("labels", "kind"),
    [(["+1", "-1"], "i"), (["01", "2"], "i"), (["0.5", "1.0"], "f"), (["true", "false"], "b")],
)
def test_classes_are_as_pandas_reads_them(cli, labels, kind):
    fit_labels(cli, labels)
    model, frame = mercer.load("model"), pd.read_csv("data")
    assert model.classes_.dtype.kind == kind
    assert (model.predict(frame) == frame.y).all()
    assert model.score(frame, frame.y) == 1


def test_text_stays_text_in_a_spreadsheet(cli):
    labels = ["=cmd", "-x", "@a", "+1+1", "-1", "1-2", "007"]
    fit_labels(cli, labels)
    guarded = ["'=cmd", "'-x", "'@a", "'+1+1", "-1"]
    assert every_third(cli("predict model data")) == [*guarded, "1-2", "007"]
    assert every_third(cli("predict model data --escape all")) == [*guarded, '="1-2"', '="007"']
    assert every_third(cli("predict model data --escape none")) == labels
    assert every_third(cli("predict model data --keep y"))[0] == "'=cmd"
    assert "--escape all" in cli.warning("predict model data -o out.csv")


@pytest.mark.parametrize(("name", "separator"), [("o.csv", ","), ("o.tsv.gz", "\t")])
def test_output_file(cli, people, name, separator):
    cli("fit people.csv -o model --probability")
    cli("predict model people.csv --proba --keep CITY,ratio -o", name)
    model, found = mercer.load("model"), pd.read_csv(name, sep=separator)
    assert list(found) == ["city", "ratio", "prediction", "probability_no", "probability_yes"]
    assert found[["city", "ratio"]].equals(people[["city", "ratio"]])
    assert list(found.prediction) == list(model.predict(people))
    np.testing.assert_allclose(found.iloc[:, 3:], model.predict_proba(people), rtol=1e-12)


def test_columns_match_by_name(cli, prices):
    cli("fit prices.csv -o model")
    prices.iloc[:, -2::-1].assign(note="").to_csv("other", index=False)
    assert cli("predict model other") == cli("predict model prices.csv")
    assert "--target" in cli.error("score model other")
    prices.drop(columns="age").to_csv("other", index=False)
    assert "other, line 1: there is no column 'age'" in cli.error("predict model other")


def test_unseen_categories_and_labels_are_counted(cli, people):
    cli("fit people.csv -o model")
    people.loc[:2, ["city", "label"]] = "Oslo", "maybe"
    people.to_csv("other", index=False)
    assert "unseen category in 3 rows: 'Oslo'" in cli.warning("predict model other")
    result = cli.run("score model other --json")
    assert "label of 3 rows" in result.err
    assert sum(json.loads(result.out)["confusion_matrix"][2][:2]) == 3


def test_scores(cli, people, prices):
    cli("fit people.csv -o model")
    predicted = cli.table("predict model people.csv").prediction
    values = mercer.load("model").decision_function(people)
    assert json.loads(cli("score model people.csv --json")) == {
        "rows": 60,
        "roc_auc": metrics.roc_auc_score(people.label, values),
        "accuracy": metrics.accuracy_score(people.label, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(people.label, predicted),
        "labels": ["no", "yes"],
        "confusion_matrix": metrics.confusion_matrix(people.label, predicted).tolist(),
    }
    assert "confusion matrix" in cli("score model people.csv")
    cli("fit prices.csv -o model")
    predicted = cli.table("predict model prices.csv").prediction
    assert json.loads(cli("score model prices.csv --json")) == pytest.approx(
        {
            "rows": 60,
            "rmse": metrics.root_mean_squared_error(prices.price, predicted),
            "mae": metrics.mean_absolute_error(prices.price, predicted),
            "r2": metrics.r2_score(prices.price, predicted),
        }
    )


def test_many_classes_list_their_confusions(cli):
    fit_labels(cli, [f"c{at}" for at in range(40)])
    Path("other").write_text("x,y\n0.1,c5\n0.2,c5\n1.1,c1\n")
    assert "2  c5 predicted as c0" in cli("score model other")


def test_outliers(cli, people):
    cli("fit people.csv -o model --model one-class --nu 0.2")
    predicted = cli.table("predict model people.csv").prediction
    assert json.loads(cli("score model people.csv --json"))["outliers"] == (predicted < 0).mean()


def test_pipeline_from_python(cli, people):
    people.loc[3, "income"] = np.nan
    people.to_csv("data", index=False)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    steps = make_column_transformer((OneHotEncoder(), ["city"]), (numbers, ["income", "ratio"]))
    model = make_pipeline(steps, mercer.SVC()).fit(people.drop(columns="label"), people.label)
    mercer.save(model, "model")
    assert list(cli.table("predict model data").prediction) == list(model.predict(people))
    assert json.loads(cli("score model data --json"))["accuracy"] == model.score(
        people, people.label
    )
    assert "ColumnTransformer, SVC" in cli("info model")


@pytest.mark.parametrize(
    "model",
    [
        mercer.SVCCV(Cs=2, gammas=2),
        mercer.KernelRidgeCV(alphas=[1]),
        mercer.LowRankSVC(),
        mercer.GPRegressor(optimize=False),
        mercer.KernelNeighborsClassifier(),
        make_pipeline(StandardScaler(), mercer.SVR()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimator_from_python(cli, rng, model):
    X, y = rng.normal(size=(30, 3)).round(3), np.arange(30) % 2
    mercer.save(model.fit(X, y), "model")
    np.savetxt("table", np.c_[X, y], delimiter=",")
    dump_svmlight_file(X, y, "sparse", zero_based=False)
    for name in ("table", "sparse"):
        found = cli.table("predict model", name, "--threads 1").prediction
        np.testing.assert_allclose(found, model.predict(X), atol=1e-9)
        scores = json.loads(cli("score model", name, "--json"))
        assert scores.get("accuracy", scores.get("r2")) == pytest.approx(model.score(X, y))
    assert "RBF" in cli("info model")


def test_intervals_of_a_pipeline_with_two_targets(cli, rng):
    X, y = rng.normal(0, 9, size=(30, 3)).round(3), rng.normal(size=(30, 2))
    np.savetxt("table", X, delimiter=",")
    model = make_pipeline(StandardScaler(), mercer.GPRegressor(optimize=False)).fit(X, y)
    mercer.save(model, "model")
    found = cli.table("predict model table --interval 0.8")
    expected = model[1].predict_interval(model[0].transform(X), 0.8)
    np.testing.assert_allclose(found[["lower_1", "upper_1"]], expected[:, 0])
    np.testing.assert_allclose(found[["lower_2", "upper_2"]], expected[:, 1])
    mercer.save(make_pipeline(StandardScaler(), mercer.SVR()).fit(X, y[:, 0]), "model")
    assert "--interval needs" in cli.error("predict model table --interval 0.8")


def test_refusals(cli, people):
    cli("fit people.csv -o model")
    assert "--probability" in cli.error("predict model people.csv --proba")
    assert "overwrite" in cli.error("predict model people.csv -o model")
    assert "not a mercer model" in cli.error("predict people.csv model")
    Path("cut").write_bytes(Path("model").read_bytes()[:500])
    assert "cut short" in cli.error("info cut")
    mercer.save(mercer.kernels.RBF(gamma=2), "kernel")
    assert "RBF(gamma=2" in cli("info kernel")
    assert "cannot predict" in cli.error("predict kernel people.csv")


def test_standard_input(cli, people):
    cli("fit people.csv -o model")
    command = [sys.executable, "-m", "mercer", "predict", "model", "-"]
    output = subprocess.check_output(command, input=Path("people.csv").read_bytes())
    assert output.decode().split() == cli("predict model people.csv").split()


def test_a_pipe_gets_the_line_breaks_of_a_cell_unchanged(cli, people):
    cli("fit people.csv -o model")
    people.assign(note="a\nb").to_csv("notes.csv", index=False, lineterminator="\n")
    command = [sys.executable, "-m", "mercer", "predict", "model", "notes.csv", "--keep", "note"]
    assert subprocess.check_output(command).count(b'"a\nb"') == len(people)


def test_closed_pipe(cli, people):
    cli("fit people.csv -o model")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "mercer", "predict", "model", "people.csv"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")
