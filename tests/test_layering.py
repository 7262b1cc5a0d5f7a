"""Each layer uses only those before it, as ARCHITECTURE.md says."""

import ast
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
PACKAGE = SOURCE / "python" / "mercer"

CPP_LAYERS = [
    *("base", "simd", "linalg", "kernel", "points", "gram", "reductions"),
    *("spatial", "svm", "loops"),
    "bindings",
]
PYTHON_LAYERS = [
    *("_support", "_engine", "kernels", "testing", "_solvers", "_estimators", "_tables"),
    *("_model", "_compress", "inspect", "io", "stats", "_onnx"),
    *("plot", "dask", "_cli", "__init__", "__main__"),
]
# Within `_estimators`, the families build on each other in this order.
ESTIMATOR_LAYERS = [
    *("__init__", "fields", "tasks", "summary", "base"),
    *("linear_weights", "expansion", "links", "classes"),
    *("distances", "features", "centring", "dual_model", "newton", "search", "svm", "kernel_ridge"),
    *("low_rank", "logistic", "gp", "compressed"),
]
EXTENSION = re.compile(r"mercer\._engine\.(native|_core|_cpu|.*\.core$)")
PEER_SOLVERS = re.compile(
    r"sklearn\.(svm|kernel_\w+|metrics\.pairwise|gaussian_process(?!\.kernels))|sklearnex"
)

CPP_FILES = sorted(path for path in (SOURCE / "cpp").rglob("*") if path.is_file())
PYTHON_FILES = sorted(PACKAGE.rglob("*.py"))


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def allowed_for(layer, layers):
    """A name that is not listed comes last, and nothing else may use it."""
    return [*layers[: layers.index(layer)], layer] if layer in layers else [*layers, layer]


@pytest.mark.parametrize("path", CPP_FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_cpp(path):
    text, layer = path.read_text(encoding="utf-8"), path.relative_to(SOURCE / "cpp").parts[0]
    assert layer in CPP_LAYERS
    assert set(re.findall(r'#include "(\w+)/', text)) <= set(allowed_for(layer, CPP_LAYERS))
    assert layer == "bindings" or "pybind11" not in text
    assert layer == "simd" or "Eigen::internal" not in text
    assert "#pragma omp" not in text


@pytest.mark.parametrize("path", PYTHON_FILES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_python(path):
    layer, *inner = path.relative_to(PACKAGE).with_suffix("").parts
    assert layer in PYTHON_LAYERS
    for name in imported_names(path):
        package, *parts = name.split(".")
        assert package != "mercer" or parts[0] in allowed_for(layer, PYTHON_LAYERS), name
        if package == "mercer" and parts[0] == layer == "_estimators":
            assert parts[1] in allowed_for(inner[0], ESTIMATOR_LAYERS), name
        assert layer == "_engine" or not EXTENSION.match(name), name
        assert package not in ("dask", "distributed") or layer == "dask", name
        assert package != "onnx" or layer == "_onnx", name
        assert package != "matplotlib" or layer == "plot", name
        assert not PEER_SOLVERS.match(name)
        assert package != "sklearn" or not any(part.startswith("_") for part in parts), name
