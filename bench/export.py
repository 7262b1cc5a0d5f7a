"""Exported models in ONNX Runtime, beside `predict`: their agreement, speed and memory."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from sklearn.base import clone, is_classifier

import mercer
from bench.measure import ONCE, Stopwatch, in_own_process, in_turns
from bench.table import Table
from mercer import kernels

_FEATURES, _TOLERANCE = 20, 1e-6
_SMALL = {"random_state": 0, "n_components": 20, "n_clusters": 3, "Cs": [1], "gammas": 1}
METHODS = {
    "label": "predict",
    "prediction": "predict",
    "probabilities": "predict_proba",
    "decision": "decision_function",
    "interval": "predict_interval",
    "features": "transform",
    "distances": "transform",
}

# By name: the model, its training rows, and the output that is timed.
_TIMED: dict[str, tuple[Any, int, str]] = {
    "RBF, 200 centres": (mercer.KernelRidge(kernel="rbf"), 200, "prediction"),
    "RBF, 5,000 centres": (mercer.KernelRidge(kernel="rbf"), 5000, "prediction"),
    "Matérn 1/2, 2,000 centres": (
        mercer.KernelRidge(kernel=kernels.Matern(nu=0.5, length_scale=5)),
        *(2000, "prediction"),
    ),
    "Laplacian, 2,000 centres": (mercer.KernelRidge(kernel="laplacian"), 2000, "prediction"),
    "SVC, probabilities of 5 classes": (mercer.SVC(probability=True), 2000, "probabilities"),
    "GPRegressor, intervals, 1,000 rows": (mercer.GPRegressor(optimize=False), 1000, "interval"),
    "AutoRegressor, 1,000 rows": (mercer.AutoRegressor(random_state=0), 1000, "prediction"),
}


def _data(model: Any, rows: int, features: int, seed: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 3, (rows, features))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * rng.normal(size=rows)
    return X, np.digitize(y, [0.5, 1.5, 2.5, 4]) if is_classifier(model) else y


def _session(model: Any, threads: int, outputs: str | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    content = mercer.to_onnx(model, outputs=outputs).SerializeToString()
    return onnxruntime.InferenceSession(content, options)


def _time(name: str, rows: int, stopwatch: Stopwatch) -> tuple[Any, ...]:
    model, size, output = _TIMED[name]
    model = clone(model).set_params(n_jobs=1).fit(*_data(model, size, _FEATURES, 0))
    session, method = _session(model, 1, output), getattr(model, METHODS[output])
    X = _data(model, rows, _FEATURES, 1)[0]
    found, exported = stopwatch(lambda: session.run(None, {"X": X})[0])
    expected, own = stopwatch(lambda: method(X))
    [one_row] = in_turns([lambda: session.run(None, {"X": X[:1]})], 0.1)
    rates = rows / exported.seconds, rows / own.seconds, exported.seconds / own.seconds
    return *rates, 1e6 * one_row, exported.megabytes, _difference(found, expected)


def _memory(rows: int) -> tuple[Any, ...]:
    model = mercer.KernelRidge(kernel="rbf")
    session = _session(model.fit(*_data(model, 1000, _FEATURES, 0)), 1)
    X = _data(model, rows, _FEATURES, 1)[0]
    _, cost = ONCE(lambda: session.run(None, {"X": X}))
    return rows, X.nbytes / 1e6, cost.megabytes, cost.seconds


def _difference(found: Any, expected: Any) -> float:
    return float(np.abs(found - expected).max(initial=0) / (np.abs(expected).max(initial=0) or 1))


def _models() -> Iterator[Any]:
    """Yield each estimator as it is by default, and with each kernel of vectors."""
    kinds = map(vars(kernels).__getitem__, kernels.__all__)
    leaves = [kind() for kind in kinds if hasattr(kind, "_leaf") and kind._row_kind == "vectors"]
    for kind in (getattr(mercer, name) for name in mercer.__all__):
        if not (hasattr(kind, "predict") or hasattr(kind, "transform")):
            continue
        known = kind().get_params()
        model = kind(**{name: value for name, value in _SMALL.items() if name in known})
        yield model
        for kernel in leaves if "kernel" in known else []:
            yield clone(model).set_params(kernel=kernel)
        for kernel in leaves if "features" in known else []:
            features = mercer.Nystroem(kernel, n_components=20, random_state=0)
            yield clone(model).set_params(features=features)


class _Agreement(NamedTuple):
    model: str
    error: float
    rounding: float
    labels: int  # how many differ


def _agreement(offset: float, step: int) -> list[_Agreement]:
    """Return the errors of each model that can be fitted, and the rounding of its own answers."""
    warnings.simplefilter("ignore")
    results = []
    for model in list(_models())[::step]:
        X, y = _data(model, 80, 5, 0)
        new = np.vstack([X[:20], _data(model, 40, 5, 1)[0]]) + offset
        nudged = np.nextafter(new, np.resize([0, np.inf], new.shape[1]))  # It turns each row too.
        try:
            model.fit(X + offset, y)
        except ValueError:  # The estimator does not take this kernel, or it overflows.
            continue
        session, error, rounding, labels = _session(model, 1), 0.0, 0.0, 0
        for output, found in zip(session.get_outputs(), session.run(None, {"X": new}), strict=True):
            if (method := getattr(model, METHODS.get(output.name, "none"), None)) is None:
                continue
            if output.name == "label":
                labels = int((found != method(new)).sum())
            else:
                error = max(error, _difference(found, method(new)))
                rounding = max(rounding, _difference(method(nudged), method(new)))
        results.append(_Agreement(" ".join(repr(model).split()), error, rounding, labels))
    return results


def measure_export(
    stopwatch: Stopwatch, rows: int = 10_000, large: int = 1_000_000
) -> Iterator[Table]:
    table = Table(
        f"ONNX Runtime beside mercer, on one thread, for {rows:,} rows of {_FEATURES} features",
        *("Model:<36", "ONNX rows/s", "mercer rows/s", "Time ÷ mercer's"),
        *("One row µs", "MB:.0f", "Difference:.0e"),
    )
    for name in _TIMED:
        table.add(name, *in_own_process(_time, name, rows, stopwatch))
    yield table
    table = Table(
        "ONNX Runtime's memory beyond its input, with 1,000 centres",
        *("Rows", "Input MB", "MB:.0f", "Seconds"),
    )
    table.add(*in_own_process(_memory, large))
    yield table


def check_export(step: int = 1) -> Iterator[Table]:
    """Compare the answers of every `step`-th model."""
    found = {offset: in_own_process(_agreement, offset, step) for offset in (0, 1e6)}
    table = Table(
        "Each estimator with each kernel, in ONNX Runtime and in mercer",
        *("Offset", "Models", "Within 1e-6", "Same labels", "Median difference:.0e"),
    )
    for offset, results in found.items():
        errors, same = np.array([x.error for x in results]), sum(not x.labels for x in results)
        table.add(offset, len(errors), int((errors <= _TOLERANCE).sum()), same, np.median(errors))
    yield table
    table = Table(
        "The others, and how far the last bit of the input moves mercer's own answer",
        *("Offset", "Model:<100", "Difference:.0e", "Last bit:.0e", "Other labels"),
    )
    for offset, results in found.items():
        for each in (x for x in results if x.error > _TOLERANCE or x.labels):
            table.add(offset, *each)
    yield table
