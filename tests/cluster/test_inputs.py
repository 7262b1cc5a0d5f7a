"""Every kind of input, on Dask's local scheduler."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer.dask
from mercer import (
    SVC,
    ExplicitFeatures,
    LowRankLogisticRegression,
    LowRankRidge,
    LowRankSVC,
    Nystroem,
    PolynomialCountSketch,
    RandomFourierFeatures,
    RBFSampler,
)
from mercer.dask import _sampling
from mercer.kernels import Custom
from oracles import assert_close
from samples import blobs, output_of, thinned, wave

X, Y = wave(600, features=4)
LABELS = np.digitize(Y, [-0.5, 0.8])
WEIGHTS = np.r_[np.zeros(150), np.arange(450) % 4]
FRAME = pd.DataFrame(X, columns=list("abcd"))


def landmarks(**options):
    return Nystroem(**{"gamma": "scale", "n_components": 30, "random_state": 0} | options)


def chunked(values, rows=140):
    return da.from_array(values, chunks=(rows, *values.shape[1:]), asarray=False)


def assert_same_fit(model, local, lazy):
    expected, model = clone(model).fit(*local), mercer.dask.fit(clone(model), *lazy)
    assert vars(model).keys() == vars(expected).keys()
    assert_close(model._values(local[0]), expected._values(local[0]), 1e-7)
    assert model.predict(local[0]).dtype == expected.predict(local[0]).dtype
    assert model.predict(local[0]).shape == expected.predict(local[0]).shape
    return model


MAPS = {
    "default": None,
    "median": landmarks(gamma="median"),
    "kmeans": landmarks(landmarks="kmeans"),
    "rpcholesky": landmarks(landmarks="rpcholesky"),
    "row numbers": landmarks(landmarks=[599, 3, 140, 3, 139], n_components=5),
    "points": landmarks(landmarks=X[:9], n_components=9, whiten=False),
    "frozen": FrozenEstimator(landmarks().fit(X[:100])),
    "Fourier": RandomFourierFeatures(n_components=31, random_state=0),
    "sampler": RBFSampler(gamma="scale", n_components=20, random_state=0),
    "explicit": ExplicitFeatures(),
    "sketch": PolynomialCountSketch(gamma="scale", n_components=16, random_state=0),
}


@pytest.mark.parametrize("name", MAPS)
def test_each_map_is_the_one_that_the_local_fit_draws(name):
    lazy = chunked(X), chunked(Y, 250), chunked(WEIGHTS, 77)
    assert_same_fit(LowRankRidge(MAPS[name]), (X, Y, WEIGHTS), lazy)


def test_another_librarys_map_gets_named_columns():
    features = make_pipeline(make_column_transformer((StandardScaler(), ["a", "d"])), landmarks())
    assert_same_fit(LowRankRidge(features), (FRAME, Y), (dd.from_pandas(FRAME, npartitions=3), Y))


def test_a_draw_from_very_many_rows_is_uniform_and_ignores_the_chunks(monkeypatch):
    monkeypatch.setattr(_sampling, "_MAX_SHUFFLED", 10)
    first, second = (
        mercer.dask.fit(
            LowRankRidge(landmarks(n_components=150)), chunked(X, rows), Y, WEIGHTS
        ).features_
        for rows in (50, 333)
    )
    rows = first.component_indices_
    assert np.array_equal(rows, second.component_indices_)
    assert np.array_equal(first.components_, X[rows])
    assert len(set(rows)) == 150
    assert WEIGHTS[rows].all()
    assert np.histogram(rows, 3, (150, 600))[0].min() > 35


SPARSE = sparse.csr_matrix(thinned(X, 0.5))
KEPT = X[:, 0] > -0.3
FORMS = {
    "float32": (X.astype(np.float32), chunked(X.astype(np.float32))),
    "integers": ((3 * X).astype(int), chunked((3 * X).astype(int))),
    "columns in chunks": (X, da.from_array(X, chunks=(170, 3))),
    "sparse": (SPARSE, chunked(SPARSE)),
    "sparse in columns": (SPARSE, da.from_array(SPARSE, chunks=(170, 3), asarray=False)),
    "COO": (SPARSE, chunked(SPARSE.toarray()).map_blocks(sparse.coo_matrix)),
    "frame": (FRAME, dd.from_pandas(FRAME, npartitions=4)),
    "unknown sizes": (X, dd.from_pandas(FRAME, npartitions=4).values),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("kind", "y"), [(LowRankRidge, Y), (LowRankSVC, LABELS > 0)])
def test_forms_of_x(form, kind, y):
    local, lazy = FORMS[form]
    model = assert_same_fit(kind(landmarks()), (local, y), (lazy, chunked(y, 250)))
    assert np.allclose(mercer.dask.predict(model, lazy).compute(), model.predict(local))


def test_unknown_sizes_that_differ_between_x_and_y():
    lazy_x, lazy_y = chunked(X)[chunked(KEPT)], chunked(Y, 125)[chunked(KEPT, 125)]
    assert_same_fit(LowRankRidge(landmarks()), (X[KEPT], Y[KEPT]), (lazy_x, lazy_y))


@pytest.mark.parametrize("columns", [1, 2])
def test_several_targets(columns):
    targets = pd.DataFrame({"u": Y, "v": X[:, 1] ** 2}).iloc[:, :columns]
    model = LowRankRidge(landmarks(), alpha=[0.1, 2][:columns], fit_intercept=False)
    lazy = chunked(X), dd.from_pandas(targets, npartitions=7), 2.5
    assert_same_fit(model, (X, targets, 2.5), lazy)


@pytest.mark.parametrize("class_weight", ["balanced", {"low": 3}, {"mid": 0}])
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_class_weights_and_named_classes(class_weight, dtype):
    y = pd.Series(np.array(["low", "mid", "top"])[LABELS], dtype=dtype)
    lazy = chunked(X), dd.from_pandas(y, npartitions=3), list(WEIGHTS)
    assert_same_fit(LowRankSVC(landmarks(), class_weight=class_weight), (X, y, WEIGHTS), lazy)


@pytest.mark.parametrize("y", [LABELS, LABELS > 0], ids=["three classes", "two classes"])
def test_logistic_regression(y):
    model = LowRankLogisticRegression(landmarks(), 10, "balanced")
    model = assert_same_fit(model, (X, y, WEIGHTS), (chunked(X), chunked(y, 250), WEIGHTS))
    assert_close(
        mercer.dask.predict_proba(model, chunked(X)).compute(), model.predict_proba(X), 1e-12
    )


@pytest.mark.parametrize(("C", "distance"), [(1e-3, 1), (1e6, 4), (1e6, 12)])
def test_easy_and_hard_margins(C, distance):
    rows, y = blobs(500, distance=distance)
    model = LowRankSVC(landmarks(), C=C, fit_intercept=C > 1)
    local = clone(model).fit(rows, y)
    mercer.dask.fit(model, chunked(rows, 250), y)
    assert model.objective_ == pytest.approx(local.objective_, rel=1e-7)
    # At such a C, rounding alone separates two local fits of the rows in different orders.
    rounding = np.abs(clone(model).fit(rows[::-1], y[::-1])._values(rows) - local._values(rows))
    assert np.abs(model._values(rows) - local._values(rows)).max() < 1e-5 + 10 * rounding.max()


def shared_letters(A, B):
    return np.array([[len(set(a) & set(b)) for b in B] for a in A], float)


def test_rows_of_text():
    words = np.array([f"{number**3:x}" for number in range(90)], object)
    y, features = (
        np.arange(90.0),
        Nystroem(Custom(shared_letters), n_components=8, random_state=0),
    )
    model = assert_same_fit(LowRankRidge(features), (words, y), (chunked(words, 40), y))
    assert_close(
        mercer.dask.predict(model, chunked(words, 40)).compute(), model.predict(words), 1e-12
    )


def test_it_warns_when_newton_stops_early():
    with pytest.warns(ConvergenceWarning, match="after 1 steps"):
        mercer.dask.fit(LowRankSVC(landmarks(), C=100, max_iter=1), chunked(X), LABELS)


def test_the_result_takes_more_rows_and_needs_no_dask(tmp_path):
    frozen = FrozenEstimator(landmarks().fit(X))
    model = mercer.dask.fit(LowRankRidge(frozen), chunked(X[:400]), Y[:400])
    model.partial_fit(X[400:], Y[400:])
    assert_close(model.predict(X), LowRankRidge(frozen).fit(X, Y).predict(X), 1e-9)
    mercer.save(model, tmp_path / "model")
    prediction, error = output_of(f"""
        import sys
        sys.modules["dask"] = sys.modules["distributed"] = None
        import mercer
        print(mercer.load({str(tmp_path / "model")!r}).predict({X[:1].tolist()})[0])
        try:
            import mercer.dask
        except ImportError as error:
            print(error)
    """).splitlines()
    assert float(prediction) == pytest.approx(model.predict(X[:1])[0])
    assert "dask extra" in error


MISDECLARED = da.from_delayed(dask.delayed(np.ones)((5, 4)), (600, 4), float)
REFUSED = [
    (SVC(), chunked(X), LABELS, None, "takes a LowRankRidge, a LowRankSVC or a"),
    (LowRankRidge(), X, Y, None, "must be a Dask array"),
    (LowRankRidge(), chunked(X), None, None, "requires y"),
    (LowRankRidge(), chunked(X)[:0], Y[:0], None, "0 samples"),
    (LowRankRidge(), chunked(Y), Y, None, "Expected 2D array"),
    (LowRankRidge(), chunked(X), chunked(Y[1:]), None, "X has 600 rows, but y has 599"),
    (LowRankRidge(), chunked(X), Y, WEIGHTS[1:], "but sample_weight has 599"),
    (LowRankRidge(), chunked(X), Y, 0 * Y, "Every sample weight is zero"),
    (LowRankRidge(), chunked(X), Y, -WEIGHTS, "must not be negative"),
    (LowRankRidge(), chunked(X), np.r_[Y[1:], np.inf], None, "y contains infinity"),
    (LowRankRidge(), MISDECLARED, Y, None, "5 rows where 600 were expected"),
    (LowRankRidge(solver="cg"), chunked(X), Y, None, 'Use solver="auto"'),
    (LowRankRidge(alpha=-1), chunked(X), Y, None, "alpha"),
    (LowRankRidge("rbf"), chunked(X), Y, None, "must be a feature map"),
    (LowRankRidge(Nystroem("precomputed")), chunked(X), Y, None, "precomputed"),
    (LowRankRidge(landmarks(landmarks=[600])), chunked(X), Y, None, "from 0 to 599"),
    (LowRankRidge(MAPS["frozen"]), chunked(X[:, :3]), Y, None, "expecting 4 features"),
    (LowRankSVC(), chunked(X), Y, None, "Unknown label type"),
    (LowRankSVC(), chunked(X), 0 * LABELS, None, "at least two classes"),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[-1])
def test_refusals(case):
    *arguments, message = case
    with pytest.raises((TypeError, ValueError), match=message):
        mercer.dask.fit(*arguments)
    assert not hasattr(arguments[0], "n_features_in_")
