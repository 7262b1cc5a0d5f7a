"""Each use loads only what it needs, and what is loaded late behaves as if it had been there."""

import ast
import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import mercer
from samples import blobs, output_of
from saved_models import FIXTURES

TESTS = str(Path(__file__).parent)
NOT_FOR_AN_SVM = (
    *("mercer._onnx", "mercer.stats", "mercer.inspect", "mercer._compress", "mercer._tables"),
    *("mercer.io._reader", "mercer.io._sklearn_steps", "mercer._estimators.gp", "mercer._cli"),
    *("sklearn.linear_model", "sklearn.compose", "matplotlib", "dask", "onnx"),
)


@pytest.mark.parametrize("package", [mercer, mercer.io], ids=["mercer", "io"])
def test_python_finds_what_type_checkers_find(package):
    tree = ast.parse(Path(package.__file__).read_text(encoding="utf-8"))
    typed = next(node for node in tree.body if isinstance(node, ast.If)).body
    homes = {name.name: line.module for line in typed for name in line.names}
    assert homes.keys() - {"dask", "plot"} == set(package.__all__) <= set(dir(package))
    for name in package.__all__:
        assert package.__getattr__(name) is getattr(import_module(homes[name]), name)
    with pytest.raises(AttributeError, match=f"'{package.__name__}' has no attribute 'SVM'"):
        _ = package.SVM


def test_an_svm_is_fitted_pickled_and_saved_without_the_rest():
    loaded = output_of("""
        import io, pickle, sys
        import mercer
        assert "mercer._estimators.svm" not in sys.modules
        assert {"SVC", "stats"} <= set(dir(mercer))
        model = mercer.SVC(kernel=mercer.kernels.RBF()).fit([[0], [1]], ["a", "b"])
        mercer.save(pickle.loads(pickle.dumps(model)), file := io.BytesIO())
        file.seek(0)
        assert mercer.load(file).predict([[1]]) == "b"
        print(*sys.modules)
    """).split()
    assert not [name for name in loaded if name.startswith(NOT_FOR_AN_SVM)]


@pytest.mark.parametrize("arguments", ["--help", "--version", "fit --help", "fit --scale wrong"])
@pytest.mark.parametrize("way", ["module", "script"])
def test_the_command_explains_itself_without_numpy(way, arguments, tmp_path):
    (tmp_path / "mercer").write_text("from mercer._cli import main\nmain()", encoding="utf-8")
    program = ["-m", "mercer"] if way == "module" else [str(tmp_path / "mercer")]
    command = [sys.executable, "-X", "importtime", *program, *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == (2 if "wrong" in arguments else 0)
    assert "mercer._cli.arguments" in result.stderr
    assert "numpy" not in result.stderr


def test_a_limit_on_threads_holds_for_a_first_use():
    threads = output_of("""
        import mercer, threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            print(mercer.build_info()["threads"])
    """)
    assert threads == "1"


def test_old_pickles_open_in_a_process_that_has_imported_nothing():
    count = output_of(f"""
        import pathlib, pickle, sys
        sys.path.insert(0, {TESTS!r})
        assert pickle.loads(b"cmercer._base\\nDerived\\n.").__name__ == "Derived"
        paths = sorted(pathlib.Path({str(FIXTURES)!r}).rglob("*.pickle"), reverse=True)
        print(sum(bool(pickle.loads(path.read_bytes())) for path in paths))
    """)
    assert int(count) == len(list(FIXTURES.rglob("*.pickle"))) > 10


def test_threads_may_all_be_first():
    pickled = pickle.dumps(mercer.SVC().fit(*blobs(20)))
    output_of(f"""
        import io, pickle, sys, threading
        from concurrent.futures import ThreadPoolExecutor
        import mercer
        sys.setswitchinterval(1e-5)
        names = [*mercer.__all__, None]
        start = threading.Barrier(len(names))
        def use(name):
            start.wait()
            if name is None:
                mercer.save(pickle.loads({pickled!r}), io.BytesIO())
            elif hasattr(kind := getattr(mercer, name), "fit"):
                pickle.loads(pickle.dumps(kind()))
        with ThreadPoolExecutor(len(names)) as pool:
            list(pool.map(use, names))
        from mercer import *
        assert io.read_table and stats.mmd_test
    """)


@pytest.mark.posix("it forks")
def test_a_child_does_not_wait_for_its_parents_other_threads():
    status = output_of("""
        import os, signal, threading
        import mercer
        from mercer._support import imports
        thread = threading.Thread(target=imports._lock.acquire)  # as in the middle of an import
        thread.start()
        thread.join()
        if os.fork() == 0:
            signal.alarm(200)
            os._exit(int(mercer.SVC().fit([[0], [1]], [0, 7]).predict([[1]])[0]))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert status == "7"
