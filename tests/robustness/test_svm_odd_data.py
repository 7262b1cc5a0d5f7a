"""The SVMs on outliers, offsets and extreme scales.

The oracle is the optimality conditions, applied to the values that the model predicts.
"""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from mercer import SVC, SVR, MKLClassifier, MKLRegressor, NuSVC, NuSVR, OneClassSVM
from mercer.kernels import RBF, Linear
from oracles import assert_close, coefficients
from saved_models import reloaded

ROWS = 300
_random = np.random.default_rng(0)
PLAIN = _random.normal(size=(ROWS, 3)) + 2
TARGETS = np.sin(PLAIN[:, 0]) + PLAIN[:, 1] + 0.3 * _random.normal(size=ROWS)
LABELS = np.median(TARGETS) < TARGETS


def with_cell(value):
    X = PLAIN.copy()
    X[7, 2] = value
    return X


ODDITIES = {
    "cell 1e4": (with_cell(1e4), 1),
    "cell 1e8": (with_cell(1e8), 1),
    "column 1e6": (PLAIN * [1, 1e6, 1], 1),
    "offset": (PLAIN + 1e9, 1),
    "tiny": (PLAIN * 1e-9, 1),
    "weights": (PLAIN, 1e9),
}


def targets_of(kind):
    return TARGETS if kind in (SVR, NuSVR, MKLRegressor) else LABELS


def values_of(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def violation(model, X, y, weight):
    """Return how far the predictions are from optimal, in the unit of `tol`."""
    values, beta = values_of(model, X), coefficients(model, len(X))
    bound = np.abs(beta).max() if isinstance(model, NuSVC) else weight
    if isinstance(model, SVR | NuSVR):
        excess = np.where(beta == 0, np.abs(y - values), np.sign(beta) * (y - values))
        excess -= model.epsilon if isinstance(model, SVR) else excess[beta != 0].min()
    elif isinstance(model, OneClassSVM):
        excess = -values / max(1, 1e-9 * abs(model.offset_[0]))
    else:
        excess = 1 - np.where(y, values, -values)
    return max(excess[np.abs(beta) < bound].max(initial=0), -excess[beta != 0].min(initial=0))


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
def test_the_predictions_are_optimal(kind, kernel, oddity):
    (X, weight), y = ODDITIES[oddity], targets_of(kind)
    if weight > 1 and kernel == "rbf":  # so large a cost interpolates, which takes long
        X, y = X[:80], y[:80]
    model = kind(kernel=kernel).fit(X, y, np.full(len(X), weight))
    assert violation(model, X, y, weight) < 2e-3


@pytest.mark.parametrize("kernel", [RBF() * Linear(), RBF() + Linear()], ids=repr)
def test_a_wild_row_keeps_its_tiny_coefficient(kernel):
    X, y = with_cell(1e8), TARGETS + 5 * (np.arange(ROWS) == 7)
    model = SVR(kernel=kernel).fit(X, y)
    assert 7 in model.support_
    assert violation(model, X, y, 1) < 2e-3


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="linear", tol=1e-6),
        NuSVC(kernel=2 * Linear() + 1, tol=1e-6),
        SVR(kernel=RBF() + 0.5 * Linear().on([0, 1]), tol=1e-6),
        MKLClassifier([Linear(), RBF()], method="align", tol=1e-6),
        MKLRegressor([Linear(), RBF()], tol=1e-5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_offset_changes_no_prediction(model, form):
    far, y = PLAIN + 1e9, targets_of(type(model))
    expected = values_of(model.fit(far - 1e9, y), far - 1e9)
    model.fit(form(far), y)
    assert_close(values_of(model, form(far)), expected, 1e-4)
    assert np.array_equal(values_of(reloaded(model), form(far)), values_of(model, form(far)))


def test_the_linear_attributes_hold_far_from_zero():
    X = PLAIN + 1e9
    model = SVR(kernel="linear").fit(X, TARGETS)
    assert_close(X @ model.coef_[0] + model.intercept_, model.predict(X), 1e-5)


def test_the_weights_of_a_large_column_are_summed_without_rounding():
    X = PLAIN * [1, 1, 1e6]
    model = SVR(kernel="linear", fit_intercept=False).fit(X, TARGETS)
    pairs = zip(model.dual_coef_[0], model.support_vectors_[:, 2], strict=True)
    exact = sum(Fraction(coef) * Fraction(value) for coef, value in pairs)
    assert model.coef_[0, 2] == pytest.approx(float(exact), abs=1e-12)


@pytest.mark.parametrize("kind", [SVR, NuSVR, MKLRegressor])
@pytest.mark.parametrize("level", [0, 1e-9, 1e9])
def test_constant_targets(kind, level):
    predictions = kind().fit(PLAIN, np.full(ROWS, level)).predict(PLAIN + 1)
    assert predictions == pytest.approx(level, rel=1e-12, abs=1e-15)


def test_a_wild_target_does_not_hide_tiny_ones():
    y = np.where(np.arange(ROWS) == 7, 1e9, TARGETS)
    expected = SVR(tol=1e-6).fit(PLAIN, y).predict(PLAIN)
    found = SVR(C=1e-9, epsilon=1e-10).fit(PLAIN, 1e-9 * y).predict(PLAIN)
    assert_close(1e9 * found, expected, 1e-2)


@pytest.mark.parametrize("method", ["lp", "uniform"])
def test_a_wild_row_does_not_silence_a_kernel(method):
    model = MKLRegressor([Linear()], method=method).fit(with_cell(1e8), TARGETS)
    expected = MKLRegressor([Linear()], method=method).fit(PLAIN, TARGETS)
    assert model.score(PLAIN, TARGETS) > expected.score(PLAIN, TARGETS) - 0.02


@pytest.mark.parametrize("kind", [SVC, SVR, NuSVR])
def test_what_float64_cannot_hold_is_an_error(kind):
    with pytest.raises(ValueError, match="too large for float64"):
        kind(kernel="poly", gamma=1).fit(PLAIN + 1e9, targets_of(kind))


@pytest.mark.filterwarnings("ignore:.*rounding errors hide")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_polynomial_far_from_zero_is_as_good_as_a_line(kind, form):
    # At this distance, the cubic kernel is almost a linear one with a very large C.
    far, y = form(PLAIN + 1e3), targets_of(kind)
    line = getattr(svm, kind.__name__)(kernel="linear", C=100).fit(PLAIN, y)
    model = kind(kernel="poly").fit(far, y)
    assert model.score(far, y) > line.score(PLAIN, y) - 0.02
    assert np.array_equal(values_of(reloaded(model), far), values_of(model, far))


def test_a_small_nu_on_overlapping_classes_is_as_good_as_a_soft_margin():
    with pytest.warns(ConvergenceWarning, match="margin vanishes"):
        model = NuSVC(kernel="linear", nu=0.05, probability=True).fit(PLAIN, LABELS)
    expected = svm.SVC(kernel="linear", C=100).fit(PLAIN, LABELS)
    assert_close(model.coef_, expected.coef_, 0.05)
    assert model.score(PLAIN, LABELS) > expected.score(PLAIN, LABELS) - 0.02
