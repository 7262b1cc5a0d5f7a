"""Whatever takes a pandas frame or series takes one from polars, with the same result."""

import inspect
from functools import partial

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import get_tags

import mercer
import mercer.plot
from estimator_list import ESTIMATORS, small, target_for
from mercer.kernels import RBF, Custom, Linear
from saved_models import TARGETS, fitted, reloaded, table, uses
from saved_models import X as ROWS

pl = pytest.importorskip("polars")

matplotlib.use("Agg")

NUMBERS = {name: ROWS[:, at] for at, name in enumerate("abc")}
MIXED = NUMBERS | {"word": [["ab", "bc", "abc"][at % 3] for at in range(len(ROWS))]}
WEIGHTS, GROUPS = 1.0 + np.arange(len(ROWS)) % 3, [f"g{at % 4}" for at in range(len(ROWS))]

# Each has a frame and a series.
PANDAS, POLARS, ARROW = (pd.DataFrame, pd.Series), (pl.DataFrame, pl.Series), (pa.table, np.array)

each_estimator = partial(pytest.mark.parametrize, "kind", ids=lambda kind: kind.__name__)
pytestmark = [
    pytest.mark.filterwarnings("ignore:The best .* (edge|grid)"),
    pytest.mark.usefixtures("few_steps"),
]


def having(parameter):
    return [kind for kind in ESTIMATORS if parameter in kind().get_params()]


def fit(model, library, columns=NUMBERS, **series):
    frame, column = library
    X, y = frame(columns), target_for(model)
    options = {name: column(values) for name, values in series.items()}
    return model.fit(X, None if y is None else column(y), **options), X


def answers(model, X):
    found = {name: np.asarray(use(X)) for name, use in uses(model).items()}
    assert found
    return found | {"names": np.asarray(model.feature_names_in_)}


def assert_as_with_pandas(run, library=POLARS):
    found, expected = run(library), run(PANDAS)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if values.dtype.kind == "f":
            assert_allclose(found[name], values, atol=1e-9, err_msg=name)
        else:
            assert_array_equal(found[name], values, name)


@pytest.mark.parametrize("library", [POLARS, ARROW], ids=["polars", "arrow"])
@each_estimator(ESTIMATORS)
def test_rows_targets_and_weights(kind, library):
    is_weighted = "sample_weight" in inspect.signature(kind.fit).parameters
    series = {"sample_weight": WEIGHTS} if is_weighted else {}

    def run(library):
        model, X = fit(small(kind), library, **series)
        found = answers(reloaded(model), X)
        if hasattr(model, "score") and (y := target_for(model)) is not None:
            found["score"] = np.array(model.score(X, library[1](y), library[1](WEIGHTS)))
        return found

    assert_as_with_pandas(run, library)


@each_estimator([kind for kind in ESTIMATORS if hasattr(kind, "partial_fit")])
def test_partial_fit(kind):
    def run(library):
        (frame, column), model = library, small(kind)
        X, y = frame(NUMBERS), column(target_for(model))
        if "features" in model.get_params():
            model.set_params(features=small(mercer.Nystroem))
        classes = {"classes": y.unique()} if hasattr(kind, "decision_function") else {}
        return answers(model.partial_fit(X[:20], y[:20], **classes).partial_fit(X[20:], y[20:]), X)

    assert_as_with_pandas(run)


def takes_several_targets(kind):
    return is_regressor(kind()) and get_tags(kind()).target_tags.multi_output


@each_estimator(list(filter(takes_several_targets, ESTIMATORS)))
def test_a_frame_of_targets(kind):
    def run(library):
        X, targets = library[0](NUMBERS), dict(zip("uv", TARGETS["columns"].T, strict=True))
        return answers(small(kind).fit(X, library[0](targets)), X)

    assert_as_with_pandas(run)


def same_word(frame_type, A, B):
    assert type(A) is type(B) is frame_type
    return (np.asarray(A["word"])[:, None] == np.asarray(B["word"])) * 1.0


def takes_any_kernel(kind):
    return kind.__name__ not in (
        *("RandomFourierFeatures", "ExplicitFeatures"),
        *("RBFSampler", "PolynomialCountSketch"),
    )


@each_estimator(list(filter(takes_any_kernel, having("kernel"))))
def test_a_python_kernel_on_the_text_of_a_frame(kind):
    def run(library):
        kernel = Custom(partial(same_word, library[0])).on([3]) + RBF(gamma=0.3).on([0, 1, 2])
        return answers(*fit(small(kind).set_params(kernel=kernel), library, MIXED))

    assert_as_with_pandas(run)


def shared_letters(A, B):
    return np.array([[len(set(a) & set(b)) for b in B] for a in A], float)


@pytest.mark.parametrize("kind", [mercer.SVC, mercer.KernelRidge, mercer.KernelPerceptron])
def test_a_series_of_texts_as_the_rows(kind):
    def run(library):
        X, model = library[1](MIXED["word"]), kind(kernel=Custom(shared_letters))
        return {"labels": model.fit(X, target_for(model)).predict(X)}

    assert_as_with_pandas(run)


@each_estimator(having("features"))
def test_a_column_transformer_as_the_feature_map(kind):
    def run(library):
        features = make_column_transformer((OneHotEncoder(), ["code"]), (StandardScaler(), ["a"]))
        columns = NUMBERS | {"code": np.arange(len(ROWS)) % 3}
        return answers(*fit(small(kind).set_params(features=features), library, columns))

    assert_as_with_pandas(run)


def test_landmarks():
    def run(library):
        landmarks = library[0]({name: values[:7] for name, values in NUMBERS.items()})
        model, X = fit(mercer.Nystroem(landmarks=landmarks), library)
        by_number = fit(mercer.Nystroem(landmarks=library[1]([3, 1, 8])), library)[0]
        return answers(reloaded(model), X) | {"by number": by_number.transform(X)}

    assert_as_with_pandas(run)


@each_estimator([kind for kind in ESTIMATORS if "groups" in inspect.signature(kind.fit).parameters])
def test_groups_and_scorers(kind):
    def run(library):
        def scorer(model, X, y):
            assert isinstance(X, library[0])
            return model.score(X, y, np.abs(np.asarray(X["a"])))

        model = small(kind).set_params(cv=GroupKFold(2))
        if "scoring" in model.get_params():
            model.set_params(scoring=scorer)
        model, X = fit(model, library, groups=GROUPS)
        return answers(model, X) | {"score": np.array(model.best_score_)}

    assert_as_with_pandas(run)


@each_estimator([kind for kind in ESTIMATORS if hasattr(kind, "transform")])
def test_polars_output_survives_a_file(kind):
    model, X = fit(small(kind).set_output(transform="polars"), POLARS)
    expected = fit(small(kind), PANDAS)[0].transform(pd.DataFrame(NUMBERS))
    refitted = small(kind).set_output(transform="polars").fit_transform(X)
    for output in (model.transform(X), reloaded(model).transform(X), refitted):
        assert isinstance(output, pl.DataFrame)
        assert output.columns == list(model.get_feature_names_out())
        assert_allclose(output.to_numpy(), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["command-classes", "command-outliers", "Pipeline-columns"])
def test_a_saved_model_of_a_raw_table(name):
    model, rows = reloaded(fitted(name)), table(ROWS)
    assert_array_equal(model.predict(pl.from_pandas(rows)), model.predict(rows))


def test_kernels_and_the_lazy_matrix():
    def run(library):
        X, mixed = library[0](NUMBERS), library[0](MIXED)
        words = Custom(partial(same_word, library[0]))
        gram = mercer.Gram(words.normalized() * Linear().on([0]), mixed, mixed[:5])
        return {
            "matrix": RBF().on([2, 0])(X, X[:4]),
            "diagonal": mercer.Gram(Linear(), X).diagonal(),
            "one row": np.asarray(RBF()(library[1](ROWS[0]), library[1](ROWS[1]))),
            "words": gram.subset(library[1]([4, 1])).to_array(),
            "product": mercer.Gram(RBF(), X) @ library[1](WEIGHTS),
            "is mercer": np.array(bool(mercer.check_mercer(words, mixed))),
        }

    assert_as_with_pandas(run)


def drawn(ax):
    points = [each.get_offsets() for each in ax.collections] + [x.get_xydata() for x in ax.lines]
    values = [np.ravel(each) for each in (*points, *(image.get_array() for image in ax.images))]
    plt.close(ax.figure)
    return {"values": np.concatenate(values), "names": np.array([ax.get_xlabel(), ax.get_ylabel()])}


@pytest.mark.parametrize(
    "plot",
    ["decision_boundary", "regression_curve", "kernel_matrix", "spectrum", "approximation_error"],
)
def test_plots(plot):
    def run(library):
        def own_frames_only(X):
            assert isinstance(X, library[0])
            return X

        is_curve = plot == "regression_curve"
        X = library[0]({name: NUMBERS[name] for name in ("a" if is_curve else "ab")})
        y = library[0]({"target": TARGETS["values" if is_curve else "labels"]})["target"]
        core = mercer.SVR() if is_curve else mercer.SVC()
        model = make_pipeline(FunctionTransformer(own_frames_only), core).fit(X, y)
        arguments = {
            "regression_curve": (model, X["a"], y),
            "spectrum": (model, X),
            "approximation_error": (mercer.Nystroem(), X),
        }
        return drawn(getattr(mercer.plot, plot)(*arguments.get(plot, (model, X, y))))

    assert_as_with_pandas(run)
