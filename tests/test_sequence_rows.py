"""Strings and series are rows in every estimator, in any container, and in model files."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import mercer
from estimator_list import WITH_ANY_KERNEL, with_kernel
from mercer import kernels
from mercer.kernels import RBF, GlobalAlignment, Linear, Spectrum, Subsequence, WeightedDegree
from saved_models import reloaded, target_name, uses

pl = pytest.importorskip("polars")

RNG = np.random.default_rng(0)
COUNT, NEW = 36, 7
LABELS = np.arange(COUNT + NEW) % 3
TARGETS = {"labels": LABELS, "values": LABELS + RNG.normal(0, 0.3, len(LABELS)), "none": None}


def text(label):
    letters = RNG.choice([*"ACGT"], RNG.integers(8, 30), p=np.roll([0.55, 0.15, 0.15, 0.15], label))
    return "".join(letters)


STRINGS = [text(label) for label in LABELS]
STRINGS[4], STRINGS[-1] = "", STRINGS[-1] + "NNNé"
SERIES = [RNG.normal([label, -label], 1, (RNG.integers(1, 9), 2)) for label in LABELS]
FRAME = pd.DataFrame(
    {
        "day": pd.date_range("2020-01-01", periods=len(LABELS)),
        "dose": LABELS + RNG.normal(size=len(LABELS)),
        "text": STRINGS,
        "age": RNG.integers(5, size=len(LABELS)),
        "note": ["unread", None] * (len(LABELS) // 2) + ["odd"],
        "trace": SERIES,
    }
)
NUMBERS = FRAME[["dose", "age"]].to_numpy()
SPECTRUM = Spectrum(length=2).normalized()
ALIGNMENT = GlobalAlignment(sigma=5.0)
GAPPED = Subsequence(length=2).normalized() + 0.1 * WeightedDegree(degree=3)

# Each case is a kernel, its rows, and the parts whose plain matrices add up to its own.
CASES = {
    "spectrum": (SPECTRUM, STRINGS, None),
    "strings": (0.05 * Spectrum() + GAPPED, STRINGS, None),
    "series": (ALIGNMENT, SERIES, None),
    "frame": (
        SPECTRUM.on("text")
        + RBF(gamma=0.3).on(["dose", "age"])
        + 0.1 * Linear().on("dose")
        + GAPPED.on("text")
        + ALIGNMENT.on("trace"),
        FRAME,
        [
            (SPECTRUM, STRINGS),
            (RBF(gamma=0.3), NUMBERS),
            (0.1 * Linear(), NUMBERS[:, :1]),
            (GAPPED, STRINGS),
            (ALIGNMENT, SERIES),
        ],
    ),
}

every_estimator = pytest.mark.parametrize("kind", WITH_ANY_KERNEL, ids=lambda kind: kind.__name__)


def fit(kind, kernel, X, rows=slice(COUNT), **arguments):
    model = with_kernel(kind, kernel)
    if "tol" in model.get_params(deep=False) and kind is not mercer.KernelPerceptron:
        model.set_params(tol=1e-9)
    if kind is mercer.SVRCV:
        model.set_params(epsilons=[0.1], cv=3)
    if kind is mercer.KernelKMeans:  # random starts depend on the order of the merged rows
        model.set_params(init=np.searchsorted(np.arange(COUNT)[rows], [1, 2, 3]))
    y = TARGETS[target_name(model)]
    return model.fit(X, None if y is None else y[rows], **arguments)


def diagonal_for(model, method, K):
    is_needed = "diagonal" in inspect.signature(method).parameters
    is_needed &= not isinstance(model, mercer.GPRegressor)  # its means need none
    return {"diagonal": K.diagonal()[COUNT:]} if is_needed else {}


def answers(model, X, **arguments):
    return {name: use(X, **arguments) for name, use in uses(model).items()}


def assert_same(found, expected, tolerance=0):
    assert found.keys() == expected.keys() != set()
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=0, atol=tolerance, err_msg=name)


@every_estimator
@pytest.mark.parametrize("case", CASES)
def test_equals_the_model_of_the_same_matrix_and_is_saved(kind, case):
    kernel, X, parts = CASES[case]
    K = sum(part(rows) for part, rows in parts or [(kernel, X)])
    model = fit(kind, kernel.fixed(), X[:COUNT])
    found = answers(model, X[COUNT:])
    if "MKL" in kind.__name__:  # it takes no precomputed matrix, but a function can look one up
        numbers = np.arange(len(K))[:, None]
        stored = fit(kind, lambda A, B: K[A, B.T], numbers[:COUNT])
        expected = answers(stored, numbers[COUNT:])
    else:
        stored = fit(kind, "precomputed", K[:COUNT, :COUNT])
        expected = {
            name: use(K[COUNT:, :COUNT], **diagonal_for(stored, use, K))
            for name, use in uses(stored).items()
        }
    assert_same(found, expected, 1e-5)
    assert_same(answers(reloaded(model), X[COUNT:]), found)
    assert_same(answers(pickle.loads(pickle.dumps(model)), X[COUNT:]), found)


@pytest.mark.parametrize(
    "kind",
    [mercer.SVR, mercer.OneClassSVM, mercer.KernelRidge, mercer.KernelKMeans, mercer.MKLClassifier],
    ids=lambda kind: kind.__name__,
)
@pytest.mark.parametrize("case", ["spectrum", "frame"])
def test_a_weight_is_that_many_copies(kind, case):
    kernel, X, _ = CASES[case]
    weights = np.arange(COUNT) % 4
    copies = np.repeat(np.arange(COUNT), weights)
    repeated = X.iloc[copies] if case == "frame" else [X[at] for at in copies]
    found = answers(fit(kind, kernel, X[:COUNT], sample_weight=weights), X[COUNT:])
    assert_same(found, answers(fit(kind, kernel, repeated, copies), X[COUNT:]), 1e-7)


@pytest.mark.parametrize("case", CASES)
def test_merged_rows_give_the_same_bits_in_any_order(case):
    kernel, X, _ = CASES[case]
    weights = np.arange(COUNT) % 4
    copies = np.random.default_rng(1).permutation(np.repeat(np.arange(COUNT), weights))
    repeated = X.iloc[copies] if isinstance(X, pd.DataFrame) else [X[at] for at in copies]
    model = mercer.SVC(kernel=kernel)
    expected = answers(model.fit(X[:COUNT], LABELS[:COUNT], weights), X[COUNT:])
    found = answers(model.fit(repeated, LABELS[copies]), X[COUNT:])
    assert_same(found, expected, 1e-12)


def landmarks(kernel, **options):
    return mercer.Nystroem(kernel, **{"n_components": 9, "random_state": 0} | options)


OPTIONS = {
    "probability": lambda k: mercer.SVC(kernel=k, probability=True, random_state=0),
    "no intercept": lambda k: mercer.SVR(kernel=k, fit_intercept=False),
    "no support": lambda k: mercer.SVR(kernel=k, epsilon=100),
    "warm start": lambda k: mercer.SVC(kernel=k, warm_start=True),
    "cg": lambda k: mercer.KernelRidge(kernel=k, solver="cg", fit_intercept=True),
    "learnt": lambda k: mercer.GPRegressor(1.0 * k),
    "learnt classes": lambda k: mercer.GPClassifier(1.0 * k, random_state=0),
    "inducing": lambda k: mercer.GPRegressor(1.0 * k, n_inducing=12, random_state=0),
    "vecchia": lambda k: mercer.GPRegressor(1.0 * k, solver="vecchia", random_state=0),
    "ridge": lambda k: mercer.GPRegressor(1.0 * k, solver="ridge", random_state=0),
    "classes by vecchia": lambda k: mercer.GPClassifier(k, solver="vecchia", random_state=0),
    "arpack": lambda k: mercer.KernelPCA(3, kernel=k, eigen_solver="arpack", random_state=0),
    "seeded clusters": lambda k: mercer.KernelKMeans(3, kernel=k, random_state=0),
    "by distance": lambda k: mercer.KernelNeighborsRegressor(kernel=k, weights="distance"),
    "aligned": lambda k: mercer.MKLClassifier([k, k**2], method="align"),
    "pivots": lambda k: mercer.LowRankRidge(landmarks(k, landmarks="rpcholesky")),
    "given rows": lambda k: landmarks(k, landmarks=[0, 5, 7], n_components=3, whiten=False),
    "pipeline": lambda k: make_pipeline(landmarks(k), mercer.SVC()),
}


@pytest.mark.parametrize("case", ["series", "frame"])
@pytest.mark.parametrize("option", OPTIONS)
def test_other_solvers_and_options_continue_from_a_file(option, case):
    kernel, X, _ = CASES[case]
    model = OPTIONS[option](kernel)
    y = TARGETS.get(target_name(model))
    y = LABELS if y is None else y
    weights = (
        {"sample_weight": np.arange(COUNT) > 0} if isinstance(model, mercer.GPRegressor) else {}
    )
    model.fit(X[:COUNT], y[:COUNT], **weights)
    loaded = reloaded(model)
    assert_same(answers(loaded, X[COUNT:]), answers(model, X[COUNT:]))
    if option == "warm start":
        assert_same(answers(loaded.fit(X, y), X), answers(clone(model).fit(X, y), X), 0.02)
    if isinstance(model, mercer.GPRegressor):
        assert loaded.score(X[COUNT:], y[COUNT:]) > 0.2
        assert (np.diff(loaded.predict_interval(X[COUNT:])) > 0).all()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", [mercer.GPRegressor, mercer.KernelPerceptron, mercer.LowRankRidge])
def test_partial_fit_equals_that_of_a_function(kind, case):
    kernel, X, _ = CASES[case]
    K, numbers = kernel(X), np.arange(len(LABELS))[:, None]
    found = []
    for each, rows in [(kernel.fixed(), X), (kernels.Custom(lambda A, B: K[A, B.T]), numbers)]:
        model = with_kernel(kind, each)
        y = TARGETS[target_name(model)]
        classes = {"classes": [0, 1, 2]} if kind is mercer.KernelPerceptron else {}
        for part in (slice(20), slice(15, COUNT)):
            model.partial_fit(rows[part], y[part], **classes)
            model = reloaded(model) if rows is X else model
        found.append(answers(model, rows[COUNT:]))
    assert_same(*found, 1e-5)


CONTAINERS = {
    "tuple": tuple,
    "str array": np.array,
    "string array": lambda X: np.array(X, np.dtypes.StringDType()),
    "object array": lambda X: np.array(X, object),
    "numpy scalars": lambda X: list(np.array(X)),
    "bytes": lambda X: [each.encode("latin-1") for each in X],
    "bytes array": lambda X: np.array([each.encode("latin-1") for each in X]),
    "one column": lambda X: np.array(X)[:, None],
    "nested lists": lambda X: [[each] for each in X],
    "pandas": lambda X: pd.Series(X, index=range(len(X), 0, -1)),
    "categories": lambda X: pd.Series(X, dtype="category"),
    "index": pd.Index,
    "pandas frame": lambda X: pd.DataFrame({"text": X}),
    "polars": pl.Series,
    "polars frame": lambda X: pl.DataFrame({"text": X}),
    "arrow": pa.array,
    "arrow chunks": lambda X: pa.chunked_array([X[:3], X[3:]]),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", [mercer.SVC, mercer.LowRankRidge])
def test_the_container_of_strings_changes_nothing(kind, container):
    convert = CONTAINERS[container]
    expected = answers(fit(kind, SPECTRUM, STRINGS[:COUNT]), STRINGS[COUNT:])
    model = reloaded(fit(kind, SPECTRUM, convert(STRINGS[:COUNT])))
    assert_same(answers(model, convert(STRINGS[COUNT:])), expected)
    assert_same(answers(model, STRINGS[COUNT:]), expected)


TRACES = RNG.normal(LABELS[:, None, None], 1, (len(LABELS), 6, 1))
SERIES_CONTAINERS = {
    "3-D": lambda X: X,
    "2-D": lambda X: X[:, :, 0],
    "lists": lambda X: X[:, :, 0].tolist(),
    "nested lists": lambda X: X.tolist(),
    "wide frame": lambda X: pd.DataFrame(X[:, :, 0]).add_prefix("t"),
    "pandas": lambda X: pd.Series(list(X)),
    "pandas frame": lambda X: pd.DataFrame({"trace": list(X[:, :, 0])}),
    "polars": lambda X: pl.Series(X[:, :, 0].tolist()),
    "polars arrays": lambda X: pl.Series(X[:, :, 0]),
    "polars frame": lambda X: pl.DataFrame({"trace": X.tolist()}),
    "arrow": lambda X: pa.array(X.tolist()),
}


@pytest.mark.parametrize("container", SERIES_CONTAINERS)
@pytest.mark.parametrize("kind", [mercer.SVC, mercer.LowRankRidge])
def test_the_container_of_series_changes_nothing(kind, container):
    convert, kernel = SERIES_CONTAINERS[container], GlobalAlignment()
    shorter = TRACES[COUNT:, :4]
    expected = answers(fit(kind, kernel, list(TRACES[:COUNT])), list(shorter))
    model = reloaded(fit(kind, kernel, convert(TRACES[:COUNT])))
    assert_same(answers(model, convert(shorter)), expected)


@every_estimator
def test_the_default_width_comes_from_the_training_rows(kind):
    kernel = GlobalAlignment().on("trace") + SPECTRUM.on("text")
    model = fit(kind, kernel, FRAME[:COUNT])
    alone = answers(reloaded(model), FRAME[COUNT : COUNT + 1])
    assert_same(alone, {key: x[:1] for key, x in answers(model, FRAME[COUNT:]).items()}, 1e-10)


def test_a_series_may_lie_across_columns_beside_text():
    X = pd.DataFrame(TRACES[:, :, 0]).assign(text=STRINGS).rename(columns=str)
    kernel = ALIGNMENT.on(slice(6)) + SPECTRUM.on("text")
    assert_allclose(kernel(X), ALIGNMENT(TRACES) + SPECTRUM(STRINGS))


def test_a_model_keeps_its_own_copy_of_the_series():
    X = TRACES.copy()
    model = fit(mercer.KernelRidge, ALIGNMENT, X[:COUNT])
    X[:] = 0
    assert np.array_equal(np.stack(model.X_fit_), TRACES[:COUNT])


def test_an_error_names_the_row_of_a_wrong_series():
    model = fit(mercer.SVC, ALIGNMENT.on("trace"), FRAME[:COUNT])
    for wrong in (None, np.full((3, 2), np.nan), np.ones((3, 5)), "text"):
        with pytest.raises(ValueError, match="Row 2 of column 'trace' of X"):
            model.predict(FRAME.assign(trace=[*SERIES[:2], wrong, *SERIES[3:]]))
    with pytest.raises(ValueError, match="channels"):
        model.predict(FRAME.assign(trace=list(TRACES)))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pl.DataFrame(X.to_dict("list")),
        lambda X: pa.table(X.to_dict("list")),
        lambda X: X.to_numpy(),
        lambda X: X.to_numpy().tolist(),
    ],
    ids=["polars", "arrow", "array", "lists"],
)
def test_the_container_of_a_table_changes_nothing(convert):
    kernel, X = SPECTRUM.on(1) * RBF().on([0, -1]), FRAME[["dose", "text", "age"]]
    expected = answers(fit(mercer.SVR, kernel, X[:COUNT]), X[COUNT:])
    assert_same(answers(fit(mercer.SVR, kernel, convert(X[:COUNT])), convert(X[COUNT:])), expected)


@pytest.mark.parametrize(
    "X",
    [
        ["a\0", "\0", "", "\ud83d\ude00", "😀", "\udc00", "é", "e\u0301", "NA", "007"],
        [b"\0\0", b"\xff\xfe", b"", b"a", "a\xff"],
        ["long" * 30_000, "er"],
    ],
    ids=["text", "bytes", "long"],
)
def test_a_file_keeps_text_as_it_is(X):
    letters = "".join(dict.fromkeys("\ud83d\ude00a\0😀\udc00ée\u0301NA07\xff\xfelongr"))
    model = mercer.KernelRidge(kernel=Spectrum(length=1, alphabet=letters)).fit(X, range(len(X)))
    loaded = reloaded(model)
    assert loaded.X_fit_.tolist() == X
    assert loaded.kernel == model.kernel


def test_a_file_holds_no_column_that_the_kernel_does_not_read():
    model = fit(mercer.KernelRidge, CASES["frame"][0], FRAME[:COUNT])
    assert not model.X_fit_[:, [0, 4]].any()
    assert model.X_fit_[:, 2].tolist() == STRINGS[:COUNT]


@pytest.mark.parametrize(
    ("case", "damage", "message"),
    [
        ("spectrum", lambda X: np.ones((len(X), 1)), "holds no strings"),
        ("spectrum", lambda X: X[:, None], "has 2 axes"),
        ("frame", lambda X: X[:, [0, 2, 1, 3, 4, 5]], "not where the kernel reads them"),
        ("frame", lambda X: np.where(np.arange(6) == 1, np.nan, X), "NaN"),
    ],
)
def test_rows_that_do_not_suit_the_kernel_are_not_saved(case, damage, message):
    kernel, X, _ = CASES[case]
    model = fit(mercer.KernelRidge, kernel, X[:COUNT])
    model.X_fit_ = damage(model.X_fit_)
    with pytest.raises(ValueError, match=message):
        reloaded(model)


@pytest.mark.parametrize("X", [STRINGS, pd.Series(STRINGS)], ids=["list", "series"])
def test_a_search_chooses_the_length(X):
    grid = {"kernel__kernel__length": [2, 50]}
    search = GridSearchCV(mercer.SVC(kernel=SPECTRUM), grid, cv=3).fit(X, LABELS)
    assert search.best_params_ == {"kernel__kernel__length": 2}


def test_kernels_of_text_and_of_numbers_compete_on_one_frame():
    candidates = [SPECTRUM.on("text"), RBF().on("age")]
    search = GridSearchCV(mercer.SVC(), {"kernel": candidates}, cv=3).fit(FRAME, LABELS)
    assert search.best_params_ == {"kernel": candidates[0]}
    # A kernel with no weight is left out, which may leave only the one on numbers.
    model = mercer.MKLRegressor([candidates[0], Linear().on("age")], method="align")
    assert reloaded(model.fit(FRAME, FRAME["age"])).score(FRAME, FRAME["age"]) > 0.9
    model.set_params(method="lp", p=1, tol=0.01)
    assert reloaded(model.fit(FRAME, FRAME["age"])).weights_[1] > 0.9


def test_a_process_finds_the_scale_of_numbers_beside_text():
    dose = np.random.default_rng(0).uniform(0, 6, len(LABELS))
    X, y = FRAME.assign(dose=1e9 * dose), np.sin(dose)
    model = mercer.GPRegressor(1.0 * SPECTRUM.on("text") + 1.0 * RBF().on("dose"))
    assert model.fit(X[:COUNT], y[:COUNT]).score(X[COUNT:], y[COUNT:]) > 0.99


@pytest.mark.parametrize("case", CASES)
def test_the_operator_and_the_check_take_them(case):
    kernel, X, _ = CASES[case]
    assert_allclose(mercer.Gram(kernel, X) @ TARGETS["values"], kernel(X) @ TARGETS["values"])
    assert mercer.check_mercer(kernel, X)
    mercer.testing.check_kernel(kernel, X)


@pytest.mark.parametrize("bad", [None, np.nan, pd.NA, 7, ["AC"]], ids=repr)
def test_an_error_names_the_row_that_is_no_string(bad):
    X = [*STRINGS[:5], bad, *STRINGS[6:]]
    with pytest.raises(ValueError, match="Row 5 of X must be a string"):
        mercer.SVC(kernel=SPECTRUM).fit(X, LABELS)
    with pytest.raises(ValueError, match="Row 5 of X must be a string"):
        fit(mercer.LowRankRidge, SPECTRUM, STRINGS[:COUNT]).predict(X)
    with pytest.raises(ValueError, match="Row 5 of column 'text' of X must be a string"):
        mercer.SVC(kernel=SPECTRUM.on("text")).fit(FRAME.assign(text=X), LABELS)


@pytest.mark.parametrize(
    ("kernel", "X", "message"),
    [
        (SPECTRUM, pl.Series(["a", None]), "Row 1 of X"),
        (SPECTRUM, pa.array(["a", None]), "Row 1 of X"),
        ("rbf", ["a", "b"], "Use a string kernel"),
        (SPECTRUM, np.ones((2, 3)), "table of shape"),
        (SPECTRUM, FRAME[:2], r"kernel.on\("),
        (SPECTRUM.on("dose"), FRAME[:2], "Row 0 of column 'dose'"),
        (SPECTRUM.on("txet"), FRAME[:2], "Did you mean 'text'"),
        (SPECTRUM.on(["text", "note"]), FRAME[:2], "one column, not 2"),
        (SPECTRUM.on("text") + RBF(), FRAME[:2], "column 'text' of X as numbers and as strings"),
        (SPECTRUM.on(0), ["a", "b"], "must be a table"),
        (SPECTRUM.on(0) + RBF().on(1), [["a", 1], ["b", None]], "column 1 has a gap in row 1"),
        (CASES["frame"][0], FRAME[:2].assign(dose=[1, None]), "'dose' has a gap in row 1"),
        ("rbf", [[1, 2], [3]], "use mercer.kernels.GlobalAlignment"),
        (kernels.Tanimoto(), pd.Series(list(np.eye(2))), "np.stack"),
        (kernels.Tanimoto().on("trace"), FRAME[:2], "'trace' of X holds an array in row 0.*stack"),
    ],
    ids=range(15),
)
def test_an_error_says_what_does_not_suit_the_kernel(kernel, X, message):
    with pytest.raises(ValueError, match=message):
        mercer.SVC(kernel=kernel).fit(X, [0, 1])


def test_new_rows_need_the_same_columns():
    model = fit(mercer.SVC, CASES["frame"][0], FRAME[:COUNT])
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME[FRAME.columns[::-1]])
    with pytest.raises(ValueError, match="now missing:\n- text"):
        model.predict(FRAME.drop(columns="text"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (mercer.RandomFourierFeatures(SPECTRUM), "cannot approximate Spectrum"),
        (mercer.ExplicitFeatures(SPECTRUM), "Nystroem takes any kernel"),
        (mercer.KernelPCA(kernel=SPECTRUM, fit_inverse_transform=True), "rows of numbers"),
        (mercer.KernelRidge(kernel=Spectrum(), solver="primal"), "needs the linear kernel"),
        (mercer.KernelLearner(base=SPECTRUM), "rows of numbers"),
        (landmarks(SPECTRUM, landmarks="kmeans"), "rows of numbers"),
    ],
    ids=range(6),
)
def test_an_error_says_what_needs_numbers(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(STRINGS, TARGETS["values"])
