"""The kernels on strings and series at their extremes, beside numbers, and on bad input."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import gammaln, logsumexp
from sklearn.model_selection import GridSearchCV, KFold

import oracles
from mercer import (
    SVC,
    SVCCV,
    SVR,
    SVRCV,
    GPRegressor,
    Gram,
    KernelNeighborsClassifier,
    KernelRidge,
    KernelRidgeCV,
)
from mercer._engine.compiled import constant_diagonal
from mercer._engine.near import NearGram
from mercer._estimators.distances import ranking_metric
from mercer.kernels import RBF, Custom, GlobalAlignment, Linear, Subsequence, WeightedDegree
from sequence_oracles import alignment_distance, band_weights, by_recursion


def waves(rng, lengths, channels=1):
    """Return noisy waves of random frequencies, and those frequencies."""
    frequencies = rng.uniform(2, 12, len(lengths))
    series = [
        np.sin(np.linspace(0, each, length))[:, None] + rng.normal(0, 0.1, (length, channels))
        for each, length in zip(frequencies, lengths, strict=True)
    ]
    return series, frequencies


def words(rng, count, length, letters="ACGT"):
    return ["".join(rng.choice([*letters], length)) for _ in range(count)]


def log_of_constant_alignments(n, m, factor):
    """Return the log of Σ factor^length over all alignments, counted by their diagonal steps."""
    k = np.arange(min(n, m))
    counts = gammaln(n + m - 1 - k) - gammaln(k + 1) - gammaln(n - k) - gammaln(m - k)
    return logsumexp(counts + (n + m - 1 - k) * math.log(factor))


def distances(kernel, X):
    """Return −log k, which has digits even where k rounds to zero."""
    return ranking_metric(kernel)._gram(kernel._check_rows(X, "X"), 1).to_array()


def test_the_subsequence_kernel_has_its_published_values():
    # Lodhi et al. (2002) give k(car, cat) = λ⁴ and k(cat, cat) = 2λ⁴ + λ⁶.
    kernel = Subsequence(length=2, decay=0.3)
    assert kernel("car", "cat") == pytest.approx(0.3**4)
    assert kernel("cat", "cat") == pytest.approx(2 * 0.3**4 + 0.3**6)
    assert kernel.normalized()("car", "cat") == pytest.approx(1 / (2 + 0.3**2))


@pytest.mark.parametrize("length", [3, 32])
@pytest.mark.every_isa
def test_long_strings_without_decay_have_binomial_counts(length):
    found = Subsequence(length=length, decay=1)("a" * 1500, "a" * 700)
    assert found == pytest.approx(math.comb(1500, length) * math.comb(700, length), rel=1e-11)


@pytest.mark.every_isa
def test_a_long_gap_keeps_its_digits():
    found = Subsequence(length=2, decay=0.9)("a" + "x" * 1500 + "b", "a" + "y" * 900 + "b")
    assert found == pytest.approx(0.9**2404, rel=1e-9, abs=0)


@pytest.mark.parametrize("degree", [1, 20, 64, 65, 100])
@pytest.mark.every_isa
def test_weighted_degree_follows_runs_across_words(degree, rng):
    [base] = words(rng, 1, 200)
    X = [base[:end] for end in (0, 63, 64, 65, 128, 200)]
    X += [base[:at] + "N" + base[at + 1 :] for at in (0, 63, 64, 100)]
    kernel = WeightedDegree(degree=degree)
    assert_allclose(kernel(X, X[3:]), oracles.gram(kernel, X, X[3:]), rtol=1e-12)


@pytest.mark.parametrize("kernel", [Subsequence(length=2), WeightedDegree()], ids=repr)
def test_every_code_point_and_byte_is_a_letter(kernel):
    plain = ["abca", "bcab", "", "cc"]
    for letters in ["\0\1\2", "\ud83d\ude00😀", "\U0010ffff\uffffÿ"]:
        X = [each.translate(str.maketrans("abc", letters)) for each in plain]
        assert_array_equal(kernel(X), kernel(plain))
    X = [each.encode().translate(bytes.maketrans(b"abc", b"\0\x80\xff")) for each in plain]
    assert_array_equal(kernel(X), kernel(plain))
    assert_array_equal(kernel.normalized()(["", ""]), np.zeros((2, 2)))


@pytest.mark.parametrize("band", [None, 0, 7, 60])
@pytest.mark.parametrize("sigma", [0.003, 0.5, 20])
@pytest.mark.every_isa
def test_alignment_of_long_series_equals_a_recursion_in_logarithms(sigma, band, rng):
    X, _ = waves(rng, [130, 97, 33, 1], channels=3)
    kernel = GlobalAlignment(sigma=sigma, band=band)
    model = KernelNeighborsClassifier(1, kernel=kernel).fit(X[1:], [0, 1, 2])
    expected = np.array([alignment_distance(kernel, X[0], z, by_recursion) for z in X[1:]])
    assert_allclose(kernel(X[:1], X[1:])[0], np.exp(-expected), rtol=1e-9, atol=1e-290)
    # The neighbours keep their order even where every value of the kernel rounds to zero.
    assert_array_equal(model.kneighbors(X[:1], 3)[1][0], np.argsort(expected))


def test_ten_thousand_points_neither_overflow_nor_underflow():
    # There are about 10⁷⁶⁰⁰ alignments. Each weighs 1 for the first two series, and below 10⁻⁹⁰⁰⁰
    # with the third.
    lengths, levels = [10_000, 9_900, 9_950], [0, 0, 2]
    kappa = np.exp(-(np.subtract.outer(levels, levels) ** 2) / 2)
    logs = np.vectorize(log_of_constant_alignments)(np.c_[lengths], lengths, kappa / (2 - kappa))
    expected = np.add.outer(logs.diagonal(), logs.diagonal()) / 2 - logs
    found = distances(GlobalAlignment(sigma=1), list(map(np.full, lengths, levels)))
    assert_allclose(found, expected, rtol=0, atol=1e-9)


def test_the_best_alignment_may_start_far_below_the_others():
    # The only alignments that reach the end pass cells that are 10⁻⁵⁰⁰ of the largest in their row.
    x, z = np.repeat([0.0, 1], [900, 30]), np.repeat([0.0, 1], [30, 900])
    kernel = GlobalAlignment(sigma=0.01)
    found = distances(kernel, [x, z])[0, 1]
    assert found == pytest.approx(alignment_distance(kernel, x, z, by_recursion), rel=1e-12)


@pytest.mark.every_isa
def test_the_two_ways_to_align_agree_and_change_no_other_pair(rng):
    # From near to far, these pairs leave the range of float64 one after another.
    X = [rng.normal(offset, 0.1, 40) for offset in np.linspace(0, 8, 23)]
    kernel = GlobalAlignment(sigma=1)
    found = distances(kernel, X)[0]
    expected = [alignment_distance(kernel, X[0], z, by_recursion) for z in X]
    assert_allclose(found, expected, rtol=1e-12)
    assert_array_equal(found, [distances(kernel, [z, X[0]])[0, 1] for z in X])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.every_isa
def test_alignment_does_not_depend_on_the_unit(unit, rng):
    X, _ = waves(rng, [20, 25, 1])
    found = GlobalAlignment(sigma=3 * unit)([unit * each for each in X])
    assert_allclose(found, GlobalAlignment(sigma=3)(X), rtol=1e-12)
    assert_array_equal(GlobalAlignment(sigma=1e-250)([unit * each for each in X]), np.eye(3))


@pytest.mark.parametrize("band", [0, 1, 4, 15])
def test_a_band_stays_definite_and_positive_for_any_lengths(band, rng):
    # A wide kernel on flat series is the case in which a band with a hard edge fails.
    X = [rng.normal(0, 0.1, length) for length in [*range(1, 41), *[30] * 30]]
    K = GlobalAlignment(sigma=5, band=band)(X)
    assert K.min() > 0
    assert K.max() == 1
    assert np.linalg.eigvalsh(K)[0] > -1e-12


def test_a_band_matches_only_near_points_and_a_long_one_has_no_effect(rng):
    steps = np.abs(np.subtract.outer(np.arange(30), np.arange(30)))
    assert_array_equal(band_weights(30, 30, 4) > 1e-30, steps <= 4)
    X, _ = waves(rng, [30, 22, 5])
    for band in 29, 10**12:
        found = GlobalAlignment(sigma=2, band=band)(X)
        assert_allclose(found, GlobalAlignment(sigma=2)(X), rtol=1e-12)


def test_series_come_in_any_container(rng):
    cube, kernel = rng.integers(5, size=(6, 9, 2)), GlobalAlignment(sigma=4)
    expected = kernel([each.astype(float) for each in cube])
    for X in cube, cube.tolist(), np.asfortranarray(cube), pd.Series(list(cube)):
        assert_array_equal(kernel(X), expected)
    table = cube[:, :, 0]
    expected = kernel(cube[:, :, :1], cube[:, :5, :1])
    for convert in np.asarray, list, pd.DataFrame:
        assert_array_equal(kernel(convert(table), convert(table[:, :5])), expected)
    assert kernel(table[0], table[1, :5]) == expected[0, 1]


def test_the_default_width_comes_from_the_training_rows(rng):
    X, y = waves(rng, rng.integers(20, 40, 31), channels=2)
    sigma = math.sqrt(np.vstack(X[:21]).var(axis=0).sum() * np.median(list(map(len, X[:21]))))
    exact = GlobalAlignment(sigma=sigma)
    assert_allclose(GlobalAlignment()(X[:21]), exact(X[:21]), rtol=1e-11)
    expected = KernelRidge(kernel=exact).fit(X[:21], y[:21]).predict(X[21:])
    for unit, offset in (1, 0), (1e-9, 0), (1e9, 1e12):
        rows = [unit * each + offset for each in X]
        model = KernelRidge(kernel=GlobalAlignment()).fit(rows[:21], y[:21])
        assert_allclose(model.predict(rows[21:]), expected, rtol=1e-8)
        assert model.predict(rows[-1:]) == pytest.approx(expected[-1])


def test_the_default_width_ignores_one_wild_value_and_allows_constant_series(rng):
    X, _ = waves(rng, [30] * 40)
    clean = GlobalAlignment()(X)
    X[0][7] = 1e9
    assert_allclose(GlobalAlignment()(X)[1:, 1:], clean[1:, 1:], atol=0.05)
    assert_array_equal(GlobalAlignment()(np.ones((2, 3))), np.ones((2, 2)))


def test_the_default_width_counts_the_rare_peaks_of_every_series(rng):
    X = rng.normal(0, 0.003, (30, 100))
    X[np.arange(30), rng.integers(100, size=30)] += 1
    assert_allclose(GlobalAlignment()(X), GlobalAlignment(sigma=10 * X.std())(X), rtol=1e-10)


def test_the_default_width_is_refused_if_the_two_sides_disagree(rng):
    X, kernel = rng.normal(size=(6, 5)), 2 * GlobalAlignment()
    assert_array_equal(kernel(X, X.copy()), kernel(X))
    model = KernelRidge(kernel=Custom(kernel.__call__))
    for call in [
        lambda: kernel(X[4:], X[:4]),
        lambda: kernel(X[0], X[1]),
        lambda: Gram(kernel, X[:4], X[4:]),
        lambda: model.fit(X[:4], X[:4, 0]).predict(X[4:]),
    ]:
        with pytest.raises(ValueError, match="Give sigma a number"):
            call()
    # These series have 4 points, with a deviation of 1 in X and of 3 in Y.
    with pytest.raises(ValueError, match=r"sigma=2\.0.* on X, but .*sigma=6\.0.* on Y"):
        kernel([[1, -1, 1, -1]], [[3, -3, 3, -3]])
    with pytest.raises(ValueError, match="Row 0 has 2 channels"):
        kernel([[1, 2]], [np.eye(2)])


def test_sequences_mix_with_numbers_in_one_program(rng):
    series, strings = waves(rng, rng.integers(5, 15, 40))[0], words(rng, 40, 12)
    numbers = rng.normal(size=(40, 1))
    frame = pd.DataFrame({"trace": series, "text": strings, "dose": numbers[:, 0]})
    parts = GlobalAlignment(sigma=2), Subsequence(), RBF(gamma=50)
    trace, text, dose = (part.on(name) for part, name in zip(parts, frame, strict=True))
    kernel = (2 * trace * dose + text + Linear().on("dose")).normalized()
    K = 2 * parts[0](series) * parts[2](numbers) + parts[1](strings) + numbers * numbers.T
    assert_allclose(kernel(frame), K / np.sqrt(np.outer(K.diagonal(), K.diagonal())), rtol=1e-11)
    kernel, W = kernel._by_position(list(frame)), rng.normal(size=(40, 40))
    found = kernel._backward(kernel._check_rows(frame, "X"), None, W, 2).theta
    assert_allclose(found, oracles.theta_slopes(kernel, lambda k: (W * k(frame)).sum()), rtol=1e-6)


def test_sequences_have_no_order_in_space(rng):
    X, narrow = rng.uniform(0, 100, (9000, 3)), RBF(gamma=5).on([0])
    assert NearGram.of(narrow._gram(X, 1), 1e-8)
    assert not NearGram.of((narrow * GlobalAlignment(sigma=30).on([1, 2]))._gram(X, 1), 1e-8)


def test_only_the_alignment_has_a_constant_diagonal():
    assert constant_diagonal((3 * GlobalAlignment() + 1)._steps()) == 4
    assert constant_diagonal(Subsequence()._steps()) is None
    assert constant_diagonal(WeightedDegree()._steps()) is None


def test_entries_are_reported_as_expensive_and_never_rounded(rng):
    X = rng.normal(size=(5, 30)).astype(np.float32)
    for kernel, rows in (GlobalAlignment(sigma=3), X), (Subsequence(), words(rng, 5, 30)):
        matrix = kernel._gram(kernel._check_rows(rows, "X"), 1)
        assert matrix.is_worth_caching()
        assert_array_equal(matrix.to_array(single=True), matrix.to_array())


def test_a_matrix_of_sequences_is_stored_for_many_passes_only_if_it_fits(rng):
    X, rows = rng.normal(size=(10, 4)), np.arange(10)

    def is_stored(kernel, memory):
        try:
            kernel._reused_gram(X, 1, rows, memory).backward(np.eye(10))
        except ValueError:  # a stored matrix has no gradient
            return True
        return False

    assert is_stored(GlobalAlignment(sigma=1), 800)
    assert not is_stored(GlobalAlignment(sigma=1), 799)
    assert not is_stored(RBF(), 800)


def test_a_process_learns_sigma_and_decay(rng):
    cases = [
        (GlobalAlignment(sigma=2), GlobalAlignment(), waves(rng, rng.integers(12, 16, 90))[0]),
        (
            Subsequence(length=2, decay=0.85),
            Subsequence(length=2, decay=0.3),
            words(rng, 90, 12, "abcdefgh"),
        ),
    ]
    for true, start, X in cases:
        y = np.linalg.cholesky(true.normalized()(X) + 1e-4 * np.eye(90)) @ rng.normal(size=90)
        model = GPRegressor(1.0 * start.normalized()).fit(X, y)
        assert model.kernel_._theta()[-1] == pytest.approx(true._theta()[0], rel=0.25)


def test_a_search_tunes_sigma(rng):
    X, y = waves(rng, rng.integers(15, 25, 40))
    search = GridSearchCV(SVC(kernel=GlobalAlignment()), {"kernel__sigma": [1e-3, 3]}, cv=2)
    assert search.fit(X, y > np.median(y)).best_params_ == {"kernel__sigma": 3}
    assert search.best_score_ > 0.85


@pytest.mark.filterwarnings("ignore:The best point is on the edge")
@pytest.mark.parametrize("max_time", [None, 1e4], ids=["stored", "lazy"])
@pytest.mark.parametrize(("search", "machine"), [(SVCCV, SVC), (SVRCV, SVR)], ids=["SVC", "SVR"])
def test_a_search_over_an_svm_scores_each_width_as_a_plain_search(search, machine, max_time, rng):
    X, y = waves(rng, rng.integers(15, 25, 30))
    X, y = X + X[:3], np.r_[y, y[:3]]
    y, own = (y > 7, {}) if machine is SVC else (y, {"epsilons": [0.1]})
    kernel, Cs, cv = GlobalAlignment(), [1, 9], KFold(3)
    found = search(
        kernel=kernel, Cs=Cs, gammas=[2, 1 / 8], cv=cv, tol=1e-8, max_time=max_time, **own
    )
    grid = {"C": Cs, "kernel__sigma": [0.5, 2]}
    plain = GridSearchCV(machine(kernel=kernel, tol=1e-8), grid, cv=cv).fit(X, y)
    for key in "param_C", "param_kernel__sigma", "mean_test_score":
        assert_allclose(found.fit(X, y).cv_results_[key], plain.cv_results_[key], atol=1e-5)
    assert_allclose(1.0 * found.predict(X), 1.0 * plain.predict(X), atol=1e-5)


def test_a_count_of_gammas_tunes_only_a_width_that_is_not_given(rng):
    # The classes differ by a small step, beside large offsets that set the default width.
    y = np.arange(60) % 2
    X = rng.normal(0, 0.01, (60, 10)) + 0.2 * y[:, None] + 5 * (np.arange(60) % 3)[:, None]
    for search in SVCCV(Cs=[1]), KernelRidgeCV([1], gammas=5):
        search.set_params(kernel=GlobalAlignment()).fit(X, y)
        sigma = search.best_params_["kernel__sigma"]
        assert search.best_estimator_.kernel == GlobalAlignment(sigma=sigma)
        assert sigma < X.std() * 10**0.5 / 1.9
    assert SVCCV(Cs=[1], kernel=GlobalAlignment(sigma=9)).fit(X, y).best_params_ == {"C": 1}


@pytest.mark.parametrize(
    ("kernel", "X", "message"),
    [
        (GlobalAlignment(), [[1.0], [1, 2, np.nan]], "Row 1 of X contains NaN at time 2"),
        (GlobalAlignment(), np.array([[1, 2], [np.inf, 0]]), "Row 1 of X contains infinity"),
        (GlobalAlignment(), [np.ones((3, 2)), np.ones((3, 3))], "Row 1 of X has 3 channels"),
        (GlobalAlignment(), [[1.0], np.ma.masked_equal([1, 9], 9)], "Row 1 of X contains NaN"),
        (GlobalAlignment(), [[1.0], []], "Row 1 of X is an empty series"),
        (GlobalAlignment(), [[1.0], "12"], "Row 1 of X must be a series"),
        (GlobalAlignment(), [[1.0], [1j]], "Row 1 of X must be a series"),
        (GlobalAlignment(), [[1.0], np.zeros(100_001)], "Row 1 of X has 100,001 points"),
        (GlobalAlignment(), [[1e-300], [-1e-300]], "too large or small"),
        (Subsequence(), ["ab", 3], "Row 1 of X must be a string; got the int 3"),
        (WeightedDegree(), ["ab", None], "Row 1 of X must be a string"),
        (Subsequence(), ["ab", "a" * 100_001], "Row 1 of X has 100,001 letters"),
    ],
    ids=range(12),
)
def test_a_bad_row_is_named(kernel, X, message):
    with pytest.raises(ValueError, match=message):
        kernel(X)


def test_new_series_need_the_same_channels():
    model = KernelRidge(kernel=GlobalAlignment()).fit(np.eye(3)[:, :, None], [1, 2, 3])
    with pytest.raises(ValueError, match=r"Row 0 has 2 channels, but .* have 1"):
        model.predict(np.ones((1, 3, 2)))


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        (Subsequence, "length", [0, 33, 2.5]),
        (Subsequence, "decay", [0, 1.1, np.nan, 1e-60]),
        (WeightedDegree, "degree", [0, 101, "3"]),
        (GlobalAlignment, "sigma", [0, -1, np.inf, 1e-310, "auto", None]),
        (GlobalAlignment, "band", [-1, 0.1]),
    ],
    ids=["length", "decay", "degree", "sigma", "band"],
)
def test_a_bad_argument_is_named(kind, name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            kind(**{name: value})
