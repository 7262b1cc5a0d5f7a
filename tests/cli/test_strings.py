"""The command reads a column of strings for a string kernel."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import mercer
from mercer.kernels import RBF, GlobalAlignment, Spectrum, Subsequence, WeightedDegree

ODD = ["NA", "007", "", "7", "null", "1e3", "True", "a, b", 'say "hi"', "é😀", "nan", "7.0"]
FIT = "fit dna.csv -o m.mercer --kernel spectrum"


@pytest.fixture
def dna(cli, rng):
    """Return a frame in which the order of five letters decides, and write it to dna.csv."""
    labels = rng.permutation(np.arange(60) % 2)
    flanks = ["".join(each) for each in rng.choice([*"ACGT"], (120, 4))]
    motifs = np.array(["AAAACAAAAGAAAATAAAA", "AAAAGAAAACAAAATAAAA"])[labels]
    strings = [a + motif + b for a, motif, b in zip(flanks[:60], motifs, flanks[60:], strict=True)]
    frame = pd.DataFrame({"sequence": strings, "label": np.array(["no", "yes"])[labels]})
    frame.to_csv("dna.csv", index=False)
    return frame


def test_fit_predict_and_score_give_the_model_of_the_library(cli, dna):
    report = cli(FIT, "--length 6 --C 3 --mismatches 1 --alphabet ACGT --reverse-complement")
    assert "column 'sequence'" in report
    kernel = Spectrum(length=6, mismatches=1, alphabet="ACGT", reverse_complement=True)
    expected = mercer.SVC(kernel=kernel.normalized(), C=3).fit(dna.sequence, dna.label)
    model = mercer.load("m.mercer")
    for X in (dna, dna.sequence.tolist(), dna[["label", "sequence"]]):
        assert np.array_equal(model.decision_function(X), expected.decision_function(dna.sequence))
    assert [*cli.table("predict m.mercer dna.csv").prediction] == [*expected.predict(dna.sequence)]
    accuracy = json.loads(cli("score m.mercer dna.csv --json"))["accuracy"]
    assert accuracy == expected.score(dna.sequence, dna.label)
    assert "Spectrum(length=6, mismatches=1" in cli("info m.mercer")


@pytest.mark.parametrize("flags", ["", "--model ridge --scoring f1_macro"])
def test_tune_finds_the_length_that_tells_the_classes_apart(cli, dna, flags):
    assert re.search("accuracy 100.00%|f1_macro 1 ", cli(FIT, "--tune --cv 2", flags))
    assert mercer.load("m.mercer").estimator_.kernel.kernel.length >= 6


@pytest.mark.parametrize(
    "flags",
    [
        "--model nu-svc",
        "--model logistic",
        "--model gp",
        "--probability",
        "--landmarks 30",
        "--landmarks 30 --model ridge --cv 2",
        "--model svr --target value",
        "--model gp --task regression --target value",
        "--model quantile --target value",
        "--model ridge --landmarks 30 --target value --tune --cv 2",
    ],
)
def test_every_model_takes_strings(cli, dna, flags):
    is_yes = dna.label == "yes"
    dna.insert(0, "value", is_yes + np.linspace(0, 0.1, 60))
    dna.to_csv("dna.csv", index=False)
    cli(FIT, "--length 8 --text sequence", flags)
    found = cli.table("predict m.mercer dna.csv").iloc[:, 0]
    assert (is_yes == (found > 0.55 if "value" in flags else found == "yes")).mean() > 0.9


@pytest.mark.parametrize(
    ("flags", "kernel"),
    [
        ("subsequence --length 2 --decay 0.7", Subsequence(length=2, decay=0.7)),
        ("weighted-degree --degree 3", WeightedDegree(degree=3)),
    ],
    ids=["subsequence", "weighted-degree"],
)
def test_the_other_kernels_take_their_flags_and_are_tuned(cli, dna, flags, kernel):
    cli("fit dna.csv -o m.mercer --kernel", flags)
    assert mercer.load("m.mercer").estimator_.kernel == kernel.normalized()
    cli("fit dna.csv -o m.mercer --tune --cv 2 --C 10 --kernel", flags.split()[0])
    assert json.loads(cli("score m.mercer dna.csv --json"))["accuracy"] > 0.9


@pytest.mark.parametrize("cells", [ODD, ["007", "7", "07", "70", "", "7.0"]], ids=["odd", "digits"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_cells_stay_the_text_that_they_are(cli, cells, suffix):
    frame = pd.DataFrame({"text": cells, "y": np.arange(len(cells)) ** 2 + 0.5})
    getattr(frame, f"to_{suffix}")(f"t.{suffix}", index=False)
    getattr(frame[["text"]], f"to_{suffix}")(f"alone.{suffix}", index=False)
    cli(f"fit t.{suffix} -o m.mercer --kernel spectrum --length 1 --model ridge")
    model = mercer.load("m.mercer")
    assert model.estimator_.X_fit_.tolist() == cells
    for name in ("t", "alone"):
        found = cli.table(f"predict m.mercer {name}.{suffix}").prediction
        np.testing.assert_allclose(found, model.predict(cells))


def test_a_lone_column_is_not_cut_at_spaces_and_warns_of_blank_lines(cli, dna):
    cli(FIT)
    Path("new.txt").write_text("sequence\n" + "A C G, T\n" * 9 + "\nACGT\n")
    assert "line 11" in cli.warning("predict m.mercer new.txt -o out.csv")
    assert len(pd.read_csv("out.csv")) == 10


def test_the_column_is_found_or_asked_for(cli, dna):
    dna.insert(0, "weight", np.linspace(0, 1, 60))
    dna.to_csv("dna.csv", index=False)
    assert "only 'sequence' is used" in cli.warning(FIT)
    dna.assign(name="gene").to_csv("dna.csv", index=False)
    assert "'sequence', 'name'. Choose it with --text" in cli.error(FIT, "--target label")
    assert "cannot be the target" in cli.error(FIT, "--target label --text label")
    dna[["label", "sequence"]].to_csv("dna.csv", index=False)
    assert "column 'label'" in cli(FIT, "--text sequence")
    dna[["sequence"]].to_csv("dna.csv", index=False)
    assert "no column to learn from" in cli.error(FIT, "--text sequence")
    assert "OneClassSVM" in cli(FIT, "--model one-class")


def test_an_error_names_the_line_or_the_flag(cli, dna):
    cli(FIT, "--alphabet ACGT")
    dna.assign(sequence=dna.sequence.mask(dna.index == 3, "ACNT")).to_csv("dna.csv", index=False)
    for command in (f"{FIT} --alphabet ACGT", "predict m.mercer dna.csv"):
        assert "line 5, column 1 ('sequence'): 'N' is not in" in cli.error(command)
    assert "alphabet" in cli.error(FIT, "--mismatches 1 --tune")
    assert "--gamma has no effect" in cli.warning(FIT, "--gamma 2")
    assert "Remove --length" in cli.error("fit dna.csv -o m.mercer --model auto --length 2")
    dna.assign(sequence="").to_csv("dna.csv", index=False)
    assert "all its strings are empty" in cli.error(FIT)
    Path("dna.csv").write_text("1 1:2\n0 1:3\n")
    assert "has no strings" in cli.error(FIT)


@pytest.mark.parametrize("form", ["strings", "frame", "pipeline"])
def test_a_model_from_python_reads_its_columns(cli, form):
    frame = pd.DataFrame({"text": ODD, "note": "unread", "dose": np.arange(len(ODD)) / 4})
    kernel, X = Spectrum(length=1), frame.text
    if form == "frame":
        kernel, X = kernel.on("text") + RBF().on("dose"), frame
    model = mercer.KernelRidge(kernel=kernel)
    if form == "pipeline":
        model = make_pipeline(mercer.Nystroem(kernel, n_components=5), mercer.KernelRidge())
    mercer.save(model.fit(X, frame.dose), "m.mercer")
    (frame if form == "frame" else frame[["text", "dose"]]).to_csv("t.csv", index=False)
    np.testing.assert_allclose(cli.table("predict m.mercer t.csv").prediction, model.predict(X))


def test_a_model_without_names_warns_if_the_strings_may_be_in_another_column(cli, dna):
    mercer.save(mercer.SVC(kernel=Spectrum()).fit(dna.sequence, dna.label), "m.mercer")
    assert len(cli.table("predict m.mercer dna.csv")) == len(dna)
    dna[["label", "sequence"]].to_csv("dna.csv", index=False)
    assert "reads the strings in 'label'" in cli.warning("predict m.mercer dna.csv")


def test_a_model_of_series_reads_each_row_as_one(cli, rng):
    X, y = pd.DataFrame(rng.normal(size=(12, 5))).add_prefix("t"), rng.normal(size=12)
    model = mercer.KernelRidge(kernel=GlobalAlignment()).fit(X, y)
    mercer.save(model, "m.mercer")
    X.to_csv("t.csv", index=False)
    assert "up to 't4' is a point" in cli.warning("predict m.mercer t.csv -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, model.predict(X))
    for flags, frame in [("", X.assign(y=y)), ("--target y", X.assign(y=y)[["y", *X]])]:
        frame.to_csv("t.csv", index=False)
        found = json.loads(cli("score m.mercer t.csv --json", flags))["r2"]
        assert found == pytest.approx(model.score(X, y))
