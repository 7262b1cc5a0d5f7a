"""Lloyd's algorithm with both kinds of mean, against scikit-learn's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans

from mercer import KernelKMeans
from mercer._solvers.kmeans import EUCLIDEAN, InputSpaceMeans, kmeans_plus_plus, lloyd
from oracles import assert_close


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("max_iter", [2, 100])
def test_means_in_input_space(form, max_iter, rng):
    X, weights = rng.normal(size=(400, 3)), rng.uniform(1, 3, 400)
    plain = KMeans(9, init=X[:9], n_init=1, tol=0, max_iter=max_iter).fit(X, sample_weight=weights)
    means = InputSpaceMeans(form(X), weights, np.zeros(400, bool), np.arange(9), 1)
    assert np.array_equal(lloyd(means, max_iter).labels, plain.labels_)
    assert_close(sparse.csr_array(means.points).toarray(), plain.cluster_centers_, 1e-12)


def test_tol_is_a_share_of_the_total_variance(rng):
    X = rng.normal(size=(2000, 4))
    model = KernelKMeans(6, kernel="linear", init=X[:6], tol=1e-3).fit(X)
    # scikit-learn's is a share of the variance of one feature.
    plain = KMeans(6, init=X[:6], n_init=1, tol=4e-3).fit(X)
    assert np.array_equal(model.labels_, plain.labels_)
    assert model.n_iter_ == plain.n_iter_ < model.set_params(tol=0).fit(X).n_iter_


@pytest.mark.parametrize("greedy", [False, True])
def test_seeds_reach_every_cluster_that_has_weight(greedy, rng):
    clusters = np.repeat(range(9), [300] + [3] * 8)
    X = 100 * np.eye(9)[clusters] + rng.normal(0, 1e-3, (len(clusters), 9))
    gram, random = EUCLIDEAN._gram(X, 1), np.random.RandomState(0)
    seeds = kmeans_plus_plus(gram, 1.0 * (clusters < 8), 8, random, greedy=greedy)
    assert sorted(clusters[seeds]) == list(range(8))
