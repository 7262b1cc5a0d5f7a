from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mercer


@pytest.fixture
def files(cli):
    random = np.random.default_rng(0)
    a, b = random.uniform(-2, 2, (2, 400))
    side = random.choice(["left", "right"], 400)
    value = np.sin(a) + b * (side == "left") + 0.2 * random.normal(size=400)
    frame = pd.DataFrame({"a": a, "b": b, "side": side})
    frame.assign(y=500 + 20 * value).to_csv("values.csv", index=False)
    frame.assign(y=np.where(value > 0, "007", "no")).to_csv("labels.csv", index=False)
    frame.to_csv("rows.csv", index=False)
    mercer.io.write_libsvm_model(mercer.SVC().fit(frame[["a", "b"]], value > 0), "libsvm.model")


@pytest.mark.parametrize(
    ("fit", "flags"),
    [
        ("labels.csv --probability", "--proba"),
        ("labels.csv --model ridge", ""),
        ("labels.csv --model auto --max-time 1e-9", "--proba"),
        ("values.csv", ""),
        ("values.csv --model quantile --quantile 0.05,0.5,0.95", "--interval 0.9"),
    ],
)
def test_the_smaller_model_predicts_the_same_columns_from_rows_without_targets(
    cli, files, fit, flags
):
    cli(f"fit {fit} -o big.mercer")
    assert "held-out rows" in cli("compress big.mercer rows.csv --centres 20 -o small.mercer")
    assert mercer.load("small.mercer").n_centres_ == 20
    assert Path("small.mercer").stat().st_size < Path("big.mercer").stat().st_size
    assert "Compressed" in cli("info small.mercer")
    wanted, found = (cli.table(f"predict {x}.mercer rows.csv {flags}") for x in ("big", "small"))
    assert list(found) == list(wanted)
    if fit.startswith("labels"):
        assert set(found["prediction"]) == {"007", "no"}
        assert (found["prediction"] == wanted["prediction"]).mean() > 0.96
    else:
        assert ((found - wanted).std() < 0.1 * wanted.std()).all()
        assert ((found - wanted).mean().abs() < 1).all()
    cli(f"score small.mercer {fit.split()[0]}")


def test_a_tolerance_that_cannot_be_met_writes_the_original(cli, files):
    cli("fit values.csv -o big.mercer")
    warning = cli.warning("compress big.mercer rows.csv --centres 2 --tolerance 1e-5 -o out.mercer")
    assert "Raise --tolerance, or give --centres alone." in warning
    assert cli("predict out.mercer rows.csv") == cli("predict big.mercer rows.csv")


def test_refusals(cli, files):
    cli("fit values.csv --model auto --max-time 1e-9 -o big.mercer")
    assert "overwrite an input" in cli.error("compress big.mercer rows.csv -o big.mercer")
    assert "LIBSVM model" in cli.error("compress libsvm.model rows.csv -o out.mercer")
    mercer.save(mercer.KernelKMeans(2).fit(np.eye(3)), "clusters.mercer")
    assert "KernelKMeans is not" in cli.error("compress clusters.mercer rows.csv -o out.mercer")
    cli("compress big.mercer rows.csv --centres 3 -o out.mercer")
    assert "--interval needs" in cli.error("predict out.mercer rows.csv --interval 0.9")
