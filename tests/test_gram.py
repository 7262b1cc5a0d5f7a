import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import cg, eigsh
from scipy.spatial.distance import cdist

import oracles
from mercer import Gram
from mercer.kernels import RBF, Cosine, Linear, Polynomial
from oracles import assert_close
from samples import output_of, rbf_block

KERNEL = RBF(gamma=0.5)


@pytest.fixture(params=["computed", "callable", "precomputed", "precomputed, by columns"])
def gram_and_matrix(request, rng):
    X, Y = rng.normal(size=(530, 3)), rng.normal(size=(1100, 3))
    K = oracles.gram(KERNEL, X, Y)
    arguments = {
        "computed": (KERNEL, X, Y),
        "callable": (rbf_block, X, Y),
        "precomputed": ("precomputed", K),
        "precomputed, by columns": ("precomputed", np.asfortranarray(K)),
    }
    return Gram(*arguments[request.param]), K


@pytest.mark.every_isa
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kernel", [Polynomial(gamma=1e-3), Linear()], ids=["poly", "linear"])
def test_long_rows_that_are_read_in_place_give_the_bits_of_a_copy(kernel, dtype, rng):
    X, Y = (rng.normal(size=(count, 515)).astype(dtype) for count in (70, 131))
    v = rng.normal(size=131).astype(dtype)
    in_place, copied = Gram(kernel, X, Y), Gram(kernel, sparse.csr_array(X), sparse.csr_array(Y))
    assert_close(in_place.to_array(), oracles.gram(kernel, X.astype(float), Y.astype(float)), 1e-5)
    np.testing.assert_array_equal(in_place.to_array(), copied.to_array())
    np.testing.assert_array_equal(in_place @ v, copied @ v)


def test_every_source_reads_alike(gram_and_matrix, rng):
    gram, K = gram_and_matrix
    V, u = rng.normal(size=(1100, 5)), rng.normal(size=530)
    assert gram.shape == K.shape
    assert_close(gram.to_array(), K, 1e-12)
    assert_close(gram.T.to_array(), K.T, 1e-12)
    assert_close(gram.diagonal(), K.diagonal(), 1e-12)
    assert_close(gram @ V, K @ V, 1e-12)
    assert_close(gram.T @ u, u @ K, 1e-12)
    assert_close(u @ gram, u @ K, 1e-12)


def test_subsets_take_indices_masks_and_slices(gram_and_matrix, rng):
    gram, K = gram_and_matrix
    rows, mask = [5, -1, 5, 0], rng.random(1100) < 0.3
    part, expected = gram.subset(rows, mask), K[rows][:, mask]
    assert_close(part.to_array(), expected, 1e-12)
    assert_close(part.diagonal(), expected.diagonal(), 1e-12)
    assert_close(part @ np.ones(mask.sum()), expected.sum(axis=1), 1e-12)
    assert_close(part.T.subset(slice(None, None, -2)).to_array(), expected.T[::-2], 1e-12)
    assert gram.subset([]).to_array().shape == (0, 1100)
    assert np.array_equal(gram.subset(None, []) @ np.empty(0), np.zeros(530))


def test_scipy_solvers_take_it(rng):
    X, y = rng.normal(size=(100, 12)), rng.normal(size=100)
    gram, K = Gram(KERNEL, X), oracles.gram(KERNEL, X)
    assert_close(cg(gram, y, rtol=1e-12)[0], np.linalg.solve(K, y), 1e-9)
    assert_close(eigsh(gram, 3)[0], np.linalg.eigvalsh(K)[-3:], 1e-10)


@pytest.mark.linux("it reads the peak memory in Linux's unit")
def test_a_product_does_not_store_the_matrix():
    megabytes = output_of("""
        import resource, numpy as np, mercer
        X = np.random.default_rng(0).normal(size=(20_000, 4))  # 3,200 MB of kernel values
        start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        mercer.Gram(mercer.kernels.RBF(), X) @ X[:, 0]
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start) // 1000)
    """)
    assert int(megabytes) < 30


def test_very_wide_sparse_rows_stay_sparse():
    X = sparse.csr_array(([1.0, 2.0, 3.0], [7, 2**31 - 2, 7], [0, 2, 3]), shape=(2, 2**31 - 1))
    assert_close(KERNEL(X), [[1, np.exp(-4)], [np.exp(-4), 1]], 1e-12)


def test_repeated_sparse_entries_add_up_and_stay_as_given():
    X = sparse.csr_array(([1.0, 2.0, 0.5, 1.0], [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    assert_close(KERNEL(X), oracles.gram(KERNEL, [[2, 1.5], [1, 0]]), 1e-12)
    assert X.indices.tolist() == [1, 0, 1, 0]


def test_malformed_sparse_indices_are_refused():
    X = sparse.csr_array(np.eye(3))
    X.indices[1] = 99
    with pytest.raises(ValueError, match="malformed"):
        KERNEL(X)


ROWS = np.ones((3, 2))


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: Gram(KERNEL, [[np.nan]]), "X contains NaN"),
        (lambda: Gram(KERNEL, ROWS, [[1, np.inf]]), "Y contains infinity"),
        (lambda: Gram(KERNEL, np.empty((0, 2))), "0 sample"),
        (lambda: Gram(KERNEL, np.ones(3)), "2D array"),
        (lambda: Gram(KERNEL, ROWS, np.ones((3, 5))), "2 features, but Y has 5"),
        (lambda: Gram("rbf", ROWS), "kernel must be"),
        (lambda: Gram("precomputed", ROWS, ROWS + 1), "takes no Y"),
        (lambda: Gram(KERNEL, ROWS, n_jobs=0), "n_jobs"),
        (lambda: Gram(KERNEL, ROWS) @ np.ones(4), r"\(3, 3\) by shape \(4,\)"),
        (lambda: Gram(KERNEL, ROWS) @ np.full(3, np.nan), "V contains NaN"),
        (lambda: Gram(lambda A, B: np.ones(len(A)), ROWS).to_array(), "returned shape"),
        (lambda: Gram(lambda A, B: A @ B.T * np.nan, ROWS).to_array(), "returned NaN"),
    ],
)
def test_bad_input_is_named(action, cause):
    with pytest.raises(ValueError, match=cause):
        action()


def test_a_subset_beyond_the_matrix_is_refused():
    with pytest.raises(IndexError, match="out of bounds"):
        Gram(KERNEL, ROWS).subset([3])


@pytest.mark.every_isa
@pytest.mark.parametrize(
    "kernel",
    [
        Linear(),
        Cosine(),
        Polynomial(degree=1, gamma=0.3, coef0=2),
        (Linear().on([0, 3]) + 1) * -3 + 2 * Cosine() ** 1,
        (Linear() + 1) * (Cosine() + 2),  # not linear
    ],
    ids=repr,
)
@pytest.mark.parametrize(("features", "density"), [(37, 1), (300, 0.05), (40_000, 1e-4)])
@pytest.mark.parametrize("outputs", [1, 7])
def test_a_linear_product_is_that_of_the_matrix(kernel, features, density, outputs, rng):
    X = sparse.random_array((700, features), density=density, format="csr", random_state=rng)
    V = rng.normal(size=(450, outputs))
    products = [Gram(kernel, X, X[250:], n_jobs=threads) @ V for threads in (1, 2, 3)]
    assert_close(products[0], kernel(X, X[250:]) @ V, 1e-13)
    assert all(np.array_equal(products[0], each) for each in products)


@pytest.mark.every_isa
@pytest.mark.parametrize(("size", "outputs"), [(2048, 1), (2049, 3), (2700, 2)])
@pytest.mark.parametrize(("single", "tol"), [(False, 1e-12), (True, 1e-5)])
def test_a_symmetric_product_has_the_same_bits_everywhere(size, outputs, single, tol, rng):
    X, V = rng.normal(size=(size, 4)), rng.normal(size=(size, outputs))
    product = KERNEL._gram(X, 1).matmul(V, single=single)
    assert_close(product, np.exp(-0.5 * cdist(X, X, "sqeuclidean")) @ V, tol)
    for rows in (X, sparse.csr_array(X)):
        assert np.array_equal(KERNEL._gram(rows, 5).matmul(V, single=single), product)
