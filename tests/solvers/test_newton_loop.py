"""Newton's method on a kernel matrix, with the loss as an argument."""

import numpy as np
from sklearn.gaussian_process import GaussianProcessClassifier, kernels

from mercer._engine.gram import Gram
from mercer._solvers.newton.loop import NewtonSettings
from mercer._solvers.newton.losses import LossTerms, logistic
from mercer._solvers.newton.on_gram import GramProblem, solve_on_gram
from mercer._support.progress import ignore_progress
from oracles import assert_close
from samples import blobs

X, Y = blobs(80, distance=2)
PRIOR = 50 * kernels.RBF(1.5)


def mode(K, loss, labels, start=None):
    problem = GramProblem(Gram.of_array(K, 1), loss, labels, np.ones(len(K)), 1)
    settings = NewtonSettings(alpha=0.5, intercept=False, tol=1e-10, max_iter=50)
    found = solve_on_gram(problem, settings, 1e9, ignore_progress, start)
    assert found.outcome.converged
    return found


def test_the_optimum_is_the_mode_of_laplaces_method():
    expected = GaussianProcessClassifier(PRIOR, optimizer=None).fit(X, Y).base_estimator_
    assert_close(mode(PRIOR(X), logistic, Y).values[:, 0], PRIOR(X) @ (Y - expected.pi_), 1e-5)


def test_another_kernels_solution_is_a_shorter_way_to_the_same_mode():
    cold = mode(PRIOR(X), logistic, Y)
    warm = mode(PRIOR(X), logistic, Y, mode(1.02 * PRIOR(X), logistic, Y))
    assert_close(warm.values, cold.values, 1e-8)
    assert warm.outcome.n_iter < cold.outcome.n_iter


def test_any_smooth_convex_loss_will_do(rng):
    def poisson(values, counts):
        rates, counts = np.exp(values), counts[:, None]
        return LossTerms((rates - counts * values + counts**2)[:, 0], rates - counts, rates)

    counts, K = rng.poisson(np.exp(X[:, 0] / 2)), PRIOR(X) / 50
    found = mode(K, poisson, counts)
    assert_close(found.coef[:, 0], counts - np.exp(K @ found.coef[:, 0]), 1e-8)
