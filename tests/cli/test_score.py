"""`mercer score` agrees with scikit-learn's metrics, and counts the rows with no target."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import mercer


def scores(cli, *arguments):
    return json.loads(cli("score model", *arguments, "--json"))


@pytest.mark.parametrize("classes", [["no", "yes"], ["a", "b", "c"]])
def test_auc_and_log_loss(cli, people, classes):
    people["label"] = np.array(classes)[(people.age // 9) % len(classes)]
    people.to_csv("data", index=False)
    cli("fit data -o model --probability")
    model, found = mercer.load("model"), scores(cli, "data --scoring f1_macro,neg_log_loss")
    auc = metrics.get_scorer("roc_auc" if len(classes) == 2 else "roc_auc_ovr")
    assert found["roc_auc"] == pytest.approx(auc(model, people, people.label))
    loss = metrics.log_loss(people.label, model.predict_proba(people))
    assert found["log_loss"] == -found["neg_log_loss"] == pytest.approx(loss)
    assert found["f1_macro"] == metrics.f1_score(
        people.label, model.predict(people), average="macro"
    )
    assert "\nAUC " in cli("score model data")


def test_scores_that_do_not_apply_are_left_out(cli, people):
    cli("fit people.csv -o model")
    assert "log_loss" not in scores(cli, "people.csv")
    people[people.label == "no"].to_csv("one", index=False)
    assert "roc_auc" not in scores(cli, "one")
    people.assign(label=["maybe", *people.label[1:]]).to_csv("new", index=False)
    assert "roc_auc" not in json.loads(cli.run("score model new --json").out)


def test_scoring(cli, people, prices):
    cli("fit people.csv -o model")
    predicted = mercer.load("model").predict(people)
    expected = metrics.f1_score(people.label, predicted, pos_label="yes")
    assert scores(cli, "people.csv --scoring f1")["f1"] == expected
    assert "--probability" in cli.error("score model people.csv --scoring neg_log_loss")
    assert "'roc_auc'" in cli.error("score model people.csv --scoring rocauc")
    assert "does not suit" in cli.error("score model people.csv --scoring r2")
    cli("fit prices.csv -o model")
    name = "neg_mean_absolute_percentage_error"
    expected = metrics.get_scorer(name)(mercer.load("model"), prices, prices.price)
    assert scores(cli, "prices.csv --scoring", name)[name] == pytest.approx(expected)
    assert "does not suit" in cli.error("score model prices.csv --scoring accuracy")


@pytest.mark.parametrize("gap", ["", "NA", "?"])
@pytest.mark.parametrize("target", ["label", "ratio"])
def test_rows_with_no_target_are_left_out_and_counted(cli, people, target, gap):
    people.drop([0, 7]).to_csv("whole", index=False)
    people.astype({target: object}).pipe(
        lambda frame: frame.assign(**{target: frame[target].mask(frame.index.isin([0, 7]), gap)})
    ).to_csv("gaps", index=False)
    assert "2 rows with no target left out" in cli.run("fit gaps -o other --target", target).out
    cli("fit whole -o model --target", target)
    assert cli("predict other gaps") == cli("predict model gaps")
    assert scores(cli, "gaps") == scores(cli, "whole") | {"rows_without_target": 2}
    assert "2 rows with no target left out" in cli("score model gaps")


def test_errors_keep_their_line_below_a_row_with_no_target(cli):
    Path("data").write_text("a,y\n1,\n2,u\n3,v\n4,u\noops,v\n")
    assert "line 6, column 1" in cli.error("fit data -o model")
    Path("data").write_text("a,y\n1,\n2,\n")
    assert "it has no values" in cli.error("fit data -o model")
    Path("data").write_text("a,y\n1,\n2,u\n")
    assert "every target is 'u'" in cli.error("fit data -o model")


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_scores_of_tiny_and_huge_targets(cli, prices, unit):
    prices.assign(price=prices.price * unit).to_csv("data", index=False)
    cli("fit data -o model")
    predicted = cli.table("predict model data").prediction / unit
    found = scores(cli, "data")
    assert found["r2"] == pytest.approx(metrics.r2_score(prices.price, predicted))
    expected = metrics.root_mean_squared_error(prices.price, predicted)
    assert found["rmse"] / unit == pytest.approx(expected)
