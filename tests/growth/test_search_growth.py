"""The memory of the searches, and the jobs that they refuse."""

import pytest

from mercer import SVCCV, KernelRidgeCV, LowRankRidgeCV, Nystroem
from mercer._support import memory
from samples import CountingRBF, blobs, peak

LANDMARKS = Nystroem(n_components=20, random_state=0)


def peak_bytes(search, X, y):
    return peak(lambda: search.fit(X, y))


@pytest.mark.parametrize(
    "search",
    [
        KernelRidgeCV(alpha_per_target=True),
        KernelRidgeCV(kernel="linear"),
        LowRankRidgeCV(LANDMARKS),
    ],
    ids=repr,
)
def test_memory_is_a_few_copies_of_the_targets_for_any_number_of_alphas(search, rng):
    X, Y = rng.normal(size=(100, 3)), rng.normal(size=(100, 2000))
    # The residuals of every alpha would be 30 copies, and targets × targets 20.
    assert peak_bytes(search.set_params(alphas=30), X, Y) < 8 * Y.nbytes


@pytest.mark.parametrize(
    ("options", "rows", "targets"),
    [
        ({}, 750, 1),
        ({"gammas": 3}, 100, 1500),
        ({"kernel": "poly"}, 5000, 1),
        ({"kernel": "linear"}, 20_000, 1),
    ],
)
def test_max_memory_holds(options, rows, targets, rng):
    X, Y = rng.normal(size=(rows, 4)), rng.normal(size=(rows, targets))
    assert peak_bytes(KernelRidgeCV(max_memory=10, **options), X, Y) < 10e6


def test_many_folds_need_no_more_memory(rng):
    X, y = rng.normal(size=(300, 3)), rng.normal(size=300)
    features = Nystroem(n_components=100, random_state=0)
    few, many = (peak_bytes(LowRankRidgeCV(features, [1], cv), X, y) for cv in (10, 100))
    assert many < 1.5 * few


def test_an_impossible_job_is_refused_before_any_kernel_value(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 2.5e8)
    (X, y), kernel = blobs(4000), CountingRBF()
    for search, cause in [
        (KernelRidgeCV(kernel=kernel), "Leave-one-out on 4,000 rows"),
        (LowRankRidgeCV(Nystroem(kernel, n_components=3000)), "The folds' sums"),
        (SVCCV(kernel=kernel, Cs=10**9), "The results for Cs"),
    ]:
        with pytest.raises(MemoryError, match=cause):
            search.fit(X, y)
    assert kernel.entries == 0
