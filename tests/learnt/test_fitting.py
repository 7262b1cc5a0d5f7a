"""Threads, deadlines, interrupts and progress, and tables that are solved in blocks."""

import contextlib
import itertools
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from mercer import AutoClassifier, AutoRegressor
from mercer._solvers.learnt import ensemble, schedule
from mercer._solvers.learnt.family import Family
from mercer._solvers.learnt.local_ridge import Size
from samples import wave
from saved_models import answers_to, as_bytes, reloaded

each_model = pytest.mark.parametrize("kind", [AutoClassifier, AutoRegressor])


@pytest.fixture
def in_blocks(monkeypatch):
    """Treat a small table as a large one."""
    monkeypatch.setattr(schedule, "sizes", lambda rows: iter([Size(rows, 100, 30)]))


@each_model
@pytest.mark.usefixtures("in_blocks")
def test_a_seed_gives_one_model_on_any_number_of_threads(kind):
    X, y = wave(320)
    y = np.digitize(y, [-0.5, 0.5])
    one, two, other = (
        answers_to(kind(random_state=seed, n_jobs=jobs).fit(X, y), X + 0.1)
        for seed, jobs in ((0, 1), (0, 2), (1, 2))
    )
    np.testing.assert_equal(two, one)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(other, one)


@pytest.mark.usefixtures("in_blocks")
def test_a_model_in_blocks_is_accurate_and_the_same_for_any_batch_thread_or_file(rng):
    X = rng.uniform(-2, 2, (1200, 2))
    y = X[:, 0] + np.sin(2 * X[:, 1])  # With no noise, rounding errors matter most.
    model, queries = AutoRegressor(random_state=0).fit(X[:700], y[:700]), X[700:]
    assert "8 local models on 30 landmarks" in model.summary()
    expected, loaded = model.predict(queries), reloaded(model)
    assert np.abs(expected - y[700:]).mean() < 0.005
    with ThreadPoolExecutor(6) as pool:
        parts = list(pool.map(loaded.predict, np.split(queries, [1, 2, 30, 200, 499])))
    assert_allclose(np.concatenate(parts), expected, rtol=0, atol=1e-9)
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)


@each_model
@pytest.mark.usefixtures("in_blocks")
def test_a_large_table_is_solved_with_only_the_best_kernels_of_a_trial(kind, monkeypatch):
    X, y = wave(2000)
    y, solved, solve = y > 0 if kind is AutoClassifier else y, [], ensemble.solve_local
    full = kind(random_state=0).fit(X[:700], y[:700])

    def recorded(learnt, problem, size, *rest):
        if problem.X.shape[1] == 3:  # The model of the errors has one more column.
            solved.append(size.rows)
        return solve(learnt, problem, size, *rest)

    monkeypatch.setattr(ensemble, "solve_local", recorded)
    monkeypatch.setattr(ensemble, "_TRIAL_ROWS", 699 // ensemble._TRIAL_FACTOR)
    model = kind(random_state=0).fit(X[:700], y[:700])
    assert solved.count(ensemble._TRIAL_ROWS) == len(ensemble.PLANS)
    assert 1 <= solved.count(700) <= ensemble._MAX_LARGE_MEMBERS
    assert model.score(X[700:], y[700:]) > full.score(X[700:], y[700:]) - 0.015


def test_a_fit_goes_on_alone_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    expected = AutoRegressor(random_state=0, n_jobs=1).fit(*wave()).loss_
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert AutoRegressor(random_state=0, n_jobs=2).fit(*wave()).loss_ == expected


@pytest.fixture
def clock(monkeypatch):
    """Only the work moves this clock: 5 ms for a batch, and 1 s for 10¹⁰ operations of a solve."""
    clock = SimpleNamespace(now=100.0)
    clock.monotonic = clock.perf_counter = lambda: clock.now
    for name, module in list(sys.modules.items()):
        if name.startswith("mercer.") and getattr(module, "time", None) is time:
            monkeypatch.setattr(module, "time", clock)

    def charge(owner, name, seconds):
        work = getattr(owner, name)

        def charged(*arguments):
            clock.now += seconds(*arguments)
            return work(*arguments)

        monkeypatch.setattr(owner, name, charged)

    charge(Family, "gradient", lambda *_: 0.005)
    charge(
        ensemble,
        "solve_local",
        lambda _, problem, size, *rest: schedule.operations(size, problem.X.shape[1]) / 1e10,
    )
    return clock


@each_model
def test_max_time_is_kept_and_a_hurried_model_still_beats_a_linear_one(kind, clock):
    X, y = wave(5000, features=6)
    y = y > 0 if kind is AutoClassifier else y
    linear = LinearRegression().fit(X[:4000], y[:4000]).predict(X[4000:])
    errors = [np.mean((linear - y[4000:]) ** 2)]
    for seconds in (0.5, 3):
        start = clock.now
        model = kind(max_time=seconds, random_state=0, n_jobs=1).fit(X[:4000], y[:4000])
        assert 0.4 * seconds < clock.now - start < 1.15 * seconds
        found = answers_to(model, X[4000:])
        values = found["predict_proba"][:, 1] if kind is AutoClassifier else found["predict"]
        errors.append(np.mean((values - y[4000:]) ** 2))
    assert max(errors[1:]) < 0.6 * errors[0]


@each_model
def test_ample_time_gives_the_full_model(kind, clock):
    X, y = wave(50)
    limited, free = (
        answers_to(kind(max_time=seconds, random_state=0, n_jobs=1).fit(X, y > 0), X + 0.1)
        for seconds in (1000, None)
    )
    np.testing.assert_equal(limited, free)


@pytest.mark.parametrize("rows", [100, 20_000])
def test_with_no_time_at_all_there_is_still_a_model(rows):
    X, y = wave(rows + 1000)
    model = AutoRegressor(max_time=1e-9, random_state=0).fit(X[:rows], y[:rows])
    assert model.score(X[rows:], y[rows:]) > 0.6
    low, high = model.predict_interval(X[rows:]).T
    assert np.mean((low <= y[rows:]) & (y[rows:] <= high)) > 0.8


@each_model
def test_ctrl_c_stops_the_threads_that_learn_and_keeps_the_old_model(kind, monkeypatch):
    X, y = wave(300)
    model, gradient, steps = kind(max_time=1e-9).fit(X, y > 0), Family.gradient, []
    before = as_bytes(model.set_params(max_time=None, n_jobs=2))
    is_heard, all_started, turns = threading.Event(), threading.Event(), itertools.count(1)

    def on_signal(*_):
        is_heard.set()
        raise KeyboardInterrupt

    def counted(*arguments):
        steps.append(threading.current_thread())
        # Python cannot join a thread if the interrupt comes while it starts that thread.
        assert threading.current_thread() is threading.main_thread() or all_started.wait(60)
        if (turn := next(turns)) == 10:
            signal.raise_signal(signal.SIGINT)  # As on Windows, this wakes no other thread.
        if turn >= 10:
            assert is_heard.wait(60)
        return gradient(*arguments)

    monkeypatch.setattr(Family, "gradient", counted)
    monkeypatch.setattr(schedule, "wait", lambda *a, **k: all_started.set() or wait(*a, **k))
    usual = signal.signal(signal.SIGINT, on_signal)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y < 0)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert len(steps) < 60
    assert not any(thread.is_alive() for thread in steps)
    assert as_bytes(model) == before


@each_model
def test_progress_rises_in_small_steps_to_the_end(kind, monkeypatch, capsys):
    X, y = wave(50)
    kind(max_time=1e-9).fit(X, y > 0)
    assert capsys.readouterr() == ("", "")
    kind(max_time=1e-9, verbose=True).fit(X, y > 0)
    assert f"{kind.__name__}: 100%" in capsys.readouterr().err

    shares = []
    bar = contextlib.nullcontext(shares.append)
    monkeypatch.setattr("mercer._tables.auto.models.progress_bar", lambda *_: bar)
    kind(n_jobs=1).fit(X, y > 0)
    steps = np.diff([0, *shares, 1])
    assert -1e-9 < steps.min() <= steps.max() < 0.2
