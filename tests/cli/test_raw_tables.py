"""The command on files with gaps, text, dates and row numbers."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import mercer


@pytest.fixture
def orders(people, rng):
    days = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 700, 60), unit="D")
    frame = people.assign(income=people.income.mask(people.index % 9 == 0))
    frame.insert(0, "day", days.strftime("%d/%m/%Y").where(people.index != 0, "NA"))
    frame.insert(0, "n", range(1, 61))
    frame.insert(0, "blank", "")
    frame.to_csv("orders.csv", index=False)
    return pd.read_csv("orders.csv")


def test_a_raw_file_fits_with_no_flag(cli, orders):
    report = cli("fit orders.csv -o model")
    for line in ["'day': date", "'n': because it identifies", "'income': number; gaps filled"]:
        assert line in report
        assert line in cli("info model")
    y = orders.pop("label")
    peer = make_pipeline(mercer.TableEncoder(), mercer.SVC()).fit(orders, y)
    found = mercer.load("model").decision_function(orders)
    np.testing.assert_allclose(found, peer.decision_function(orders), atol=1e-9)
    orders.drop(columns=["n", "blank"]).to_csv("new.csv", index=False)
    mercer.save(peer, "pipeline")
    for model in ("model", "pipeline"):
        assert list(cli.table("predict", model, "new.csv").prediction) == list(peer.predict(orders))
        assert f"{peer.score(orders, y):.2%}" in cli("score", model, "orders.csv")


@pytest.mark.parametrize("header", [True, False])
def test_row_numbers_do_not_give_the_class_away(cli, rng, header):
    frame = pd.DataFrame({"n": range(100), "u": rng.normal(size=100), "y": np.repeat([*"ab"], 50)})
    frame.to_csv("data", index=False, header=header)

    def accuracy(flags):
        return float(re.search(r"([\d.]+)%", cli("fit data -o model --cv 5", flags))[1])

    assert accuracy("--numeric 1") > 90
    assert accuracy("") < 70
    assert len(cli.table("predict model data")) == 100


def test_an_unnamed_time_index_is_a_feature(cli, people):
    people.set_axis(pd.date_range("2020-01-01", periods=60)).to_csv("data")
    assert "date, as elapsed time" in cli("fit data -o model")


@pytest.mark.parametrize("decimal", [".", ","])
def test_an_unnamed_index_of_measurements_is_a_feature(cli, people, decimal):
    people.set_axis(people.index / 4).to_csv("data", sep=";", decimal=decimal)
    assert "5: 'Unnamed: 0', 'city'" in cli("fit data -o model")


def test_dates_that_could_be_swapped_name_the_flag(cli, people):
    people.assign(city=[f"{at % 12 + 1}/{at % 5 + 1}/2020" for at in range(60)]).to_csv(
        "data", index=False
    )
    assert "--dayfirst" in cli.error("fit data -o model")
    assert "month first" in cli("fit data -o model --dayfirst false --cv 2")


@pytest.mark.parametrize("flags", ["", "--tune"])
def test_each_fold_has_its_own_encoder(cli, rng, flags):
    frame = pd.DataFrame({"shop": rng.integers(0, 150, 400), "x": rng.lognormal(0, 2, 400)})
    y = (frame.shop % 2 + rng.normal(size=400) > 0.5).astype(int)
    frame.assign(y=y).to_csv("data", index=False)
    flags += " --categorical shop --C 1 --gamma 0.5 --cv 4 --scoring roc_auc"
    found = float(re.search(r"roc_auc (\S+)", cli.run("fit data -o model", flags).out)[1])
    peer = make_pipeline(mercer.TableEncoder(["shop"]), mercer.SVC(gamma=0.5))
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    expected = cross_val_score(peer, frame, y, cv=folds, scoring="roc_auc").mean()
    assert found == pytest.approx(expected, abs=1e-3)


def test_the_search_over_landmarks_scores_as_separate_fits_do(cli, prices):
    report = cli("fit prices.csv -o model --landmarks 20 --tune --cv 3")
    folds = KFold(3, shuffle=True, random_state=0)
    expected = cross_val_score(mercer.load("model"), prices, prices.price, cv=folds).mean()
    assert float(re.search(r"r2 (\S+)", report)[1]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("flags", ["--scale minmax", "--kernel chi2", "--kernel chi2 --tune"])
@pytest.mark.parametrize("is_table", [True, False])
def test_a_negative_wild_cell_does_not_hide_its_column(cli, rng, flags, is_table):
    X = rng.normal(size=(200, 2))
    y = (X[:, 0] > 0).astype(int)
    X[7, 0] = -1e8
    form = "{1},{2},{0}\n" if is_table else "{0} 1:{1} 2:{2}\n"
    Path("data").write_text("".join(form.format(*row) for row in zip(y, *X.T, strict=True)))
    assert float(re.search(r"([\d.]+)%", cli("fit data -o model --cv 3", flags))[1]) > 90


SPELLINGS = {
    "codes": ["007", "012", "120"],
    "percent": ["45%", "5.5%", "-120%"],
    "money": ["$-1,200.50", "$3.25", "-$40.00"],
    "groups": ["12 000", "350", "1 500.5"],
    "minus": ["−1.5", "2", "0.25"],
    "days": ["20240131", "20240615", "20231102"],
    "NA and gaps": ["NA", "EU", ""],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_the_command_and_python_read_a_column_alike(cli, rng, name):
    cells = {"a": SPELLINGS[name] * 10, "b": rng.normal(size=30), "y": rng.normal(size=30)}
    pd.DataFrame(cells).to_csv("a.csv", index=False)
    cli("fit a.csv -o model" + " --categorical a" * (name == "NA and gaps"))
    cli("predict model a.csv -o out.csv")
    expected, model = pd.read_csv("out.csv").prediction, mercer.load("model")
    for frame in (mercer.io.read_table("a.csv"), pd.read_csv("a.csv", keep_default_na=False)):
        assert model.predict(frame) == pytest.approx(expected.to_numpy(), abs=1e-12)


@pytest.mark.parametrize("header", [True, False])
def test_a_count_of_days_is_a_feature_but_row_numbers_are_not(cli, rng, header):
    days, noise = np.arange(1, 121), rng.normal(size=120)
    for y, kind in [(np.sin(days / 9) + noise / 9, "number"), (np.sort(noise), "identifier")]:
        frame = pd.DataFrame({"n": days, "x": rng.normal(size=120), "y": y})
        frame.to_csv("a.csv", index=False, header=header)
        cli("fit a.csv -o model --cv 3")
        assert mercer.load("model").encoder_.kinds_[0] == kind
