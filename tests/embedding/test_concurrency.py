"""Threads, forks and worker processes give the answers of one thread."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV

import mercer
from samples import blobs, output_of
from saved_models import OWN_CASES, all_answers, answers, fitted

TESTS = str(Path(__file__).parents[1])


@pytest.mark.parametrize("name", OWN_CASES)
def test_threads_share_a_model_from_its_first_use(name):
    expected, model = answers(fitted(name), name), fitted(name)
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(answers, [model] * 24, [name] * 24):
            np.testing.assert_equal(found, expected)


def test_threads_fit_separate_models():
    expected = all_answers()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: all_answers(), range(4)):
            np.testing.assert_equal(found, expected)


def test_threads_whose_fits_have_threads_of_their_own():
    def fit(seed):
        X, y = blobs(3000, classes=2 + seed % 2, features=8, distance=1, seed=seed)
        return mercer.SVC().fit(X, y).decision_function(X)

    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_equal(list(pool.map(fit, range(6))), list(map(fit, range(6))))


@pytest.mark.posix("it forks")
def test_children_forked_while_other_threads_work():
    statuses = output_of(f"""
        import os, signal, sys, threading, warnings, numpy as np, mercer
        sys.path.insert(0, {TESTS!r})
        from samples import blobs
        from saved_models import all_answers
        warnings.simplefilter("ignore", DeprecationWarning)
        X, y = blobs(3000, features=8, distance=1)
        model, expected = mercer.SVC(n_jobs=2).fit(X, y), all_answers()
        values, done = model.decision_function(X), threading.Event()
        def work():
            while not done.is_set():
                model.predict(X[:200])
        (thread := threading.Thread(target=work)).start()
        for turn in range(12):
            mercer.SVC().fit(X, y)
            if (child := os.fork()) == 0:
                signal.alarm(120)
                assert np.array_equal(model.decision_function(X), values)
                assert np.array_equal(mercer.SVC().fit(X, y).decision_function(X), values)
                if turn == 0:
                    np.testing.assert_equal(all_answers(), expected)
                os._exit(0)
            print(os.waitpid(child, 0)[1], end="", flush=True)
        done.set()
    """)
    assert statuses == "0" * 12


def test_a_spawned_process():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        np.testing.assert_equal(pool.apply(all_answers), all_answers())


def test_loky_workers_keep_to_their_share_of_the_cores():
    X, y = blobs(600, distance=1)
    scoring = {"accuracy": "accuracy", "threads": lambda *_: mercer.build_info()["threads"]}
    results = [
        GridSearchCV(mercer.SVC(), {"C": [0.1, 1]}, scoring=scoring, refit=False, n_jobs=jobs)
        .fit(X, y)
        .cv_results_
        for jobs in (1, 2)
    ]
    [found] = Parallel(2)([delayed(all_answers)()])
    get_reusable_executor().shutdown()
    np.testing.assert_equal(found, all_answers())
    assert np.array_equal(*(each["mean_test_accuracy"] for each in results))
    assert results[1]["mean_test_threads"].max() <= max(cpu_count() // 2, 1)


@pytest.mark.parametrize("peer", ["sklearn", "sklearnex"])
@pytest.mark.parametrize("order", ["mercer, {0}.svm", "{0}.svm, mercer"])
def test_either_order_of_imports(order, peer):
    if not find_spec(peer):
        pytest.skip(f"{peer} is not installed")
    agreement = output_of(f"""
        import {order.format(peer)}, numpy as np
        X = np.random.default_rng(0).normal(size=(2000, 8))
        models = [each.SVC() for each in (mercer, {peer}.svm, mercer)]
        labels = [model.fit(X, X[:, 0] > 0).predict(X) for model in models]
        print(np.mean(np.equal(labels[1], labels)))
    """)
    assert float(agreement) > 0.999


def test_importing_starts_no_thread_and_changes_no_setting():
    changed = output_of("""
        import logging, multiprocessing, os, signal, sys, threading, warnings
        import numpy as np, scipy.optimize, sklearn.metrics, sklearn.model_selection, threadpoolctl
        def settings():
            tasks = os.listdir("/proc/self/task") if sys.platform == "linux" else ()
            pools = threadpoolctl.threadpool_info()
            return {each["filepath"]: each["num_threads"] for each in pools} | {
                "threads": (threading.active_count(), len(tasks)),
                "environment": dict(os.environ),
                "warnings": list(warnings.filters),
                "signals": [signal.getsignal(each) for each in signal.valid_signals()],
                "numpy": (np.geterr(), np.get_printoptions(), np.random.get_state()[1].tolist()),
                "subnormals": (np.float64(1e-308) / 16).hex(),
                "scikit-learn": sklearn.get_config(),
                "python": (sys.getrecursionlimit(), sys.excepthook, list(logging.root.handlers)),
                "start method": multiprocessing.get_start_method(allow_none=True),
                "extras": {"dask", "matplotlib"} & set(sys.modules),
            }
        before = settings()
        import mercer
        after = settings()
        print([key for key in before if before[key] != after[key]])
    """)
    assert changed == "[]"
