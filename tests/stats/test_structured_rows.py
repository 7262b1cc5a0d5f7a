"""The tests on strings, series and fingerprints equal those on the kernel's own matrix."""

import numpy as np
import pandas as pd
import pytest

from mercer.kernels import RBF, GlobalAlignment, Spectrum, Subsequence, Tanimoto, WeightedDegree
from mercer.stats import hsic_test, mmd_test
from oracles import hsic, squared_mmd

pl = pytest.importorskip("polars")

RANDOM = np.random.default_rng(0)
STRINGS = ["".join(RANDOM.choice(list("ACGT"), RANDOM.integers(30))) for _ in range(50)]
SERIES = [RANDOM.normal(size=(RANDOM.integers(1, 12), 2)) for _ in range(50)]
TABLE = RANDOM.normal(size=(50, 8))
LABELS = RANDOM.choice(["a", "b"], 50)
FRAME = pd.DataFrame({"dna": STRINGS, "dose": TABLE[:, 0], "trace": SERIES})

CASES = {
    "spectrum": (Spectrum(length=2), STRINGS),
    "spectrum-series": (Spectrum().normalized(), pd.Series(STRINGS)),
    "subsequence": (Subsequence(), np.array(STRINGS)),
    "weighted-degree": (WeightedDegree(), [each.ljust(30, "A").encode() for each in STRINGS]),
    "alignment": (GlobalAlignment(), SERIES),
    "alignment-table": (GlobalAlignment(), TABLE),
    "alignment-cube": (GlobalAlignment(sigma=2), TABLE.reshape(50, 4, 2)),
    "alignment-lists": (GlobalAlignment(), pl.Series([each[:, 0].tolist() for each in SERIES])),
    "alignment-arrays": (GlobalAlignment(), pl.Series(TABLE)),
    "tanimoto": (Tanimoto(), TABLE > 0.5),
    "frame": (Spectrum().on("dna") * RBF().on("dose") + GlobalAlignment().on("trace"), FRAME),
}


@pytest.mark.parametrize("case", CASES)
def test_the_statistics(case):
    kernel, rows = CASES[case]
    K = kernel(rows)
    assert mmd_test(rows[:20], rows[20:], kernel, 9).statistic == pytest.approx(squared_mmd(K, 20))
    assert hsic_test(rows, rows, kernel, 9).statistic == pytest.approx(hsic(K, K))
    same = 1.0 * (LABELS[:, None] == LABELS)
    assert hsic_test(rows, LABELS, kernel, 9).statistic == pytest.approx(hsic(K, same))


@pytest.mark.parametrize("case", ["spectrum", "alignment", "alignment-table", "frame"])
def test_a_numeric_target_keeps_its_default_kernels(case):
    kernel, rows = CASES[case]
    expected = hsic_test(kernel(rows), TABLE[:, 0], kernel_x="precomputed").scores
    np.testing.assert_allclose(hsic_test(rows, TABLE[:, 0], kernel).scores, expected)


@pytest.mark.parametrize("case", ["spectrum", "subsequence", "alignment"])
def test_more_rows_than_are_stored(case):
    kernel, rows = CASES[case]
    short, places = [each[:4] for each in rows], np.random.default_rng(0).integers(50, size=2100)
    kernel = kernel.with_params(sigma=2) if case == "alignment" else kernel
    many, K = [short[at] for at in places], kernel(short)[np.ix_(places, places)]
    result = mmd_test(many[:900], many[900:], kernel, 9)
    assert result.statistic == pytest.approx(squared_mmd(K, 900))


def test_the_samples_may_hold_series_of_different_lengths():
    kernel = GlobalAlignment()
    K = kernel([*TABLE[:20], *TABLE[20:, :5]])
    assert mmd_test(TABLE[:20], TABLE[20:, :5], kernel).statistic == pytest.approx(
        squared_mmd(K, 20)
    )


def test_an_error_names_the_sample_and_the_row():
    with pytest.raises(ValueError, match=r"(?i)row 2 of Y"):
        mmd_test(STRINGS, ["AC", "GT", 3], Spectrum())
    with pytest.raises(ValueError, match=r"(?i)row 1 of Y"):
        mmd_test(SERIES, [SERIES[0], np.nan * SERIES[1]], GlobalAlignment())
    with pytest.raises(ValueError, match=r"X has series of 2 channels, but those of Y have 1"):
        mmd_test(SERIES, TABLE, GlobalAlignment())
