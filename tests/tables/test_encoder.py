"""`TableEncoder` as a transformer: its inputs, its outputs and its scaling."""

import datetime as dt
import os
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils import estimator_checks

from mercer import SVC, SVR, TableEncoder
from saved_models import reloaded

pl = pytest.importorskip("polars")

LIBRARIES = {
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "chunks": lambda frame: pa.Table.from_batches(
        pa.Table.from_pandas(frame, preserve_index=False).to_batches(max_chunksize=50)
    ),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow in pandas": lambda frame: pa.Table.from_pandas(frame).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
}


@pytest.fixture
def frame(rng):
    """Return a column of each type, each with some gaps."""
    count = 120
    times = pd.to_datetime(rng.integers(1.6e9, 1.7e9, count), unit="s")
    columns = {
        "real": rng.normal(size=count),
        "single": rng.normal(size=count).astype(np.float32),
        "whole": pd.array(rng.integers(0, 9, count), "Int64"),
        "flag": pd.array(rng.random(count) < 0.5, "boolean"),
        "text": rng.choice(["red", "green", "blue"], count),
        "category": pd.Categorical(rng.choice(["b", "a"], count), ["unused", "b", "a"]),
        "coded": pd.Categorical(rng.choice(["10", "2"], count)),
        "naive": times,
        "zoned": times.tz_localize("UTC").tz_convert("America/New_York"),
        "day": times.date,
        "clock": times.time,
        "wait": pd.to_timedelta(rng.integers(-1e6, 1e6, count), unit="s"),
        "money": [Decimal(int(cents)) / 100 for cents in rng.integers(1, 1e4, count)],
        "written": times.strftime("%d/%m/%Y %H:%M"),
        "digits": rng.normal(size=count).round(3).astype(str),
    }
    frame = pd.DataFrame(columns)
    return frame.mask(rng.random(frame.shape) < 0.1)


KINDS = ["number"] * 3 + ["category"] * 4 + ["date"] * 3 + ["time", "duration", "number"]
KINDS += ["date", "number"]


def column(values, **options):
    return TableEncoder(**options).fit_transform(pd.DataFrame({"x": values}))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scale", ["robust", "standard", "minmax"])
def test_scikit_learns_checks(scale):
    encoder = TableEncoder(scale=scale)
    estimator_checks.check_estimator(encoder)
    for name in ("transformer_get_feature_names_out", "set_output_transform"):
        for suffix in ("", "_pandas"):
            getattr(estimator_checks, f"check_{name}{suffix}")("TableEncoder", encoder)


def test_a_small_table_by_hand():
    table = pd.DataFrame({"age": [20, None, 40, 60], "city": ["Oslo", "Bern", None, "Oslo"]})
    found = TableEncoder().set_output(transform="pandas").fit_transform(table)
    z = 20 / np.std([20, 40, 60])
    expected = {
        "age": [-z, 0, 0, z],
        "age_missing": [0, 1, 0, 0],
        "city_Bern": [0, 1, 0, 0],
        "city_Oslo": [1, 0, 0, 1],
        "city_missing": [0, 0, 1, 0],
    }
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, dtype=float))


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_every_library_gives_the_same_matrix(frame, convert):
    encoder, other = TableEncoder().fit(frame), TableEncoder().fit(convert(frame))
    assert list(encoder.kinds_) == KINDS
    assert list(other.get_feature_names_out()) == list(encoder.get_feature_names_out())
    assert_array_equal(other.transform(convert(frame)), encoder.transform(frame))
    assert_array_equal(encoder.transform(convert(frame)), encoder.transform(frame))
    assert_array_equal(encoder.transform(convert(frame[:9])), encoder.transform(frame)[:9])


def test_other_forms_of_the_same_rows_are_encoded_alike(frame, tmp_path):
    encoder = TableEncoder().fit(frame)
    expected = encoder.transform(frame)
    frame.to_csv(tmp_path / "table.csv", index=False)
    forms = [
        pd.read_csv(tmp_path / "table.csv"),
        pd.read_csv(tmp_path / "table.csv", dtype=str, keep_default_na=False),
        frame.astype(object),
        frame.to_numpy(),
        frame.to_numpy().tolist(),
        pd.DataFrame(frame.to_numpy()),
        frame.iloc[:, ::-1].assign(extra="x"),
        frame.assign(zoned=frame.zoned.dt.tz_convert("Asia/Tokyo").dt.as_unit("ms")),
        frame.assign(text=frame.text.astype("category"), flag=frame.flag.astype(float)),
        frame.assign(whole=frame.whole.astype("category"), coded=frame.coded.astype(float)),
    ]
    for form in forms:
        assert_allclose(encoder.transform(form), expected, atol=1e-6)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, LIBRARIES["arrow"]])
def test_a_row_does_not_depend_on_its_batch(frame, convert):
    encoder = TableEncoder().fit(frame[:80])
    rows = [encoder.transform(convert(frame[at : at + 1])) for at in range(80, 120)]
    assert_array_equal(np.vstack(rows), encoder.transform(frame)[80:])


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT, ""])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, LIBRARIES["arrow"]])
def test_a_row_of_gaps_has_no_type(frame, gap, convert):
    encoder = TableEncoder().fit(frame)
    [row] = encoder.transform(convert(pd.DataFrame([dict.fromkeys(frame, gap)])))
    assert (row[encoder._roles == "gap"] == 1).all()
    assert (encoder._roles == "gap").sum() == frame.shape[1]
    assert not row[np.isin(encoder._roles, ["level", "cycle"])].any()


def test_a_new_gap_becomes_the_median_or_the_commonest_level():
    encoder = TableEncoder().fit(pd.DataFrame({"x": [1, 2, 9], "c": ["b", "a", "b"]}))
    found = encoder.transform(pd.DataFrame({"x": [None, 2], "c": [None, "b"]}))
    assert_array_equal(found[0], found[1])


def test_odd_columns():
    table = pd.DataFrame(
        {
            "mixed": [1, "a", 2.5, None, True, 1.0],
            "lists": [[1], [2], [1], None, [2], [1]],
            "bytes": [b"a", b"\xff"] * 3,
            "period": pd.period_range("2020-01", periods=6, freq="Q"),
            "interval": pd.cut([1, 2, 3, 4, 5, 6], 2),
            "sparse": pd.arrays.SparseArray([0, 0, 1.5, 0, 2, np.nan], fill_value=0),
            "spans": pd.Series([dt.timedelta(hours=x) for x in range(6)], dtype=object),
            "empty": [None] * 6,
            "nans": np.nan,
            "same": 3,
            "word": "w",
            "present": [1, None] * 3,
        }
    )
    encoder = TableEncoder().fit(table)
    assert list(encoder.kinds_) == [
        *("category", "category", "category", "date", "category", "number", "duration"),
        *("empty", "empty", "constant", "constant", "number"),
    ]
    found = encoder.set_output(transform="pandas").transform(table.drop(columns=["same", "nans"]))
    assert list(found.mixed_1) == [1, 0, 0, 0, 0, 1]
    assert list(found.present_missing) == [0, 1] * 3
    assert found.period.is_monotonic_increasing


@pytest.mark.parametrize("cells", [[3.0] * 4, ["a"] * 4, [None] * 4, [np.nan] * 4])
def test_a_table_that_says_nothing_still_gives_a_matrix(cells):
    assert not np.ptp(column(cells), axis=0).any()


def test_integer_names_are_matched(rng):
    table = pd.DataFrame({5: rng.normal(size=30), 0: rng.integers(0, 3, 30), 1: 1.5})
    encoder = TableEncoder(categorical=[0]).fit(table)
    assert list(encoder.kinds_) == ["number", "category", "constant"]
    assert_array_equal(encoder.transform(table[[0, 5]]), encoder.transform(table.to_numpy()))
    assert list(TableEncoder([1], ignore=-1).fit(table.to_numpy()).kinds_)[1:] == [
        *("category", "ignored")
    ]


def test_ordinary_numbers_get_the_usual_scales(rng):
    X = rng.uniform(-5, 20, (200, 3))
    for scale, peer in [("robust", StandardScaler), ("standard", StandardScaler)]:
        assert_allclose(TableEncoder(scale=scale).fit_transform(X), peer().fit_transform(X))
    found = TableEncoder(scale="minmax").fit_transform(X)
    assert_allclose(found, MinMaxScaler().fit_transform(X), atol=1e-15)
    assert_array_equal(TableEncoder(scale="none").fit_transform(X), X)


@pytest.mark.parametrize("wild", [1e4, -1e4, 1e12, -1e12, 1.7e308, -1.7e308])
@pytest.mark.parametrize("scale", ["robust", "standard", "minmax", "positive"])
def test_a_wild_cell_does_not_flatten_the_rest(rng, wild, scale):
    values = rng.normal(size=100)
    found = column([*values, wild], scale=scale)
    assert found[:-1].std() == pytest.approx(column(values, scale=scale).std(), rel=0.15)
    assert scale != "robust" or abs(found[-1]) < 10
    assert scale != "positive" or found.min() == 0


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(0, 3, 2000),
        lambda rng: rng.standard_cauchy(2000),
        lambda rng: rng.lognormal(5, 2, 2000) * (rng.random(2000) < 0.03),
        lambda rng: 1.0 * (rng.random(2000) < 0.02),
        lambda rng: np.where(rng.random(2000) < 0.2, -9999, rng.normal(size=2000)),
        lambda rng: 1e-300 * rng.normal(size=2000),
        lambda rng: 1e15 + rng.integers(0, 50, 2000),
    ],
)
def test_an_awkward_column_keeps_its_weight_and_its_order(rng, draw):
    values = np.sort(draw(rng))
    encoder = TableEncoder().fit(values[:, None])
    found = encoder.transform(values[:, None]).ravel()
    assert 0.4 < found.std() < 2.5
    assert_array_equal(np.diff(found) > 0, np.diff(values) > 0)
    assert_allclose(encoder._in_units(0, found), values, rtol=1e-9, atol=1e-12 * np.ptp(values))


@pytest.mark.parametrize("scale", ["robust", "standard"])
def test_weights_are_repetition(frame, rng, scale):
    weights = rng.integers(0, 4, len(frame))
    frame = frame.assign(real=frame.real**5)
    weighted = TableEncoder(scale=scale).fit(frame, sample_weight=weights)
    repeated = TableEncoder(scale=scale).fit(frame.loc[frame.index.repeat(weights)])
    assert_allclose(weighted.transform(frame), repeated.transform(frame), atol=1e-10)


def test_sparse_output_is_the_same_matrix(frame):
    found = TableEncoder(sparse_output=True).fit_transform(frame)
    assert_array_equal(found.toarray(), TableEncoder().fit_transform(frame))
    assert found.indices.dtype == np.int32  # Much of scikit-learn takes no other.


@pytest.mark.parametrize("scale", ["minmax", "positive"])
def test_a_range_scale_gives_no_negative_value(frame, scale):
    found = TableEncoder(scale=scale, max_levels=2).fit_transform(frame, frame.text == "red")
    assert found.min() == 0
    assert found.max() == pytest.approx(1)


def test_a_file_and_a_pickle_hold_the_whole_fit(frame):
    encoder = TableEncoder(max_levels=2).fit(frame, frame.text == "red")
    for loaded in (reloaded(encoder), pickle.loads(pickle.dumps(encoder))):
        assert_array_equal(loaded.transform(frame), encoder.transform(frame))
        assert loaded.summary() == encoder.summary()


def test_the_callers_table_is_not_changed(frame, rng):
    for X in (frame, frame[["real"]], rng.normal(size=(9, 1)), np.full((3, 2), np.nan)):
        before = pd.DataFrame(X, copy=True)
        TableEncoder().fit_transform(X)
        pd.testing.assert_frame_equal(pd.DataFrame(X), before)


def test_every_output_has_its_own_name_and_source():
    table = pd.DataFrame({"a": ["missing", None, "b"], "a_b": [1, 2, 4]})
    encoder = TableEncoder().fit(table)
    assert len(set(encoder.get_feature_names_out())) == 4
    assert list(encoder._sources) == [0, 0, 0, 1]
    assert list(encoder._roles) == ["level", "level", "gap", "number"]


def test_a_few_words_among_numbers_are_gaps():
    cells = [*map(str, np.arange(30) / 4), "unknown"]
    with pytest.warns(UserWarning, match="'x' holds numbers.*'unknown'"):
        assert_array_equal(column(cells), column([*np.arange(30) / 4, np.nan]))
    assert column(["2", "3", "4", "more"]).shape == (4, 4)


def test_amounts_as_text():
    expected = column([950, 1200.5, -3, 1e6])
    assert_array_equal(column(["$950", "$1,200.50", "-$3", "$1,000,000"]), expected)
    assert_array_equal(column(["95000%", "120050 %", "-300%", "1,000,000"]), expected)
    assert_array_equal(column(["9.5e2 €", "1\u202f200.5", "−3e0", "1'000'000"]), expected)


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        ([f"{at},5" for at in range(30)], "decimal commas"),
        ([f"{at % 9},{at + 100}" for at in range(90)], "decimal commas"),
        ([f"0,{at + 100}" for at in range(30)], "decimal commas"),
        ([f"1 {at + 100},50 €" for at in range(30)], "decimal commas"),
        ([f"{at},5%" for at in range(30)], "decimal commas"),
        ([f"{at}" if at % 5 else f"{at},5" for at in range(30)], "decimal commas"),
        ([f"{at}.5" if at % 5 else f"({at}.5)" for at in range(30)], "unusual form"),
    ],
    ids=["plain", "like thousands", "below 1", "currency", "percent", "few", "brackets"],
)
def test_unreadable_numbers_are_neither_gaps_nor_categories(cells, problem):
    with pytest.raises(ValueError, match=f"'x'.*{problem}"):
        column(cells)


PAIRS = [f"{a},{b}" for a in range(1, 10) for b in range(a + 1, 10)]


@pytest.mark.parametrize(
    "cells",
    [PAIRS, [*PAIRS, "9,2", "4,1,7"], [*map(str, range(1, 20)), *PAIRS[:5]]],
    ids=["rising", "any order", "mostly one answer"],
)
def test_lists_of_answers_are_categories(cells):
    encoder = TableEncoder().fit(pd.DataFrame({"x": cells * 10}))
    assert list(encoder.kinds_) == ["category"]


GOOD = pd.DataFrame({"a": [1.5, 2, 4], "b": ["x", "y", "x"]})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (GOOD.assign(a=[1, np.inf, 2]), "'a' has an infinity in row 1"),
        (GOOD.assign(a=["1", "2", "-inf"]), "'a' has an infinity in row 2"),
        (GOOD.assign(a=[1j, 2, 3]), "Complex"),
        (GOOD[:0], "0 sample"),
        (GOOD.a, "2D"),
        (GOOD[["a", "a", "b"]], "More than one column is named 'a'"),
    ],
)
def test_a_bad_table_is_named_and_loses_nothing(table, message):
    encoder = TableEncoder().fit(GOOD)
    expected = encoder.transform(GOOD)
    for method in (encoder.fit, encoder.transform):
        with pytest.raises(ValueError, match=message):
            method(table)
    assert_array_equal(encoder.transform(GOOD), expected)


def test_bad_new_rows_are_named():
    encoder = TableEncoder(missing="error").fit(GOOD)
    for table, message in [
        (GOOD[["a"]], "no column 'b'"),
        (GOOD.assign(a=[1, 2, "many"]), "'a' should hold numbers, but row 2 .*'many'"),
        (GOOD.assign(a=pd.Timestamp("2020-01-01")), "'a' should hold numbers"),
        (GOOD.assign(b=["x", None, "x"]), "'b' has 1 missing value, the first at position 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            encoder.transform(table)
    with pytest.raises(TypeError, match="sparse"):
        encoder.transform(sparse.eye_array(2))
    with pytest.raises(TypeError, match="collect"):
        encoder.transform(pl.from_pandas(GOOD).lazy())


@pytest.mark.parametrize("name", TableEncoder().get_params())
@pytest.mark.parametrize("value", ["nonsense", -1.5, [True, False], [["a"]]])
def test_each_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        TableEncoder(**{name: value}).fit(GOOD)


@pytest.mark.parametrize(
    "cell",
    ["1" * 10**5 + "x", "0" * 10**5, "1:" * 10**5, " " * 10**5 + "a", "1." * 10**5],
    ids=range(5),
)
def test_a_huge_cell_is_only_a_level(cell):
    assert column([cell, "a", "b", "a"]).shape[0] == 4


def test_a_wide_table(rng):
    X = np.arange(5)[:, None] + rng.random((5, 100_000))
    assert_allclose(
        TableEncoder().fit_transform(pd.DataFrame(X)), StandardScaler().fit_transform(X)
    )


TABLES = Path(os.environ.get("MERCER_DATA", "absent"), "tables")


@pytest.mark.skipif(not TABLES.exists(), reason="MERCER_DATA has no tables")
def test_public_tables_fit_with_no_argument():
    for _, entry in pd.read_csv(TABLES / "index.csv").iterrows():
        table = pd.read_csv(TABLES / f"{entry['name']}.csv.gz").sample(1500, random_state=0)
        y = table.pop(entry.target)
        is_classes = entry.task == "classification"
        y = y if is_classes else (y - y.mean()) / y.std()
        model = make_pipeline(TableEncoder(), SVC() if is_classes else SVR())
        score = model.fit(table[:1000], y[:1000]).score(table[1000:], y[1000:])
        assert score >= (y[1000:].value_counts(normalize=True).max() if is_classes else 0.2)
        for convert in LIBRARIES.values():
            found = TableEncoder().fit_transform(convert(table))
            assert_array_equal(found, TableEncoder().fit_transform(table))


def test_a_record_batch_is_matched_by_name():
    batch = pa.record_batch({"a": [1.5, 2.5, 4.0], "b": [7.0, 3.0, 1.0]})
    encoder = TableEncoder().fit(batch)
    assert_array_equal(encoder.transform(batch.select(["b", "a"])), encoder.transform(batch))


class OwnEncoder(TableEncoder):
    def __init__(self, note=""):
        super().__init__(max_levels=2)
        self.note = note


def test_a_subclass_is_pickled_in_the_versioned_form():
    frame = pd.DataFrame({"a": [1.5, 2.5, 4.0], "b": ["x", "y", "x"]})
    encoder = OwnEncoder("mine").set_output(transform="pandas").fit(frame)
    content = pickle.dumps(encoder)
    assert b"mercer._tables" not in content
    twin = pickle.loads(content)
    assert (type(twin), twin.note, twin.max_levels) == (OwnEncoder, "mine", 2)
    assert twin.transform(frame).equals(encoder.transform(frame))
    assert pickle.loads(pickle.dumps(OwnEncoder("new"))).note == "new"
