"""Kernels written in Python, and the checks for those who write them."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn import svm

import oracles
from mercer import SVC, SVCCV, SVR, Gram, KernelRidge, Nystroem, OneClassSVM, check_mercer
from mercer.kernels import RBF, Custom, Linear, Sigmoid, Spectrum
from mercer.testing import check_kernel
from oracles import assert_close
from samples import CountingRBF, blobs, rbf_block


def shared_pairs(A, B):
    pairs = [[set(pairwise(row)) for row in rows] for rows in (A, B)]
    return np.array([[len(a & b) for b in pairs[1]] for a in pairs[0]], float)


def not_a_kernel(A, B):
    return 3 * ((A[:, None] + B[None]) ** 2).sum(axis=2) + 4


@pytest.fixture
def words(rng):
    y = np.arange(40) % 2
    letters = [list("abcd"), list("cdef")]
    return ["".join(rng.choice(letters[label], rng.integers(4, 9))) for label in y], y


@pytest.mark.parametrize(
    "form", [list, np.array, pd.Series, lambda words: [list(word) for word in words]]
)
@pytest.mark.parametrize("wrap", [Custom, lambda function: function])
def test_an_svm_on_strings_is_that_of_their_matrix(words, form, wrap):
    rows, y = words
    reference = svm.SVC(kernel="precomputed", tol=1e-9).fit(shared_pairs(rows, rows), y)
    model = SVC(kernel=wrap(shared_pairs), tol=1e-9).fit(form(rows), y)
    queries = ["abba", "feed", "dcdc"]
    expected = reference.decision_function(shared_pairs(queries, rows))
    assert_close(pickle.loads(pickle.dumps(model)).decision_function(form(queries)), expected, 1e-5)


@pytest.mark.parametrize(
    "model",
    [
        SVR(),
        OneClassSVM(),
        KernelRidge(),
        Nystroem(n_components=9, random_state=0),
        SVCCV(Cs=[1, 2]),
    ],
)
def test_every_model_takes_strings_in_any_expression(words, model):
    rows, y = words
    kernel = Custom(shared_pairs).normalized() ** 2 + 1
    K = shared_pairs(rows, rows)
    K = K**2 / np.outer(K.diagonal(), K.diagonal()) + 1
    assert_close(Gram(kernel, rows).to_array(), K, 1e-14)
    method = "transform" if hasattr(model, "transform") else "predict"
    expected = getattr(model.set_params(kernel="precomputed").fit(K, y), method)(K)
    assert_close(
        getattr(model.set_params(kernel=kernel).fit(rows, y), method)(rows), expected, 1e-2
    )


def test_a_frame_of_text_and_numbers(words, rng):
    rows, y = words
    frame = pd.DataFrame({"word": rows, "size": rng.normal(size=40)}, index=rng.permutation(40))
    kernel = Custom(lambda A, B: shared_pairs(A["word"], B["word"])) * RBF().on([1])
    with pytest.raises(ValueError, match="could not convert"):
        (Custom(shared_pairs) * RBF())(rows)
    K = shared_pairs(rows, rows) * oracles.gram(RBF(), frame[["size"]])
    expected = SVC(kernel="precomputed", tol=1e-9).fit(K, y).decision_function(K)
    model = SVC(kernel=kernel, tol=1e-9).fit(frame, y)
    assert_close(model.decision_function(frame), expected, 1e-7)
    assert list(model.feature_names_in_) == ["word", "size"]


def test_integer_codes_stay_integers():
    X, y = blobs()
    K, codes = rbf_block(X, X), np.arange(60, dtype=np.uint8)[:, None]
    model = SVC(kernel=lambda A, B: K[A, B.T], tol=1e-9).fit(codes, y)
    expected = SVC(gamma=0.5, tol=1e-9).fit(X, y).decision_function(X)
    assert_close(model.decision_function(codes), expected, 1e-7)


def test_rows_keep_their_type(rng):
    bits = rng.random((40, 16)) < 0.5
    model = SVC(kernel=lambda A, B: np.bitwise_count(A[:, None] & B).sum(axis=2), tol=1e-9)
    packed, y = np.packbits(bits, axis=1), bits[:, 0]
    expected = SVC(kernel="linear", tol=1e-9).fit(bits, y).decision_function(bits)
    assert_close(model.fit(~packed ^ 255, y).decision_function(packed), expected, 1e-7)

    kernel = Custom(lambda A, B: [[sum(map(a.count, b)) for b in B] for a in A])
    lists = [[1, 2], [1], [3, 4, 4], [3]]
    assert SVC(kernel=kernel).fit(lists, [0, 0, 1, 1]).predict([[1, 2]]) == 0
    assert kernel([[1, 2]], lists).tolist() == [[2, 1, 0, 0]]


def test_prediction_sees_only_the_support_vectors():
    (X, y), kernel = blobs(300, distance=5), CountingRBF()
    model = SVC(kernel=kernel).fit(X, y)
    kernel.entries = 0
    model.predict(X[:7])
    assert kernel.entries == 7 * len(model.support_) < 7 * 100


def test_check_mercer_tells_kernels_from_look_alikes(rng):
    X = rng.normal(size=(50, 3))
    assert check_mercer(RBF() + Linear(), X)
    assert check_mercer(lambda A, B: (A @ B.T).astype(np.float32), X)
    assert check_mercer("precomputed", X @ X.T)
    assert not check_mercer(Sigmoid(), X)
    assert not check_mercer(lambda A, B: rbf_block(A, B + 0.01), X).is_symmetric

    result = check_mercer(not_a_kernel, X)
    lowest = np.linalg.eigvalsh(not_a_kernel(X, X))[0]
    assert result.is_symmetric
    assert not result
    assert result.min_eigenvalue == pytest.approx(lowest)
    assert f"from {lowest:.3g} to" in str(result)


def spoils_its_input(A, B):
    A *= 2
    return A @ B.T


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (not_a_kernel, "eigenvalues from -"),
        (lambda A, B: rbf_block(A, B + 1), "not symmetric"),
        (lambda A, B: rbf_block(B, A), "shape|depends"),
        (lambda A, B: rbf_block(A, B, 1 / A.var()), "depends on more than its two rows"),
        (lambda A, B: np.squeeze(A @ B.T), "returned shape"),
        (lambda A, B: np.full((len(A), len(B)), np.nan), "NaN"),
        (spoils_its_input, "changes the rows"),
    ],
)
def test_check_kernel_names_each_flaw(function, cause):
    with pytest.raises(AssertionError, match=cause):
        check_kernel(Custom(function))


def test_check_kernel_accepts_sound_kernels(words):
    check_kernel(rbf_block)
    check_kernel(0.3 * Custom(lambda A, B: A.astype("f4") @ B.astype("f4").T))
    records = [{"x": row} for row in np.eye(5)]
    check_kernel(lambda A, B: [[a["x"] @ b["x"] for b in B] for a in A], records)
    check_kernel(Custom(shared_pairs), words[0])
    check_kernel(not_a_kernel, positive_definite=False)
    check_kernel(Spectrum() + Custom(shared_pairs))


def test_check_kernel_asks_for_a_table_that_it_cannot_make_up():
    with pytest.raises(ValueError, match="pass some rows as X"):
        check_kernel(Spectrum().on(0) + RBF().on(1))
