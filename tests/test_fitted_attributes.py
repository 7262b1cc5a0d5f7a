"""Other libraries can use what a fit leaves in its public attributes, though those are locked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, ndimage, sparse, spatial, stats
from scipy.sparse import linalg as sparse_linalg
from sklearn import preprocessing
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import SGDRegressor
from sklearn.utils import sparsefuncs

from estimator_list import ESTIMATORS, small, target_for
from saved_models import TAKE_RAW_TABLES, X, reloaded

pytestmark = pytest.mark.filterwarnings("ignore:The best .* (edge|grid)")

THINNED = X * (X > -1)
FORMS = {"dense": np.asarray, "csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)

DENSE_ROUTINES = [
    linalg.svdvals,
    lambda A: linalg.lstsq(A, np.ones(len(A)))[0],
    lambda A: spatial.distance.cdist(A, A),
    lambda A: spatial.KDTree(A).query(A)[0],
    lambda A: ndimage.uniform_filter(A, 2),
    stats.rankdata,
    preprocessing.normalize,
]
SPARSE_ROUTINES = [
    abs,
    lambda A: A.max(axis=1),
    lambda A: A.argmax(),
    lambda A: A.power(2),
    lambda A: A.count_nonzero(),
    lambda A: A > 0,
    lambda A: A.astype(np.float32),
    lambda A: A.multiply(A) @ A.T,
    lambda A: A.tocsc()[:, [0]],
    lambda A: sparse.vstack([A, A]),
    lambda A: A.sort_indices() or A.sum_duplicates() or A,
    sparse_linalg.norm,
    lambda A: sparse_linalg.lsqr(A, np.ones(A.shape[0]))[0],
    lambda A: sparsefuncs.mean_variance_axis(A, 0)[1],
    preprocessing.normalize,
    lambda A: SGDRegressor(max_iter=1, tol=None, shuffle=False).fit(A, np.ones(A.shape[0])).coef_,
]


def dense(A):
    return np.asarray(A.toarray() if sparse.issparse(A) else A, np.float64)


def linear(kind):
    model = kind(nu=0.8) if kind.__name__ == "NuSVC" else small(kind)  # with less, no margin
    has_choice = "kernel" in model.get_params() and kind.__name__ != "RandomFourierFeatures"
    return model.set_params(kernel="linear") if has_choice else model


def float_arrays(model):
    for name in dir(model):
        value = getattr(model, name, None) if name.endswith("_") and name[0] != "_" else None
        is_array = isinstance(value, np.ndarray) or sparse.issparse(value)
        if is_array and value.dtype.kind == "f" and value.size and np.isfinite(dense(value)).all():
            yield name, value if value.ndim == 2 else value.reshape(-1, 1)


@each_form
@pytest.mark.parametrize("kind", ESTIMATORS, ids=lambda kind: kind.__name__)
def test_scipy_takes_each_array_as_it_takes_a_copy(kind, form):
    model = linear(kind)
    model.fit(THINNED if kind in TAKE_RAW_TABLES else form(THINNED), target_for(model))
    for name, value in (*float_arrays(model), *float_arrays(reloaded(model))):
        is_sparse = sparse.issparse(value)
        plain = type(value)(value.toarray()) if is_sparse else value.copy()
        for routine in SPARSE_ROUTINES if is_sparse else DENSE_ROUTINES:
            assert_allclose(dense(routine(value)), dense(routine(plain)), atol=1e-9, err_msg=name)


def has_weights(kind):
    model = linear(kind)
    return "kernel" in model.get_params() and hasattr(kind, "coef_")


@each_form
@pytest.mark.parametrize("kind", [*filter(has_weights, ESTIMATORS)], ids=lambda x: x.__name__)
def test_selectors_keep_the_features_with_the_largest_weights(kind, form):
    model, rows = linear(kind), form(THINNED)
    y = np.zeros(len(X)) if target_for(model) is None else target_for(model)
    weights = np.atleast_2d(dense(model.fit(rows, y).coef_))
    kept = RFE(model, n_features_to_select=2).fit(rows, y).support_
    assert_array_equal(np.flatnonzero(~kept), [(weights**2).sum(axis=0).argmin()])
    if sparse.issparse(model.coef_):
        pytest.importorskip("sklearn", "1.9", "an older SelectFromModel takes no sparse coef_")
    chosen = SelectFromModel(model, threshold=-np.inf, max_features=1).fit(rows, y)
    assert_array_equal(chosen.get_support(indices=True), [np.abs(weights).sum(axis=0).argmax()])


@pytest.mark.parametrize(
    "kind", [each for each in ESTIMATORS if each not in TAKE_RAW_TABLES], ids=lambda k: k.__name__
)
def test_sparse_arrays_never_become_scipys_deprecated_matrices(kind, monkeypatch):
    made = []
    for name in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil"):
        monkeypatch.setattr(
            getattr(sparse, f"{name}_matrix"), "__init__", lambda self, *_, **__: made.append(self)
        )
    rows, model = sparse.csr_array(THINNED), small(kind)
    model = reloaded(model.fit(rows, target_for(model)))
    for method in {"predict", "transform"} & set(dir(model)):
        getattr(model, method)(rows)
    assert made == []
