"""Dates, as types and as text."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mercer import TableEncoder

TIMES = pd.Series(pd.date_range("2021-03-01", periods=90, freq="173h"))


def table(cells):
    return pd.DataFrame({"t": cells})


def encoded(cells, **options):
    return TableEncoder(**options).set_output(transform="pandas").fit_transform(table(cells))


def test_elapsed_time_and_cycles_follow_the_local_clock():
    times = TIMES.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    found, hours = encoded(times), times.dt.hour
    steps = np.arange(90)
    assert_allclose(found.t, (steps - steps.mean()) / steps.std(), atol=1e-12)
    phases = {
        "day": (hours / 24, 1e-9),
        "week": ((times.dt.day_of_week - 3 + hours / 24) / 7, 1e-9),
        "year": ((times.dt.day_of_year - 1) / 365, 0.03),
    }
    for cycle, (phase, tolerance) in phases.items():
        wave = found[f"t_{cycle}_cos"] + 1j * found[f"t_{cycle}_sin"]
        assert_allclose(wave, np.exp(2j * np.pi * phase), atol=tolerance)


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [
        ("min", 60, []),
        ("h", 48, ["day"]),
        ("D", 30, ["week"]),
        ("D", 400, ["week", "year"]),
        ("W", 60, ["year"]),
        ("MS", 30, ["year"]),
        ("ME", 30, ["year"]),
        ("YS", 30, []),
    ],
)
def test_only_cycles_that_vary_are_encoded(step, count, cycles):
    found = encoded(pd.date_range("2020-01-01", periods=count, freq=step))
    assert list(found) == ["t", *(f"t_{x}_{wave}" for x in cycles for wave in ("sin", "cos"))]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%y", "%-m/%-d/%Y"),
        *("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%A, %d %B %Y", " %Y-%m-%d "),
    ],
)
@pytest.mark.parametrize("clock", ["", " %H:%M", " %H:%M:%S.%f", " %I:%M %p", " %H:%M:%S GMT"])
def test_text_is_read_as_the_dates_that_it_shows(form, clock):
    expected = encoded(TIMES if clock else TIMES.dt.normalize())
    # Windows has no "%-d", which drops a leading zero.
    texts = TIMES.dt.strftime(form.replace("%-", "#%") + clock).str.replace("#0?", "", regex=True)
    assert_array_equal(encoded(texts), expected)


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S%z", "%a, %d %b %Y %H:%M:%S %z"])
def test_offsets_in_text_are_applied(form):
    local = TIMES.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    assert_array_equal(encoded(local.dt.strftime(form)), encoded(TIMES))


def test_a_date_with_no_zone_is_in_that_of_training():
    local = TIMES.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
    encoder = TableEncoder().fit(table(local))
    naive = local.dt.tz_localize(None)
    for cells in (naive, naive.astype(str), naive.astype(object), local.astype(object)):
        assert_array_equal(encoder.transform(table(cells)), encoder.transform(table(local)))


def test_zones_of_other_libraries():
    from dateutil import tz

    for zone, name in [(tz.gettz("Europe/Oslo"), "Europe/Oslo"), (tz.tzoffset("", 7200), "+02:00")]:
        utc = TIMES.dt.tz_localize("UTC")
        assert_array_equal(encoded(utc.dt.tz_convert(zone)).t, encoded(utc.dt.tz_convert(name)).t)


def test_day_and_month_that_could_be_swapped():
    cells = ["01/02/2020", "03/02/2020", "04/05/2020"]
    with pytest.raises(ValueError, match=r"'t', day and month could be swapped.*dayfirst"):
        encoded(cells)
    for dayfirst in (True, False):
        expected = encoded(pd.to_datetime(cells, dayfirst=dayfirst))
        assert_array_equal(encoded(cells, dayfirst=dayfirst), expected)
    assert encoded(cells, categorical="t").shape == (3, 3)


def test_training_settles_the_order_for_new_rows():
    encoder = TableEncoder().fit(table(["13/02/2020", "03/09/2020"]))
    found = encoder.transform(table(["01/02/2020", "2020-02-01"]))
    assert_array_equal(found[0], found[1])
    with pytest.raises(ValueError, match="order of the others, but row 0"):
        encoder.transform(table(["02/13/2020"]))
    with pytest.raises(ValueError, match="could be swapped"):
        TableEncoder().fit(table(TIMES)).transform(table(["13/02/2020", "01/02/2020"]))


def test_two_orders_in_one_column_are_refused():
    with pytest.raises(ValueError, match=r"order of the others.*'02/14/2020'"):
        encoded(["13/02/2020", "02/14/2020", "15/02/2020"])


@pytest.mark.parametrize(
    "cells",
    [
        ["1-2", "3-4", "10-12"],
        ["1.2.10", "1.3.11", "2.1.12"],
        ["may", "jun", "jul"],
        ["MARCH1", "SEPT2", "DEC1"],
        ["2011-12", "2012-13", "2013-14"],
        ["2010-11", "2011-12", "2012-13"],
        ["Mon", "Tue", "Wed"],
        ["007", "010", "120"],
    ],
)
def test_codes_are_not_dates(cells):
    assert list(TableEncoder().fit(table(cells)).kinds_) == ["category"]


def test_a_far_date_is_an_outlier():
    cells = TIMES.dt.strftime("%Y-%m-%d").tolist()
    assert encoded([*cells, "9999-12-31"]).t[:-1].std() > 0.8


def test_a_time_of_day_goes_round():
    found = encoded(["00:05", "06:00", "12:00", "6:00 PM", "23:55:00"])
    assert found.t.is_monotonic_increasing
    assert_allclose(found.t_day_sin, [0.022, 1, 0, -1, -0.022], atol=1e-3)


def test_durations_as_text_may_pass_a_day():
    seconds = [60, 30 * 3600, 7200, 100 * 3600 + 1]
    expected = encoded(pd.to_timedelta(seconds, unit="s"))
    assert_array_equal(encoded(["0:01:00", "30:00:00", "2:00:00", "100:00:01"]), expected)


@pytest.mark.parametrize(
    "form",
    [
        *("%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S +0000 %Y", "%Y%m%dT%H%M%S"),
        *("%B %d, %Y at %I:%M %p", "%Y-%m-%d %I %p", "%Y年%m月%d日 %H:%M"),
    ],
)
def test_the_forms_of_logs_and_exports(form):
    assert_array_equal(encoded(TIMES.dt.strftime(form)), encoded(TIMES))


@pytest.mark.parametrize("zone", ["America/Chicago", "Europe/Berlin", "Europe/London"])
def test_names_of_zones_follow_daylight_saving(zone):
    local = TIMES.dt.tz_localize("UTC").dt.tz_convert(zone)
    assert_array_equal(encoded(local.dt.strftime("%Y-%m-%d %H:%M:%S %Z")), encoded(TIMES))


@pytest.mark.parametrize(
    ("step", "form"),
    [("M", "%m/%Y"), ("M", "%Y-%b"), ("Q", "%YQ%q"), ("Q", "Q%q %Y"), ("W", "%G-W%V")],
)
def test_a_period_as_text_is_its_first_day(step, form):
    periods = TIMES.dt.to_period(step)
    texts = (periods.dt.start_time if step == "W" else periods).dt.strftime(form)
    assert_array_equal(encoded(texts), encoded(periods.dt.start_time))


@pytest.mark.parametrize("dtype", ["string", "Int64", float])
def test_eight_digits_are_a_date(dtype):
    days = TIMES.dt.normalize().where(TIMES.index != 3)
    cells = pd.to_numeric(days.dt.strftime("%Y%m%d")).astype("Int64").astype(dtype)
    assert_array_equal(encoded(cells), encoded(days))


def test_eight_digits_may_be_numbers():
    assert list(encoded([20240131, 20240230, 20240301])) == ["t"]
    assert list(encoded(TIMES.dt.strftime("%Y%m%d").astype(int), numeric="t")) == ["t"]


def test_a_short_year_is_from_1950_to_2049():
    expected = encoded(["1950-12-25", "1965-01-13", "2049-02-14"])
    assert_array_equal(encoded(["25/12/50", "13/01/65", "14/02/49"]), expected)


def test_a_short_year_that_comes_first_is_not_taken_for_the_day():
    with pytest.raises(ValueError, match="the year may come first, as in '21-03-01'"):
        encoded(TIMES.dt.strftime("%y-%m-%d"))


def test_many_dates_in_a_categorical_type_are_dates():
    assert_array_equal(encoded(TIMES.astype(str).astype("category")), encoded(TIMES))
