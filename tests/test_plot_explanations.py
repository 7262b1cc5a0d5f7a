from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import mercer
from explained import classes_of, table
from mercer import plot
from mercer.inspect import attributions, influential_rows

pl = pytest.importorskip("polars")

matplotlib.use("Agg")

# Each of these is an invalid formula, so drawing it as one would fail.
NAME, LEVEL = "$_ price $", "$^ $"
FRAME, Y = table(40)
FRAME = FRAME.rename(columns={"price": NAME}).replace({"city": {"Oslo": LEVEL}})
LABELS = np.char.add(classes_of(Y, 3), LEVEL)


@pytest.fixture(autouse=True)
def _draw_and_close_figures():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).draw_without_rendering()
    pyplot.close("all")


@pytest.fixture(scope="module")
def found():
    return attributions(
        make_pipeline(mercer.TableEncoder(), mercer.SVR()).fit(FRAME, Y), FRAME, FRAME
    )


@pytest.fixture(scope="module")
def classifier():
    return make_pipeline(mercer.TableEncoder(), mercer.KernelLogisticRegression()).fit(
        FRAME, LABELS
    )


def bars(ax):
    """Return each bar's label, start and length."""
    labels = [label.get_text() for label in ax.get_yticklabels()]
    return labels, *np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T


def test_importances(found):
    sizes = pd.DataFrame(abs(found), columns=FRAME.columns).mean().sort_values(ascending=False)
    labels, _, lengths = bars(plot.importances(found, max_columns=3))
    assert labels == [*sizes.index[:3], "2 other columns"]
    assert_allclose(lengths, [*sizes[:3], sizes[3:].sum()])


@pytest.mark.parametrize("most", [2, 10])
def test_a_waterfall_leads_from_the_mean_to_the_prediction(found, most):
    row = int(np.argmax(FRAME.city == LEVEL))
    labels, starts, lengths = bars(plot.waterfall(found, row, max_columns=most))
    ends = [*starts, found.predictions[row]]
    assert_allclose(ends, found.base_value + np.cumsum([0, *lengths]), atol=1e-12)
    if most > 2:
        assert lengths[labels.index(f"city = {LEVEL}")] == pytest.approx(found[row, 2])


def test_a_waterfall_shows_the_likeliest_class(classifier):
    found = attributions(classifier, FRAME[:1], FRAME[:9])
    assert plot.waterfall(found).get_xlabel().endswith(classifier.predict(FRAME[:1])[0])
    _, _, lengths = bars(plot.waterfall(found, target=found.targets[2]))
    assert_allclose(sorted(lengths), sorted(found[0, :, 2]), atol=1e-12)
    _, _, lengths = bars(plot.importances(found, target=found.targets[1]))
    assert_allclose(sorted(lengths), sorted(abs(found[0, :, 1])))


@pytest.mark.parametrize(
    "library", [pd.DataFrame, lambda x: pl.from_pandas(x)], ids=["pandas", "polars"]
)
def test_the_effect_of_numbers_dates_and_gaps(found, library):
    found, is_gap = replace(found, data=library(FRAME)), FRAME.age.isna()
    dots = plot.column_effect(found, NAME).collections[0].get_offsets()
    assert_array_equal(dots.T, [FRAME[NAME], found[:, 0]])
    ax = plot.column_effect(found, 1)
    assert_array_equal(ax.collections[0].get_offsets()[:, 1], found[~is_gap, 1])
    assert_array_equal(ax.lines[-1].get_ydata(), found[is_gap, 1])
    days = plot.column_effect(found, "sold").collections[0].get_offsets()[:, 0]
    assert_allclose(days, (FRAME.sold - pd.Timestamp(0)) / pd.Timedelta(days=1))


def test_the_effect_of_categories(found):
    ax = plot.column_effect(found, "city")
    levels = np.array([label.get_text() for label in ax.get_xticklabels()])
    places = np.rint(ax.collections[0].get_offsets()[:, 0]).astype(int)
    assert_array_equal(levels[places], FRAME.city)
    assert plot.column_effect(found, "id").get_xticklabels()[-1].get_text() == "others"


def test_influential_rows(classifier):
    found = influential_rows(classifier, FRAME[:2], count=4)
    labels, _, lengths = bars(plot.influential_rows(found, 1, labels=LABELS))
    assert labels == [f"row {row}: {LABELS[row]}" for row in found.rows[1]]
    assert_allclose(lengths, found.contributions[1])
    with pytest.raises(ValueError, match="one item for each training row"):
        plot.influential_rows(found, labels=["a"])


def test_mistakes(found, classifier):
    with pytest.raises(TypeError, match=r"result of mercer\.inspect\.attributions"):
        plot.importances(classifier)
    with pytest.raises(ValueError, match="row is 40, but the result has 40 rows"):
        plot.waterfall(found, 40)
    with pytest.raises(ValueError, match="no column 'town'"):
        plot.column_effect(found, "town")
    with pytest.raises(ValueError, match="target must be one of"):
        plot.waterfall(found, target="a")
    assert not pyplot.get_fignums()
