from pathlib import Path

import numpy as np
import onnx
import pytest

import mercer
from onnx_runs import run, session_of
from saved_models import TARGETS, X, table


def exported(rows):
    return run(session_of(onnx.load("model.onnx")), rows)


def test_a_classifier_gives_what_predict_writes(cli):
    table(X).assign(y=TARGETS["labels"]).to_csv("train.csv", index=False)
    cli("fit train.csv -o model --probability")
    report = cli("export model -o model.onnx")
    assert "colour: string [rows]" in report
    assert "probabilities: double [rows, 3]" in report
    written, found = cli.table("predict model train.csv --proba"), exported(table(X))
    assert found["label"].tolist() == written["prediction"].tolist()
    np.testing.assert_allclose(found["probabilities"], written.iloc[:, 1:], atol=1e-9)


@pytest.mark.parametrize("model", ["gp", "quantile --quantile 0.1,0.9"])
def test_an_interval_is_in_the_units_of_the_target(cli, model):
    table(X).assign(y=1000 + 50 * TARGETS["values"] + 9 * np.sin(np.arange(len(X)))).to_csv(
        "train.csv", index=False
    )
    cli(f"fit train.csv -o model --model {model}")
    cli("export model -o model.onnx --only interval --interval 0.8")
    written, found = cli.table("predict model train.csv --interval 0.8"), exported(table(X))
    assert list(found) == ["interval"]
    np.testing.assert_allclose(found["interval"], written[["lower", "upper"]], 1e-8)


def test_a_libsvm_model(cli):
    model = mercer.SVC().fit(X, TARGETS["two"])
    mercer.io.write_libsvm_model(model, "model")
    cli("export model -o model.onnx")
    assert exported(X)["label"].tolist() == model.predict(X).tolist()


def test_a_refusal_keeps_the_old_file(cli):
    mercer.save(mercer.SVC(kernel="precomputed").fit(X @ X.T, TARGETS["two"]), "stored")
    mercer.save(mercer.SVC().fit(X, TARGETS["two"]), "model")
    Path("model.onnx").write_text("old")
    assert "does not know its kernel" in cli.error("export stored -o model.onnx")
    assert "it has 'label', 'decision'" in cli.error("export model -o model.onnx --only label,std")
    assert "would overwrite an input" in cli.error("export model -o model")
    assert Path("model.onnx").read_text() == "old"
    assert "--interval" in cli.warning("export model -o model.onnx --interval 0.8")


@pytest.mark.parametrize("command", ["export model", "compress model people.csv"])
def test_a_model_does_not_go_to_standard_output(cli, people, command):
    cli("fit people.csv -o model")
    assert "Give -o a file name" in cli.error(command, "-o -")
