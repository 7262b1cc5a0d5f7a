"""The kernels that scikit-learn also has mean the same."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.gaussian_process import kernels as theirs
from sklearn.metrics import pairwise

import oracles
from mercer import KernelRidge
from mercer.kernels import (
    RBF,
    AdditiveChi2,
    Chi2,
    Constant,
    Cosine,
    Laplacian,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    PoweredExponential,
    RationalQuadratic,
    Sigmoid,
)
from oracles import assert_close
from samples import thinned

pytestmark = pytest.mark.every_isa

SCALES = [0.5, 2, 7]


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (RBF(length_scale=SCALES), theirs.RBF(SCALES)),
        *(
            (Matern(length_scale=SCALES, nu=nu), theirs.Matern(SCALES, nu=nu))
            for nu in (0.5, 1.5, 2.5)
        ),
        (RationalQuadratic(length_scale=2, alpha=0.7), theirs.RationalQuadratic(2, 0.7)),
        (Periodic(length_scale=2, periodicity=0.7), theirs.ExpSineSquared(2, 0.7)),
        (Polynomial(degree=1) ** 2, theirs.DotProduct() ** 2),
        (PoweredExponential(gamma=0.5), theirs.Matern(2, nu=0.5)),
        (PoweredExponential(gamma=0.5, exponent=2), theirs.RBF(2**0.5)),
        (Cosine(), pairwise.cosine_similarity),
        (Chi2(), pairwise.chi2_kernel),
        (AdditiveChi2(), pairwise.additive_chi2_kernel),
    ],
)
def test_equals_scikit_learns(kernel, reference, rng):
    X, Y = thinned(rng.uniform(0, 3, (2, 50, 3)), 0.7)
    assert_close(kernel(X, Y), reference(X, Y), 1e-12)


@pytest.mark.parametrize("name", ["cosine", "chi2", "additive_chi2"])
@pytest.mark.filterwarnings("ignore:.*(singular|Singular|has no effect on)")
def test_names_in_an_estimator(name, rng):
    X, y = rng.uniform(size=(30, 3)), rng.normal(size=30)
    ours, reference = (
        model(20, kernel=name, gamma=0.7).fit(X, y).predict(X)
        for model in (KernelRidge, kernel_ridge.KernelRidge)
    )
    assert_close(ours, reference, 1e-9)


@pytest.mark.parametrize(
    "kernel",
    [
        RBF(gamma=[1, 0.3]),
        Laplacian(gamma=[1, 0.3]),
        Matern(nu=0.5),
        Matern(length_scale=[1, 3], nu=2.5),
        RationalQuadratic(length_scale=[1, 3]),
        Periodic(periodicity=2e5),
        Chi2(gamma=1e9),
    ],
    ids=repr,
)
def test_near_rows_far_from_the_centre_keep_their_digits(kernel, rng):
    X = rng.normal(size=(40, 2)) + rng.choice([1.7e9, 1.7e9 + 1e6], (40, 1))
    X = np.vstack([X, X + 1e-6])
    assert_close(kernel(X), oracles.gram(kernel, X), 1e-12)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_cosine_has_no_unit(size, rng):
    X = rng.normal(size=(20, 3))
    assert_close(Cosine()(X * size), pairwise.cosine_similarity(X), 1e-14)


def test_columns_compose_and_take_masks_and_slices(rng):
    X = rng.normal(size=(20, 5))
    expected = oracles.gram(RBF(), X[:, [1, 3]])
    for kernel in (
        RBF().on([2, 0]).on([1, 2, 3]),
        RBF().on([False, True, False, True, False]),
        RBF().on(slice(1, 5, 2)),
    ):
        assert_close(kernel(X), expected, 1e-14)
        assert_close(kernel(sparse.csr_array(X)), expected, 1e-14)


def test_a_periodic_kernel_is_definite_on_one_column_only(rng):
    assert np.linalg.eigvalsh(Periodic()(rng.normal(size=(40, 2))))[0] < -0.1
    assert not Periodic().is_positive_definite
    assert not Periodic().on([0, 1]).is_positive_definite
    assert (Periodic() * RBF()).on([1]).is_positive_definite


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: RBF(gamma=[1, 2]), "2 per-feature scales, but sees 3"),
        (lambda: RBF(gamma=[1, -2, 1]), "gamma must be"),
        (lambda: Matern(length_scale=[]), "length_scale must be"),
        (lambda: Matern(nu=1), "nu must be 0.5, 1.5 or 2.5"),
        (lambda: RBF().on([3]), "column 3, but there are 3"),
        (lambda: RBF().on([2]).on([0, 1]), "column 2, but there are 2"),
        (lambda: RBF().on(["age"]), "column numbers"),
        (lambda: RBF().on(slice(1, None)), "slice with an end"),
        (lambda: RBF().on(slice("age", "debt")), "numeric slice"),
        (lambda: RBF() ** -1, "exponent must be"),
        (lambda: Linear() ** 0.5, "root of a negative"),
        (lambda: Sigmoid(coef0=-9).normalized(), "root of a negative"),
        (lambda: AdditiveChi2().normalized(), "diagonal is 0"),
        (lambda: Constant(value=-1).normalized(), "diagonal is -1"),
        (Chi2, "Negative values"),
    ],
)
def test_bad_kernels_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()(np.array([[1.0, 0, -1], [-1, 2, 1]]))
