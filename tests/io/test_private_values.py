"""A model file holds no column that its kernel does not read, and no row of weight 0."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.utils.validation import has_fit_parameter

import mercer
from estimator_list import WITH_ANY_KERNEL, target_for, with_kernel
from mercer.kernels import RBF, Linear
from saved_models import X, as_bytes, reloaded

SECRET = 0.7310585786300049
KERNELS = {"rbf": RBF(gamma=0.5), "linear": Linear()}
# kneighbors() and loo_predictions() answer for every training row, so they need its features.
KEEP_EVERY_ROW = (
    mercer.KernelNeighborsClassifier,
    mercer.KernelNeighborsRegressor,
    mercer.GPRegressor,
)


def reveals(model):
    return np.float64(SECRET).tobytes() in as_bytes(model)


def outputs(model, rows):
    names = "decision_function", "transform", "predict_proba", "predict"
    return next(getattr(model, name) for name in names if hasattr(model, name))(rows)


@pytest.mark.parametrize("kind", WITH_ANY_KERNEL, ids=lambda kind: kind.__name__)
@pytest.mark.parametrize("name", KERNELS)
def test_unread_columns_are_not_saved(kind, name):
    model = with_kernel(kind, KERNELS[name].on([0, -1]))
    if name == "linear" and kind is mercer.NuSVC:
        model.set_params(nu=0.75)  # Otherwise its margin vanishes.
    rows = X.copy()
    rows[:, 1] = SECRET
    expected = outputs(model.fit(rows, target_for(model)), rows)
    assert not reveals(model)
    assert_allclose(outputs(reloaded(model), X), expected, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_the_columns_that_are_read_stay(form):
    y = np.sin(X[:, 0])
    model = mercer.KernelRidge(kernel=RBF(gamma=0.5).on([0]) + Linear().on([2])).fit(form(X), y)
    K = np.exp(-0.5 * (X[:, :1] - X[:, 0]) ** 2) + np.outer(X[:, 2], X[:, 2])
    assert_allclose(model.predict(form(X)), K @ np.linalg.solve(K + np.eye(len(y)), y), atol=1e-8)
    assert not sparse.csr_array(model.X_fit_).toarray()[:, 1].any()


def test_later_rows_and_compressed_models_hold_no_unread_column():
    rows, y = X.copy(), np.sin(X[:, 0])
    rows[:, 1] = SECRET
    weights = np.arange(len(y)) % 3
    model = mercer.GPRegressor(RBF().on([0]), optimize=False, noise=0.1).fit(rows, y, weights)
    assert not reveals(model.partial_fit(rows, y, weights))
    assert not reveals(mercer.compress(model, rows, n_centres=4))


@pytest.mark.parametrize(
    "kind",
    [kind for kind in WITH_ANY_KERNEL if has_fit_parameter(kind(), "sample_weight")],
    ids=lambda kind: kind.__name__,
)
def test_rows_of_weight_zero_are_not_saved(kind):
    model = with_kernel(kind, KERNELS["rbf"])
    rows, y, weights = X.copy(), target_for(model), np.ones(len(X))
    weights[[0, 7]] = 0
    if kind not in KEEP_EVERY_ROW:
        rows[weights == 0] = SECRET
    if y is not None and np.asarray(y).dtype.kind == "f":
        y = np.array(y)
        y[weights == 0] = SECRET
    assert not reveals(model.fit(rows, y, sample_weight=weights))


def test_pca_keeps_no_scores_of_rows_of_weight_zero():
    model, weights = mercer.KernelPCA(2), np.arange(len(X)) % 2
    scores = model.fit_transform(X, sample_weight=weights)
    assert not model.eigenvectors_[::2].any()
    assert_allclose(abs(scores), abs(mercer.KernelPCA(2).fit(X[1::2]).transform(X)), atol=1e-9)
