import re
import subprocess
import sys

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import oracles
from mercer import SVC, SVR
from mercer.kernels import RBF
from oracles import Dual, coefficients
from samples import blobs, wave


def test_max_iter_leaves_a_feasible_model_and_reports_its_gap():
    X, y = blobs(600, distance=2)
    with pytest.warns(ConvergenceWarning, match="at step 40 with a KKT gap of"):
        model = SVC(gamma=0.5, max_iter=40).fit(X, y)
    dual = Dual.of_classes(oracles.gram(RBF(gamma=0.5), X), y, 1)
    assert model.n_iter_ == [40]
    assert model.fit_status_ == 1
    assert model.kkt_gap_ == pytest.approx([dual.kkt_gap(coefficients(model, 600))], abs=1e-4)


def test_max_time_leaves_a_usable_model_for_every_pair():
    X, y = blobs(6000, classes=3, distance=4)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVC(C=100, max_time=1e-9).fit(X, y)
    assert np.all(model.n_iter_ > 0)
    assert model.score(X, y) > 0.8


def test_an_unscaled_polynomial_converges(rng):
    X, y = rng.uniform(5, 15, (30, 2)), np.arange(30) % 2
    model = SVC(kernel="poly", degree=4, gamma=1, C=100).fit(X, y)
    K = (X.astype(np.longdouble) @ X.T) ** 4
    beta = coefficients(model, 30)
    rounding = np.finfo(np.float64).eps * (K @ np.abs(beta)).max()  # K reaches 3e10
    assert Dual.of_classes(K, y, 100).kkt_gap(beta, True) < 1e-3 + rounding


def test_a_hopeless_problem_ends_by_itself(rng):
    X, y = rng.uniform(50, 150, (30, 2)), np.arange(30) % 2
    with pytest.warns(ConvergenceWarning, match="Scale the features"):
        SVC(kernel="poly", degree=4, gamma=1, C=100).fit(X, y)


def test_a_tolerance_below_rounding_ends_by_itself():
    with pytest.warns(ConvergenceWarning, match="rounding"):
        model = SVR(tol=1e-300).fit(*wave())
    assert model.kkt_gap_ < 1e-12


def test_an_indefinite_kernel_gives_a_sensible_model():
    X, y = blobs(400)
    assert SVC(kernel="sigmoid", gamma=0.1).fit(X, y).score(X, y) > 0.85


def test_an_exception_in_a_kernel_comes_through():
    def broken(A, B):
        raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine"):
        SVC(kernel=broken).fit(*blobs())


def test_verbose_shows_a_progress_bar(capsys):
    SVC(verbose=True).fit(*blobs())
    assert re.search(r"SVC: 100%.*00:00 left", capsys.readouterr().err)


# Each would run for many minutes.
@pytest.mark.parametrize(
    "work",
    [
        "model.fit(X, np.arange(len(X)) % 2)",
        "model.fit(X, np.arange(len(X)) % 5)",
        "mercer.Gram(mercer.kernels.RBF(), X) @ X",
    ],
)
def test_ctrl_c_stops_long_work(work):
    code = f"""if True:
        import signal, threading, numpy as np, mercer
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, model = np.random.default_rng(0).normal(size=(400_000, 30)), mercer.SVC(C=1e4)
        threading.Timer(1, lambda: (print("running"), signal.raise_signal(signal.SIGINT))).start()
        try:
            {work}
        except KeyboardInterrupt:
            print("interrupted", [name for name in vars(model) if name.endswith("_")])
    """
    with subprocess.Popen(
        [sys.executable, "-uc", code], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "running\n"  # so the GIL is free, too
            child.wait(timeout=30)
            assert child.stdout.read() == "interrupted []\n"
        finally:
            child.kill()
