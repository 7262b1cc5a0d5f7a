"""SVMs with a narrow kernel, which are solved region by region on a near Gram."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from mercer import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM
from mercer.kernels import RBF, Laplacian, Linear
from oracles import Dual, coefficients

ROWS, GAMMA = 6500, 1500


class NarrowMatrix:
    """The RBF matrix of some rows, of which an oracle needs only products."""

    def __init__(self, X, gamma=GAMMA):
        self.X, self.gamma = X, gamma

    def __matmul__(self, beta):
        used = np.flatnonzero(beta)
        return np.exp(-self.gamma * cdist(self.X, self.X[used], "sqeuclidean")) @ beta[used]


@cache
def square(rows=ROWS, cut=0.0):
    """Return rows in two dimensions, noisy labels, and noisy targets."""
    random = np.random.default_rng(0)
    X = random.random((rows, 2))
    f = np.sin(12 * X).sum(axis=1)
    return X, (f > cut) ^ (random.random(rows) < 0.1), f + 0.3 * random.normal(size=rows)


class Observed(SVC):
    def _solve(self, *arguments):
        stages = super()._solve(*arguments)
        self.entries = sum(solution.entries_computed for solution in stages[0])
        return stages


def assert_certified(model, dual, bias=True):
    beta = coefficients(model, len(dual.targets))
    gap = dual.kkt_gap(beta, bias)
    assert gap <= model.kkt_gap_[0] + 1e-12
    assert model.kkt_gap_[0] <= min(model.tol, gap + 1e-3 * model.tol + 1e-12)


@pytest.mark.every_isa
@pytest.mark.parametrize(
    ("C", "cut", "options"),
    [
        (1, 0, {}),
        (1, 0, {"fit_intercept": False}),
        (1, 0, {"shrinking": False}),
        (1, 0, {"precision": "float64"}),
        (1, 0, {"tol": 1e-9}),
        (1e-4, 0, {}),
        (0.01, 1.3, {}),
        (300, 0, {}),
    ],
)
def test_a_classifiers_gap_is_a_true_bound(C, cut, options):
    X, y, _ = square(cut=cut)
    model = SVC(C=C, gamma=GAMMA, **options).fit(X, y)
    assert_certified(model, Dual.of_classes(NarrowMatrix(X), y, C), model.fit_intercept)


@pytest.mark.parametrize(("C", "offset"), [(1, 0), (30, 1e4)])
def test_a_regressors_gap_is_a_true_bound(C, offset):
    X, _, y = square()
    model = SVR(C=C, gamma=GAMMA, epsilon=0.4).fit(X, y + offset)
    assert_certified(model, Dual.of_regression(NarrowMatrix(X), y + offset, C, 0.4))


@pytest.mark.parametrize(
    ("estimator", "options"),
    [(SVC, {"class_weight": {0: 3}}), (OneClassSVM, {}), (NuSVC, {"nu": 0.4}), (NuSVR, {"C": 0.1})],
    ids=["SVC", "OneClassSVM", "NuSVC", "NuSVR"],
)
def test_every_svm_matches_libsvm(estimator, options):
    X, labels, targets = square()
    y = targets if estimator is NuSVR else labels
    options |= {"gamma": 5000}
    model = estimator(tol=1e-5, **options).fit(X, y)
    peer = getattr(svm, estimator.__name__)(tol=1e-4, cache_size=400, **options).fit(X, y)
    method = "predict" if estimator is NuSVR else "decision_function"
    np.testing.assert_allclose(
        getattr(model, method)(X[::9]), getattr(peer, method)(X[::9]), atol=2e-3
    )


def test_threads_and_containers_change_no_bit():
    random = np.random.default_rng(1)
    X = np.hstack([square()[0], np.eye(12)[random.integers(12, size=ROWS)]])
    y, model = square()[1], SVC(C=30, gamma=40, probability=True, random_state=0)
    expected = model.set_params(n_jobs=1).fit(X, y).predict_proba(X)
    assert_certified(model, Dual.of_classes(NarrowMatrix(X, 40), y, 30))
    for rows, threads in (X, 3), (sparse.csr_array(X), 2):
        found = model.set_params(n_jobs=threads).fit(rows, y).predict_proba(rows)
        np.testing.assert_array_equal(found, expected)


def test_the_cache_changes_no_bit():
    random = np.random.default_rng(0)
    places, clusters = random.random((7000, 2)), random.integers(8, size=(7000, 1))
    X, y = np.hstack([places + 20 * clusters, random.random((7000, 200)) / 1e3]), places[:, 0] > 0.5
    small, large = (SVC(C=1000, gamma=30, cache_size=size).fit(X, y) for size in (0.01, 100))
    np.testing.assert_array_equal(small.dual_coef_, large.dual_coef_)


def test_a_fit_with_no_free_variable_takes_few_steps():
    X, y, _ = square()
    model = SVC(C=1e-6, gamma=GAMMA).fit(X, y)
    assert_certified(model, Dual.of_classes(NarrowMatrix(X), y, 1e-6))
    assert model.n_iter_ < 20 * ROWS


def test_a_sum_and_a_product_give_the_model_of_their_stored_matrix():
    X, y, _ = square()
    kernel = (RBF(gamma=GAMMA) + Laplacian(gamma=200)) * (Linear() + 1)
    model = Observed(kernel=kernel, tol=1e-6).fit(X, y)
    stored = Observed(kernel="precomputed", tol=1e-6).fit(kernel(X), y)
    assert model.objective_ == pytest.approx(stored.objective_, rel=1e-9)
    assert model.intercept_ == pytest.approx(stored.intercept_, abs=1e-5)
    assert model.entries < stored.entries


def test_rows_that_float32_cannot_tell_apart_are_solved_in_float64():
    X, y, _ = square()
    X = X + np.column_stack([1e6 * (np.arange(ROWS) % 10), np.zeros(ROWS)])
    model = SVC(gamma=GAMMA).fit(X, y)
    assert_certified(model, Dual.of_classes(NarrowMatrix(X), y, 1))


def test_a_float32_fit_that_needs_float64_is_checked():
    X, y, _ = square()
    X = X + np.column_stack([1e6 * (np.arange(ROWS) % 2), np.zeros(ROWS)])
    model = SVC(C=100, gamma=3000, precision="float32", shrinking=False).fit(X, y)
    assert_certified(model, Dual.of_classes(NarrowMatrix(X, 3000), y, 100))


def test_the_work_grows_with_the_rows_at_one_density():
    small = Observed(gamma=GAMMA).fit(*square(10_000)[:2])
    large = Observed(gamma=8 * GAMMA).fit(*square(80_000)[:2])
    assert large.entries < 16 * small.entries


@pytest.mark.parametrize("limit", [{"max_iter": 9000}, {"max_time": 1e-9}])
def test_a_stopped_fit_is_feasible_and_can_be_continued(limit):
    X, y, _ = square()
    model = SVC(C=10, gamma=GAMMA, warm_start=True, **limit)
    with pytest.warns(ConvergenceWarning, match="ran out of"):
        model.fit(X, y)
    dual, beta = Dual.of_classes(NarrowMatrix(X), y, 10), coefficients(model, ROWS)
    assert model.n_iter_ <= 9000
    assert model.kkt_gap_ == pytest.approx([dual.kkt_gap(beta)], abs=1e-3)
    assert_certified(model.set_params(max_iter=-1, max_time=None).fit(X, y), dual)
    assert model.fit(X, y).n_iter_ == 0


def test_a_tolerance_below_rounding_ends_with_a_warning():
    X, y, _ = square()
    with pytest.warns(ConvergenceWarning, match="rounding"):
        model = SVC(gamma=5000, tol=1e-30).fit(X, y)
    assert model.kkt_gap_ < 1e-12


def test_a_search_scores_as_separate_fits_do():
    X, y, _ = square(9000)
    folds = [(np.arange(2000, 9000), np.arange(2000)), (np.arange(7000), np.arange(7000, 9000))]
    search = SVCCV(Cs=[0.3, 3], gammas=[GAMMA], cv=folds).fit(X, y)
    expected = [
        np.mean([SVC(C=C, gamma=GAMMA).fit(X[a], y[a]).score(X[b], y[b]) for a, b in folds])
        for C in (0.3, 3)
    ]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected, atol=1e-3)
