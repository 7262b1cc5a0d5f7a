import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn import datasets
from sklearn.preprocessing import scale

from mercer import SVC, KernelRidge, Nystroem
from oracles import assert_close
from samples import blobs, thinned


def decisions(X, y, gamma):
    return SVC(gamma=gamma, tol=1e-10).fit(X, y).decision_function(X)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("rule", "formula"),
    [
        ("auto", lambda X: 1 / X.shape[1]),
        ("scale", lambda X: 1 / (X.shape[1] * X.var())),
        ("median", lambda X: 1 / np.median(pdist(X, "sqeuclidean"))),
    ],
)
def test_rules_follow_their_formulas(rule, formula, container):
    X, y = blobs(features=20)
    X = thinned(X + 1, 0.4)
    assert_close(decisions(container(X), y, rule), decisions(X, y, formula(X)), 1e-8)


def chosen(X, gamma="scale", kernel="rbf", weights=None):
    model = KernelRidge(kernel=kernel, gamma=gamma).fit(X, np.arange(X.shape[0]), weights)
    return model._kernel.gamma


def chi2(x, z):
    return ((x - z) ** 2 / (x + z)).sum()


@pytest.mark.parametrize(("kernel", "metric"), [("laplacian", "cityblock"), ("chi2", chi2)])
def test_other_kernels_use_their_own_distance(kernel, metric, rng):
    X = rng.uniform(1, 5, (40, 3))
    assert chosen(X, "median", kernel) == pytest.approx(1 / np.median(pdist(X, metric)))
    assert chosen(X, "scale", kernel) == pytest.approx(1 / (3 * X.var()))
    for unit in (1e-9, 1e6):
        assert chosen(unit * X, "scale", kernel) * unit == pytest.approx(
            chosen(X, "median", kernel)
        )


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer", "diabetes"])
def test_scale_is_scikit_learns_on_raw_tables(name):
    X = getattr(datasets, f"load_{name}")().data
    assert chosen(X) == pytest.approx(1 / (X.shape[1] * X.var()), rel=1e-12)


def test_scale_is_scikit_learns_on_heavy_tails_and_periodic_rows(rng):
    alternating = rng.normal(size=(2400, 2)) + 50 * (np.arange(2400) % 2)[:, None]
    for X in (rng.lognormal(0, 2, (900, 5)), rng.standard_cauchy((900, 5)), alternating):
        assert chosen(scale(X)) == pytest.approx(1 / X.shape[1], rel=1e-12)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_scale_ignores_offsets_and_wild_cells(container, rng):
    X, weights = rng.normal(size=(120, 3)), rng.integers(1, 4, 120)
    copies = np.repeat(X, weights, axis=0)
    shifted = container(X + np.array([0, 1e9, 0]))
    assert chosen(shifted, weights=weights) == pytest.approx(1 / copies.var(axis=0).sum())
    for wild in (1e2, 1e8, 1e100):
        X[0, 0] = wild
        assert chosen(container(X)) == pytest.approx(1 / (3 * X[1:].var()))
    X[0, 0] = 1e2
    assert chosen(container(X), kernel="poly") == pytest.approx(1 / (3 * X[1:].var()))


def test_scale_ignores_a_wild_cell_that_no_sample_holds(rng, tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.int32, (20_000, 3))
    X[:] = rng.integers(0, 10, X.shape)
    expected = 1 / (3 * X.var())
    X[7, 1] = 10**9
    features = Nystroem(gamma="scale", n_components=5).fit(X)
    assert features._kernel.gamma == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("rule", ["scale", "median"])
def test_constant_features_give_the_majority_class(rule):
    model = SVC(gamma=rule).fit(np.full((5, 2), 0.1), [0, 1, 1, 0, 1])
    assert model.predict([[0.1, 0.1]]) == [1]
