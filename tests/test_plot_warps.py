import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import mercer
from mercer import SVR, AutoRegressor, KernelLearner, KernelRidge, plot
from mercer._cli import main
from mercer.kernels import RBF, Warp

matplotlib.use("Agg")

WARP = Warp(knots=[[0, 1, 4], [-1, 1]], values=[[0, 1, 2], [0, 5]])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def table():
    """The target steps at the age of 50, and less on 1 March 2023."""
    random, rows = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "city": random.choice(["Oslo", "Bern"], rows),
            "wait": pd.to_timedelta(random.integers(60, 9000, rows), unit="s"),
            "day": np.datetime64("2021-01-01") + random.integers(1200, size=rows).astype("m8[D]"),
            "$_ age $": random.uniform(18, 80, rows),
        }
    )
    return X, 2 * (X["$_ age $"] > 50) + (X.day > "2023-03-01") + random.normal(0, 0.1, rows)


@pytest.fixture(scope="module")
def auto(table):
    return AutoRegressor(random_state=0).fit(*table)


def names(panels):
    return [ax.get_xlabel() for ax in panels]


def halfway(line):
    x, y = line.get_data()
    return x[np.searchsorted(y, (y[0] + y[-1]) / 2)]


def test_an_auto_model_shows_its_steps_in_the_inputs_units(auto, table):
    age, day, wait = panels = plot.warps(auto)
    age.figure.canvas.draw()
    assert names(panels) == ["$_ age $", "day", "wait (seconds)"]
    assert age.get_title() == f"importance {auto.feature_importances_[3]:.0%}"
    assert halfway(age.lines[-1]) == pytest.approx(50, abs=3)
    assert abs(halfway(day.lines[-1]) - np.datetime64("2023-03-01")) < np.timedelta64(60, "D")
    seconds = np.sort(table[0].wait.dt.total_seconds())
    assert wait.lines[-1].get_xdata()[[0, -1]] == pytest.approx(seconds[[2, -3]], rel=1e-4)

    *members, mean = age.lines
    weights = {member.name: member.weight for member in auto._predictor.members}
    total = sum(weights[line.get_label()] * line.get_ydata() for line in members)
    assert_allclose(mean.get_ydata(), total / total[-1])
    for line in members:
        assert_allclose(line.get_ydata()[[0, -1]], [0, 1])


def test_columns_and_axes_may_be_given(auto):
    assert names(plot.warps(auto, max_columns=1)) == ["$_ age $"]
    assert names(plot.warps(auto, "day")) == names(plot.warps(auto, 2)) == ["day"]
    _, grid = pyplot.subplots(2, 1, squeeze=False)
    assert plot.warps(auto, axes=grid) == list(grid.flat)
    assert names(grid.flat) == ["$_ age $", "day"]
    with pytest.raises(ValueError, match="2 axes"):
        plot.warps(auto, [1, 2, 3], axes=grid)
    with pytest.raises(ValueError, match=r"no warp of column 'city'.*'wait', 'day'"):
        plot.warps(auto, ["city"])


def test_a_model_of_the_command(table, tmp_path):
    X, y = table
    X.drop(columns="wait").assign(y=y).to_csv(data := tmp_path / "table.csv", index=False)
    assert main(["fit", str(data), "--model", "auto", "-o", str(tmp_path / "model")]) == 0
    age, _ = plot.warps(mercer.load(tmp_path / "model"))
    assert halfway(age.lines[-1]) == pytest.approx(50, abs=3)


def test_a_kernels_warps_go_to_the_columns_that_they_read():
    kernel = RBF().after([[1.0], [2.0]]).after(WARP).on([3, 0]) + RBF().after(WARP).on([2, 0])
    panels = plot.warps(kernel)
    assert names(panels) == ["x0", "x3", "x2"]
    assert [line.get_xydata().tolist() for line in panels[0].lines] == [[[-1, 0], [1, 5]]] * 2
    assert_array_equal(panels[1].lines[0].get_data(), [[0, 1, 4], [0, 1, 2]])


@pytest.mark.parametrize("kind", [SVR, KernelRidge])
def test_a_fitted_models_kernel_has_its_names(kind, rng):
    X = pd.DataFrame(rng.normal(size=(20, 3)), columns=["a", "b", "c"])
    model = kind(kernel=RBF().after(WARP).on(["c", "a"])).fit(X, X.b)
    assert names(plot.warps(model)) == ["a", "c"]


def test_a_learner(rng):
    X = pd.DataFrame(rng.uniform(0, 100, (200, 2)), columns=["noise", "age"])
    learner = KernelLearner(random_state=0).fit(X, (X.age > 30) + rng.normal(0, 0.1, 200))
    panels = plot.warps(learner)
    assert names(panels) == ["age", "noise"]
    assert halfway(panels[0].lines[0]) == pytest.approx(30, abs=8)


def test_nothing_to_draw(table):
    X, y = table
    mixed_first = RBF().after(WARP).after(np.eye(2))
    for model in (RBF(), mixed_first, AutoRegressor(0.1).fit(X[["city"]], y)):
        with pytest.raises(ValueError, match="has no warp"):
            plot.warps(model)
    with pytest.raises(NotFittedError):
        plot.warps(AutoRegressor())
    assert not pyplot.get_fignums()
