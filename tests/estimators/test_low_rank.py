import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import LinearSVC

import oracles
from mercer import (
    ExplicitFeatures,
    KernelRidge,
    LowRankRidge,
    LowRankRidgeCV,
    LowRankSVC,
    Nystroem,
    PolynomialCountSketch,
    RandomFourierFeatures,
    RBFSampler,
)
from mercer.kernels import RBF, Laplacian, Sigmoid
from oracles import assert_close
from samples import blobs, wave

MAPS = {
    "landmarks": Nystroem(gamma=0.3, n_components=40, random_state=0),
    "unwhitened sums": Nystroem(Laplacian(gamma=0.5), n_components=300, random_state=0),
    "plain landmarks": Nystroem(gamma=0.3, n_components=40, whiten=False, random_state=0),
    "indefinite": Nystroem(Sigmoid(gamma=0.3), n_components=12, random_state=0),
    "fourier": RandomFourierFeatures(gamma=0.3, n_components=51, random_state=0),
    "sampler": RBFSampler(gamma=0.3, random_state=0),
    "explicit": ExplicitFeatures("poly", gamma=0.3),
    "sketch": PolynomialCountSketch(coef0=1, random_state=0),
    "foreign": PolynomialFeatures(),
}
every_map = pytest.mark.parametrize("features", MAPS.values(), ids=MAPS)
every_model = pytest.mark.parametrize("kind", [LowRankRidge, LowRankRidgeCV, LowRankSVC])


def output(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@every_map
@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": False}, {"solver": "cg", "tol": 1e-11}, {"standardize": True}],
    ids=str,
)
def test_ridge_equals_ridge_on_the_stored_features(features, options, rng):
    (X, y), weights = wave(1500), rng.uniform(0.1, 3, 1500)
    Y, alphas = np.column_stack([y + 100, y**2]), [0.01, 2]
    model = LowRankRidge(features, alpha=alphas, **options).fit(X, Y, weights)
    stored, queries = model.features_.transform(X), model.features_.transform(X + 0.1)
    assert_close(queries @ model.coef_.T + model.intercept_, model.predict(X + 0.1), 1e-8)
    if options.get("standardize"):
        deviations = np.sqrt(np.cov(stored.T, aweights=weights, ddof=0).diagonal())
        deviations[deviations < 1e-12] = 1
        stored, queries = stored / deviations, queries / deviations
    expected = Ridge(np.array(alphas), fit_intercept=model.fit_intercept, solver="svd").fit(
        stored, Y, weights
    )
    for ours, theirs in zip(model.predict(X + 0.1).T, expected.predict(queries).T, strict=True):
        assert_close(ours, theirs, 1e-7)


@pytest.mark.parametrize(
    ("features", "gamma"), [(2, 0.5), (4, 0.3), (8, 0.2), (8, 0.05), (30, 0.03)]
)
@pytest.mark.parametrize("alpha", [1e-6, 0.1])
def test_with_every_row_a_landmark_it_is_kernel_ridge(features, gamma, alpha):
    X, y = wave(600, features)
    X[-20:] = X[:20]
    model = LowRankRidge(Nystroem(gamma=gamma, n_components=600), alpha=alpha).fit(X, y)
    K = oracles.gram(RBF(gamma=gamma), X)
    coef, bias = oracles.ridge(K, y, alpha, intercept=True)
    assert_close(model.predict(X), K @ coef + bias, 1e-6)


@every_map
@pytest.mark.parametrize("standardize", [False, True])
def test_partial_fit_gives_the_model_of_one_fit(features, standardize, rng):
    (X, y), weights = wave(900), rng.integers(0, 3, 900)
    weights[:400], weights[500:520] = 1, 0
    model = LowRankRidge(features, alpha=0.01, standardize=standardize)
    for rows in np.split(np.arange(900), [400, 401, 500, 520]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows], weights[rows])))
    whole = clone(model).set_params(features=FrozenEstimator(model.features_))
    assert_close(model.predict(X), whole.fit(X, y, weights).predict(X), 1e-8)
    assert_close(
        model.predict(X),
        whole.fit(X[:9], y[:9]).partial_fit(X[9:], y[9:], weights[9:]).predict(X),
        1e-7,
    )


def test_partial_fit_refuses_what_it_cannot_add_and_loses_nothing():
    X, y = wave(200)
    model = LowRankRidge(MAPS["landmarks"])
    with pytest.raises(ValueError, match="39 rows, fewer than the 40 landmarks"):
        model.partial_fit(X[:39], y[:39])
    expected = model.partial_fit(X, y).predict(X)
    for rows, targets, cause in [
        (X[:, :2], y, "2 features"),
        (X, X, "y has shape"),
        (X * 1e200, y, "too large"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(rows, targets)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)
    expected = model.set_params(solver="cg").fit(X, y).predict(X)
    with pytest.raises(ValueError, match="keeps no sums"):
        model.partial_fit(X, y)
    assert np.array_equal(model.predict(X), expected)
    with pytest.warns(UserWarning, match="only 200 landmarks"):
        LowRankRidge().partial_fit(X, y)


@pytest.mark.parametrize(
    "cv",
    [
        4,
        GroupKFold(3),
        ShuffleSplit(2, train_size=0.3, test_size=0.2, random_state=0),
        TimeSeriesSplit(3),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("standardize", [False, True])
def test_the_search_scores_like_separate_fits(cv, standardize):
    (X, y), alphas, groups = wave(300), [1e-4, 0.1, 30], np.arange(300) // 7
    search = LowRankRidgeCV(MAPS["landmarks"], alphas, cv, standardize=standardize).fit(
        X, y + 50, groups=groups
    )
    model = make_pipeline(*[StandardScaler()] * standardize, Ridge())
    reference = GridSearchCV(
        model, {"ridge__alpha": alphas}, scoring="neg_mean_squared_error", cv=cv
    )
    reference.fit(search.features_.transform(X), y + 50, groups=groups)
    assert_close(search.mse_path_.mean(axis=1), -reference.cv_results_["mean_test_score"], 1e-8)
    assert search.alpha_ == reference.best_params_["ridge__alpha"]
    assert_close(search.predict(X), reference.predict(search.features_.transform(X)), 1e-9)


@every_map
@pytest.mark.parametrize(("classes", "distance", "C"), [(2, 2, 1), (3, 2, 0.01), (2, 8, 1000)])
@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
def test_the_classifier_reaches_linear_svcs_objective(features, classes, distance, C, rng):
    (X, y), weights = blobs(400, classes, 3, distance), rng.uniform(0.5, 2, 400)
    model = LowRankSVC(features, C, fit_intercept=False).fit(X, y, weights)
    stored = model.features_.transform(X)
    reference = LinearSVC(C=C, fit_intercept=False, dual=False, tol=1e-12, max_iter=5000).fit(
        stored, y, weights
    )
    signs = np.where(y[:, None] == np.arange(classes)[classes == 2 :], 1, -1)

    def objective(fitted):
        slack = np.maximum(1 - signs * (stored @ fitted.coef_.T + fitted.intercept_), 0)
        return (fitted.coef_**2).sum(axis=1) / 2 + C * weights @ slack**2

    assert model.objective_ == pytest.approx(objective(model), rel=1e-7)
    assert (objective(model) <= objective(reference) * (1 + 1e-8)).all()
    assert np.mean(model.predict(X) == reference.predict(stored)) > 0.99

    # With a free intercept, the optimum is where the gradient vanishes.
    model.set_params(fit_intercept=True, tol=1e-14).fit(X, y, weights)
    pulls = (
        2
        * C
        * weights[:, None]
        * signs
        * np.maximum(1 - signs * (stored @ model.coef_.T + model.intercept_), 0)
    )
    assert_close(pulls.T @ stored, model.coef_, 1e-5)
    assert np.abs(pulls.sum(axis=0)).max() <= 1e-6 * np.abs(pulls).sum()


def test_class_weights_labels_and_the_step_limit():
    X, y = blobs(200, classes=3, distance=2)
    labels, features = np.array(["b", "c", "a"])[y], MAPS["fourier"]
    model = LowRankSVC(features, class_weight={"b": 5}).fit(X, labels)
    weighted = LowRankSVC(features).fit(X, labels, np.where(y == 0, 5, 1))
    assert_close(model.decision_function(X), weighted.decision_function(X), 1e-12)
    assert model.score(X, labels) > 0.7
    with pytest.warns(ConvergenceWarning, match="after 1 steps"):
        model.set_params(max_iter=1).fit(X, labels)


@every_model
@pytest.mark.parametrize(
    ("dtype", "order"), [(np.float32, "C"), (np.float64, "F"), (np.int16, "C")]
)
def test_a_memory_map_is_neither_copied_nor_mapped_whole(kind, dtype, order, tmp_path, rng):
    X = np.memmap(tmp_path / "rows", dtype, "w+", shape=(100_000, 300), order=order)
    X[:] = np.tile(rng.integers(-9, 9, (1000, 300)), (100, 1))
    y = np.asarray(X[:, 0] > 0) * 1
    tracemalloc.start()
    model = kind(Nystroem(gamma="scale", n_components=100, random_state=0)).fit(X, y)
    predictions = output(model, X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 110e6  # a copy would take 120 or 240 MB, and the features 80 MB more
    assert model.features_._kernel.gamma == pytest.approx(1 / (300 * X[:1000].var(dtype=float)))
    assert_close(predictions[-1000:], output(model, np.array(X[:1000], float)), 1e-12)


@every_model
def test_progress_and_a_frozen_map_of_another_width(kind, capsys):
    X, y = blobs()
    kind(verbose=True).fit(X, y)
    assert f"{kind.__name__}: 100%" in capsys.readouterr().err
    with pytest.raises(ValueError, match="X has 2 features"):
        kind(FrozenEstimator(RBFSampler().fit(np.eye(3)))).fit(X, y)


def test_the_default_map_is_exact_on_small_data():
    X, y = wave()
    exact = KernelRidge(kernel="rbf", gamma="scale", fit_intercept=True).fit(X, y)
    assert_close(LowRankRidge().fit(X, y).predict(X + 0.1), exact.predict(X + 0.1), 1e-9)


@pytest.mark.parametrize("name", ["landmarks", "fourier"])
def test_fitting_a_frozen_map_again_leaves_the_model_alone(name):
    X, y = wave()
    features = clone(MAPS[name]).fit(X)
    model = LowRankRidge(FrozenEstimator(features)).fit(X, y)
    expected = model.predict(X)
    features.set_params(gamma=3).fit(X[::-1])
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)


def test_one_long_landmark_hides_no_other():
    X, y = wave()
    X[0] *= 100
    model = LowRankRidge(Nystroem("poly", n_components=80, random_state=0)).fit(X, y)
    features = ExplicitFeatures("poly", gamma=1 / 3).fit_transform(X)
    assert_close(
        model.predict(X[1:]), Ridge(solver="svd").fit(features, y).predict(features[1:]), 1e-4
    )


def test_column_names_reach_the_map():
    X, y = wave()
    frame, features = pd.DataFrame(X, columns=list("abc")), MAPS["landmarks"]
    model = LowRankRidge(make_column_transformer((features, ["c", "a"]))).fit(frame, y)
    expected = LowRankRidge(features).fit(X[:, [2, 0]], y).predict(X[:, [2, 0]])
    assert_close(model.predict(frame), expected, 1e-8)
    with pytest.raises(ValueError, match="columns of X, in their order"):
        Nystroem(landmarks=frame[list("cba")]).fit(frame)


def test_a_cost_beyond_rounding_warns(rng):
    X, features = rng.normal(size=(300, 4)), Nystroem(n_components=30, random_state=0)
    large, larger = (LowRankSVC(features, C).fit(X, X[:, 0] > 0) for C in (1e8, 1e10))
    assert larger.objective_ == pytest.approx(large.objective_, rel=1e-4)
    with pytest.warns(ConvergenceWarning, match="lost in rounding"):
        LowRankSVC(features, 1e12).fit(X, X[:, 0] > 0)
