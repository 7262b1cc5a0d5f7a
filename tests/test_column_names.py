"""Kernels on named columns, and the errors for a table that is not all numbers."""

import datetime as dt
import io
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer
from estimator_list import WITH_ANY_KERNEL, small, target_for, with_kernel
from mercer import SVC, SVCCV, SVR, Gram, RandomFourierFeatures, check_mercer
from mercer.kernels import RBF, Custom, Laplacian, Linear, Warp
from mercer.testing import check_kernel
from saved_models import ESTIMATORS, TAKE_RAW_TABLES, X

pl = pytest.importorskip("polars")

NAMES = ["age", "income", *(f"x{at}" for at in range(2, X.shape[1]))]
COLUMNS = dict(zip(NAMES, X.T, strict=True))
FRAME, Y = pd.DataFrame(COLUMNS), X[:, 0] + X[:, 1]
every_library = pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pa.table])

NAMED = (RBF().on("age") * Laplacian().on([0])).on(["income", "age"]) + RBF().on(["income", -1])
NUMBERED = (RBF().on(1) * Laplacian().on([0])).on([1, 0]) + RBF().on([1, -1])


def answers(model, rows):
    names = ("decision_function", "transform", "predict")
    return getattr(model, next(name for name in names if hasattr(model, name)))(rows)


@pytest.mark.filterwarnings("ignore:.*edge")
@every_library
@pytest.mark.parametrize("kind", [*WITH_ANY_KERNEL, RandomFourierFeatures])
def test_names_give_the_model_of_their_numbers(kind, frame_of):
    model, frame = with_kernel(kind, NAMED), frame_of(COLUMNS)
    y = target_for(model)
    expected = answers(with_kernel(kind, NUMBERED).fit(X, y), X)
    file = io.BytesIO()
    mercer.save(model.fit(frame, y), file)
    loaded = mercer.load(io.BytesIO(file.getvalue()))
    for each in (model, loaded, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(answers(each, frame), expected)
    with pytest.raises(ValueError, match="same order"):
        answers(model, FRAME[NAMES[::-1]])
    with pytest.raises(ValueError, match=r"on column 'age', but .* have no names"):
        loaded.fit(X, y)


@every_library
def test_direct_calls(frame_of):
    frame, expected = frame_of(COLUMNS), NUMBERED(X)
    for values in (NAMED(frame), NAMED(frame, X), NAMED(X, frame), Gram(NAMED, frame).to_array()):
        assert np.array_equal(values, expected)
    assert np.array_equal(NAMED.normalized()(frame), NUMBERED.normalized()(X))
    assert check_mercer(NAMED, frame).tol == check_mercer(NUMBERED, X).tol
    check_kernel(NAMED, frame)
    for kernel in NAMED, NUMBERED, RBF():
        with pytest.raises(ValueError, match="same columns in the same order"):
            kernel(frame, FRAME[NAMES[::-1]])
    assert np.array_equal(NUMBERED(frame, FRAME.add_prefix("new_")), expected)


def test_any_sequence_of_names_is_the_same_kernel():
    for names in (NAMES[:2], np.array(NAMES[:2]), FRAME.columns[:2], pl.Series(NAMES[:2])):
        assert repr(Linear().on(names)) == "Linear().on(['age', 'income'])"


def test_a_warp_keeps_names_and_a_matrix_drops_them():
    warp = Warp(knots=[[0, 1], [0, 2]], values=[[0, 1], [0, 5]])
    kernel = RBF().on("age").after(warp).on(["income", "age"])
    assert np.array_equal(kernel(FRAME), RBF().on(1).after(warp).on([1, 0])(X))
    with pytest.raises(ValueError, match="A matrix in `after` drops the names"):
        RBF().on("age").after(np.eye(len(NAMES)))(FRAME)


@pytest.mark.parametrize(
    ("kernel", "rows", "message"),
    [
        (RBF().on("incme"), FRAME, "gets only 'age', 'income'.*Did you mean 'income'"),
        (RBF().on("income").on(["age"]), FRAME, "on column 'income', but it gets only 'age'."),
        (RBF().on("age"), FRAME[["age", "age"]], "2 of the columns that it gets have that name"),
        (RBF().on("age"), X, "have no names"),
        (RBF().on("0"), pd.DataFrame(X), "have no names"),
    ],
)
def test_a_name_that_is_not_found(kernel, rows, message):
    with pytest.raises(ValueError, match=message):
        kernel(rows)


@pytest.mark.filterwarnings("ignore:.*edge")
def test_in_a_pipeline_and_in_searches():
    named, numbered = (make_pipeline(StandardScaler(), SVR(kernel=k)) for k in (NAMED, NUMBERED))
    with pytest.raises(ValueError, match="set_output"):
        named.fit(FRAME, Y)
    scores = cross_val_score(named.set_output(transform="polars"), FRAME, Y)
    np.testing.assert_allclose(scores, cross_val_score(numbered, X, Y), rtol=1e-6)
    search, plain = (SVCCV(kernel=RBF().on(at), gammas=[0.1, "median"]) for at in ("income", 1))
    assert search.fit(FRAME, Y > 0).best_params_ == plain.fit(X, Y > 0).best_params_


@every_library
def test_a_python_kernel_gets_dates_as_they_are(frame_of):
    days = [dt.date(2024, 1, day) for day in (1, 1, 2)]
    frame = frame_of({"age": [1.0, 2, 3], "day": days})

    def same_day(A, B):
        a, b = (np.asarray(each["day"]).astype("datetime64[D]") for each in (A, B))
        return a[:, None] == b

    values = (Custom(same_day).on("day") * Linear().on("age"))(frame)
    assert values.tolist() == [[1, 2, 0], [2, 4, 0], [0, 0, 9]]
    with pytest.raises(ValueError, match="Column 'day' of X holds dates"):
        (Custom(same_day).on("day") + Linear())(frame)


COUNT = len(X)
TIMES = pd.date_range("2024-01-01", periods=COUNT)
WORDS, GAP = ["a", "b"] * (COUNT // 2) + ["a"] * (COUNT % 2), [1, None] + [2] * (COUNT - 2)
RAW = {
    "text": (pd.Series(WORDS), "text in row 0.*'a'"),
    "category": (pd.Series(WORDS, dtype="category"), "text"),
    "date": (pd.Series(TIMES.date), "dates"),
    "timestamp": (pd.Series(TIMES), "dates"),
    "zoned": (pd.Series(TIMES.tz_localize("UTC")), "dates"),
    "dated category": (pd.Series(TIMES).astype("category"), "dates|holds"),
    "time": (pd.Series(TIMES.time), "dates"),
    "duration": (pd.Series(TIMES - TIMES[0]), "durations"),
    "nan": (pd.Series(GAP, dtype=float), "contains NaN.*gap in row 1"),
    "null": (pd.Series(GAP, dtype="Int64"), "contains NaN.*gap in row 1"),
    "flag": (pd.Series([True, None] + [False] * (COUNT - 2), dtype="boolean"), "gap in row 1"),
}
FORMS = {
    "pandas": lambda frame: frame,
    "pandas alone": lambda frame: frame[["odd"]],
    "arrow-backed": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "objects": lambda frame: frame.to_numpy(object),
    "lists": lambda frame: frame.to_numpy(object).tolist(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("column", RAW)
def test_a_raw_column_is_named(column, form):
    values, problem = RAW[column]
    table = FORMS[form](FRAME.assign(odd=values))
    label = len(NAMES) if form in ("objects", "lists") else "'odd'"
    fitted = SVR().fit(FORMS[form](FRAME.assign(odd=1.0)), Y)
    for call in (lambda: SVR().fit(table, Y), lambda: fitted.predict(table), lambda: RBF()(table)):
        with pytest.raises(
            ValueError, match=f"(?=.*olumn {label} )(?=.*({problem})).*TableEncoder"
        ):
            call()


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if kind not in TAKE_RAW_TABLES])
@pytest.mark.parametrize("column", ["text", "timestamp", "null"])
def test_every_estimator_names_a_raw_column(kind, column):
    model = small(kind)
    with pytest.raises(ValueError, match=r"olumn 'odd' .*TableEncoder"):
        model.fit(FRAME.assign(odd=RAW[column][0]), target_for(model))


@pytest.mark.parametrize("unit", ["datetime64[ns]", "datetime64[D]", "timedelta64[ns]"])
def test_numpy_dates_never_become_integers(unit):
    times = np.arange(COUNT).astype(unit)[:, None]
    cells = [[1.0, each] for each in times[:, 0]]
    for table in (
        times,
        list(times),
        cells,
        np.array(cells, object),
        pd.DataFrame(cells, dtype=object),
    ):
        for model in (SVR(), mercer.LowRankRidge()):
            with pytest.raises(ValueError, match="holds dates or durations"):
                model.fit(table, Y)
    for model in (SVR(), mercer.KernelRidge(), mercer.GPRegressor(), mercer.LowRankRidge()):
        with pytest.raises(ValueError, match="y holds dates or durations"):
            model.fit(X, times[:, 0])


def test_numbers_in_other_types_are_still_numbers():
    counts = np.arange(COUNT) % 3
    expected = SVC().fit(np.c_[X, counts], Y > 0).dual_coef_
    for dtype in (object, "Int64", "category"):
        frame = FRAME.assign(count=pd.Series(counts, dtype=dtype))
        assert np.array_equal(SVC().fit(frame, Y > 0).dual_coef_, expected)
