import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import mercer
import mercer.dask
from samples import blobs

X, Y = blobs(120, classes=3, features=4)
NAMES = np.array(["a", "bb", "ccc"])[Y]
LANDMARKS = mercer.Nystroem(n_components=9, random_state=0)

CASES = [
    (mercer.SVC(), NAMES, "predict"),
    (mercer.SVC(), NAMES, "decision_function"),
    (mercer.SVC(probability=True, random_state=0), Y, "predict_proba"),
    (mercer.OneClassSVM(), None, "predict"),
    (mercer.KernelRidge(), X[:, :2], "predict"),
    (mercer.LowRankRidge(LANDMARKS), Y, "predict"),
    (mercer.LowRankSVC(LANDMARKS), Y > 0, "decision_function"),
    (mercer.GPRegressor(optimize=False), Y, "predict"),
    (mercer.KernelKMeans(3, random_state=0), None, "predict"),
    (mercer.KernelNeighborsClassifier(), NAMES, "predict"),
    (mercer.KernelPCA(2), None, "transform"),
    (LANDMARKS, None, "transform"),
    (make_pipeline(StandardScaler(), mercer.LowRankRidge(LANDMARKS)), Y, "predict"),
]


def refuse(*arguments, **options):
    raise AssertionError("something was computed")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("model", "y", "method"), CASES, ids=[f"{type(case[0]).__name__}.{case[2]}" for case in CASES]
)
def test_lazy_and_equal_to_the_models_own(model, y, method, dtype):
    rows = X.astype(dtype)
    expected = getattr(model.fit(X, y), method)(rows)
    with dask.config.set(scheduler=refuse):
        lazy = getattr(mercer.dask, method)(model, da.from_array(rows, ((50, 0, 1, 69), (3, 1))))
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    values = lazy.compute()
    assert values.dtype == expected.dtype
    if values.dtype.kind == "f":
        np.testing.assert_allclose(values, expected, atol=1e-4 if dtype == np.float32 else 1e-10)
    else:
        assert np.array_equal(values, expected)


def test_the_graph_holds_one_copy_of_the_model_as_it_was():
    rows, y = blobs(400, features=100, distance=1)
    model = mercer.SVC().fit(rows, y)
    size, expected = len(cloudpickle.dumps(model)), model.decision_function(np.ones((40, 100)))
    lazy = mercer.dask.decision_function(model, da.ones((40, 100), chunks=(1, 100)))
    model.fit(rows, 1 - y)
    [optimised] = dask.optimize(lazy)
    assert sum(len(cloudpickle.dumps(node)) for node in dict(optimised.dask).values()) < 1.5 * size
    assert np.array_equal(lazy.compute(), expected)


def test_a_pipeline_with_categories_on_parquet(tmp_path):
    table = pd.DataFrame(X, columns=list("abcd")).assign(kind=NAMES)
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), (StandardScaler(), ["a"]))
    model = make_pipeline(encoder, mercer.SVR()).fit(table[["a", "kind"]], X[:, 1])
    dd.from_pandas(table, npartitions=4).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    predicted = frame.assign(p=mercer.dask.predict(model, frame[["a", "kind"]])).compute()
    np.testing.assert_allclose(predicted.p, model.predict(table[["a", "kind"]]))


def test_mistakes_show_before_anything_is_computed():
    lazy = da.from_array(X, (50, 4))
    with pytest.raises(NotFittedError):
        mercer.dask.predict(mercer.SVC(), lazy)
    model = mercer.SVC().fit(X, Y)
    with pytest.raises(ValueError, match="expecting 4 features"):
        mercer.dask.predict(model, lazy[:, :3])
    with pytest.raises(AttributeError, match="transform"):
        mercer.dask.transform(model, lazy)
    with pytest.raises(TypeError, match="model's own predict"):
        mercer.dask.predict(model, X)
