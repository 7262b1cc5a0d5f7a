import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import SVC, KernelLogisticRegression, KernelQuantileRegressor, plot
from samples import blobs, wave
from saved_models import FORMS, TARGETS, X, fitted

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def points(ax):
    return ax.lines[-1].get_xydata().T


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_binned_as_scikit_learn_does(classes):
    rows, y = blobs(300, classes, distance=1.5)
    names = np.array(["a", "b", "c"])[y]
    model = make_pipeline(StandardScaler(), KernelLogisticRegression()).fit(rows[:90], names[:90])
    chances = model.predict_proba(rows[90:])
    pair = (y[90:], chances[:, 1])
    if classes > 2:
        pair = (y[90:] == chances.argmax(axis=1), chances.max(axis=1))
    observed, promised = calibration_curve(*pair, n_bins=6, strategy="quantile")
    ax = plot.calibration(model, rows[90:], names[90:], n_bins=6)
    assert_allclose(points(ax), [promised, observed])


def test_quantiles_and_their_intervals():
    model, (rows, y) = KernelQuantileRegressor([0.9, 0.1]).fit(*wave()), wave(100, seed=1)
    upper, lower = model.predict(rows).T
    ax = plot.calibration(model, rows, y)
    assert_allclose(points(ax), [[0.1, 0.9], [np.mean(y <= lower), np.mean(y <= upper)]])
    # Of 100 rows with a chance of 0.1, from 5 to 16 come up 95% of the time.
    assert_allclose(ax.collections[0].get_segments()[0], [[0.1, 0.05], [0.1, 0.16]])
    ax = plot.calibration(model, rows, y, levels=[0.8])
    assert_allclose(points(ax), [[0.8], [np.mean((lower <= y) & (y <= upper))]])


def test_the_intervals_of_the_commands_model():
    model, table, y = fitted("command-auto"), FORMS["table"](X), TARGETS["values"]
    for level, share in points(plot.calibration(model, table, y)).T:
        lower, upper = model.predict_interval(table, level).T
        assert share == np.mean((lower <= y) & (y <= upper))


def test_what_cannot_be_drawn_is_refused():
    rows, y = blobs()
    model = KernelLogisticRegression().fit(rows, y)
    with pytest.raises(TypeError, match="SVC has neither"):
        plot.calibration(SVC().fit(rows, y), rows, y)
    with pytest.raises(ValueError, match="the label 2"):
        plot.calibration(model, rows, y + 1)
    with pytest.raises(ValueError, match="one value for each"):
        plot.calibration(model, rows, y[1:])
    with pytest.raises(ValueError, match="levels must be between"):
        plot.calibration(KernelQuantileRegressor().fit(rows, y), rows, y, levels=[90])
    assert pyplot.get_fignums() == []
