"""`compress`, judged on rows that neither the original nor the compressed model has seen."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.kernel_approximation import RBFSampler
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing

import mercer as m
from mercer import kernels as k
from mercer._compress.held_out import split
from saved_models import as_bytes, reloaded

METHODS = ("predict", "decision_function", "predict_proba", "score_samples", "predict_interval")
TRAINED = 400

_RANDOM = np.random.default_rng(0)
ROWS = _RANDOM.uniform(-2, 2, (TRAINED + 1500, 2))
VALUES = np.sin(1.5 * ROWS[:, 0]) + 0.5 * ROWS[:, 1] + 0.2 * _RANDOM.normal(size=len(ROWS))
_ANGLES = np.arctan2(*(ROWS + 0.15 * _RANDOM.normal(size=ROWS.shape)).T)
TARGETS = {
    "values": 1000 + 50 * VALUES,
    "unit": VALUES,
    "columns": np.column_stack([VALUES, 1e-6 * ROWS[:, 0] ** 2]),
    "two": np.where(VALUES > 0.3, "yes", "no"),
    "three": np.digitize(VALUES, [-0.5, 0.5]) * 10,
    "six": np.digitize(_ANGLES, [-2, -1, 0, 1, 2]),
}


def words(rows):
    counts = np.round(3 * rows + 7).astype(int)
    return ["ab" * first + "cd" * second for first, second in counts]


def raw_table(rows):
    side = np.where(rows[:, 0] > 0, "right", "left")
    return pd.DataFrame({"a": rows[:, 0], "b": 100 * rows[:, 1], "side": side})


FORMS = {
    "dense": lambda rows: rows,
    "single": lambda rows: rows.astype(np.float32),
    "far": lambda rows: rows + 1e6,
    "positive": lambda rows: rows + 2,
    "sparse": lambda rows: sparse.csr_array(np.hstack([rows, np.zeros((len(rows), 18))])),
    "wide": lambda rows: sparse.hstack([rows, sparse.csr_array((len(rows), 10**6))], "csr"),
    "bits": lambda rows: (rows[:, :, None] > np.linspace(-2, 2, 12)).reshape(len(rows), -1),
    "frame": lambda rows: pd.DataFrame(rows, columns=["a", "b"]),
    "table": raw_table,
    "strings": words,
    "precomputed": lambda rows: k.RBF(gamma=0.5)(rows, ROWS[:TRAINED]),
}
LANDMARKS = m.Nystroem(gamma=0.5, n_components=100, random_state=0)
QUICK = {"max_time": 1e-9, "random_state": 0}
FIXED = {"kernel": 4 * k.RBF(gamma=0.5), "optimize": False}
CASES = {
    "SVC": (m.SVC(probability=True), "frame", "two"),
    "SVC-pairs": (m.SVC(probability=True), "single", "three"),
    "SVC-scores": (m.SVC(), "dense", "six"),
    "SVC-logits": (m.SVC(probability=True), "dense", "six"),
    "SVC-ovo": (m.SVC(decision_function_shape="ovo"), "dense", "six"),
    "SVC-far": (m.SVC(), "far", "two"),
    "SVC-linear-far": (m.SVC(kernel="linear"), "far", "two"),
    "SVC-poly": (m.SVC(kernel="poly", coef0=1), "dense", "two"),
    "SVC-chi2": (m.SVC(kernel=k.Chi2()), "positive", "two"),
    "SVC-sparse": (m.SVC(gamma=0.5), "sparse", "two"),
    "SVC-wide": (m.SVC(gamma=0.5), "wide", "two"),
    "SVC-bits": (m.SVC(kernel=k.Tanimoto()), "bits", "two"),
    "SVC-strings": (m.SVC(kernel=k.Spectrum(length=2)), "strings", "two"),
    "SVC-precomputed": (m.SVC(kernel="precomputed"), "precomputed", "three"),
    "SVR-python": (m.SVR(kernel=lambda A, B: k.RBF(gamma=0.3)(A, B)), "dense", "unit"),
    "SVCCV": (m.SVCCV(Cs=[1], gammas=[0.5]), "dense", "two"),
    "OneClassSVM": (m.OneClassSVM(nu=0.3), "dense", "unit"),
    "Quantiles": (m.KernelQuantileRegressor(quantile=[0.05, 0.5, 0.95]), "dense", "unit"),
    "MKL": (m.MKLRegressor([k.RBF(), "linear"], method="uniform"), "dense", "unit"),
    "Perceptron": (m.KernelPerceptron(random_state=0), "dense", "two"),
    "Ridge": (m.KernelRidge(kernel="rbf"), "dense", "columns"),
    "RidgeCV": (m.KernelRidgeCV(kernel="rbf", alphas=[1.0], gammas=[0.5]), "dense", "unit"),
    "Ridge-primal": (m.KernelRidge(kernel="linear", solver="primal"), "dense", "unit"),
    "RidgeClassifier": (m.KernelRidgeClassifier(), "dense", "three"),
    "Logistic": (m.KernelLogisticRegression(C=10), "dense", "three"),
    "GP": (m.GPRegressor(**FIXED, noise=0.05), "dense", "values"),
    "GP-vecchia": (m.GPRegressor(**FIXED, noise=0.05, solver="vecchia"), "dense", "unit"),
    "GP-inducing": (m.GPRegressor(**FIXED, noise=0.05, n_inducing=60), "dense", "unit"),
    "GPClassifier": (m.GPClassifier(**FIXED), "dense", "two"),
    "LowRankRidge": (m.LowRankRidge(LANDMARKS), "frame", "values"),
    "LowRank-fourier": (m.LowRankSVC(m.RBFSampler(gamma=0.5, random_state=0)), "dense", "two"),
    "LowRank-foreign": (m.LowRankRidge(RBFSampler(gamma=0.5, random_state=0)), "frame", "unit"),
    "AutoClassifier": (m.AutoClassifier(**QUICK), "table", "two"),
    "AutoRegressor": (m.AutoRegressor(**QUICK), "table", "values"),
    "Pipeline": (make_pipeline(m.TableEncoder(), "passthrough", m.SVC()), "table", "two"),
    "Search": (GridSearchCV(make_pipeline(StandardScaler(), m.SVR()), {}, cv=2), "dense", "unit"),
    "Target": (
        TransformedTargetRegressor(m.SVR(), transformer=StandardScaler()),
        "dense",
        "values",
    ),
}

NAMES = [pytest.param(x, marks=pytest.mark.slow) if x == "GP-vecchia" else x for x in CASES]


@cache
def case(name):
    """Return the fitted model, its training rows and other rows."""
    model, form, target = CASES[name]
    X, new = FORMS[form](ROWS[:TRAINED]), FORMS[form](ROWS[TRAINED:])
    return clone(model).fit(X, TARGETS[target][:TRAINED]), X, new


@cache
def compressed(name):
    model, X, _ = case(name)
    if name.startswith("Auto"):  # Its rough kernel has a spike at each training row.
        X = raw_table(np.random.default_rng(1).uniform(-2, 2, (TRAINED, 2)))
    return m.compress(model, X, n_centres=20)


def distance(original, small, X):
    """Return `error_` as the manual defines it."""
    wanted, found = original.predict(X), small.predict(X)
    if is_regressor(original):
        return np.max(np.sqrt(np.mean((found - wanted) ** 2, axis=0)) / wanted.std(axis=0))
    moved = 0
    if hasattr(original, "predict_proba"):
        moved = np.abs(original.predict_proba(X) - small.predict_proba(X)).sum(axis=1).mean() / 2
    return max(np.mean(found != wanted), moved)


@pytest.mark.parametrize("name", NAMES)
def test_it_predicts_like_the_original_and_says_how_closely(name):
    (original, _, new), small = case(name), compressed(name)
    error = distance(original, small, new)
    assert small.n_centres_ == 20
    assert error < (0.1 if name.startswith("Auto") else 0.04)
    assert small.error_ == pytest.approx(error, rel=0.7, abs=0.002 if is_regressor(small) else 0.03)
    for method in (each for each in METHODS if hasattr(original, each)):
        if method != "predict_interval" or name == "Quantiles":
            wanted, found = getattr(original, method)(new), getattr(small, method)(new)
            assert (found.shape, found.dtype.kind) == (wanted.shape, wanted.dtype.kind)
    assert hasattr(small, "predict_proba") == hasattr(original, "predict_proba")
    assert np.array_equal(getattr(small, "classes_", []), getattr(original, "classes_", []))


@pytest.mark.parametrize("name", ["GP", "AutoRegressor"])
def test_it_says_why_it_has_no_intervals(name):
    small, new = compressed(name), case(name)[2]
    assert not hasattr(small, "predict_interval")
    with pytest.raises(AttributeError, match="they need the training rows"):
        small.predict_interval(new)
    with pytest.raises(TypeError, match="they need the training rows"):
        small.predict(new, return_std=True)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "SVR-python"])
def test_it_is_saved_and_pickled(name):
    small, new = compressed(name), case(name)[2]
    for twin in reloaded(small), pickle.loads(pickle.dumps(small)):
        assert (twin.n_centres_, twin.error_) == (small.n_centres_, small.error_)
        for method in (each for each in METHODS if hasattr(small, each)):
            np.testing.assert_array_equal(getattr(twin, method)(new), getattr(small, method)(new))


@pytest.mark.parametrize("name", ["SVC", "SVC-pairs", "SVC-logits", "Logistic", "GPClassifier"])
def test_probabilities_stay_as_good(name):
    (original, _, new), y = case(name), TARGETS[CASES[name][2]][TRAINED:]
    before, after = (log_loss(y, each.predict_proba(new)) for each in (original, compressed(name)))
    assert after < 1.03 * before


@pytest.mark.parametrize("name", ["SVC", "SVC-pairs", "OneClassSVM", "RidgeClassifier"])
def test_decision_values_keep_their_scale(name):
    original, _, new = case(name)
    wanted, found = original.decision_function(new), compressed(name).decision_function(new)
    assert np.median(np.abs(found - wanted)) < 0.1 * wanted.std()


@pytest.mark.parametrize(
    "name", ["SVC-logits", "SVC-linear-far", "AutoClassifier", "Search", "Target"]
)
def test_it_is_exported(name):
    pytest.importorskip("onnx_runs").check_export(compressed(name), case(name)[2])


def test_moving_finds_centres_that_are_no_training_rows():
    X = np.random.default_rng(0).normal(size=(800, 4))
    hidden = np.array([[1.0, 1, 0, 0], [-1, -1, -1, 1]])
    y = k.RBF(gamma=0.4)(X, hidden) @ [2, 1]
    small = m.compress(
        m.KernelRidge(kernel="rbf", gamma=0.25, alpha=1e-4).fit(X, y), X, n_centres=2
    )
    order = np.argsort(-small.dual_coef_[:, 0])
    np.testing.assert_allclose(small.centres_[order], hidden, atol=0.1)


def test_a_subspace_helps_wide_rows_when_work_is_short(monkeypatch):
    monkeypatch.setattr("mercer._solvers.compression.imitation._MOVING_WORK", 0)
    monkeypatch.setattr("mercer._solvers.compression.imitation._PASSES", 6)
    random = np.random.default_rng(0)
    hidden = random.normal(size=(1200, 4))
    X = hidden @ random.normal(size=(4, 600)) + 0.1 * random.normal(size=(1200, 600))
    original = m.SVR().fit(X[:700], np.sin(hidden[:700]).sum(axis=1))
    small = m.compress(original, X[:700], n_centres=8)
    alone = m.compress(reloaded(original).set_params(n_jobs=1), X[:700], n_centres=8)
    np.testing.assert_array_equal(small.centres_, alone.centres_)
    monkeypatch.setattr("mercer._solvers.compression.subspace._MAX_WIDTH", 0)
    plain = m.compress(original, X[:700], n_centres=8)
    assert distance(original, small, X[700:]) < distance(original, plain, X[700:])


def test_a_process_with_one_very_long_length_scale():
    """The linear part of its function has a tiny share of the kernel's variance."""
    X = np.random.default_rng(0).normal(size=(1200, 3))
    y = np.sin(X[:, 0]) + X[:, 1]
    original = m.GPRegressor().fit(X[:200], y[:200])
    assert distance(original, m.compress(original, X[:200], n_centres=12), X[200:]) < 0.1


def test_fingerprints_compress_as_well_as_the_same_floats():
    X = np.random.default_rng(0).random((300, 64)) < 0.2
    original = m.SVC(kernel=k.Tanimoto()).fit(X, X[:, :8].sum(axis=1) > 1)
    small, twin = (m.compress(original, rows, n_centres=10) for rows in (X, X.astype(float)))
    assert distance(twin, small, X) == 0
    assert distance(original, small, X) < 0.1


def test_sparse_centres_stay_sparse():
    centres = compressed("SVC-sparse").centres_
    assert sparse.issparse(centres)
    assert centres.nnz == 2 * 20


@pytest.mark.parametrize(
    ("name", "tolerance", "most"), [("GP", 0.1, 10), ("GP", 0.001, 60), ("SVC", None, 20)]
)
def test_a_tolerance_holds_on_new_rows_with_few_centres(name, tolerance, most):
    original, X, new = case(name)
    small = m.compress(original, X, tolerance=tolerance)
    assert small.error_ <= (tolerance or 0.02)
    assert distance(original, small, new) < 1.5 * (tolerance or 0.02)
    assert small.n_centres_ <= most


@pytest.mark.parametrize("name", ["GP", "SVC-sparse", "SVC-bits", "SVC-strings"])
def test_copies_of_a_row_are_not_both_fitted_and_held_out(name):
    """Otherwise 30 centres would seem exact, since they can reproduce 30 different rows."""
    original, X, new = case(name)
    rows = np.tile(np.arange(30), 20)
    once = m.compress(original, _safe_indexing(X, rows[:30]), n_centres=30)
    often = m.compress(original, _safe_indexing(X, rows), n_centres=30)
    assert often.error_ == pytest.approx(once.error_)
    assert distance(once, often, new) < 1e-6


def test_a_row_that_makes_up_much_of_the_input_is_fitted():
    for common in range(40):
        used, held = split(ROWS[[*range(40), *[common] * 60]], 1)
        assert (sorted(used.counts), list(held.counts)) == ([1] * 29 + [61], [1] * 10)


@pytest.mark.parametrize("name", ["SVC-far", "SVC-strings"])
def test_a_few_unchanged_labels_do_not_prove_a_tiny_tolerance(name):
    original, X, _ = case(name)
    with pytest.warns(UserWarning, match="surely within"):
        assert m.compress(original, X[:40], tolerance=1e-4) is original


def test_a_tolerance_that_was_met_on_few_rows_holds_on_new_ones():
    original, X, new = case("SVC-far")
    smaller = [m.compress(original, X[at : at + 60], tolerance=0.03) for at in range(0, 360, 60)]
    assert np.mean([distance(original, each, new) for each in smaller]) < 0.03


def test_the_error_counts_the_labels_that_tied_votes_give():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 4))
    original = m.SVC(C=10).fit(X[:100], random.integers(8, size=100))
    small, held = m.compress(original, X[100:], n_centres=10), X[100:][split(X[100:], 1)[1].rows]
    assert small.error_ == pytest.approx(distance(original, small, held))


def test_the_default_tolerance_keeps_a_rare_class():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    y = np.hypot(*X.T) > 2.9
    original = m.SVC(C=10).fit(X, y)
    assert 0.005 < original.predict(X).mean() < 0.02
    assert m.compress(original, X).predict(X)[original.predict(X)].mean() > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_centres": 3, "tolerance": 1e-6}, r"up to 3 centres .* has 3 centres and an error of"),
        ({"n_centres": TRAINED}, "only 400 centres"),
    ],
    ids=["tolerance", "centres"],
)
def test_it_returns_the_original_if_nothing_smaller_will_do(options, message):
    original, X, _ = case("GP")
    with pytest.warns(UserWarning, match=message):
        assert m.compress(original, X, **options) is original


def test_the_search_ends_once_more_centres_do_not_help(monkeypatch):
    """Each row has a bump of its own, which no other row reveals."""
    monkeypatch.setattr("mercer._compress._LARGE", 10)
    X = ROWS[:TRAINED]
    original = m.KernelRidge(kernel="rbf", gamma=1e5).fit(X, VALUES[:TRAINED])
    with pytest.warns(UserWarning, match="up to 25 centres"):
        assert m.compress(original, X) is original


def test_the_original_and_the_result_are_independent():
    X, y = ROWS[:TRAINED].copy(), VALUES[:TRAINED]
    original = make_pipeline(StandardScaler(), m.SVR()).fit(X, y)
    before = as_bytes(original)
    small = m.compress(original, X, n_centres=5)
    assert as_bytes(original) == before
    np.testing.assert_array_equal(X, ROWS[:TRAINED])
    expected = small.predict(X)
    original.fit(X + 5, y)
    with pytest.raises(TypeError, match="cannot be fitted"):
        small.fit(X + 5, y)
    np.testing.assert_array_equal(small.predict(X), expected)


@pytest.mark.parametrize("name", ["SVC-scores", "Ridge"])
def test_threads_change_nothing(name):
    original, X, _ = case(name)
    small = m.compress(reloaded(original).set_params(n_jobs=1), X, n_centres=20)
    np.testing.assert_array_equal(small.dual_coef_, compressed(name).dual_coef_)


def test_a_compressed_model_can_be_compressed_and_explained():
    _, X, new = case("AutoRegressor")
    small = m.compress(compressed("AutoRegressor"), X, n_centres=10)
    assert distance(compressed("AutoRegressor"), small, new) < 0.1
    parts = np.asarray(m.inspect.attributions(small, new[:3], X[:10]))
    expected = small.predict(new[:3]) - small.predict(X[:10]).mean()
    np.testing.assert_allclose(parts.sum(axis=1), expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-150, 1e150, 0])
def test_the_targets_unit_does_not_matter(scale):
    X = ROWS[:100]
    original = m.KernelRidge(kernel="rbf").fit(X, scale * VALUES[:100])
    small = m.compress(original, X, n_centres=15)
    np.testing.assert_allclose(small.predict(X), original.predict(X), atol=0.05 * scale)


def test_rows_that_are_all_equal():
    original, X = case("GP")[0], np.ones((30, 2))
    np.testing.assert_allclose(m.compress(original, X).predict(X), original.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_centres": 0}, "n_centres must be"),
        ({"n_centres": 0.1}, "n_centres must be"),
        ({"tolerance": 0}, "tolerance must be"),
        ({"tolerance": 5}, "tolerance must be"),
        ({"X": ROWS[:19]}, "at least 20 rows, but it got 19"),
        ({"X": ROWS[:, :1]}, "expecting 2 features"),
        ({"X": ROWS * np.nan}, "NaN"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        m.compress(case("GP")[0], **{"X": ROWS} | options)


def test_models_that_cannot_be_compressed():
    with pytest.raises(NotFittedError):
        m.compress(m.SVC(), ROWS)
    with pytest.raises(TypeError, match="KernelPCA is not one of"):
        m.compress(m.KernelPCA(n_components=2).fit(ROWS[:30]), ROWS)


def test_it_checks_the_columns_names():
    with pytest.raises(ValueError, match="feature names"):
        compressed("SVC").predict(case("SVC")[2][["b", "a"]])


def test_a_model_whose_parts_disagree_is_not_saved():
    small = reloaded(compressed("SVC-scores"))
    small.dual_coef_, small.intercept_ = small.dual_coef_[:, 1:], small.intercept_[1:]
    with pytest.raises(ValueError, match="do not match its classes"):
        as_bytes(small)
