"""The Tanimoto kernel on bits and counts. The contract test covers real values."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import oracles
from mercer import Gram
from mercer._engine.near import NearGram
from mercer.kernels import RBF, Linear, Tanimoto
from oracles import assert_close

pytestmark = pytest.mark.every_isa

TANIMOTO = Tanimoto()


def bits(rng, count, width, density=0.2):
    rows = rng.random((count, width)) < density
    rows[count // 2] = False
    return rows


def jaccard(X, Y):
    """Count the members of sets. A quotient of two integers has only one correct rounding."""
    A, B = ([set(np.flatnonzero(row).tolist()) for row in side] for side in (X, Y))
    return np.array([[len(a & b) / len(a | b) if a | b else 1 for b in B] for a in A])


def test_values_by_hand():
    assert TANIMOTO([1, 1, 0, 1], [0, 1, 1, 1]) == 2 / 4
    assert TANIMOTO([2, 0, 1], [1, 3, 1]) == 3 / (5 + 11 - 3)
    assert TANIMOTO([1, -2], [-1, 2]) == -1 / 3
    assert TANIMOTO([[0, 0], [0, 1]]).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("width", [1, 31, 32, 33, 167, 2048, 2**15, 2**15 + 1])
@pytest.mark.parametrize("columns", [1, 9, 70, 150])
def test_bits_give_the_jaccard_index_exactly(width, columns, rng):
    X, Y = (bits(rng, count, width, min(0.5, 50 / width)) for count in (14, columns))
    X[0, -1] = Y[-1, -1] = True
    expected = jaccard(X, Y)
    assert np.array_equal(TANIMOTO(X, Y), expected)
    assert np.array_equal(TANIMOTO(sparse.csr_array(X), sparse.csr_array(Y)), expected)
    assert np.array_equal(TANIMOTO(np.float32(X), np.float32(Y)), np.float32(expected))


def test_full_words_do_not_overflow_a_count(rng):
    X = np.arange(5000) < rng.integers(4000, 5000, (70, 1))
    ones = X.sum(axis=1)
    assert np.array_equal(TANIMOTO(X), np.minimum.outer(ones, ones) / np.maximum.outer(ones, ones))


@pytest.mark.parametrize("dtype", [bool, "u1", "i1", "i2", ">u4", "i8", "f2", "f8", object])
def test_neither_dtype_nor_container_changes_a_bit(dtype, rng):
    X, Y = bits(rng, 20, 75), bits(rng, 30, 75)
    expected, typed = jaccard(X, Y), Y.astype(np.uint8).astype(dtype)
    forms = [typed, np.asfortranarray(typed), np.repeat(typed, 2, 1)[:, ::2], typed.tolist()]
    if dtype not in (">u4", "f2", object):
        forms += [sparse.csr_array(typed), sparse.coo_matrix(typed), pd.DataFrame(typed)]
    for form in forms:
        assert np.array_equal(TANIMOTO(X, form), expected)
        assert np.array_equal(TANIMOTO(form, X), expected.T)


def test_stored_zeros_and_repeated_entries_of_a_sparse_row():
    stored = sparse.csr_array(([0, 1, 1, 1], [0, 40, 2, 2], [0, 2, 4]), (2, 41))
    assert np.array_equal(TANIMOTO(stored), np.eye(2))
    assert np.array_equal(TANIMOTO(stored, np.eye(41)[[0, 2]]), [[0, 0], [0, 2 / 3]])


@pytest.mark.parametrize("density", [0.05, 0.6])
@pytest.mark.parametrize("place", [3, 69], ids=["whole word", "last word"])
@pytest.mark.parametrize(
    ("dtype", "other"), [("u1", 2), ("u1", 255), ("i1", -1), ("i8", 257), ("f4", 2), ("f8", 0.5)]
)
def test_one_other_value_changes_only_its_own_row(dtype, other, place, density, rng):
    X, Y = (bits(rng, 300, 70, density).astype(dtype) for _ in range(2))
    binary = TANIMOTO(X, Y)
    Y[-1, place] = other
    expected = oracles.gram(TANIMOTO, Y[-1:], X)[0].astype(binary.dtype)
    for form in (Y, sparse.csr_array(Y)):
        for values in (TANIMOTO(X, form), TANIMOTO(form, X).T):
            assert np.array_equal(values[:, :-1], binary[:, :-1])
            assert np.array_equal(values[:, -1], expected)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-24), ("f4", 1e25), ("f8", 1e-200)])
def test_a_common_factor_changes_nothing(dtype, scale, rng):
    X = bits(rng, 20, 9, 0.5) * rng.normal(size=(20, 9))
    assert_close(TANIMOTO((scale * X).astype(dtype)), oracles.gram(TANIMOTO, X), 1e-6)


def test_unfolded_fingerprints_stay_sparse(rng):
    X = bits(rng, 30, 50)
    rows, columns = np.nonzero(X)
    wide = sparse.csr_array((X[X], (rows, columns * 40_000_000)), (30, 2**31 - 1))
    assert np.array_equal(TANIMOTO(wide), jaccard(X, X))


@pytest.mark.parametrize(
    "kernel",
    [
        (TANIMOTO + 1).normalized(),
        TANIMOTO.on(slice(40)).normalized() * RBF(gamma=0.1).on([40, 41]) + Linear(),
        TANIMOTO**2 + TANIMOTO.after(np.eye(42)[:, ::2] / 2),
    ],
    ids=["normalized", "columns", "transformed"],
)
def test_the_algebra_on_bits(kernel, rng):
    X, Y = bits(rng, 20, 42), bits(rng, 30, 42)
    assert_close(kernel(X, Y), oracles.gram(kernel, X, Y), 1e-14)


def test_products_of_bits_on_any_threads(rng):
    X, v = bits(rng, 1500, 300), rng.normal(size=1500)
    one, two = (Gram(TANIMOTO, X, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert np.array_equal(one @ v, two @ v)
    assert np.array_equal(one.to_array(), two.to_array())
    assert np.array_equal(one.diagonal(), np.ones(1500))
    assert_close((one @ v)[::100], oracles.gram(TANIMOTO, X[::100], X) @ v, 1e-13)


@pytest.mark.parametrize("width", [6, 400], ids=["by products", "by pairs"])
def test_gradients_at_bits(width, rng):
    X, Y, W = bits(rng, 4, width, 1.5 / width), bits(rng, 3, width, 1.5 / width), rng.random((4, 3))
    Y[:, 0] = True  # two empty rows have no slope
    kernel = 2 * TANIMOTO
    actual = kernel._backward(X, sparse.csr_array(Y), W, 1, by_rows=True)
    for ours, expected in zip(actual, oracles.gradients(kernel, X, Y, W), strict=True):
        assert_close(ours, expected, 1e-7)


def test_two_empty_rows_add_no_slope():
    slopes = TANIMOTO._backward(np.zeros((2, 3)), None, np.ones((2, 2)), 1, by_rows=True)
    assert not slopes.rows.any()
    assert not slopes.columns.any()


def test_terms_are_skipped_only_by_a_narrow_factor(rng):
    X, V = np.c_[rng.uniform(0, 900, 8000), bits(rng, 8000, 40)], rng.normal(size=(8000, 1))
    assert NearGram.of(TANIMOTO._gram(X[:, 1:], 1), 1e-12) is None
    kernel = RBF().on([0]) * TANIMOTO.on(slice(1, 41))
    product = NearGram.of(kernel._gram(X, 1), 1e-12).within(1e-12).matmul(V)
    assert_close(product[::200], oracles.gram(kernel, X[::200], X) @ V, 1e-11)
