"""The command's logistic, quantile and Gaussian process models."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_pinball_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline

import mercer


@pytest.mark.parametrize("landmarks", ["", "--landmarks 30"])
def test_logistic_regression_has_probabilities(cli, people, landmarks):
    flags = f"--model logistic --kernel linear --C 3 --class-weight balanced {landmarks}"
    assert "LogisticRegression(C=3" in cli("fit people.csv -o m", flags)
    X = mercer.load("m").encoder_.transform(people.drop(columns="label"))
    expected = LogisticRegression(C=3, class_weight="balanced", tol=1e-10).fit(X, people.label)
    found = cli.table("predict m people.csv --proba")
    assert_allclose(found.probability_yes, expected.predict_proba(X)[:, 1], atol=1e-5)
    assert "log loss" in cli("score m people.csv")


def test_quantiles_are_in_the_targets_units(cli, prices):
    cli("fit prices.csv -o m --model quantile --quantile 0.9,0.1,0.5")
    found = cli.table("predict m prices.csv --interval 0.8")
    assert list(found) == ["quantile_0.1", "quantile_0.5", "quantile_0.9", "lower", "upper"]
    assert_allclose(found[["lower", "upper"]], found[["quantile_0.1", "quantile_0.9"]])
    # The rows that lie on a function may count on either side.
    assert np.mean(prices.price < found["quantile_0.1"] - 50) <= 0.1
    assert np.mean(prices.price < found["quantile_0.9"] + 50) >= 0.9
    scores = json.loads(cli("score m prices.csv --json"))
    losses = [
        mean_pinball_loss(prices.price, found[f"quantile_{q}"], alpha=q) for q in (0.1, 0.5, 0.9)
    ]
    assert scores["pinball_loss"] == pytest.approx(np.mean(losses))
    assert scores["below_0.9"] == np.mean(prices.price <= found["quantile_0.9"])
    assert "both in --quantile" in cli.error("predict m prices.csv --interval 0.9")


@pytest.mark.parametrize(
    ("flags", "score"),
    [
        ("people.csv --model logistic", "neg_log_loss"),
        ("prices.csv --model quantile --quantile 0.2,0.8", "d2_pinball"),
    ],
)
def test_tuning(cli, prices, flags, score):
    assert score in cli.run("fit -o m --tune --cv 2 --gamma 0.1", flags).out


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_log_loss_of_folds_that_lack_a_class(cli, people):
    people.loc[:1, "label"] = "rare"
    people.to_csv("data", index=False)
    report = cli.run("fit data -o m --model logistic --kernel linear --cv 3").out
    X, y = people.drop(columns="label"), people.label
    peer = make_pipeline(mercer.TableEncoder(scale="standard"), LogisticRegression(tol=1e-10))
    losses = [
        log_loss(
            y[test],
            peer.fit(X.loc[train], y[train]).predict_proba(X.loc[test]),
            labels=sorted({*y}),
        )
        for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y)
    ]
    found = float(re.search(r"neg_log_loss (\S+)", report)[1])
    assert found == pytest.approx(-np.mean(losses), 1e-3)


def test_flags_that_do_not_suit(cli, prices):
    assert "between 0 and 1" in cli.error("fit prices.csv -o m --model quantile --quantile 0.5,90")
    assert "not with quantile" in cli.error("fit prices.csv -o m --model quantile --landmarks 9")
    assert "Lower --cv" in cli.error(f"fit prices.csv -o m --model quantile --cv {len(prices)}")
    assert "--quantile" in cli.warning("fit prices.csv -o m --quantile 0.9")
    assert "always have" in cli.warning("fit people.csv -o m --model logistic --probability")
    assert "Remove --tune" in cli.error("fit people.csv -o m --model gp --tune")
    assert "not with gp" in cli.error("fit people.csv -o m --model gp --landmarks 9")


def test_a_gaussian_process_follows_the_task(cli, people, prices):
    assert "GPClassifier" in cli("fit people.csv -o m --model gp --class-weight balanced")
    X = mercer.load("m").encoder_.transform(people.drop(columns="label"))
    expected = mercer.GPClassifier(class_weight="balanced").fit(X, people.label).predict_proba(X)
    assert_allclose(cli.table("predict m people.csv --proba").probability_yes, expected[:, 1], 1e-5)
    scores = json.loads(cli("score m people.csv --json"))
    assert scores["log_loss"] == pytest.approx(log_loss(people.label, expected), 1e-4)
    assert scores["roc_auc"] == pytest.approx(roc_auc_score(people.label, expected[:, 1]), 1e-4)
    assert "GPRegressor()\n" in cli("fit prices.csv -o m --model gp --task regression")
    assert "GPRegressor()\n" in cli("info m")
    assert json.loads(cli("score m prices.csv --json"))["r2"] > 0.9
    found = cli.table("predict m prices.csv --interval 0.8")
    assert prices.price.between(found.lower, found.upper).all()  # They have no noise.
    assert (found.upper - found.lower).max() < prices.price.std() / 100


def test_only_a_gaussian_regressor_takes_any_number_of_rows(cli, people, prices, monkeypatch):
    monkeypatch.setattr("mercer._cli.fit._MOST_EXACT_ROWS", 10)
    assert "--model logistic --landmarks" in cli.error("fit people.csv -o m --model gp")
    assert "GPRegressor" in cli("fit prices.csv -o m --model gp")
    assert "--exact has no effect" in cli.warning("fit prices.csv -o m --model gp --exact")
