"""Run an exported model in ONNX Runtime, and compare it with the model's own methods."""

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

import mercer

onnxruntime = pytest.importorskip("onnxruntime")
METHODS = pytest.importorskip("bench.export").METHODS


def session_of(exported):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def seconds(column):
    """Convert dates, times or durations as docs/onnx.md says."""
    if column.dtype.kind == "O" and ":" in column.iloc[0]:
        column = pd.to_timedelta(column + ":00")
    elif column.dtype.kind == "O":
        column = pd.to_datetime(column, dayfirst=True)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz="UTC" if column.dt.tz else None)
    return column.dt.as_unit("us").dt.total_seconds() if column.dtype.kind == "m" else column


def feed(session, X):
    inputs = session.get_inputs()
    if len(inputs[0].shape) == 2:
        return {"X": np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)}
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    columns = {}
    for each in inputs:
        column = frame[each.name if each.name in frame else each.name[:-1]]
        if each.type == "tensor(string)":
            columns[each.name] = np.array(["" if pd.isna(x) else str(x) for x in column], object)
        else:
            column = column if isinstance(X, pd.DataFrame) else column.astype(float)
            columns[each.name] = seconds(column).to_numpy(np.float64)
    return columns


def run(session, X):
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed(session, X)), strict=True))


def expected_outputs(model, X):
    """Return all that the model can say, by the names of the outputs."""
    if isinstance(model, Pipeline):
        return expected_outputs(model[-1], model[:-1].transform(X))
    absent = {"label" if is_regressor(model) else "prediction"}
    absent.add("features" if hasattr(model, "predict") else "distances")
    if not {0.05, 0.95} <= {*getattr(model, "quantiles_", [0.05, 0.95])}:
        absent.add("interval")
    found = {
        name: getattr(model, method)(X)
        for name, method in METHODS.items()
        if name not in absent and hasattr(model, method)
    }
    if isinstance(model, mercer.GPRegressor):
        found["std"] = model.predict(X, return_std=True)[1]
    return {name: x.toarray() if sparse.issparse(x) else x for name, x in found.items()}


def assert_same(found, expected, tolerance=1e-6):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name].shape == values.shape, name
        if name == "label":
            assert found[name].tolist() == values.tolist()
        else:
            limit = tolerance * np.abs(values).max(initial=0)
            np.testing.assert_allclose(found[name], values, 0, limit, False, err_msg=name)


def check_export(model, X, tolerance=1e-6):
    """Assert that the graph is valid and gives every answer of the model. Return its session."""
    exported = mercer.to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    session = session_of(exported)
    assert_same(run(session, X), expected_outputs(model, X), tolerance)
    return session
