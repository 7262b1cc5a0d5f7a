"""The progress bar of `verbose=True`."""

import io
import re

import numpy as np
import pytest
from sklearn.base import clone
from tqdm import tqdm

import mercer as m
from estimator_list import ESTIMATORS, small, target_for
from mercer._support.progress import has_terminal, progress_bar
from samples import blobs
from saved_models import X, uses

pytestmark = [
    pytest.mark.filterwarnings("ignore:The best .* (edge|grid)"),
    pytest.mark.usefixtures("few_steps"),
]


@pytest.fixture
def bars(monkeypatch):
    """Record the steps that each bar passes through."""

    shown = []

    class Recorder(tqdm):
        def __enter__(self):
            shown.append({0})
            return self

        def update(self, steps):
            super().update(steps)
            shown[-1].add(self.n)

    monkeypatch.setattr("tqdm.tqdm", Recorder)
    return shown


@pytest.mark.parametrize(
    "kind", [each for each in ESTIMATORS if each is not m.TableEncoder], ids=lambda x: x.__name__
)
def test_every_estimator_is_silent_unless_verbose(kind, capsys):
    def use(verbose):
        model = small(kind).set_params(verbose=verbose)
        return [method(X) for method in uses(model.fit(X, target_for(model))).values()]

    expected = use(False)
    assert capsys.readouterr() == ("", "")
    for found, plain in zip(use(True), expected, strict=True):
        np.testing.assert_array_equal(found, plain)
    out, err = capsys.readouterr()
    assert (out, err[-1]) == ("", "\n")
    assert "\x1b[A" not in err  # A bar within a bar moves the cursor up.
    for line in err[:-1].split("\n"):
        assert re.match(rf"{kind.__name__}[\w ,]*: 100%", line.rpartition("\r")[2])


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        pytest.param(m.Nystroem(landmarks="kmeans", random_state=0), 1000, id="k-means landmarks"),
        pytest.param(m.LowRankRidge(m.Nystroem(landmarks="rpcholesky")), 300, id="pivots"),
        pytest.param(m.KernelKMeans(n_init=1, random_state=0), 1000, id="one start"),
        pytest.param(m.MKLRegressor(method="align"), 100, id="alignment"),
        pytest.param(m.KernelRidge(max_memory=0.01), 2000, id="primal"),
        pytest.param(m.GPRegressor(optimize=False, n_inducing=50, max_memory=1), 3000, id="sparse"),
    ],
)
def test_the_bar_moves_within_one_long_step(model, rows, bars):
    clone(model).set_params(verbose=True).fit(*blobs(rows))
    assert len(bars[0]) >= 5


def test_a_search_for_neighbours_moves_the_bar(bars, monkeypatch):
    monkeypatch.setattr("mercer._support.arrays._BATCH_ENTRIES", 1000)
    rows, y = blobs(500)
    model = m.KernelNeighborsRegressor(verbose=True).fit(rows, y)
    model.predict(rows), model.kneighbors()
    assert [len(each) >= 5 for each in bars] == [True, True]


def test_it_is_full_only_at_the_end(bars):
    with progress_bar("work", True) as progress:
        for share in (0.5, -1, 1, 7):
            progress(share)
        assert bars == [{0, 500, 990}]
    assert max(bars[0]) == 1000


def test_a_stream_leaves_no_lines(capsys):
    model = m.LowRankRidge(small(m.Nystroem), verbose=True)
    for _ in range(3):
        model.partial_fit(X, X[:, 0])
    err = capsys.readouterr().err
    assert "\n" not in err
    assert err.count("LowRankRidge:   0%") >= 3


def test_an_ascii_console_and_none_at_all(monkeypatch):
    monkeypatch.setattr("sys.stderr", console := io.TextIOWrapper(io.BytesIO(), "ascii"))
    m.SVC(verbose=True).fit(*blobs())
    console.flush()
    assert b"SVC: 100%|####" in console.buffer.getvalue()

    monkeypatch.setattr("sys.stderr", None)
    assert m.SVC(verbose=True).fit(*blobs()).fit_status_ == 0
    assert not has_terminal()
