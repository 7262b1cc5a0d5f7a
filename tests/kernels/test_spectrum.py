"""The spectrum kernel equals a count of substrings, on any text."""

import itertools
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mercer import Gram
from mercer.kernels import RBF, Custom, Spectrum
from mercer.testing import check_kernel

ODD = "a\0\ud83d\ude00😀é\U0010ffff\uffff"
WIDE = "".join(map(chr, range(0x4E00, 0x5E00)))


def features(kernel, string):
    text = string.decode("latin-1") if isinstance(string, bytes) else string
    found = [text[at : at + kernel.length] for at in range(len(text) - kernel.length + 1)]
    if kernel.mismatches:
        words = list(map("".join, itertools.product(kernel.alphabet, repeat=kernel.length)))
        found = [
            word
            for each in found
            for word in words
            if sum(map(str.__ne__, each, word)) <= kernel.mismatches
        ]
    if kernel.reverse_complement:
        pairs = ("ACGU", "UGCA") if kernel.alphabet == "ACGU" else ("ACGTNRYacgt", "TGCANYRtgca")
        found = [min(each, each[::-1].translate(str.maketrans(*pairs))) for each in found]
    return Counter(found)


def oracle(kernel, X, Y):
    down, across = ([features(kernel, each) for each in side] for side in (X, Y))
    return np.array([[sum(a[key] * b[key] for key in a) for b in across] for a in down], float)


def draw(rng, letters, count, longest):
    """Return strings that share long pieces, as well as an empty one and one of a single letter."""

    def fresh(size):
        return "".join(letters[at] for at in rng.integers(len(letters), size=size))

    shared = "".join(letters[at * at % 7 % len(letters)] for at in range(longest))
    sizes = rng.integers(longest, size=(count, 2))
    return ["", letters[0], *(fresh(a) + shared[:b] + fresh(2) for a, b in sizes), shared]


CASES = {
    "letters": (Spectrum(length=1), "abc", "abcxyz", 9),
    "default": (Spectrum(), "ACGT", "ACGTN", 30),
    "odd symbols": (Spectrum(length=2), ODD[:5], ODD, 20),
    "several keys": (Spectrum(length=12), WIDE[:3000], WIDE, 60),
    "longest": (Spectrum(length=100), "ab", "abc", 150),
    "mismatch": (Spectrum(length=4, mismatches=1, alphabet="ACGT"), "ACG", "ACGT", 9),
    "mismatches": (Spectrum(length=3, mismatches=2, alphabet="xyz😀w"), "xy😀", "xyz😀", 9),
    "strands": (Spectrum(length=4, reverse_complement=True), "ACGT", "ACGTNRacgt", 30),
    "long strands": (Spectrum(length=31, reverse_complement=True), "ACGT", "ACGT", 70),
    "rna": (Spectrum(alphabet="ACGU", reverse_complement=True), "ACU", "ACGU", 20),
    "everything": (
        Spectrum(length=4, mismatches=1, alphabet="ACGT", reverse_complement=True),
        *("AC", "ACGT", 8),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_equals_the_oracle(case, rng):
    kernel, known, new, longest = CASES[case]
    X, Y = draw(rng, known, 12, longest), draw(rng, new, 9, longest)
    Y += [X[4] + Y[4] * 2, X[5]]
    expected = oracle(kernel, X + Y, X + Y)
    assert_array_equal(kernel(X + Y), expected)
    assert_array_equal(kernel(X, Y), expected[: len(X), len(X) :])
    assert_array_equal(kernel(Y, X), expected[len(X) :, : len(X)])
    # Substrings that only one side has still count in that side's length.
    for inner, K in [(kernel, expected), (kernel**2 + 1, expected**2 + 1)]:
        lengths = np.sqrt(np.maximum(K.diagonal(), 1))
        unit = K / np.outer(lengths, lengths)
        assert_allclose(inner.normalized()(X, Y), unit[: len(X), len(X) :], rtol=1e-14)
    check_kernel(kernel.normalized(), X + Y)


def test_a_few_long_strings_are_compared_with_short_ones(rng):
    kernel = Spectrum(length=7)
    X = ["".join(rng.choice([*"ACGT"], 3000)) for _ in range(2)]
    Y = [X[0][:50] + "N" + X[1][-20:], "NNNNNNNNN", X[1][5:40]]
    K = oracle(kernel, X + Y, X + Y)
    assert_array_equal(kernel(X, Y), K[:2, 2:])
    assert_allclose(kernel.normalized()(X, Y), (K / np.sqrt(np.outer(*[K.diagonal()] * 2)))[:2, 2:])


def test_a_row_does_not_depend_on_its_batch_or_the_threads(rng):
    kernel = Spectrum(length=5).normalized()
    X, Y = draw(rng, "ACGT", 600, 30), draw(rng, "ACGTN", 20, 30)
    assert_array_equal(kernel(X, Y), np.hstack([kernel(X, [each]) for each in Y]))
    assert_array_equal(Gram(kernel, X, n_jobs=1).to_array(), Gram(kernel, X, n_jobs=2).to_array())


def test_a_byte_counts_as_its_code_point():
    X = [b"\0\xff\0\xff", b"ab\0", b""]
    kernel = Spectrum(length=2)
    assert_array_equal(kernel(X), oracle(kernel, X, X))
    assert_array_equal(kernel(X, ["\0ÿ", "ab"]), [[2, 0], [0, 1], [0, 0]])


def test_strings_with_no_substring_give_zeros():
    for kernel in (Spectrum().normalized(), Spectrum(mismatches=1, alphabet="ab")):
        assert not kernel(["", "ab"]).any()
        assert not kernel(["", "ab"], ["abab"]).any()
        assert not kernel(["abab"], [""]).any()


def test_two_strings_give_a_number():
    assert Spectrum(length=2)("banana", "bandana") == 7


def test_a_string_equals_its_reverse_complement():
    kernel = Spectrum(length=4, reverse_complement=True).normalized()
    assert kernel("AACGTTTGCN", "NGCAAACGTT") == pytest.approx(1)


def test_works_beside_a_python_kernel():
    X = ["banana", "bandana", "", "ananas"]
    lengths = Custom(lambda A, B: np.outer(list(map(len, A)), list(map(len, B))))
    assert_allclose((2 * Spectrum() + lengths)(X), 2 * oracle(Spectrum(), X, X) + lengths(X))
    with pytest.raises(ValueError, match="Row 2 of X"):
        (Spectrum() + lengths)(["a", "b", None])


def test_memory_is_linear_in_the_text(rng):
    # One long string must not pad the others, and the possible substrings must not be listed.
    X = ["".join(WIDE[at] for at in rng.integers(len(WIDE), size=200_000)), *["short"] * 200]
    tracemalloc.start()
    K = Spectrum(length=6)(X, X[:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert K[0, 0] == 200_000 - 5
    assert peak < 200 * 200_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"length": 0}, "length"),
        ({"length": 2.5}, "length"),
        ({"length": 101}, "at most 100"),
        ({"mismatches": 1}, "needs the symbols' alphabet"),
        ({"mismatches": 3, "alphabet": "ab"}, "less than length"),
        ({"length": 30, "mismatches": 3, "alphabet": "ACGT"}, "113,626 variants"),
        ({"alphabet": "ACGA"}, "repeats 'A'"),
        ({"alphabet": ""}, "string of symbols"),
        ({"alphabet": ["A"]}, "string of symbols"),
        ({"alphabet": "ACG", "reverse_complement": True}, "none for 'A'"),
        ({"reverse_complement": "no"}, "reverse_complement"),
    ],
)
def test_refuses_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        Spectrum(**arguments)


def test_refuses_too_much_text_at_once():
    with pytest.raises(ValueError, match="its limit is 1,000,000,000"):
        Spectrum()(["ab" * 500_000] * 2000)


def test_names_the_row_with_a_symbol_outside_the_alphabet():
    with pytest.raises(ValueError, match="Row 1 of Y holds 'a'"):
        Spectrum(alphabet="ACGT")(["ACGT"], ["ACGT", "Aacg"])
    with pytest.raises(ValueError, match="Row 0 of X holds 'E'"):
        Spectrum(reverse_complement=True)(["MEAT"])


def test_refuses_what_cannot_be_meant():
    with pytest.raises(ValueError, match="after transforms numbers"):
        Spectrum().after(np.eye(2))
    with pytest.raises(ValueError, match="Give each kernel its columns"):
        (Spectrum() + RBF())(["abc", "bcd"])
    with pytest.raises(ValueError, match="list or an array of rows; got str"):
        Spectrum()("banana")
