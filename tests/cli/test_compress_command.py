from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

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


@pytest.mark.parametrize("kind", ["SVC", "probability", "SVR", "OneClassSVM"])
def test_a_libsvm_model_whose_vectors_lack_the_last_feature(cli, kind):
    X = np.random.default_rng(0).uniform(-2, 2, (300, 3)) * [1, 1, 0]
    y = np.array([10, -1, 2])[np.digitize(np.sin(X[:, 0]) + X[:, 1], [-1, 1])]
    model = mercer.SVC(probability=True) if kind == "probability" else getattr(mercer, kind)()
    mercer.io.write_libsvm_model(model.fit(X, y), "big.model")
    X[::10, 2] = 0.5
    dump_svmlight_file(X, y, "rows.txt", zero_based=False)
    dump_svmlight_file(X[:, :2], y, "narrow.txt", zero_based=False)
    cli("compress big.model rows.txt --centres 25 -o small.mercer")
    assert mercer.load("small.mercer").n_centres_ == 25
    flags = "--proba" * (kind == "probability")
    for name, rows in ("rows", X), ("narrow", X * [1, 1, 0]):
        found = cli.table(f"predict small.mercer {name}.txt {flags}")
        close = np.isclose(found["prediction"].astype(float), model.predict(rows), atol=0.5)
        assert close.mean() > 0.97
    imported = mercer.io.read_libsvm_model("big.model")
    assert mercer.compress(imported, X, n_centres=2).n_features_in_ == 3
    assert imported.n_features_in_ == 2
    cli.warning("compress big.model rows.txt --centres 300 -o same.mercer")
    assert cli(f"predict same.mercer rows.txt {flags}") == cli(
        f"predict big.model rows.txt {flags}"
    )


def test_refusals(cli, files):
    cli("fit values.csv --model auto --max-time 1e-9 -o big.mercer")
    assert "overwrite an input" in cli.error("compress big.mercer rows.csv -o big.mercer")
    mercer.io.write_libsvm_model(mercer.SVC(kernel="precomputed").fit(np.eye(2), [0, 1]), "k.model")
    Path("k.txt").write_text("0 0:1 1:1 2:0\n1 0:2 1:0 2:1\n")
    assert "precomputed kernel" in cli.error("compress k.model k.txt -o out.mercer")
    mercer.save(mercer.KernelKMeans(2).fit(np.eye(3)), "clusters.mercer")
    assert "KernelKMeans is not" in cli.error("compress clusters.mercer rows.csv -o out.mercer")
    cli("compress big.mercer rows.csv --centres 3 -o out.mercer")
    assert "--interval needs" in cli.error("predict out.mercer rows.csv --interval 0.9")


def test_progress_is_shown_on_a_terminal(cli, files, monkeypatch):
    cli("fit values.csv -o big.mercer")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert "compress: 100%" in cli.run("compress big.mercer rows.csv --centres 5 -o small").err
