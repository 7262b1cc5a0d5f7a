import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import hinge_loss, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit

from mercer import SVC, SVCCV, SVR, SVRCV
from mercer.kernels import RBF, Linear
from oracles import assert_close
from samples import CountingRBF, blobs, wave

pytestmark = pytest.mark.filterwarnings("ignore:The best point is on the edge")

CS, GAMMAS = [4, 0.25, 32], [0.5, 0.02]


def mean_decision(model, X, y):
    """Smooth in the model, unlike accuracy."""
    return np.mean(model.decision_function(X).T * np.sin(np.arange(len(y))))


def assert_same_results(search, reference, tolerance):
    ours, theirs = search.cv_results_, reference.cv_results_
    assert ours["params"] == theirs["params"]
    for key in (key for key in theirs if key.endswith("test_score") and "rank" not in key):
        np.testing.assert_allclose(ours[key], theirs[key], rtol=0, atol=tolerance)
    assert search.best_params_ == reference.best_params_


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("features", [4, 80], ids=["cheap", "cached"])
def test_scores_are_those_of_separate_fits(classes, features):
    X, y = blobs(400, classes, features, distance=2)
    X[300:] = X[:100]  # copies, in other folds
    X /= np.sqrt(features / 4)
    search = SVCCV(Cs=CS, gammas=GAMMAS, tol=1e-8).fit(X, y)
    grid = {"C": CS, "gamma": GAMMAS}
    reference = GridSearchCV(svm.SVC(tol=1e-8, break_ties=True), grid).fit(X, y)
    assert_same_results(search, reference, 1e-12)
    assert np.array_equal(search.predict(X), reference.predict(X))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("features", [4, 80], ids=["cheap", "cached"])
def test_each_fold_meets_the_default_tolerance(fit_intercept, features):
    X, y = blobs(1500, features=features, distance=2)
    X /= np.sqrt(features / 4)
    gaps = []

    def gap(model, X_test, y_test):
        trains = ~np.isin(X[:, 0], X_test[:, 0])
        margins = (2 * y - 1) * model.decision_function(X)
        alpha = np.zeros(len(y))
        alpha[model.support_] = np.abs(model.dual_coef_[0])
        assert not alpha[~trains].any()
        gaps.append(
            max(1 - margins[trains & (alpha < model.C)].min(), margins[alpha > 0].max() - 1)
        )
        return 0

    SVCCV(
        Cs=[0.25, 1, 4, 16, 64], gammas=GAMMAS, cv=3, scoring=gap, fit_intercept=fit_intercept
    ).fit(X, y)
    assert len(gaps) == 30
    assert max(gaps) <= 1e-3


def test_regression_with_groups_and_a_scorer():
    X, y = wave(200)
    groups, epsilons = np.arange(200) // 7, [0.3, 0.05]
    options = {"cv": GroupKFold(3), "scoring": "neg_mean_absolute_error"}
    search = SVRCV(Cs=CS, gammas=GAMMAS, epsilons=epsilons, tol=1e-8, **options)
    grid = {"C": CS, "gamma": GAMMAS, "epsilon": epsilons}
    reference = GridSearchCV(svm.SVR(tol=1e-8), grid, **options).fit(X, y, groups=groups)
    assert_same_results(search.fit(X, y, groups=groups), reference, 1e-4)
    assert_close(search.predict(X), SVR(tol=1e-8, **search.best_params_).fit(X, y).predict(X), 0)


def test_rules_are_resolved_once_on_all_rows(rng):
    X, y = blobs(200, distance=2)
    y[:60], weights = 0, rng.integers(0, 3, 200)
    options = {"cv": ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0)}
    options["scoring"] = make_scorer(
        hinge_loss, response_method="decision_function", greater_is_better=False
    )
    search = SVCCV(Cs=CS, gammas="scale", class_weight="balanced", tol=1e-8, **options)
    repeated, totals = np.repeat(X, weights, axis=0), np.bincount(y, weights)
    [gamma] = set(search.fit(X, y, weights).cv_results_["param_gamma"])
    assert gamma == pytest.approx(1 / (2 * repeated.var()))
    machine = SVC(class_weight=dict(enumerate(totals.mean() / totals)), tol=1e-8)
    reference = GridSearchCV(machine, {"C": CS, "gamma": [gamma]}, **options)
    assert_same_results(search, reference.fit(X, y, sample_weight=weights), 1e-6)


@pytest.mark.parametrize("kernel", ["linear", "precomputed", RBF() + Linear(), RBF()], ids=str)
def test_other_kernels(kernel):
    X, y = blobs(120, distance=2)
    X = X @ X.T if kernel == "precomputed" else X + 50
    grid = {"C": CS} | ({"kernel__gamma": GAMMAS} if kernel == RBF() else {})
    options = {"cv": 3, "scoring": mean_decision}
    search = SVCCV(kernel=kernel, Cs=CS, gammas=grid.get("kernel__gamma", 7), tol=1e-7, **options)
    reference = GridSearchCV(SVC(kernel=kernel, tol=1e-7), grid, **options)
    assert_same_results(search.fit(X, y), reference.fit(X, y), 1e-5)


def test_a_scorer_may_need_probabilities():
    X, y = blobs(200, classes=3, distance=2)
    options = {"cv": 3, "scoring": "neg_log_loss"}
    search = SVCCV(Cs=[1, 30], gammas=[0.5], probability=True, **options).fit(X, y)
    reference = GridSearchCV(SVC(probability=True), {"C": [1, 30], "gamma": [0.5]}, **options)
    assert_same_results(search, reference.fit(X, y), 0.01)
    assert np.array_equal(search.predict_proba(X), reference.predict_proba(X))


def test_a_class_of_no_weight_still_counts_in_the_score():
    X, y = blobs(90, classes=3)
    options = {"class_weight": {0: 0, 1: 1, 2: 1}}
    search = SVCCV(Cs=CS, gammas=GAMMAS, **options).fit(X, y, np.ones(90))
    reference = GridSearchCV(SVC(**options), {"C": CS, "gamma": GAMMAS}).fit(X, y)
    assert_same_results(search, reference, 1e-12)


def test_a_scorer_gets_the_frame_and_the_point_and_may_fail():
    def scorer(model, X, y):
        if model.C > 10:
            raise ValueError("too dear")
        return model.gamma + 0 * X["a"].sum() + 0 * model.score(X, y)

    X, y = wave()
    search = SVRCV(Cs=CS, gammas=GAMMAS, epsilons=1, scoring=scorer)
    with pytest.warns(UserWarning, match="scorer failed: too dear"):
        search.fit(pd.DataFrame(X, columns=list("abc")), y)
    assert search.cv_results_["mean_test_score"] == pytest.approx(
        [*GAMMAS, *GAMMAS, np.nan, np.nan], nan_ok=True
    )
    with pytest.raises(ValueError, match="too dear"):
        search.set_params(Cs=[20]).fit(X, y)
    with pytest.raises(ValueError, match="Split 0 of cv trains or tests on rows of no weight"):
        search.fit(X, y, np.arange(80) >= 20)


def test_a_fold_may_lack_a_class():
    X, y = blobs(90, classes=3)
    X, y = X[np.argsort(y)], np.sort(y)
    search = SVCCV(Cs=CS, gammas=GAMMAS, cv=KFold(3)).fit(X[20:], y[20:])
    reference = GridSearchCV(svm.SVC(break_ties=True), {"C": CS, "gamma": GAMMAS}, cv=KFold(3))
    assert_same_results(search, reference.fit(X[20:], y[20:]), 1e-12)


def test_folds_and_costs_share_one_cache():
    (X, y), kernel = blobs(500, distance=2), CountingRBF()
    SVCCV(kernel=kernel, Cs=CS, scoring=lambda model, X, y: 0).fit(X, y)
    assert kernel.entries <= 2.2 * 500**2  # the search, and the final fit


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [500, 1e-6])
def test_the_default_grid_follows_the_datas_units(unit):
    X, y = wave(300)
    frame = pd.DataFrame(1e3 * X + 1e6, columns=list("abc"))
    search = SVRCV().fit(frame[:200], unit * y[:200])
    assert search.score(frame[200:], unit * y[200:]) > 0.85
    assert list(search.feature_names_in_) == list(search.best_estimator_.feature_names_in_)


@pytest.mark.filterwarnings("error")
def test_an_edge_warns_unless_the_inside_is_as_good():
    X, y = wave(100)
    with pytest.warns(UserWarning, match=r"C=0\.1 is the largest tried"):
        SVRCV(Cs=[0.001, 0.01, 0.1], gammas=[0.3], epsilons=[0.1]).fit(X, y)
    assert SVCCV().fit(*blobs(distance=20)).best_score_ == 1


def test_threads_do_not_change_a_bit_and_progress_is_shown(capsys):
    X, y = blobs(900, distance=2)
    one, two = (
        SVCCV(Cs=CS, gammas=GAMMAS, scoring=mean_decision, n_jobs=n_jobs, verbose=n_jobs - 1).fit(
            X, y
        )
        for n_jobs in (1, 2)
    )
    assert np.array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    assert "SVCCV: 100%" in capsys.readouterr().err


def test_stopped_folds_warn():
    with pytest.warns(ConvergenceWarning) as caught:
        SVCCV(Cs=[100], gammas=[1], max_iter=3).fit(*blobs())
    assert "within the search" in str(caught[0].message)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"Cs": 0}, "Cs must be"),
        ({"Cs": []}, "Cs must be"),
        ({"Cs": [1, -1]}, "Cs must be"),
        ({"gammas": ["wide"]}, "gammas must be"),
        ({"gammas": [1], "kernel": Linear()}, "no effect"),
        ({"epsilons": [-1]}, "epsilons must be"),
        ({"cv": "five"}, "cv"),
        ({"cv": []}, "no splits"),
        ({"cv": [([], [1])]}, "no training rows"),
        ({"scoring": "best"}, "scoring"),
        ({"scoring": ["r2"]}, "one name"),
        ({"scoring": lambda *_: np.nan}, "NaN at every point"),
        ({"kernel": "round"}, "kernel must be"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        SVRCV(**{"Cs": 1, "gammas": 1} | arguments).fit(*wave(30))
