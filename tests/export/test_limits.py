"""Batches of any size, bad input, and models that are too large."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import kernels as theirs
from sklearn.pipeline import make_pipeline

import mercer as m
from mercer._onnx import graph
from onnx_runs import assert_same, check_export, run, session_of
from saved_models import TARGETS, VALUES, X

_MEASURE = """
import re, sys, numpy, onnxruntime
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
session = onnxruntime.InferenceSession(sys.argv[1])
X = numpy.random.default_rng(0).normal(size=(20_000, 8))
before = peak()
session.run(None, {"X": X})
print(peak() - before)
"""


def test_batches_around_the_size_of_a_chunk(rng):
    rows = rng.normal(size=(2000, 5))
    model = m.KernelRidge(kernel=m.kernels.Laplacian()).fit(rows, rows[:, 0])
    session, expected = session_of(m.to_onnx(model)), model.predict(rows[:200])
    for count in (0, 1, 2, 12, 13, 14, 64, 65, 66, 131, 200):
        assert_same(run(session, rows[:count]), {"prediction": expected[:count]}, 1e-12)


@pytest.mark.linux("it reads /proc")
def test_memory_does_not_grow_with_the_batch(rng, tmp_path):
    rows = rng.normal(size=(2000, 8))
    model = m.KernelRidge(kernel=m.kernels.Matern(nu=0.5)).fit(rows, rows[:, 0])
    onnx.save(m.to_onnx(model), path := tmp_path / "model.onnx")
    growth = int(subprocess.check_output([sys.executable, "-c", _MEASURE, path], timeout=120))
    assert growth < 8 * 20_000 * 2000 / 10


@pytest.mark.parametrize(
    ("kernel", "cell", "message"),
    [
        ("rbf", np.nan, "NaN or infinity"),
        ("rbf", -np.inf, "NaN or infinity"),
        ("chi2", -1, "no negative values"),
        ("poly", 1e200, "overflows"),
    ],
)
def test_a_run_fails_where_predict_does(kernel, cell, message):
    model, rows = m.SVC(kernel=kernel).fit(np.abs(X), TARGETS["labels"]), np.abs(X)
    rows[-1, 1] = cell
    with pytest.raises(Exception, match=message):
        run(session_of(m.to_onnx(model, outputs="label")), rows)


def test_a_factor_that_does_not_fit_is_left_out(monkeypatch):
    model = m.GPRegressor(optimize=False).fit(X, VALUES)
    monkeypatch.setattr(graph, "MAX_BYTES", 20_000)
    with pytest.warns(UserWarning, match="is left out. With the Cholesky factor of 36 rows"):
        exported = m.to_onnx(model)
    assert_same(run(session_of(exported), X), {"prediction": model.predict(X)})
    with pytest.raises(ValueError, match="an ONNX file holds"):
        m.to_onnx(model, outputs="std")
    monkeypatch.setattr(graph, "MAX_BYTES", 800)
    with pytest.raises(ValueError, match=r"mercer\.compress"):
        m.to_onnx(model)


def test_noise_that_differs_by_row_leaves_out_the_interval():
    model = m.GPRegressor(alpha=np.linspace(0.1, 1, len(X)), optimize=False).fit(X, VALUES)
    with pytest.warns(UserWarning, match="'interval' is left out. The model's noise differs"):
        assert [each.name for each in m.to_onnx(model).graph.output] == ["prediction", "std"]


def test_a_process_with_scikit_learns_kernel():
    check_export(
        m.GPRegressor(theirs.RBF() + theirs.WhiteKernel(), optimize=False).fit(X, VALUES), X
    )


def test_models_without_centres_or_columns():
    check_export(m.SVR(epsilon=100).fit(X, VALUES), X)
    check_export(m.AutoRegressor(max_time=1e-9).fit(0 * X, VALUES), X)
    check_export(m.KernelPCA().fit(0 * X), X)


def test_wrong_arguments():
    model = m.SVC().fit(X, TARGETS["two"])
    with pytest.raises(ValueError, match="no output 'probabilities'; it has 'label', 'decision'"):
        m.to_onnx(model, outputs=["label", "probabilities"])
    with pytest.raises(ValueError, match="at least one output"):
        m.to_onnx(model, outputs=[])
    with pytest.raises(ValueError, match="level"):
        m.to_onnx(model, level=90)
    with pytest.warns(UserWarning, match="the graph has no interval"):
        m.to_onnx(model, level=0.8)
    with pytest.raises(TypeError, match="must be a fitted model"):
        m.to_onnx("model.mercer")
    for unfitted in (m.SVC(), m.GPRegressor(), m.Nystroem(), make_pipeline(m.SVC())):
        with pytest.raises(NotFittedError):
            m.to_onnx(unfitted)


def test_the_same_model_gives_the_same_bytes():
    model = m.SVC(probability=True).fit(X, TARGETS["labels"])
    assert m.to_onnx(model).SerializeToString() == m.to_onnx(model).SerializeToString()


def test_onnx_is_optional():
    script = "import sys; sys.modules['onnx'] = None; import mercer; mercer.to_onnx(mercer.SVC())"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert b"ImportError: Export needs the package onnx" in result.stderr
