"""The forms that samples and kernels may take, and the errors for bad ones."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import kernels as theirs

from mercer.kernels import RBF, Laplacian, Linear
from mercer.stats import hsic_test, mmd_test
from oracles import hsic, squared_mmd
from samples import rbf_block, thinned

pl = pytest.importorskip("polars")

X, Y = np.random.default_rng(0).normal(size=(2, 40, 3))
POOLED = np.vstack([X, Y])
CODES = np.digitize(X[:, 0], [-0.5, 0.5])
LABELS = np.array(["low", "middle", "high"])[CODES]
NAMES = ["a", "b", "c"]
both_tests = pytest.mark.parametrize("test", [mmd_test, hsic_test])


def run(test, *arguments, **options):
    return test(*arguments, n_permutations=79, random_state=0, **options)


def assert_same(result, expected, tolerance=1e-10):
    assert result.statistic == pytest.approx(expected.statistic, abs=tolerance)
    assert result.pvalue == expected.pvalue
    np.testing.assert_allclose(result.null_distribution, expected.null_distribution, atol=tolerance)


TABLES = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "float32": np.float32,
    "objects": lambda A: A.astype(object),
    "csr": sparse.csr_array,
    "coo": sparse.coo_matrix,
    "pandas": lambda A: pd.DataFrame(A, columns=NAMES),
    "polars": lambda A: pl.DataFrame(A, schema=NAMES),
    "arrow": lambda A: pa.table(list(A.T), names=NAMES),
}


@both_tests
@pytest.mark.parametrize("kernel", [None, "laplacian"])
@pytest.mark.parametrize("form", TABLES)
def test_containers_change_nothing(test, kernel, form):
    A, B = (thinned(each, [0.1, 0.45, 0.9]).astype(np.float32).astype(float) for each in (X, Y))
    expected = run(test, A, B, kernel)
    assert_same(run(test, TABLES[form](A), TABLES[form](B), kernel), expected)
    assert_same(run(test, A, TABLES[form](B), kernel), expected)


COLUMNS = {
    "array": np.asarray,
    "list": list,
    "tuple": lambda x: tuple(x.tolist()),
    "objects": lambda x: x.astype(object),
    "pandas": lambda x: pd.Series(x, index=np.arange(len(x))[::-1]),
    "nullable": lambda x: pd.Series(x).convert_dtypes(),
    "frame": pd.DataFrame,
    "polars": pl.Series,
    "arrow": lambda x: pa.chunked_array([x]),
}


@both_tests
@pytest.mark.parametrize("form", COLUMNS)
def test_a_vector_is_one_column(test, form):
    for x, y in [(X[:, 0], Y[:, 0]), (CODES, CODES[::-1]), (X[:, 0] > 0, Y[:, 0] > 0)]:
        expected = run(test, 1.0 * x[:, None], 1.0 * y[:, None])
        assert_same(run(test, COLUMNS[form](x), COLUMNS[form](y)), expected)


CATEGORIES = {
    "category": lambda x: pd.Series(np.unique(x, return_inverse=True)[1], dtype="category"),
    "categorical": pd.Categorical,
    "enum": lambda x: pl.Series(x, dtype=pl.Categorical),
    "bytes": lambda x: x.astype("S"),
    "column": lambda x: x[:, None],
    "nested": lambda x: x[:, None].tolist(),
}


@pytest.mark.parametrize("form", COLUMNS | CATEGORIES)
def test_labels_are_compared_for_equality(form):
    convert, same = (COLUMNS | CATEGORIES)[form], 1.0 * (CODES[:, None] == CODES)
    labels = convert(LABELS)
    expected = hsic(rbf_block(X, X), same)
    assert run(hsic_test, X, labels, RBF(gamma=0.5)).statistic == pytest.approx(expected)
    assert_same(run(hsic_test, X, labels), run(hsic_test, X, CODES, kernel_y="delta"))
    assert run(hsic_test, labels, X).pvalue == 1 / 80
    drift = run(mmd_test, convert(LABELS[:20]), convert(LABELS[20:]))
    assert drift.statistic == pytest.approx(squared_mmd(same, 20))


@both_tests
def test_default_widths_ignore_units_offsets_and_constant_columns(test):
    def disguised(A):
        return np.c_[A * [1e-200, 1e200, 1] + [0, 0, 1.7e9], np.full(len(A), 1e12)]

    assert_same(run(test, disguised(X), disguised(Y)), run(test, X, Y), 1e-5)


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_the_order_of_many_rows_does_not_choose_the_widths(kernel):
    A, B = np.random.default_rng(0).exponential(size=(2, 600, 2))
    assert mmd_test(B[::-1], A, kernel, 9).statistic == pytest.approx(
        mmd_test(A, B, kernel, 9).statistic, rel=1e-9
    )


def test_default_kernels_are_those_that_the_manual_describes():
    centred = POOLED[1:] - np.median(POOLED[1:], axis=0)
    spreads = [np.quantile(c[c > 0], 0.9, method="averaged_inverted_cdf") for c in abs(centred.T)]
    scaled = centred / spreads
    result = run(mmd_test, X[1:], Y)
    gammas = 4.0 ** np.arange(-1, len(result.scores) - 1) / np.median(pdist(scaled, "sqeuclidean"))
    assert len(gammas) >= 3
    assert_same(result, run(mmd_test, scaled[:39], scaled[39:], [RBF(gamma=g) for g in gammas]))


def test_a_very_wide_sparse_matrix():
    A, B = (sparse.csr_array(thinned(each, 0.4)) for each in (X, Y))
    wide = [
        sparse.csr_array((M.data, M.indices * 10**9, M.indptr), (40, 2**31 - 1)) for M in (A, B)
    ]
    for kernel in (None, "rbf"):
        assert_same(run(mmd_test, *wide, kernel), run(mmd_test, A, B, kernel))


@both_tests
@pytest.mark.parametrize("kernel", [None, "rbf", "linear", "poly"])
def test_constant_rows_are_no_evidence(test, kernel):
    for A in (np.full((30, 2), 0.1), sparse.csr_array((30, 2))):
        assert tuple(run(test, A, A, kernel)) == (0, 1)
    # Every permutation of a single odd row is as extreme as any other.
    odd = np.r_[0.7, np.full(29, 0.1)]
    assert tuple(run(test, odd, odd * 0 + 0.1 if test is mmd_test else odd, kernel)) == (0, 1)


@both_tests
def test_a_linear_kernel_survives_a_large_offset(test):
    assert_same(run(test, X + 1.7e9, Y + 1.7e9, Linear()), run(test, X, Y, Linear()), 1e-6)


@both_tests
def test_every_form_of_a_kernel(test):
    expected = run(test, X, Y, RBF(gamma=0.5))
    for kernel in (rbf_block, theirs.RBF(1.0), [RBF(length_scale=1)], RBF(gamma=0.25) ** 2):
        assert_same(run(test, X, Y, kernel), expected)
    frames = [TABLES["pandas"](each) for each in (X, Y)]
    assert_same(run(test, *frames, RBF().on("b")), run(test, X[:, 1], Y[:, 1], RBF()))


def test_precomputed_matrices():
    K, kernel = rbf_block(POOLED, POOLED), RBF(gamma=0.5)
    assert_same(run(mmd_test, K[:40], K[40:], "precomputed"), run(mmd_test, X, Y, kernel))
    assert_same(
        run(hsic_test, K[:40, :40], K[40:, 40:], "precomputed"), run(hsic_test, X, Y, kernel)
    )


def test_a_name_has_the_median_width_of_the_pooled_rows():
    kernel = Laplacian(gamma=1 / np.median(pdist(POOLED, "cityblock")))
    assert_same(run(mmd_test, X, Y, "laplacian"), run(mmd_test, X, Y, kernel))


def test_a_function_of_objects():
    def overlap(A, B):
        return np.array([[len(a & b) for b in B] for a in A])

    sets = [set(np.flatnonzero(row > 0)) for row in POOLED]
    K = overlap(sets, sets)
    assert run(mmd_test, sets[:30], sets[30:], overlap).statistic == pytest.approx(
        squared_mmd(K, 30)
    )
    y = POOLED[:, 0]
    assert_same(run(hsic_test, sets, y, overlap), run(hsic_test, K, y, kernel_x="precomputed"))


def with_value(A, value):
    A = A.astype(object if value is None else float)
    A[5] = value
    return A


WORDS = [f"word {number}" for number in range(40)]
MIXED = pd.DataFrame({"a": X[:, 0], "b": LABELS})
BAD = {
    "nan": (X, with_value(Y, np.nan), {}, "Input Y contains NaN"),
    "nan-vector": (with_value(X[:, 0], np.nan), Y[:, 0], {}, "X contains NaN: row 5"),
    "infinity": (with_value(X, np.inf), Y, {"kernel": "rbf"}, "X contains infinity"),
    "missing-label": (LABELS, with_value(LABELS, None), {}, "Y contains NaN: row 5"),
    "masked": (np.ma.masked_less(X, 0), Y, {}, "X has masked values"),
    "one-row": (X[:1], Y[:1], {}, "X needs at least [24] rows for this test; got 1"),
    "empty": (X, [], {}, "Y needs at least [24] rows for this test; got 0"),
    "number": (X, 3.0, {}, "Y must be a sequence of rows; got float"),
    "string": ("abcd", Y, {}, "X must be a sequence of rows; got str"),
    "no-columns": (X[:, :0], Y[:, :0], {}, "0 feature"),
    "complex": (X[:, 0] * 1j, Y[:, 0], {}, "Complex data"),
    "dates": (np.arange(40).astype("M8[ns]"), Y[:, 0], {}, "dates or durations"),
    "words": (WORDS, [each + "s" for each in WORDS], {}, "no default kernel.*Spectrum"),
    "series": ([[0.0] * n for n in range(1, 41)], Y, {}, "no default kernel.*GlobalAlignment"),
    "cube": (np.ones((40, 5, 2)), Y, {}, "no default kernel.*GlobalAlignment"),
    "channels": ([np.ones((3, 2)), np.ones((3, 1))] * 20, Y, {}, "no default kernel"),
    "text-column": (MIXED, Y, {"kernel": "rbf"}, "'b' of X holds text.*TableEncoder"),
    "name": (X, Y, {"kernel": "gauss"}, "kernel must be one of .*'rbf'"),
    "no-kernels": (X, Y, {"kernel": []}, "list of kernels must not be empty"),
    "delta": (X, Y, {"kernel": "delta"}, "one label in each row of X"),
    "overflow": (X * 1e100, Y * 1e100, {"kernel": Linear()}, "too large"),
    "permutations": (X, Y, {"n_permutations": 0}, "n_permutations must be an integer"),
    "fraction": (X, Y, {"n_permutations": 9.5}, "n_permutations must be an integer"),
    "memory": (X, Y, {"n_permutations": 10**13}, "Lower n_permutations"),
    "seed": (X, Y, {"random_state": "a"}, "cannot be used to seed"),
    "threads": (X, Y, {"n_jobs": 0}, "n_jobs must be"),
}


@both_tests
@pytest.mark.parametrize("case", BAD)
def test_bad_input(test, case):
    first, second, options, message = BAD[case]
    with pytest.raises(ValueError, match=message):
        test(first, second, **options)


def test_samples_that_do_not_match():
    frame = TABLES["pandas"](X)
    with pytest.raises(ValueError, match="X has 3 features and Y has 2"):
        mmd_test(X, Y[:, :2])
    with pytest.raises(ValueError, match="same columns in the same order"):
        mmd_test(frame, frame[NAMES[::-1]])
    with pytest.raises(ValueError, match="X has 40 rows and Y has 39"):
        hsic_test(X, Y[1:])
    with pytest.raises(ValueError, match="X holds text or categories, but Y does not"):
        mmd_test(LABELS, CODES)


def test_an_exception_in_a_function_comes_through():
    def failing(A, B):
        if len(B) == 32:  # only the pass over the diagonals asks for such a block
            raise LookupError("mine")
        return rbf_block(A, B)

    with pytest.raises(LookupError, match="mine"):
        mmd_test(np.arange(1100), np.arange(1100), failing)
