"""On real worker processes."""

import gc
import os
import time
import warnings
from pathlib import Path
from unittest.mock import Mock

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, KilledWorker, LocalCluster, get_task_stream, wait
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_info

import mercer.dask
from mercer import SVC, SVCCV, SVRCV, KernelRidgeCV, LowRankRidge, LowRankSVC, Nystroem
from mercer._engine.threads import thread_count
from mercer._estimators.search import cluster
from mercer.kernels import RBF, Custom, NeuralTangent, Warp
from samples import blobs, rbf_block, wave

UNEVEN = (1, 0, 700, 13, 0, 1286, 1000)


def landmarks(count=60, **options):
    return Nystroem(gamma="scale", n_components=count, random_state=0, **options)


def chunked(values, rows):
    return da.from_array(values, chunks=(rows, *values.shape[1:]))


def difference(ours, local, X):
    method = "decision_function" if hasattr(local, "classes_") else "predict"
    return np.abs(getattr(ours, method)(X) - getattr(local, method)(X)).max()


@pytest.mark.parametrize("chunks", [3000, 170, UNEVEN], ids=["one", "many", "uneven"])
@pytest.mark.parametrize("standardize", [False, True])
def test_ridge_is_the_local_model(client, chunks, standardize):
    X, y = wave(3000, features=8)
    y += 1000
    model = LowRankRidge(landmarks(300), alpha=1e-3, standardize=standardize)
    local = clone(model).fit(X, y)
    assert mercer.dask.fit(model, chunked(X, chunks), chunked(y, 900)) is model
    assert np.array_equal(model.features_.component_indices_, local.features_.component_indices_)
    assert difference(model, local, X) < 1e-6 * y.std()


@pytest.mark.parametrize(("classes", "chunks"), [(2, UNEVEN), (3, 1000)])
def test_the_classifier_is_the_local_model_on_rows_sorted_by_class(client, classes, chunks):
    X, y = blobs(3000, classes, features=4)
    order = np.argsort(y)
    X, y = X[order], np.array(["a", "bb", "ccc"])[y[order]]
    model = LowRankSVC(landmarks(), C=10)
    local = clone(model).fit(X, y)
    mercer.dask.fit(model, chunked(X, chunks), chunked(y, chunks))
    assert difference(model, local, X) < 1e-5
    assert model.objective_ == pytest.approx(local.objective_, rel=1e-9)
    assert np.array_equal(mercer.dask.predict(model, chunked(X, 800)).compute(), local.predict(X))


def test_filtered_and_shuffled_parquet(client, tmp_path):
    X, y = wave(2000)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, w=np.arange(2000) % 3, key=range(2000))
    dd.from_pandas(table, npartitions=6).to_parquet(tmp_path)
    frame, table = dd.read_parquet(tmp_path), table[table.key >= 700]
    frame = frame[frame.key >= 700].shuffle("key")
    features = Nystroem(gamma="scale", landmarks=table[list("abc")][:40])
    local = LowRankRidge(features).fit(table[list("abc")], table.y, table.w)
    model = mercer.dask.fit(LowRankRidge(features), frame[list("abc")], frame.y, frame.w)
    assert list(model.feature_names_in_) == list("abc")
    assert difference(model, local, table[list("abc")]) < 1e-6 * y.std()


@pytest.mark.parametrize("method", ["disk", "p2p"])
@pytest.mark.parametrize("step", ["shuffle", "merge"])
def test_it_refuses_columns_that_are_shuffled_apart(request, method, step):
    if method == "p2p":
        request.getfixturevalue("client")
    X, y = wave(200)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, key=np.arange(200) % 7)
    frame, keys = dd.from_pandas(table, 3), dd.from_pandas(pd.DataFrame({"key": range(7)}), 3)
    if step == "shuffle":
        frame = frame.shuffle("key", shuffle_method=method)
    else:
        frame = frame.merge(keys, on="key", shuffle_method=method, broadcast=False)
    model = LowRankRidge(Nystroem(landmarks=X[:20]))
    with pytest.raises(ValueError, match="X and y do not come from the same shuffle"):
        mercer.dask.fit(model, frame[list("abc")].values, frame.y.values)
    assert not hasattr(model, "features_")
    frame = frame.persist()
    mercer.dask.fit(model, frame[list("abc")].values, frame.y.values)
    assert difference(model, clone(model).fit(X, y), X) < 1e-6 * y.std()


@pytest.mark.parametrize("form", ["array", "frame"])
def test_persisted_rows_that_only_the_graph_refers_to(client, form):
    X, y = wave(300)
    rows = X if form == "array" else pd.DataFrame(X, columns=list("abc"))

    def persisted():
        lazy = (chunked(X, 70) if form == "array" else dd.from_pandas(rows, 4)).persist()
        wait(lazy)
        return lazy

    local = LowRankRidge(landmarks(20)).fit(rows, y)
    for prepare in (lambda lazy: lazy, lambda lazy: dask.optimize(lazy)[0]):
        lazy = prepare(mercer.dask.predict(local, persisted()))
        gc.collect()
        client.run(os.getpid)  # lets the scheduler hear of any chunks that were released
        np.testing.assert_allclose(lazy.compute(), local.predict(rows), atol=1e-10)
    assert difference(mercer.dask.fit(clone(local), persisted(), y), local, rows) < 1e-6 * y.std()


@pytest.mark.parametrize("kind", [LowRankRidge, LowRankSVC])
@pytest.mark.parametrize("form", ["array", "split array", "frame"])
def test_persisted_rows_that_were_optimised(client, kind, form):
    X, y = blobs(300, features=2)
    lazy = da.from_array(X, (70, 1 if form == "split array" else 2))
    if form == "frame":
        X, lazy = pd.DataFrame(X, columns=["a", "b"]), dd.from_dask_array(lazy, ["a", "b"])
    persisted = lazy.persist(), chunked(y, 110).persist()
    [rows], [targets] = map(dask.optimize, persisted)
    local = kind(landmarks(10)).fit(X, y)
    assert difference(mercer.dask.fit(clone(local), rows, targets), local, X) < 1e-5
    np.testing.assert_allclose(mercer.dask.predict(local, rows).compute(), local.predict(X))


@pytest.mark.parametrize("kind", [LowRankRidge, LowRankSVC])
def test_a_nan_gives_the_usual_error_and_leaves_the_model(client, kind):
    X, y = blobs(600)
    model = kind(landmarks(10)).fit(X, y)
    before, spoilt = dict(vars(model)), X.copy()
    spoilt[444, 1] = np.nan
    with pytest.raises(ValueError, match="Input X contains NaN") as caught:
        mercer.dask.fit(model, chunked(spoilt, 100), y)
    assert "starts at row 400" in caught.value.__notes__[0]
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_what_tasks_return_does_not_grow_with_their_rows(client):
    def largest_result(rows):
        X = da.random.default_rng(0).normal(size=(4 * rows, 3), chunks=(rows, 3))
        with get_task_stream(client) as stream:
            mercer.dask.fit(LowRankSVC(landmarks(20), tol=1e-2), X, X[:, 0] > X[:, 1] ** 2)
        return max(each["nbytes"] for each in stream.data if "mercer-" in str(each["key"]))

    assert largest_result(50_000) < 1.1 * largest_result(500)


def limits():
    return sorted(each["num_threads"] for each in threadpool_info())


def one_threaded_rbf(A, B):
    if len(A) == 321:  # a whole chunk, which only a task sees
        assert (thread_count(2), thread_count(None), set(limits())) == (1, 1, {1})
    return rbf_block(A, B)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_tasks_take_one_thread_and_restore_the_limits(request, on_cluster):
    X, y = wave(4 * 321)
    client = request.getfixturevalue("client") if on_cluster else None
    features = Nystroem(Custom(one_threaded_rbf), n_components=5, n_jobs=2)
    before = limits()
    model = mercer.dask.fit(LowRankRidge(features, n_jobs=2), chunked(X, 321), y)
    mercer.dask.predict(model, chunked(X, 321)).compute()
    assert (model.n_jobs, model.features_.n_jobs, limits()) == (2, 2, before)
    if client:
        assert all(min(each) == min(2, os.cpu_count()) for each in client.run(limits).values())


def searched(search, X, y, weights=None):
    with warnings.catch_warnings(record=True, action="always") as caught:
        search = clone(search).fit(X, y, weights)
    return search, {(each.category, str(each.message)) for each in caught}


def process_number(model, X, y):
    warnings.warn("from the scorer", RuntimeWarning, stacklevel=1)
    if model.C == 1:
        raise ValueError("no score")
    return os.getpid()


@pytest.mark.parametrize(
    ("search", "features"),
    [
        (SVCCV(Cs=3, gammas=3, cv=3), 4),
        (SVCCV(Cs=2, gammas=2, cv=3, class_weight="balanced", scoring="f1_macro"), 200),
        (SVCCV(kernel="linear", Cs=2, cv=3, max_iter=5), 4),
        (SVRCV(kernel=RBF(), Cs=2, gammas=[0.1, 1], epsilons=2, cv=3), 4),
        (KernelRidgeCV([1e-20, 0.1, 1], gammas=3), 4),
    ],
    ids=["by fold", "shared cache", "stopped", "SVR", "ridge"],
)
def test_a_spread_search_is_the_local_one(client, search, features):
    X, y = blobs(150, classes=3, features=features)
    weights = 1.0 + np.arange(150) % 2
    local, local_warnings = searched(search, X, y, weights)
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        spread, its_warnings = searched(search, X, y, weights)
    assert len(stream.data) > 1
    assert spread.best_params_ == local.best_params_
    assert its_warnings == local_warnings
    if isinstance(search, KernelRidgeCV):
        np.testing.assert_allclose(spread.mse_path_, local.mse_path_, rtol=1e-9)
        np.testing.assert_allclose(spread.loo_residuals_, local.loo_residuals_, atol=1e-9)
        return
    for key in ("mean_test_score", "split0_test_score", "split2_test_score"):
        assert np.array_equal(spread.cv_results_[key], local.cv_results_[key])
    assert search.max_iter < 0 or ConvergenceWarning in dict(its_warnings)


def test_the_scorer_runs_on_workers_and_its_troubles_come_back(client):
    with joblib.parallel_config(backend="dask"):
        search, caught = searched(SVCCV(Cs=[1, 2], gammas=3, scoring=process_number), *blobs(60))
    results = search.cv_results_
    scores = results["split0_test_score"][[each["C"] == 2 for each in results["params"]]]
    assert len(scores) >= 3
    assert set(scores) <= set(client.run(os.getpid).values())
    assert (RuntimeWarning, "from the scorer") in caught
    assert (UserWarning, "Some scores are NaN, because the scorer failed: no score") in caught


def test_predictions_of_an_exact_model(client):
    X, y = blobs(3000, classes=3)
    model = SVC().fit(X[:200], y[:200])
    lazy = mercer.dask.decision_function(model, chunked(X, UNEVEN))
    assert np.array_equal(lazy.compute(), model.decision_function(X))


class FatalRBF:
    """Kills the worker that is the `call`-th to ask for a block, once."""

    def __init__(self, folder, call):
        self.folder, self.call, self.client = Path(folder), call, os.getpid()

    def __call__(self, A, B):
        if os.getpid() != self.client:
            for number in range(self.call + 1):
                try:
                    (self.folder / str(number)).touch(exist_ok=False)
                except FileExistsError:
                    continue
                if number == self.call:
                    psutil.Process().kill()
                break
        return rbf_block(A, B)


@pytest.mark.parametrize(("kind", "call"), [(LowRankRidge, 8), (LowRankSVC, 45)])
def test_a_killed_worker_changes_nothing(client, tmp_path, kind, call):
    X, y = blobs(1200)
    client.wait_for_workers(2, timeout=60)
    workers = set(client.run(os.getpid).values())

    def fitted(function):
        features = Nystroem(Custom(function), n_components=20, random_state=0)
        return mercer.dask.fit(kind(features), chunked(X, 100), y)

    undisturbed, disturbed = fitted(rbf_block), fitted(FatalRBF(tmp_path, call))
    client.wait_for_workers(2, timeout=60)
    assert len(workers - set(client.run(os.getpid).values())) == 1
    assert np.array_equal(disturbed.coef_, undisturbed.coef_)


def test_a_search_sends_its_rows_again_to_a_new_worker(client, tmp_path):
    """The rows are enough for Dask to warn of a large graph."""
    X, fatal = blobs(40, features=35_000)[0], FatalRBF(tmp_path, 0)
    client.wait_for_workers(2, timeout=60)
    with joblib.parallel_config(backend="dask"):
        sums = cluster.run_tasks(lambda row: fatal(X[[row]], X).sum(), [0, 1], X, float)
    assert (tmp_path / "0").exists()
    assert sums == pytest.approx(rbf_block(X[:2], X).sum(axis=1))
    client.wait_for_workers(2, timeout=60)


# Without the GIL, two threads can drop the same key from that dictionary of joblib's.
@pytest.mark.filterwarnings("ignore:Exception ignored.*_WeakKeyDictionary")
def test_a_search_within_a_task(client):
    X, y = blobs(90)
    search = SVCCV(Cs=[1], gammas=[0.1, 1], cv=2)
    with warnings.catch_warnings(action="ignore"):
        expected = cross_val_score(search, X, y, cv=5)
        with joblib.parallel_config(backend="dask"):
            assert np.array_equal(cross_val_score(search, X, y, cv=5, n_jobs=-1), expected)


class Fatal:
    """A scorer that kills its worker."""

    def __init__(self):
        self.client = os.getpid()

    def __call__(self, *arguments):
        assert os.getpid() != self.client
        psutil.Process().kill()


@pytest.fixture
def lone_worker(request, tmp_path):
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": request.param}),
        LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path,
        ) as local,
        Client(local, set_as_default=False) as client,
        joblib.parallel_config(backend="dask", client=client, wait_for_workers_timeout=60),
    ):
        yield client


@pytest.mark.parametrize("lone_worker", [0], indirect=True)
def test_a_search_fails_when_dask_gives_up_on_a_task(lone_worker):
    search = SVCCV(Cs=[1], gammas=[1, 2], cv=2, scoring=Fatal())
    with pytest.raises(KilledWorker):
        search.fit(*blobs(40))
    assert not hasattr(search, "cv_results_")


@pytest.mark.parametrize("lone_worker", [3], indirect=True)
def test_a_search_fails_when_its_workers_do_not_return(lone_worker, monkeypatch):
    def lose_workers(share):
        lone_worker.cluster.scale(0)

    monkeypatch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 0)
    with (
        joblib.parallel_config(backend="dask", client=lone_worker, wait_for_workers_timeout=0.5),
        pytest.raises(TimeoutError, match="has had no worker"),
    ):
        cluster.run_tasks(time.sleep, [0, 2, 2, 2, 2], np.zeros(1), lose_workers)


def test_a_result_that_is_lost_with_the_last_worker_is_not_awaited_for_ever(monkeypatch):
    future = Mock(status="lost", **{"done.return_value": True, "result.side_effect": TimeoutError})
    backend = Mock(wait_for_workers_timeout=0.01, **{"client.nthreads.return_value": {}})
    monkeypatch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 0)
    with pytest.raises(TimeoutError, match="has had no worker"):
        next(cluster._as_completed([future], backend))
    assert all(call.kwargs["timeout"] for call in future.result.call_args_list)


@pytest.mark.usefixtures("client")
@pytest.mark.filterwarnings("ignore:.*edge")
def test_a_kernel_with_names_and_transforms():
    X, y = wave(300)
    frame, warp = pd.DataFrame(X, columns=[*"abc"]), Warp(knots=[[-2, 2]] * 2, values=[[0, 3]] * 2)
    kernel = RBF().after([[1, 0.5], [0, 1]]).after(warp).on(["c", "a"])
    local = LowRankRidge(Nystroem(kernel + NeuralTangent(), n_components=30, random_state=0))
    ours = mercer.dask.fit(clone(local), dd.from_pandas(frame, 3), y)
    assert difference(ours, local.fit(frame, y), frame) < 1e-8
    local = SVRCV(kernel=kernel, Cs=[1, 10], gammas=[0.1, 1], epsilons=[0.1]).fit(frame, y)
    with joblib.parallel_config(backend="dask"):
        assert clone(local).fit(frame, y).best_params_ == local.best_params_
