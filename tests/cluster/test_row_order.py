"""X and y that were shuffled apart give the right model or an error."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mercer.dask
from mercer import LowRankRidge, Nystroem

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RANDOM.normal(size=60), "id": RANDOM.permutation(60)})
TABLE = TABLE.assign(y=np.sin(TABLE.a), key=TABLE.id % 7)


def ridge():
    return LowRankRidge(Nystroem(landmarks=TABLE[["a"]][:10]))


def lazy(*columns):
    return dd.from_pandas(TABLE[list(columns)], 3)


@pytest.mark.parametrize("step", ["set_index", "sort_values"])
@pytest.mark.parametrize("in_memory", [False, True])
def test_separate_sorts_by_a_unique_key_give_the_local_model(step, in_memory):
    X, y = (getattr(lazy("id", name), step)("id", shuffle_method="disk") for name in "ay")
    model = mercer.dask.fit(ridge(), X[["a"]], y.y.compute() if in_memory else y.y)
    expected = ridge().fit(TABLE[["a"]], TABLE.y).predict(TABLE[["a"]])
    assert_allclose(model.predict(TABLE[["a"]]), expected, atol=1e-6)


def test_rows_in_another_order_are_refused():
    X = lazy("id", "a", "y").sort_values("id", shuffle_method="disk")
    for y in (lazy("y").y, TABLE.y, TABLE.y.to_numpy()):
        with pytest.raises(ValueError, match="X and y do not come from the same shuffle"):
            mercer.dask.fit(ridge(), X[["a"]], y)
    with pytest.raises(ValueError, match="X and sample_weight do not come"):
        mercer.dask.fit(ridge(), X[["a"]], X.y, lazy("id").id)


def test_the_equal_row_numbers_of_two_merges_prove_nothing():
    keys = dd.from_pandas(pd.DataFrame({"key": range(7)}), 3)
    X, y = (lazy("key", name).merge(keys, shuffle_method="disk", broadcast=False) for name in "ay")
    with pytest.raises(ValueError, match="no index shows"):
        mercer.dask.fit(ridge(), X[["a"]], y.y)


def test_columns_that_were_persisted_in_different_orders_are_refused():
    X, y = (
        lazy(name).map_partitions(pd.DataFrame.sample, frac=1, random_state=seed).persist()
        for seed, name in enumerate("ay")
    )
    with pytest.raises(ValueError, match="the same index in different orders"):
        mercer.dask.fit(ridge(), X, y.y)
