"""Ctrl-C and exceptions stop any work, and leave the estimator as it was."""

import copy
import signal
import sys
import threading
import time

import numpy as np
import pytest
from sklearn.base import clone

from long_work import LONG_WORK
from mercer.kernels import Custom
from samples import rbf_block, run_python
from saved_models import CASES, FORMS, OWN_CASES, TARGETS, X, answers, fitted


@pytest.mark.linux("it reads another thread's clock")
@pytest.mark.parametrize("name", LONG_WORK)
def test_signals_are_heard_and_other_threads_run(name):
    """It counts this thread's processor time, which a busy machine does not stretch."""
    work, heard, others_turns = LONG_WORK[name](), [time.thread_time()], []
    done, clock = threading.Event(), time.pthread_getcpuclockid(threading.get_ident())

    def on_alarm(*_):
        heard.append(time.thread_time())
        if heard[-1] - heard[0] > 0.6:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    def other():
        while not done.wait(0.005):
            others_turns.append(time.clock_gettime(clock))

    before, thread = signal.signal(signal.SIGALRM, on_alarm), threading.Thread(target=other)
    thread.start()
    try:
        heard[0] = time.thread_time()
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        with pytest.raises(KeyboardInterrupt):
            work()
        heard.append(time.thread_time())
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
        done.set()
        thread.join()
    assert np.diff(heard).max() < 0.2
    if sys.version_info < (3, 13) or sys._is_gil_enabled():  # or else only the system gives turns
        assert np.diff([heard[0], *others_turns]).max() < 0.2  # so nothing holds the GIL for longer
        assert len(others_turns) > 20


def fit_until(model, rows, y, last_call):
    """Interrupts the fit as it calls that many of mercer's functions. Returns their number."""
    calls = 0

    def count(frame, event, _):
        nonlocal calls
        if event == "call" and frame.f_globals.get("__name__", "").startswith("mercer"):
            calls += (
                not frame.f_code.co_flags & 0x20
            )  # a generator that is closing would swallow it
            if calls == last_call:
                raise KeyboardInterrupt

    sys.setprofile(count)
    try:
        model.fit(rows, y)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("name", [name for name in OWN_CASES if len(CASES[name]) == 3])
def test_an_interrupt_at_any_point_changes_nothing(name):
    prototype, form, target, *_ = CASES[name]
    rows, y = FORMS[form](X), None if target == "none" else TARGETS[target][::-1]
    if form in ("strings", "sequences"):
        rows = FORMS[form](X * 0.5)
    elif form != "precomputed":
        rows = rows * 0.5
    model, unfitted = fitted(name), clone(prototype)
    expected, parameters = answers(model, name), set(vars(unfitted))
    # A fit makes more calls when it has to fill a cache.
    twin = copy.deepcopy(unfitted)
    total = min(fit_until(twin, rows, y, None) for _ in range(3))
    for last_call in np.unique(np.linspace(1, 0.98 * total, 12).astype(int)):
        for each in (model, unfitted):
            with pytest.raises(KeyboardInterrupt):
                fit_until(each, rows, y, last_call)
        np.testing.assert_equal(answers(model, name), expected)
        assert set(vars(unfitted)) == parameters


class OwnError(Exception):
    pass


@pytest.mark.parametrize("kind", [OwnError, ValueError, TypeError, StopIteration, MemoryError])
@pytest.mark.parametrize(
    "name",
    [
        name
        for name in OWN_CASES
        if "-" not in name and name not in ("RandomFourierFeatures", "ExplicitFeatures")
        if {"kernel", "kernels", "features__kernel"} & CASES[name][0].get_params().keys()
    ],
)
def test_an_exception_in_a_python_kernel_comes_through_unchanged(name, kind):
    error, is_armed = kind("mine"), True

    def function(A, B):
        if is_armed:
            raise error
        return rbf_block(np.asarray(A), np.asarray(B))

    model, y = clone(CASES[name][0]), TARGETS[CASES[name][2]]
    given = {
        "kernel": Custom(function),
        "kernels": [function],
        "features__kernel": Custom(function),
    }
    given |= {"fit_inverse_transform": False, "gammas": type(model)().get_params().get("gammas")}
    model.set_params(**{key: given[key] for key in given.keys() & model.get_params().keys()})
    with pytest.raises(kind) as caught:
        model.fit(X, y)
    assert caught.value is error
    is_armed = False
    model.fit(X, y)
    is_armed = True
    with pytest.raises(kind) as caught:
        (model.predict if hasattr(model, "predict") else model.transform)(X)
    assert caught.value is error


@pytest.mark.parametrize("kernel", ["'rbf'", "lambda A, B: A @ B.T"])
def test_the_process_can_exit_while_daemon_threads_work(kernel):
    result = run_python(f"""
        import threading, time, numpy as np, mercer
        X = np.random.default_rng(0).normal(size=(100_000, 10))
        def work(rows):
            while True:
                mercer.SVC(kernel={kernel}).fit(X[:rows], np.arange(rows) % 2)
        for rows in (100, 100_000):
            threading.Thread(target=work, args=[rows], daemon=True).start()
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)
        keeps_python_exiting = Slow()
        time.sleep(0.5)
    """)
    assert (result.returncode, result.stderr) == (0, "")
