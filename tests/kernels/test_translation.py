"""scikit-learn's Gaussian-process kernels, wherever one of ours goes."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import decomposition, kernel_approximation, kernel_ridge, svm
from sklearn.base import clone, is_classifier
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk
from sklearn.model_selection import GridSearchCV

import mercer as m
from mercer._solvers.gp.evidence import ExactProcess, SparseProcess
from mercer.kernels import RBF, Custom, Linear, Matern
from mercer.kernels._translation import translated
from oracles import assert_close
from samples import wave


class Doubled(sk.RBF):
    """A subclass, whose formula is not its base's."""

    def __call__(self, X, Y=None, eval_gradient=False):
        return super().__call__(2 * X, None if Y is None else 2 * Y, eval_gradient)


class Letters(sk.GenericKernelMixin, sk.Kernel):
    """An RBF kernel on the counts of a word's letters."""

    def __init__(self, length_scale=1.0):
        self.length_scale = length_scale

    @property
    def hyperparameter_length_scale(self):
        return sk.Hyperparameter("length_scale", "numeric", (0.01, 100))

    def __call__(self, X, Y=None, eval_gradient=False):
        A, B = (None if W is None else [[w.count(c) for c in "abc"] for w in W] for W in (X, Y))
        return sk.RBF(self.length_scale)(A, None if B is None else np.array(B), eval_gradient)

    def diag(self, X):
        return np.ones(len(X))

    def is_stationary(self):
        return False


NATIVE = [
    sk.RBF([2.0]),
    3 * sk.RBF([1, 2, 3]) + 0.5,
    *(sk.Matern([1, 2, 3], nu=nu) for nu in (0.5, 1.5, 2.5, np.inf)),
    sk.RationalQuadratic(2, 0.7) * sk.ExpSineSquared(1.5, 9),
    sk.DotProduct(0.7) ** 2 + sk.DotProduct(0, "fixed"),
    *(sk.PairwiseKernel(0.3, metric=name) for name in ("linear", "poly", "rbf", "laplacian")),
    *(sk.PairwiseKernel(0.3, metric=name) for name in ("sigmoid", "cosine", "chi2")),
    sk.PairwiseKernel(0.3, metric="poly", pairwise_kernels_kwargs={"degree": 2, "coef0": 3}),
]
OTHERS = [sk.Matern(2, nu=3.5), 2 * Doubled([1, 2, 3]) + sk.RBF(), sk.RBF(9) ** -1]


@pytest.mark.parametrize("kernel", NATIVE + OTHERS, ids=str)
def test_the_values_are_scikit_learns(kernel, rng):
    X, Y = rng.uniform(0, 2, (2, 20, 3))
    assert_close(m.Gram(kernel, X, Y).to_array(), kernel(X, Y), 1e-12)
    assert_close(m.Gram(kernel, sparse.csr_array(X), Y).to_array(), kernel(X, Y), 1e-12)
    assert (translated(kernel)._steps() is None) == any(kernel is each for each in OTHERS)


def test_they_mix_with_ours_on_either_side(rng):
    X, theirs = rng.normal(size=(20, 3)), sk.Matern(2, nu=3.5)
    for mixed in (Linear() * theirs, theirs * Linear(), Linear() * Custom(theirs)):
        assert_close(m.Gram(mixed, X).to_array(), X @ X.T * theirs(X), 1e-12)
    assert m.check_mercer(theirs, X)
    changed = (RBF() + theirs).with_params(k2__length_scale=5)
    assert_close(changed(X), RBF()(X) + sk.Matern(5, nu=3.5)(X), 1e-12)
    assert theirs.length_scale == 2
    assert [each.bounds for each in changed.bounded(k2__length_scale=(1, 9))._parameters()] == [
        None,
        pytest.approx((1, 9)),
    ]
    assert not changed.fixed()._parameters()


@pytest.mark.parametrize(
    "model",
    [
        *(m.SVC(), m.NuSVC(), m.SVR(), m.NuSVR(), m.OneClassSVM(), m.KernelPerceptron()),
        *(m.SVCCV(Cs=[1.0], cv=2), m.SVRCV(Cs=[1.0], epsilons=[0.1], cv=2)),
        *(m.KernelRidge(), m.KernelRidgeClassifier(), m.KernelRidgeCV(alphas=[0.1])),
        *(m.KernelPCA(2), m.KernelKMeans(2), m.Nystroem(n_components=9)),
        *(m.KernelNeighborsClassifier(), m.KernelNeighborsRegressor()),
        *(m.RandomFourierFeatures(), m.GPRegressor(optimize=False)),
        *(m.MKLClassifier([]), m.MKLRegressor([])),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_estimator_takes_them(model):
    X, y = wave(40)

    def answer(kernel):
        known = model.get_params()
        changes = {"kernel": kernel, "kernels": [kernel, RBF()], "random_state": 0}
        fitted = clone(model).set_params(**{k: v for k, v in changes.items() if k in known})
        fitted.fit(X, y > 0 if is_classifier(model) else y)
        method = "transform" if hasattr(fitted, "transform") else "predict"
        return np.abs(getattr(fitted, method)(X + 0.1) * 1.0)

    expected = answer(Matern(length_scale=2))
    assert_close(answer(sk.Matern(2)), expected, 1e-12)
    if not isinstance(model, m.RandomFourierFeatures):
        assert_close(answer(type("Same", (sk.Matern,), {})(2)), expected, 1e-2)


@pytest.mark.parametrize(
    ("theirs", "method", "options"),
    [
        (kernel_ridge.KernelRidge, "predict", {}),
        (svm.SVR, "predict", {"tol": 1e-9}),
        (decomposition.KernelPCA, "transform", {"n_components": 2}),
        (kernel_approximation.Nystroem, "transform", {"n_components": 5, "random_state": 0}),
    ],
)
def test_a_white_kernel_counts_for_nothing_outside_a_process(theirs, method, options):
    X, y = wave(40)
    kernel = 2 * (sk.RBF(2) + sk.WhiteKernel(0.5)) + sk.WhiteKernel()
    with pytest.warns(UserWarning, match="WhiteKernel has no effect"):
        ours = getattr(m, theirs.__name__)(kernel=kernel, **options).fit(X, y)
    expected = getattr(theirs(kernel=kernel, **options).fit(X, y), method)(X)
    assert_close(np.abs(getattr(ours, method)(X)), np.abs(expected), 1e-6)


def test_a_grid_search_reaches_their_parameters():
    X, y = wave(60)
    grid = {"kernel__k2__length_scale": [0.01, 2, 100]}
    ours, reference = (
        GridSearchCV(model(0.1, kernel=1 * sk.RBF()), grid, cv=2).fit(X, y).cv_results_
        for model in (m.KernelRidge, kernel_ridge.KernelRidge)
    )
    assert_close(ours["mean_test_score"], reference["mean_test_score"], 1e-8)


def test_a_fitted_model_does_not_follow_the_object_it_was_given():
    (X, y), kernel = wave(30), Doubled(3)
    model = m.KernelRidge(kernel=kernel).fit(X, y)
    before = model.predict(X)
    kernel.length_scale = 0.1
    np.testing.assert_array_equal(model.predict(X), before)


WHITE = sk.WhiteKernel(0.2)
PROCESSES = [
    1 * sk.RBF([1, 1, 1]) + WHITE,
    sk.WhiteKernel(0.2, (0.15, 1)) + sk.ConstantKernel(2, "fixed") * sk.Matern(1, (0.1, 1.5)),
    1 * sk.RBF([1, 1, 1], [(0.1, 1.2), (3, 9), (1e-5, np.inf)]) + sk.WhiteKernel(0.2, "fixed"),
    1 * Doubled([3, 3, 3]) + WHITE,
    1 * sk.Matern(2, nu=3.5) + WHITE,
    2 * (sk.RBF(2) + WHITE),
    1 * sk.RBF(2) + WHITE * sk.DotProduct(),
    1 * sk.RBF(2) + type("Hiss", (sk.WhiteKernel,), {})(0.2) + WHITE,
    0.1 * sk.DotProduct() ** 2 + WHITE + WHITE,
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kernel", PROCESSES, ids=str)
@pytest.mark.parametrize("optimize", [False, True])
def test_a_process_reaches_scikit_learns_likelihood(kernel, optimize):
    X, y = wave(60)
    ours = m.GPRegressor(kernel, optimize=optimize, normalize_y=False).fit(X, y)
    options = {} if optimize else {"optimizer": None}
    reference = GaussianProcessRegressor(clone(kernel), alpha=0, **options).fit(X, y)
    assert ours.log_marginal_likelihood_value_ == pytest.approx(
        reference.log_marginal_likelihood_value_, abs=0.02 if optimize else 1e-8
    )
    assert_close(ours.predict(X + 0.1), reference.predict(X + 0.1), 0.02 if optimize else 1e-9)


@pytest.mark.parametrize("inducing", [None, 25])
def test_the_gradient_covers_foreign_parts_and_their_noise(inducing, rng):
    X, y = wave(200)
    kernel = translated(2 * Doubled([3, 4, 5]) + WHITE * sk.DotProduct()).normalized()
    weights, theta, Y = rng.uniform(0.5, 2, 200), kernel._theta(), y[:, None]
    process = (
        SparseProcess(X, Y, np.arange(25), 1, weights)
        if inducing
        else ExactProcess(X, Y, 1, weights)
    )

    def likelihood(logarithms):
        *values, noise = np.exp(logarithms)
        return process.likelihood(kernel._with_theta(values), noise)

    point = np.log([*theta, 0.1])
    steps = 1e-5 * np.eye(len(point))
    expected = [(likelihood(point + step) - likelihood(point - step)) / 2e-5 for step in steps]
    assert len(theta) == 6
    assert_close(process.evidence(kernel, 0.1)[1], expected, 1e-6)


def test_a_kernel_on_words_is_learnt(rng):
    words = ["".join(rng.choice(list("abc"), 12)) for _ in range(40)]
    y = np.sin([word.count("a") / 2 for word in words]) + rng.normal(0, 0.1, 40)
    kernel = 1 * Letters() + WHITE
    best = GaussianProcessRegressor(kernel, normalize_y=True).fit(words, y)
    ours = m.GPRegressor(kernel).fit(words, y)
    assert_close(ours.predict(words), best.predict(words), 1e-2)
    assert ours.noise_ == pytest.approx(best.kernel_.k2.noise_level, rel=0.02)


def test_a_noise_that_is_set_adds_to_the_white_kernel():
    model = m.GPRegressor(sk.RBF() + WHITE, noise=0.05, optimize=False).fit(*wave(20))
    assert model.noise_ == pytest.approx(0.25)
