"""`mercer fit --model auto` gives the model that the library gives."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import log_loss

import mercer
from mercer import AutoClassifier, AutoRegressor, TableEncoder

FIT = "fit --model auto -o model"


def test_classes(cli, people):
    people["label"] = np.where(people.label == "yes", "007", "+1")
    people.to_csv("people.csv", index=False)
    report = cli(FIT, "people.csv --seed 3")
    labels = mercer.load("model").labels_
    codes = people.label.map(labels.index)
    expected = AutoClassifier(random_state=3).fit(people.iloc[:, :-1], codes)

    assert f"log loss {expected.loss_:.4g} on new rows" in report
    assert f"importance  {expected.feature_importances_[3]:6.1%}  'ratio'\n" in report
    assert "'city': category, 3 levels one-hot" in report
    described = report[report.index("target") : report.index("time ")]
    assert described in cli("info model")

    cli("predict model people.csv --proba -o out.csv --escape none")
    found = pd.read_csv("out.csv", dtype={"prediction": str})
    chances = expected.predict_proba(people)
    assert_allclose(found[[f"probability_{label}" for label in labels]], chances)
    assert found.prediction.tolist() == [labels[at] for at in chances.argmax(axis=1)]
    assert set(found.prediction) == {"007", "+1"}
    scores = json.loads(cli("score model people.csv --json"))
    assert scores["log_loss"] == pytest.approx(log_loss(codes, chances))
    assert "--interval needs a regressor" in cli.error("predict model people.csv --interval 0.9")


def test_numbers(cli, prices):
    report = cli(FIT, "prices.csv --max-time 600")
    expected = AutoRegressor(600, random_state=0).fit(prices.iloc[:, :-1], prices.price)
    assert (
        f"RMSE {expected.loss_:.4g} on new rows, against {prices.price.std(ddof=0):.4g}" in report
    )
    prices.iloc[:, -2::-1].to_csv("new.csv", index=False)
    found = cli.table("predict model new.csv --interval 0.8")
    assert_allclose(found.prediction, expected.predict(prices))
    assert_allclose(found[["lower", "upper"]], expected.predict_interval(prices, 0.8))
    assert "between 0 and 1" in cli.error("predict model new.csv --interval 90")
    prices.assign(city="Bern").to_csv("new.csv", index=False)
    assert cli.warning("predict model new.csv --interval 0.8").count("unseen category") == 1

    model = mercer.load("model")
    assert model.estimator_.max_time == 600
    for twin in (pickle.loads(pickle.dumps(model)), clone(model).fit(prices, prices.price)):
        assert_allclose(twin.predict(prices), found.prediction)


def test_the_encoders_flags(cli, prices, rng):
    prices.insert(0, "row", range(60))
    prices.insert(0, "shop", rng.integers(3, size=60))
    prices.insert(0, "day", [f"0{day}/0{month}/2024" for day, month in rng.integers(1, 9, (60, 2))])
    prices.loc[3, "age"] = None
    prices.to_csv("prices.csv", index=False)
    assert "--dayfirst" in cli.error(FIT, "prices.csv")
    flags = (
        "prices.csv --dayfirst true --categorical shop --numeric row --ignore city --scale minmax"
    )
    assert "line 5" in cli.error(FIT, flags, "--missing error")
    cli(FIT, flags)
    encoder = TableEncoder(["shop"], ["city"], numeric=["row"], dayfirst=True, scale="minmax")
    expected = AutoRegressor(random_state=0, encoder=encoder).fit(prices.iloc[:, :-1], prices.price)
    assert_allclose(cli.table("predict model prices.csv").prediction, expected.predict(prices))


def test_the_task_may_be_given(cli, people):
    people.assign(label=people.age // 20).to_csv("people.csv", index=False)
    assert "classification, inferred (see --task)" in cli(FIT, "people.csv --max-time 0.1")
    assert "regression\n" in cli(FIT, "people.csv --max-time 0.1 --task regression")
    assert isinstance(mercer.load("model").estimator_, AutoRegressor)


def test_libsvm_text(cli, rng):
    X = rng.normal(size=(60, 5)).round(3) * (rng.random((60, 5)) < 0.4)
    y = (X[:, 1] + 0.1 * rng.normal(size=60)).round(3)
    dump_svmlight_file(X, y, "train", zero_based=False)
    assert "%  '2'" in cli(FIT, "train").partition("importance")[2].splitlines()[0]
    X_new = X * [1, 1, 1, 1, 0]  # The file then lacks the last feature.
    dump_svmlight_file(X_new, y, "new", zero_based=False)
    expected = AutoRegressor(random_state=0).fit(X, y).predict(X_new)
    assert_allclose(cli.table("predict model new").prediction, expected)

    Path("words").write_text("".join(f"{at % 2} {100 * at + 1}:1\n" for at in range(20)))
    assert "0.053% of the values of its 1,901 features" in cli.error(FIT, "words")


def test_a_model_from_python(cli, people):
    model = AutoClassifier(0.1, random_state=0).fit(people.iloc[:, :-1], people.label)
    mercer.save(model, "model")
    assert f"log loss {model.loss_:.4g}" in cli("info model")
    assert_array_equal(cli.table("predict model people.csv").prediction, model.predict(people))
    mercer.save(AutoClassifier(), "model")
    assert "AutoClassifier" in cli("info model")


@pytest.mark.parametrize(
    "flag",
    [
        *("--kernel rbf", "--gamma 1", "--degree 2", "--coef0 0", "--C 1", "--epsilon 0"),
        *("--nu 0.5", "--alpha 1", "--tune", "--landmarks 5", "--exact", "--cv 3"),
        *("--group city", "--scoring f1", "--class-weight balanced"),
    ],
)
def test_flags_of_other_models_are_refused_before_reading(cli, flag):
    assert f"Remove {flag.split()[0]}," in cli.error(FIT, "absent.csv", flag)


@pytest.mark.parametrize("flag", ["--max-time 5", "--task regression"])
def test_its_flags_are_refused_elsewhere(cli, flag):
    assert f"{flag.split()[0]} needs --model auto" in cli.error("fit absent.csv -o model", flag)
