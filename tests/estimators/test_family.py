"""The five machines, against LIBSVM as scikit-learn ships it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer
import oracles
from mercer import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from mercer.kernels import RBF, Linear, Polynomial
from oracles import assert_close, dense
from samples import blobs, thinned, wave

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
KERNELS = {"rbf": RBF(gamma=0.3), "poly": Polynomial(gamma=0.3), "linear": Linear()}


def decisions(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def problem_for(name, rows=120):
    X, y = wave(rows, 6) if name.endswith("R") else blobs(rows, features=6, distance=2)
    return thinned(X + (name == "OneClassSVM"), 0.7), y


@pytest.mark.every_isa
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_equals_libsvm(name, kernel, form):
    X, y = problem_for(name)
    arguments = {"kernel": kernel, "tol": 1e-9} | KERNELS[kernel].get_params()
    if name == "NuSVC":
        arguments["nu"] = 0.6
    ours, theirs = (
        getattr(library, name)(**arguments).fit(form(X), y) for library in (mercer, svm)
    )
    assert_close(decisions(ours, form(X + 0.1)), decisions(theirs, form(X + 0.1)), 1e-4)

    beta = oracles.coefficients(theirs, len(y))
    objective = beta @ oracles.gram(KERNELS[kernel], X) @ beta / 2
    objective += {
        "SVC": -np.abs(beta).sum(),
        "SVR": 0.1 * np.abs(beta).sum() - y @ beta,
        "NuSVR": -y @ beta,
    }.get(name, 0)
    assert ours.objective_ == pytest.approx([objective], rel=1e-5)
    assert ours.kkt_gap_ <= 1e-9


@pytest.mark.parametrize("name", ["NuSVC", "NuSVR", "OneClassSVM"])
@pytest.mark.parametrize("nu", [0.35, 0.8])
def test_a_large_fit_reaches_libsvms_model_and_nu_bounds_the_shares(name, nu):
    X, y = problem_for(name, 2500)
    ours = getattr(mercer, name)(nu=nu, gamma=0.5).fit(X, y)
    theirs = getattr(svm, name)(nu=nu, gamma=0.5, tol=1e-6).fit(X, y)
    assert np.abs(decisions(ours, X) - decisions(theirs, X)).max() < 3e-3
    sizes = np.abs(ours.dual_coef_)
    assert (sizes == sizes.max()).sum() <= nu * len(y) <= sizes.size


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_every_argument_and_attribute_is_scikit_learns(name, kernel):
    X, y = wave(150, 4) if name.endswith("R") else blobs(150, classes=4, features=4, distance=2)
    X = pd.DataFrame(X + 3 * (name == "OneClassSVM"), columns=list("abcd"))
    y = np.array(["w", "z", "x", "y"])[y] if name.endswith("C") else y
    theirs = getattr(svm, name)(kernel=kernel, tol=1e-9).fit(X, y)
    ours = getattr(mercer, name)(**theirs.get_params()).fit(X, y)

    defaults = getattr(svm, name)().get_params() | {"probability": False, "break_ties": True}
    assert all(
        defaults.get(key, value) == value for key, value in type(ours)().get_params().items()
    )
    for key in [key for key in vars(theirs) if key.endswith("_") and key[0] != "_"] + [
        "n_support_"
    ]:
        actual, expected = getattr(ours, key), getattr(theirs, key)
        assert np.shape(actual) == np.shape(expected), key
        assert np.asarray(actual).dtype == np.asarray(expected).dtype, key
        if np.asarray(expected).dtype == float:
            assert_close(actual, expected, 1e-3)
        elif key != "n_iter_":
            assert np.array_equal(actual, expected), key
    if kernel == "linear":
        assert_close(ours.coef_, theirs.coef_, 1e-4)
    assert_close(decisions(ours, X + 0.1), decisions(theirs, X + 0.1), 1e-4)
    if not name.endswith("R"):
        assert np.array_equal(ours.predict(X + 0.1), theirs.predict(X + 0.1))
    if name == "OneClassSVM":
        assert_close(ours.score_samples(X), theirs.score_samples(X), 1e-6)


@pytest.mark.parametrize("machine", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
def test_rows_of_zero_weight_are_left_out(machine):
    X, y = blobs()
    model = machine().fit(X, y, np.arange(60) >= 20)
    assert np.array_equal(X[model.support_], model.support_vectors_)
    assert np.array_equal(decisions(model, X), decisions(machine().fit(X[20:], y[20:]), X))


@pytest.mark.parametrize("machine", [NuSVC, NuSVR])
def test_a_shift_leaves_linear_weights_alone(machine):
    X, y = blobs(distance=2)
    near, far = (machine(kernel="linear", nu=0.6, tol=1e-8).fit(rows, y) for rows in (X, X + 1e4))
    assert_close(far.coef_, near.coef_, 1e-6)
    assert_close(decisions(far, X + 1e4), decisions(near, X), 1e-6)


@pytest.mark.parametrize("machine", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
def test_an_indefinite_kernel_ends_with_a_model_like_libsvms(machine):
    X, y = blobs(200, distance=4)
    assert machine(kernel="sigmoid", gamma=2, coef0=1).fit(X, y).kkt_gap_ <= 1e-3
    # Where tanh saturates, each solver finds a local minimum of its own, and LIBSVM's is no good.
    arguments = {"kernel": "sigmoid", "gamma": 0.03, "coef0": -0.5}
    ours = machine(**arguments).fit(X, y)
    theirs = getattr(svm, machine.__name__)(**arguments).fit(X, y)
    assert ours.kkt_gap_ <= 1e-3
    if machine is OneClassSVM:
        assert 0.45 <= (ours.predict(X) < 0).mean() <= 0.5
    else:
        assert ours.score(X, y) >= theirs.score(X, y) - 0.05


def test_nu_uses_class_weights_and_names_its_limit():
    X, y = blobs(distance=2)
    copies = np.repeat(np.arange(60), np.where(y == 0, 100, 1))
    weighted = NuSVC(nu=0.01, gamma=1, class_weight={0: 100, 1: 1}).fit(X, y)
    repeated = NuSVC(nu=0.01, gamma=1).fit(X[copies], y[copies])
    assert_close(weighted.decision_function(X), repeated.decision_function(X), 1e-12)
    with pytest.raises(ValueError, match=r"largest feasible nu is 0\.0198019\."):
        weighted.set_params(nu=0.02).fit(X, y)
    assert weighted.set_params(nu=2 / 101).fit(X, y).fit_status_ == 0


def test_a_nu_below_the_overlap_warns():
    X, y = blobs(200, distance=0.5)
    with pytest.warns(ConvergenceWarning, match="nu=0.1 is too small"):
        model = NuSVC(nu=0.1, kernel="linear").fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("nu", [1e-6, 1e-3, 0.02, 0.5, 1])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_one_class_has_at_most_nu_outliers(nu, dtype, rng):
    X = rng.uniform(size=(200, 2)).astype(dtype)
    model = OneClassSVM(nu=nu).fit(X)
    assert (model.predict(X) < 0).mean() <= nu <= len(model.support_) / 200
    assert model.predict([[5, 5]]) == -1


def test_one_class_resolves_scores_that_are_tiny_or_nearly_equal(rng):
    X = rng.normal(size=(3000, 50))
    spiky = OneClassSVM(nu=1e-4, gamma=0.2).fit(X)
    assert spiky.offset_ == pytest.approx([1e-4], rel=0.01)  # the matrix is nearly the identity
    assert spiky.predict(X[:1] + 1000) == -1
    X = 1e-3 * rng.normal(size=(200, 2))
    flat = OneClassSVM(nu=0.1, gamma="auto").fit(X)
    assert 0.08 <= (flat.predict(X) < 0).mean() <= 0.1


@pytest.mark.parametrize("machine", [SVR, NuSVR])
def test_tiny_targets_get_the_scaled_model(machine):
    X, y = wave()
    small = machine(C=1e-6, **{"epsilon": 1e-7} if machine is SVR else {}).fit(X, 1e-6 * y)
    assert_close(1e6 * small.predict(X), machine(tol=1e-9).fit(X, y).predict(X), 0.01)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "chi2", "cosine"])
def test_a_model_with_no_support_vector_is_its_intercept(kernel):
    X, y = wave()
    model = SVR(kernel=kernel, epsilon=100).fit(abs(X), y)
    assert_close(model.predict(abs(X)), np.full(80, (y.min() + y.max()) / 2), 1e-12)


def test_sparse_weights_have_the_container_of_the_rows():
    X, y = blobs()
    for container in (sparse.csr_matrix, sparse.csr_array):
        assert type(SVC(kernel="linear").fit(container(X), y).coef_) is container


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_hard_margin_is_the_widest(fit_intercept):
    X, y = blobs(distance=7)
    signed = (2 * y - 1)[:, None] * np.column_stack([X, np.full(60, fit_intercept)])
    margins = {"type": "ineq", "fun": lambda w: signed @ w - 1}
    widest = minimize(lambda w: w[:2] @ w[:2], np.zeros(3), constraints=margins, tol=1e-14).x
    model = SVC(C=np.inf, kernel="linear", tol=1e-9, fit_intercept=fit_intercept).fit(X, y)
    assert_close(np.append(model.coef_, model.intercept_), widest, 1e-6)


def test_the_hard_margin_and_tube_hold_on_noisy_rows():
    X, y = blobs(300, features=4, distance=1)
    margins = (2 * y - 1) * SVC(C=np.inf, gamma=1).fit(X, y).decision_function(X)
    assert margins.min() == pytest.approx(1, abs=1e-3)
    assert np.abs(SVR(C=np.inf, gamma=1).fit(X, y).predict(X) - y).max() <= 0.101


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("rows", [60, 3000])
@pytest.mark.parametrize("kernel", ["linear", "poly", "sigmoid", "twins"])
def test_inseparable_classes_are_refused(kernel, rows, fit_intercept):
    X, y = blobs(rows, distance=1)
    if kernel == "twins":
        X[1], kernel = X[0], "rbf"
    for machine, cause in [(SVC, "not separable"), (SVR, "within epsilon")]:
        with pytest.raises(ValueError, match=cause):
            machine(C=np.inf, kernel=kernel, fit_intercept=fit_intercept).fit(X, y)


def test_many_classes_with_dear_entries_give_one_model_for_any_cache():
    X, y = blobs(400, classes=20, features=300)
    X = sparse.csr_matrix(thinned(X, 0.2))
    roomy, tight = (SVC(cache_size=size).fit(X, y) for size in (200, 0.01))
    assert np.array_equal(dense(roomy.dual_coef_), dense(tight.dual_coef_))
    assert_close(dense(roomy.dual_coef_), dense(svm.SVC().fit(X, y).dual_coef_), 1e-2)


@pytest.mark.parametrize("machine", [SVC, NuSVC])
def test_works_inside_scikit_learns_ensembles(machine):
    X, y = blobs(300, classes=3, distance=4)
    for model in (
        make_pipeline(StandardScaler(), machine()),
        CalibratedClassifierCV(machine()),
        AdaBoostClassifier(
            SVC(C=300) if machine is SVC else NuSVC(nu=0.05, gamma=3), n_estimators=3
        ),
    ):
        assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.85
