"""The default kernels on tables with text, categories, dates and gaps."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mercer.stats import hsic_test, mmd_test

pl = pytest.importorskip("polars")

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "price": np.where(RANDOM.random(121) < 0.2, np.nan, RANDOM.normal(size=121)),
        "count": RANDOM.permutation(121),
        "shop": RANDOM.choice(np.array(["north", "süd", None]), 121),
        "paid": RANDOM.random(121) < 0.3,
    }
)
BY_HAND = np.column_stack(
    [
        TABLE["price"].fillna(TABLE["price"].median()),
        TABLE["price"].isna(),
        TABLE["count"],
        pd.get_dummies(TABLE["shop"], dummy_na=True),
        TABLE["paid"],
    ]
).astype(float)
FORMS = {
    "pandas": lambda table: table,
    "nullable": pd.DataFrame.convert_dtypes,
    "categorical": lambda table: table.astype({"shop": "category"}),
    "polars": pl.from_pandas,
    "arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
}


def assert_same(result, expected):
    np.testing.assert_allclose(result.scores, expected.scores, rtol=1e-9)


@pytest.mark.parametrize("form", FORMS)
def test_a_table_equals_its_encoding_by_hand(form):
    convert, expected = FORMS[form], mmd_test(BY_HAND[:50], BY_HAND[50:], None, 9)
    assert_same(mmd_test(convert(TABLE[:50]), convert(TABLE[50:]), None, 9), expected)
    assert_same(mmd_test(TABLE[50:][::-1], convert(TABLE[:50]), None, 9), expected)
    y = BY_HAND[:, 0]
    assert_same(hsic_test(convert(TABLE), y, None, 9), hsic_test(BY_HAND, y, None, 9))


@pytest.mark.parametrize("convert", [np.asarray, lambda table: table.to_numpy().tolist()])
def test_rows_of_numbers_and_text(convert):
    table = TABLE[["price", "shop", "paid"]]
    expected = mmd_test(table[:50], table[50:], None, 9)
    assert_same(mmd_test(convert(table[:50]), convert(table[50:]), None, 9), expected)


DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(300, size=121), unit="D")
CHANGES = {
    "level": (TABLE["shop"], lambda x: x.fillna("web")),
    "gaps": (pd.Series(RANDOM.normal(size=121)), lambda x: x.where(x.index % 2 == 0)),
    "all-gaps": (TABLE["shop"], lambda x: pd.Series(np.nan, x.index)),
    "date": (pd.Series(DAYS), lambda x: x + pd.Timedelta(days=210)),
    "zone": (pd.Series(DAYS.tz_localize("Europe/Oslo")), lambda x: x + pd.Timedelta(days=210)),
    "duration": (pd.Series(DAYS - DAYS.min()), lambda x: 3 * x),
}


@pytest.mark.parametrize("others", [[], ["count"]], ids=["alone", "beside-a-number"])
@pytest.mark.parametrize("case", CHANGES)
def test_a_change_in_any_kind_of_column_is_found(case, others):
    column, change = CHANGES[case]
    table = TABLE[others].assign(x=column)
    X = Y = table[:60]
    assert mmd_test(X, Y, None, 199, random_state=0).pvalue > 0.5
    assert mmd_test(X, Y.assign(x=change(Y["x"])), None, 199, random_state=0).pvalue == 1 / 200


def test_categories_that_are_numbers_have_no_order():
    codes = TABLE[["count"]].assign(code=TABLE["count"] % 5)
    named = codes.assign(code=np.array(list("caebd"))[codes["code"]])
    X, Y = (each.astype({"code": "category"}) for each in (codes[:50], codes[50:]))
    assert_same(mmd_test(X, Y, None, 9), mmd_test(named[:50], named[50:], None, 9))


def test_free_text_is_left_out_with_a_warning():
    table = TABLE.assign(note=[f"note {row}" for row in range(121)])
    with pytest.warns(UserWarning, match="'note' of X and Y differs in nearly every row") as caught:
        result = mmd_test(table[:50], table[50:], None, 9)
    assert caught[0].filename == __file__
    assert_same(result, mmd_test(TABLE[:50], TABLE[50:], None, 9))


def test_bad_tables():
    with pytest.raises(ValueError, match="X has 4 features and Y has 7"):
        mmd_test(TABLE, BY_HAND)
    with pytest.raises(ValueError, match=r"'price' has an infinity"):
        mmd_test(TABLE, TABLE.assign(price=np.inf))
    unclear = TABLE.assign(day=["01/02/2024", "03/04/2024"] * 60 + [None])
    with pytest.raises(ValueError, match=r"dayfirst.*TableEncoder, so encode X and Y"):
        mmd_test(unclear, unclear)
    words = pd.DataFrame({name: [f"{name} {row}" for row in range(40)] for name in "ab"})
    with pytest.raises(ValueError, match=r"no default kernel.*Spectrum"):
        mmd_test(words[:20], words[20:])
