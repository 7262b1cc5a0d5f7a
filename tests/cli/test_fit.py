import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import mercer
from mercer._cli import fit


def columns():
    numbers = ["age", "income", "ratio"]
    return make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), numbers))


@pytest.mark.parametrize(
    ("flags", "peer"),
    [
        ("", svm.SVC()),
        (
            "--C 3 --gamma 0.2 --class-weight balanced",
            svm.SVC(C=3, gamma=0.2, class_weight="balanced"),
        ),
        ("--kernel poly --degree 2 --coef0 1", svm.SVC(kernel="poly", degree=2, coef0=1)),
        ("--model nu-svc --nu 0.4", svm.NuSVC(nu=0.4)),
        ("--model one-class --nu 0.2 --ignore label", svm.OneClassSVM(nu=0.2)),
    ],
)
def test_agrees_with_a_pipeline(cli, people, flags, peer):
    cli("fit people.csv -o model", flags)
    expected = make_pipeline(columns(), peer).fit(people, people.label).decision_function(people)
    np.testing.assert_allclose(mercer.load("model").decision_function(people), expected, atol=0.02)


def test_epsilon_is_in_the_targets_units(cli, prices):
    report = cli("fit prices.csv -o model --epsilon 2000")
    assert "regression" in report
    assert "epsilon=2000" in report
    peer = make_pipeline(columns(), svm.SVR(epsilon=2000 / prices.price.std(ddof=0)))
    peer = TransformedTargetRegressor(peer, transformer=StandardScaler()).fit(prices, prices.price)
    found = cli.table("predict model prices.csv").prediction
    np.testing.assert_allclose(found, peer.predict(prices), atol=30)


CLASSIFIERS = ["svc", "nu-svc", "ridge", "svc --landmarks 20", "ridge --landmarks 20"]
REGRESSORS = ["svr", "nu-svr --C 4", "ridge", "ridge --cv 2", "ridge --landmarks 40"]


@pytest.mark.parametrize("tune", ["", "--tune --cv 2"])
@pytest.mark.parametrize("model", CLASSIFIERS)
def test_every_classifier(cli, people, model, tune):
    cli.warning("fit people.csv -o model --model", model, tune)
    assert json.loads(cli("score model people.csv --json"))["accuracy"] > 0.8


@pytest.mark.parametrize(("tune", "least"), [("", 0.7), ("--tune", 0.95)])
@pytest.mark.parametrize("model", REGRESSORS)
def test_every_regressor(cli, prices, model, tune, least):
    cli.warning("fit prices.csv -o model --model", model, tune)
    assert json.loads(cli("score model prices.csv --json"))["r2"] > least


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("people.csv --C 0.37", "C=0.37"),
        ("people.csv --gamma 0.037", "gamma=0.037"),
        ("people.csv --model ridge --alpha 0.37", "alpha=0.37"),
        ("prices.csv --epsilon 370", "epsilon=370"),
        ("prices.csv --model ridge --gamma 0.037", "gamma=0.037"),
        ("prices.csv --landmarks 20 --alpha 0.37", "alpha=0.37"),
        ("people.csv --kernel linear --probability --scoring neg_log_loss", "probability=True"),
    ],
)
def test_tuning_keeps_what_flags_fix(cli, prices, flags, kept):
    cli.warning("fit", flags, "-o model --tune")
    assert kept in cli("info model")


def test_cv_alone_reports_a_score(cli, people):
    report = cli("fit people.csv -o model --gamma 0.2 --cv 4 --seed 3 --scoring roc_auc")
    folds = StratifiedKFold(4, shuffle=True, random_state=3)
    peer = make_pipeline(columns(), svm.SVC(gamma=0.2))
    scores = cross_val_score(peer, people, people.label, cv=folds, scoring="roc_auc")
    assert float(re.search(r"roc_auc (\S+)", report)[1]) == pytest.approx(scores.mean(), abs=1e-3)


@pytest.mark.parametrize("tune", ["", "--tune"])
@pytest.mark.parametrize("error", ["absolute_percentage", "squared_log", "absolute"])
def test_scores_are_in_the_targets_units(cli, prices, error, tune):
    scoring = f"neg_mean_{error}_error"
    flags = f"--C 1 --gamma 0.2 --epsilon 500 --cv 4 --scoring {scoring} {tune}"
    report = cli.run("fit prices.csv -o model", flags).out
    y, folds = prices.price, KFold(4, shuffle=True, random_state=0)
    unit, offset = y.std(ddof=0), y.mean()
    reference = TransformedTargetRegressor(
        svm.SVR(gamma=0.2, epsilon=500 / unit),
        func=lambda y: (y - offset) / unit,
        inverse_func=lambda y: y * unit + offset,
    )
    expected = cross_val_score(
        make_pipeline(columns(), reference), prices, y, cv=folds, scoring=scoring
    ).mean()
    assert float(re.search(rf"{scoring} (\S+)", report)[1]) == pytest.approx(expected, rel=0.01)


def test_groups_stay_in_one_fold(cli, rng):
    subject = np.repeat(np.arange(40), 5)
    frame = pd.DataFrame(rng.normal(size=(40, 6))[subject], columns=list("abcdef"))
    frame.assign(y=subject % 2, subject=subject).to_csv("data", index=False)

    def accuracy(flags):
        return float(re.search(r"([\d.]+)%", cli("fit data -o m --cv 5 --gamma 2", flags))[1])

    assert accuracy("--ignore subject") > 95
    assert accuracy("--group subject") < 70


@pytest.mark.parametrize("model", ["svc", "ridge"])
def test_class_with_one_row(cli, people, model):
    people.loc[7, "label"] = "rare"
    people.to_csv("data", index=False)
    assert "'rare'" in cli.warning("fit data -o model --tune --cv 3 --model", model)
    assert list(mercer.load("model").classes_) == ["no", "rare", "yes"]


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (np.arange(300) % 3, "classification"),
        (np.arange(300) % 30 + 1, "classification"),
        (np.arange(300) % 2 + 0.5, "classification"),
        (np.arange(300) % 60 + 18, "regression"),
        (np.arange(300) % 5 / 2, "regression"),
        (np.arange(300), "regression"),
    ],
)
def test_task(cli, rng, target, task):
    pd.DataFrame({"x": rng.normal(size=300), "y": target}).to_csv("data", index=False)
    assert f"{task}, inferred" in cli("fit data -o model")


@pytest.mark.parametrize(
    "flags",
    [
        *("--alpha 1", "--epsilon 1", "--nu 0.1", "--degree 2", "--gamma 1 --kernel linear"),
        *("--C 1 --model ridge", "--scoring f1", "--group city", "--seed 1", "--first-index 0"),
        "--class-weight balanced --target ratio",
    ],
)
def test_needless_flag(cli, people, flags):
    assert f"{flags.split()[0]} has no effect" in cli.warning("fit people.csv -o model", flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--C -1", "--C: expected a number above 0"),
        ("--gamma wide", "--gamma"),
        ("--encoding none", "--encoding"),
        ("--target kind", "--target 'kind' is not a column. The columns are 'city'"),
        ("--model svr", "line 2, column 5"),
        ("--model svc --target ratio", "too many for classes"),
        ("--model ridge --probability", "--probability needs"),
        ("--model one-class --tune", "one-class"),
        ("--model nu-svc --nu 1", "--nu 1 is infeasible"),
        ("--tune --scoring best", "--scoring 'best'"),
        ("--tune --scoring neg_log_loss", "--probability"),
        ("--tune --scoring accuracy --target ratio", "--scoring accuracy does not suit"),
    ],
)
def test_refusals(cli, people, flags, message):
    assert message in cli.error("fit people.csv -o model", flags)


def test_too_large_for_the_exact_model(cli, people, monkeypatch):
    monkeypatch.setattr(fit, "_MOST_EXACT_ROWS", 59)
    assert "--landmarks" in cli.error("fit people.csv -o model")
    assert "support vectors" in cli("fit people.csv -o model --exact")
    assert re.search("landmarks +10", cli("fit people.csv -o model --landmarks 10"))


def test_library_warnings_name_flags(cli, people):
    assert "--landmarks 99 is more" in cli.warning("fit people.csv -o model --landmarks 99")


def test_advice_names_flags_and_leaves_out_what_has_none(cli, people, monkeypatch):
    fit_once = mercer.SVC.fit
    monkeypatch.setattr(
        mercer.SVC, "fit", lambda svc, X, y: fit_once(svc.set_params(max_iter=1), X, y)
    )
    warning = cli.warning("fit people.csv -o model")
    assert warning.endswith("steps. Scale the features (see --scale), or lower --C.\n")
    with pytest.warns(
        UserWarning, match=r"steps\. Scale the features, lower C, or raise max_iter\.$"
    ):
        mercer.SVC().fit(people[["age", "ratio"]], people.label)


def test_an_error_carries_its_parameter_through_a_pickle():
    with pytest.raises(
        ValueError, match=r"^tol must be a finite number above 0; got -1\.$"
    ) as caught:
        mercer.SVC(tol=-1).fit(np.eye(2), [0, 1])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.parameter, str(error)) == ("tol", str(caught.value))


def test_output_is_checked_first(cli, people):
    before = Path("people.csv").read_bytes()
    assert "overwrite" in cli.error("fit people.csv -o ./people.csv")
    assert Path("people.csv").read_bytes() == before
    assert "cannot be written" in cli.error("fit absent.csv -o nowhere/model")
    assert "folder" in cli.error("fit people.csv -o .")
    assert "absent.csv: No such file" in cli.error("fit absent.csv -o model")


def test_interrupt_keeps_the_old_model(cli, people, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    Path("model").write_text("old")
    monkeypatch.setattr(mercer.SVC, "fit", interrupt)
    assert cli.run("fit people.csv -o model") == (130, "", "interrupted\n")
    assert Path("model").read_text() == "old"


def test_progress_and_threads_are_not_saved(cli, people, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert "100%" in cli.run("fit people.csv -o model --threads 1").err
    estimator = mercer.load("model").estimator_
    assert (estimator.n_jobs, estimator.verbose) == (None, False)
