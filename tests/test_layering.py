"""Each layer uses only those before it, as ARCHITECTURE.md says."""

import ast
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
PACKAGE = SOURCE / "python" / "mercer"

CPP_LAYERS = ["base", "simd", "linalg", "kernel", "gram", "solvers", "bindings"]
PYTHON_LAYERS = [
    *("_cpu", "_core", "_native", "_parameters", "_cgroups", "_memory", "_runtimes", "_threads"),
    *("_progress", "_info", "_files", "_arrays", "_linalg", "_scales"),
    *("_objects", "_columns", "_programs", "_sources", "kernels", "_gram", "testing"),
    *("_expansion", "_solvers", "_base", "_features", "_estimators"),
    *("_tables", "io", "plot", "dask", "_cli", "__init__", "__main__"),
]
PEER_SOLVERS = re.compile(
    r"sklearn\.(svm|kernel_\w+|metrics\.pairwise|gaussian_process(?!\.kernels))|sklearnex"
)

CPP_FILES = sorted((SOURCE / "cpp").glob("*/*"))
PYTHON_FILES = sorted(PACKAGE.rglob("*.py"))


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", CPP_FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_cpp(path):
    text, layer = path.read_text(encoding="utf-8"), path.parent.name
    allowed = CPP_LAYERS[: CPP_LAYERS.index(layer) + 1]
    assert set(re.findall(r'#include "(\w+)/', text)) <= set(allowed)
    assert layer == "bindings" or "pybind11" not in text
    assert layer == "simd" or "Eigen::internal" not in text
    assert "#pragma omp" not in text


@pytest.mark.parametrize("path", PYTHON_FILES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_python(path):
    layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    allowed = PYTHON_LAYERS[: PYTHON_LAYERS.index(layer) + 1]
    for name in imported_names(path):
        package, *parts = name.split(".")
        assert package != "mercer" or parts[0] in allowed, name
        assert package not in ("dask", "distributed") or layer == "dask", name
        assert package != "matplotlib" or layer == "plot", name
        assert not PEER_SOLVERS.match(name)
        assert package != "sklearn" or not any(part.startswith("_") for part in parts), name
