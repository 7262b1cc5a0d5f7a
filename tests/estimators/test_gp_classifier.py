"""GPClassifier against scikit-learn's classifier, numerical integrals and refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn.datasets import load_wine, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process import kernels as sk
from sklearn.metrics import log_loss

from mercer import GPClassifier
from mercer._solvers.gp.chances import left_out, log_chances
from mercer.kernels import RBF, Linear, Matern
from oracles import assert_close
from samples import blobs
from saved_models import as_bytes, reloaded

THEIRS = 30 * sk.RBF([1.5, 3]) + 2 * sk.Matern(nu=2.5)
OURS = 30 * RBF(length_scale=[1.5, 3]) + 2 * Matern(nu=2.5)
SOLVERS = "cholesky", "vecchia"


def moons(count, noise=0.3, seed=0):
    return make_moons(count, noise=noise, random_state=seed)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_fixed_kernel_gives_scikit_learns_model(classes):
    X, y = blobs(90, classes=classes, features=2, distance=2)
    theirs = GaussianProcessClassifier(THEIRS, optimizer=None).fit(X, y)
    ours = GPClassifier(**theirs.get_params(deep=False)).fit(X, y)
    assert ours.log_marginal_likelihood() == pytest.approx(theirs.log_marginal_likelihood(), 1e-8)
    queries, base = 1.5 * X, theirs.base_estimator_
    moments = [
        each.latent_mean_and_variance(queries) for each in getattr(base, "estimators_", [base])
    ]
    found = ours.latent_mean_and_variance(queries)
    assert_close(np.array(found), np.transpose(moments, (1, 2, 0)).squeeze(), 1e-6)
    # scikit-learn's formula for the average has an error of a few 1e-4.
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-3)
    assert (ours.predict(queries) == theirs.predict(queries)).all()


def test_the_gradient_is_scikit_learns():
    X, y = moons(80)
    theirs = GaussianProcessClassifier(THEIRS, optimizer=None).fit(X, y)
    value, slopes = theirs.log_marginal_likelihood(THEIRS.theta + 0.3, True)
    for kernel in (THEIRS, OURS):
        ours = GPClassifier(kernel, optimize=False).fit(X, y)
        found = ours.log_marginal_likelihood(THEIRS.theta + 0.3, True)
        assert found[0] == pytest.approx(value, 1e-8)
        assert_close(found[1], slopes, 1e-5)


def test_the_gradient_with_weights_and_classes_matches_differences(rng):
    X, y = blobs(60, classes=3, features=2, distance=2)
    model = GPClassifier(OURS, optimize=False).fit(X, y, rng.uniform(0.1, 5, 60))
    theta, at = THEIRS.theta, model.log_marginal_likelihood
    expected = [(at(theta + step) - at(theta - step)) / 2e-3 for step in 1e-3 * np.eye(5)]
    assert_close(at(theta, eval_gradient=True)[1], np.array(expected), 1e-4)


def test_learning_finds_scikit_learns_optimum():
    X, y = moons(120)
    theirs = GaussianProcessClassifier(1.0 * sk.RBF()).fit(X, y)
    ours = GPClassifier(1.0 * sk.RBF(), calibrate=False).fit(X, y)
    assert_allclose(np.log(ours.kernel_._theta()), theirs.kernel_.theta, atol=1e-2)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-3)


def test_weights_are_scikit_learns_copies(rng):
    (X, y), counts = moons(40), rng.integers(0, 3, 40)
    copies = np.repeat(np.arange(40), counts * np.where(y == 1, 2, 1))
    theirs = GaussianProcessClassifier(THEIRS, optimizer=None).fit(X[copies], y[copies])
    ours = GPClassifier(OURS, optimize=False, class_weight={1: 2}).fit(X, y, counts)
    assert ours.log_marginal_likelihood() == pytest.approx(theirs.log_marginal_likelihood(), 1e-8)
    expected = np.array(theirs.latent_mean_and_variance(X))
    assert_close(np.array(ours.latent_mean_and_variance(X)), expected, 1e-6)


@pytest.mark.parametrize(("mean", "variance"), [(1, 0), (-30, 0), (2, 1), (-20, 4), (-3, 1000)])
def test_a_probability_is_the_mean_of_the_logistic_function(mean, variance):
    def weighted(z):
        return expit(mean + z * variance**0.5) * norm.pdf(z)

    expected = quad(weighted, -12, 12, points=[0, 0.1], epsabs=0)[0]
    found = np.exp(log_chances(np.array([[mean]], float), np.array([[variance]], float)))
    assert_allclose(found, [[1 - expected, expected]], rtol=1e-6)


def test_left_out_moments_are_near_those_of_a_refit():
    X, y = moons(60)
    model = GPClassifier(4 * RBF(), optimize=False).fit(X, y)
    X, y = X[model._rows], y[model._rows]
    moments = model.latent_mean_and_variance(X)
    found = np.transpose(left_out(*moments, model._coef[:, 0], model._noises[:, 0]))
    refits = (GPClassifier(model.kernel_, optimize=False).fit(X, y, w) for w in 1 - np.eye(60))
    expected = np.array(
        [np.array(m.latent_mean_and_variance(X))[:, i] for i, m in enumerate(refits)]
    )
    assert_allclose(found, expected, atol=0.1)
    assert np.abs(np.transpose(moments) - expected).max() > 0.5


def test_classes_that_barely_overlap_get_confident_probabilities():
    X, y = load_wine(return_X_y=True)
    model = GPClassifier().fit(X[::2], y[::2])
    chances = model.predict_proba(X[1::2])
    plain = np.exp(log_chances(*model.latent_mean_and_variance(X[1::2])))
    assert log_loss(y[1::2], chances) < min(0.3, log_loss(y[1::2], plain) / 2)
    assert (chances.argmax(axis=1) == plain.argmax(axis=1)).all()


def test_the_default_ignores_a_useless_column_and_the_units(rng):
    X, y = moons(1200)
    X = np.column_stack([X * [1e6, 1e-3] + [1e9, 0], rng.normal(size=1200)])
    model = GPClassifier().fit(X[:200], y[:200])
    assert log_loss(y[200:], model.predict_proba(X[200:])) < 0.27
    assert model.kernel_.k1.k2.length_scale[2] > 5


@pytest.mark.parametrize("weight", [1e-3, 3, 1e6])
def test_the_weights_size_does_not_change_what_is_learnt(weight):
    X, y = moons(120)
    expected = GPClassifier().fit(X, y).predict_proba(X)
    found = GPClassifier().fit(X, y, np.full(120, weight)).predict_proba(X)
    assert_allclose(found, expected, atol=1e-3)


def test_counts_of_both_labels_give_their_shares():
    doses, ill = np.arange(5.0), np.array([50, 400, 900, 300, 500])
    X, y = np.tile(doses, 2)[:, None], np.repeat([1, 0], 5)
    model = GPClassifier().fit(X, y, np.append(ill, 1000 - ill))
    assert_allclose(model.predict_proba(X[:5])[:, 1], ill / 1000, atol=0.01)


def test_a_small_table_of_cases_is_learnt_from_its_copies():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (100, 1))
    y = X[:, 0] ^ X[:, 1]
    assert log_loss(y, GPClassifier().fit(X, y).predict_proba(X)) < 0.1


def test_balanced_weights_keep_the_kernel_and_find_the_rare_class():
    X, y = moons(2000, noise=0.4)
    rows = np.append(np.flatnonzero(y == 0)[:280], np.flatnonzero(y)[:20])
    plain, balanced = (
        GPClassifier(class_weight=w).fit(X[rows], y[rows]) for w in (None, "balanced")
    )
    assert balanced.kernel_ == plain.kernel_
    assert balanced.score(X, y) > plain.score(X, y) + 0.05


def test_a_precomputed_kernel_needs_its_diagonal_unless_that_is_constant():
    X, y = blobs(40, classes=3)
    for kernel in (RBF(), Linear()):
        stored = reloaded(GPClassifier("precomputed").fit(kernel(X), y))
        diagonal = None if kernel == RBF() else kernel(2 * X).diagonal()
        expected = GPClassifier(kernel, optimize=False).fit(X, y).predict_proba(2 * X)
        assert_close(stored.predict_proba(kernel(2 * X, X), diagonal=diagonal), expected, 1e-9)
    with pytest.raises(ValueError, match="needs diagonal="):
        stored.predict_proba(kernel(X))


def test_a_file_holds_no_factor():
    assert len(as_bytes(GPClassifier(optimize=False).fit(*moons(500)))) < 50_000


def test_problems_are_named():
    X, y = moons(60)
    with pytest.warns(ConvergenceWarning, match="max_iter_predict"):
        GPClassifier(OURS, optimize=False, max_iter_predict=1).fit(X, y)
    with pytest.warns(UserWarning, match="WhiteKernel has no effect"):
        GPClassifier(sk.RBF() + sk.WhiteKernel()).fit(X, y)
    with pytest.raises(ValueError, match="not positive definite"):
        GPClassifier("precomputed").fit(-100 * RBF()(X), y)
    with pytest.raises(ValueError, match="multi_class"):
        GPClassifier(multi_class="one_vs_one").fit(X, y)


@pytest.mark.parametrize(
    "kernel",
    [OURS, 50 * Matern(nu=0.5, length_scale=0.3), 1e4 * RBF()],
    ids=["smooth", "rough", "large"],
)
def test_landmarks_and_neighbours_come_close_to_the_exact_variances(kernel):
    (X, y), queries = moons(900, noise=0.2), moons(100, seed=1)[0]
    exact, close = (GPClassifier(kernel, optimize=False, solver=s).fit(X, y) for s in SOLVERS)
    assert (exact.solver_, close.solver_) == SOLVERS
    assert close.log_marginal_likelihood() == pytest.approx(
        exact.log_marginal_likelihood(), abs=0.5
    )
    expected = exact.latent_mean_and_variance(queries)
    assert_allclose(reloaded(close).latent_mean_and_variance(queries), expected, rtol=0.03)


def test_batches_learn_the_feature_that_only_a_rare_class_needs(monkeypatch):
    monkeypatch.setattr("mercer._solvers.gp.batches._SCALE_ROWS", 150)
    monkeypatch.setattr("mercer._estimators.gp.classifier.FEW_ROWS", 600)
    random, shares = np.random.default_rng(0), [0.33, 0.33, 0.33, 0.01]
    centres = np.array([[2, 0, 0, 0], [-1, 1.7, 0, 0], [-1, -1.7, 0, 0], [0, 0, 4.5, 0]])
    y = random.choice(4, 900, p=shares)
    model = GPClassifier().fit(centres[y] + random.normal(size=(900, 4)), y)
    rare = centres[3] + random.normal(size=(200, 4))
    bayes = softmax(np.log(shares) - ((rare[:, None] - centres) ** 2).sum(axis=2) / 2, axis=1)
    # From 11 members, learning on all rows reaches about three quarters of Bayes' probability.
    assert model.predict_proba(rare)[:, 3].mean() > 0.6 * bayes[:, 3].mean()


def test_little_memory_means_batches_and_no_factor():
    X, y = moons(2200)
    model = GPClassifier(50 * RBF().fixed(), max_memory=10).fit(X[:1200], y[:1200])
    assert model.solver_ == "vecchia"
    assert log_loss(y[1200:], model.predict_proba(X[1200:])) < 0.25
    with pytest.raises(ValueError, match='solver="cholesky" on 2,200 rows'):
        GPClassifier(max_memory=20, solver="cholesky").fit(X, y)
