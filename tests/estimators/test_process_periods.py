"""A Gaussian process finds its periods with no hint, and learns the same on any thread count."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.gaussian_process import kernels as theirs

from mercer import GPClassifier, GPRegressor
from mercer._solvers.gp.periods import find_cycles
from mercer.kernels import RBF, Periodic
from samples import wave

SHAPES = [
    lambda turns: np.sin(2 * np.pi * turns),
    lambda turns: 2 * np.exp(-8 * np.sin(np.pi * turns) ** 2),
    lambda turns: 0.4 * np.sin(2 * np.pi * turns) + np.sin(4 * np.pi * turns + 1),
    lambda turns: np.sin(4 * np.pi * turns) + np.sin(6 * np.pi * turns),  # no wave has the period
]


def series(seed, count=120):
    """Return times in any unit, which are evenly spaced for some seeds, values, and the period."""
    random = np.random.default_rng(seed)
    span = 10 ** random.uniform(-2, 5)
    times = np.linspace(0, span, count) if seed % 3 == 0 else random.uniform(0, span, count)
    period = span / random.uniform(6, 16)
    values = SHAPES[seed % 4](times / period) + random.normal(0, 0.1, count)
    return times[:, None], values, period


def periods(model):
    params = model.kernel_.get_params()
    return sorted(value for name, value in params.items() if name.endswith("periodicity"))


@pytest.mark.parametrize("seed", range(12))
def test_the_period_is_found(seed):
    X, y, period = series(seed)
    assert periods(GPRegressor(1.0 * Periodic()).fit(X, y)) == pytest.approx([period], rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_far_larger_trend_does_not_hide_it(seed):
    X, y, period = series(seed)
    y += 10 * np.sin(5 * X[:, 0] / X.max()) + 20 * X[:, 0] / X.max()
    model = GPRegressor(1.0 * RBF() + 1.0 * Periodic()).fit(X, y)
    assert periods(model) == pytest.approx([period], rel=0.01)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("is_one_known", [False, True])
def test_each_part_gets_its_own_period(seed, is_one_known):
    X, y, period = series(seed)
    y += 0.6 * np.sin(2 * np.pi * X[:, 0] / (1.37 * period))
    part = Periodic(periodicity=period).fixed("periodicity") if is_one_known else Periodic()
    model = GPRegressor(1.0 * Periodic() + 1.0 * part).fit(X, y)
    assert periods(model) == pytest.approx([period, 1.37 * period], rel=0.01)


@pytest.mark.parametrize("form", ["frame", "sparse", "matrix"])
def test_it_is_found_in_its_own_column_beside_a_stronger_one(form, rng):
    times, y, period = series(1)
    X = np.column_stack([rng.normal(size=120), times])
    y, cycle = y + 8 * np.tanh(X[:, 0]), Periodic().on(1)
    if form == "frame":
        X, cycle = pd.DataFrame(X, columns=["price", "day"]), Periodic().on("day")
    elif form == "sparse":
        X = sparse.csr_array(X)
    else:
        cycle, period = Periodic().after([[0], [3]]), 3 * period
    model = GPRegressor(1.0 * RBF().on(0) + 1.0 * cycle).fit(X, y)
    assert periods(model) == pytest.approx([period], rel=0.01)


def test_bounds_choose_among_the_cycles(rng):
    X = rng.uniform(0, 500, (240, 1))
    y = np.sin(2 * np.pi * X[:, 0] / 7) + 0.7 * np.sin(2 * np.pi * X[:, 0] / 31)
    for kernel, expected in [
        (theirs.ExpSineSquared() + theirs.WhiteKernel(), 7),
        (theirs.ExpSineSquared(1, 33, periodicity_bounds=(29, 34)) + theirs.WhiteKernel(), 31),
        (Periodic(periodicity=9).fixed("periodicity"), 9),
    ]:
        assert periods(GPRegressor(kernel).fit(X, y)) == pytest.approx([expected], rel=0.01)


def test_a_given_period_stays_if_even_rows_cannot_tell_it_from_another(rng):
    X = np.arange(100.0)[:, None]
    y = np.sin(2 * np.pi * X[:, 0] / 0.9) + rng.normal(0, 0.1, 100)
    for start, expected in ((0.9, 0.9), (1, 9)):
        model = GPRegressor(Periodic(periodicity=start)).fit(X, y)
        assert periods(model) == pytest.approx([expected], rel=0.01)


def test_a_classifier_finds_its_period():
    X, y, period = series(4)
    assert periods(GPClassifier(9.0 * Periodic()).fit(X, y > 0)) == pytest.approx(
        [period], rel=0.01
    )


def test_a_faint_cycle_in_many_timestamps_is_the_first_guess(rng):
    times = 1.7e9 + rng.uniform(0, 3e7, 30_000)
    y = 0.1 * np.sin(2 * np.pi * times / 86_400) + times / 1e6 + rng.normal(size=30_000)
    times[0], y[0] = 0, y.mean()  # a missing date
    [cycle] = find_cycles(Periodic(), times[:, None], y[:, None], np.ones(30_000))
    assert cycle.first(Periodic()).periodicity == pytest.approx(86_400, rel=5e-4)


@pytest.mark.parametrize("count", [1, 5, 30])
@pytest.mark.parametrize("times", [np.zeros, np.arange, lambda n: np.arange(n) % 3], ids=[*"abc"])
def test_a_series_with_no_spectrum_still_fits(count, times):
    X = times(count)[:, None].astype(float)
    assert GPRegressor(Periodic()).fit(X, np.full(count, 4)).predict(X) == pytest.approx(4)


@pytest.mark.parametrize(
    ("options", "data"),
    [
        ({"n_restarts": 1}, wave(400)),
        ({"n_inducing": 40}, wave(1500)),
        ({"kernel": "poly"}, wave(400)),
        ({"kernel": 1.0 * Periodic()}, series(1, 300)[:2]),
    ],
    ids=["exact", "inducing", "monomials", "periodic"],
)
def test_threads_do_not_change_what_is_learnt(options, data):
    one, two = (GPRegressor(**options, random_state=0, n_jobs=n).fit(*data) for n in (1, 2))
    assert (one.kernel_, one.noise_) == (two.kernel_, two.noise_)
