"""The two tests, and their result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from sklearn.utils import check_random_state

from mercer._engine.threads import limit_blas, thread_count
from mercer._solvers.permutations import Permuted, Powers, permuted_scores
from mercer._support.arrays import Floats, MatrixLike
from mercer._support.memory import require_room
from mercer._support.parameters import check_integer
from mercer._support.progress import progress_bar
from mercer.kernels import Linear
from mercer.stats._samples import Kernels, Sample, kernel_for_second, matrices

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

# The unbiased estimates are not defined for fewer rows.
_MIN_MMD_ROWS = 2
_MIN_HSIC_ROWS = 4
# This many arrays of all the scores exist at once.
_SCORE_COPIES = 8


@dataclass(frozen=True, eq=False)
class KernelTestResult:
    """The result of a test. It also unpacks as `statistic, pvalue`.

    Attributes
    ----------
    statistic : float
        With one kernel, the unbiased estimate of the squared MMD or of HSIC, which may be a little
        below zero. With several, the largest of the `scores`.
    pvalue : float
        (1 + count) / (1 + n_permutations), where count is the number of permutations whose
        statistic is at least the observed one. A value that differs only by rounding counts.
    null_distribution : ndarray of shape (n_permutations,)
        The statistic of each permutation.
    scores : ndarray
        Each kernel's estimate, divided by its standard deviation over all permutations. Default
        widths go from wide to narrow. HSIC has a row for each kernel of X, and a column for each
        kernel of Y.
    """

    statistic: float
    pvalue: float
    null_distribution: Floats = field(repr=False)
    scores: Floats = field(repr=False)

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> float:
        return (self.statistic, self.pvalue)[index]


def mmd_test(
    X: MatrixLike,
    Y: MatrixLike,
    kernel: Kernels = None,
    n_permutations: int = 999,
    *,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> KernelTestResult:
    """Test whether two samples come from one distribution, by their maximum mean discrepancy (MMD).

    A small p-value is evidence that they do not. The rows must be independent of each other.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (m, d) or (m,)
        The first sample, with at least 2 rows. It may also be class labels, or any rows that the
        kernel reads, such as strings.
    Y : array-like, data frame or sparse matrix of shape (n, d) or (n,)
        The second sample, with the same columns.
    kernel : Kernel, str, callable or list of them, default=None
        By default, the test scales each column and combines RBF kernels of several widths, or it
        compares class labels. It first encodes a data frame's text, dates and gaps. A name, such as
        "rbf", gives one kernel with `gamma="median"`. "delta" is 1 for equal labels and 0 for
        others. A function takes two blocks of rows. The kernels of a list are combined in one test.
    n_permutations : int, default=999
        The number of random permutations. The least p-value is 1 / (1 + n_permutations).
    random_state : int, Generator or RandomState, default=None
        The seed of the permutations. The statistic does not depend on it.
    n_jobs : int, default=None
        The number of threads, which changes no result. `None` means every core.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    KernelTestResult
        The `statistic`, the `pvalue` and the `null_distribution`.
    """
    run = _Run(n_permutations, random_state, n_jobs, verbose)
    samples = [Sample.of(X, "X", _MIN_MMD_ROWS), Sample.of(Y, "Y", _MIN_MMD_ROWS)]
    with limit_blas(n_jobs):
        left = matrices(samples, kernel, run.threads)
        # The squared MMD is a multiple of the HSIC between a row and the sample that it is in.
        is_first = np.repeat([[1.0], [0.0]], [each.size for each in samples], axis=0)
        permuted = run("MMD", left, [Powers(Linear()._gram(is_first, run.threads))])
    return _result(permuted, permuted.right_squares[0], permuted.scores[:, 0, 0])


def hsic_test(
    X: MatrixLike,
    Y: MatrixLike,
    kernel: Kernels = None,
    n_permutations: int = 999,
    *,
    kernel_x: Kernels = None,
    kernel_y: Kernels = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> KernelTestResult:
    """Test whether two variables are independent, by the Hilbert–Schmidt criterion (HSIC).

    A small p-value is evidence that they are not. The pairs must be independent of each other.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n, d) or (n,)
        The first variable, with at least 4 rows. It may also be class labels, or any rows that its
        kernel reads, such as strings.
    Y : array-like, data frame or sparse matrix of shape (n, e) or (n,)
        The second variable. Its rows are paired with those of X by position.
    kernel : Kernel, str, callable or list of them, default=None
        The kernel of both variables, in any form that `mmd_test` takes. Y keeps the default if it
        holds class labels or numbers, and X holds something else.
    n_permutations : int, default=999
        The number of random permutations. The least p-value is 1 / (1 + n_permutations).
    kernel_x : Kernel, str, callable or list of them, default=None
        The kernel of X, in place of `kernel`.
    kernel_y : Kernel, str, callable or list of them, default=None
        The kernel of Y, in place of `kernel`. Use "delta" for classes that are given as numbers.
    random_state : int, Generator or RandomState, default=None
        The seed of the permutations. The statistic does not depend on it.
    n_jobs : int, default=None
        The number of threads, which changes no result. `None` means every core.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    KernelTestResult
        The `statistic`, the `pvalue` and the `null_distribution`.
    """
    run = _Run(n_permutations, random_state, n_jobs, verbose)
    x, y = Sample.of(X, "X", _MIN_HSIC_ROWS), Sample.of(Y, "Y", _MIN_HSIC_ROWS)
    if x.size != y.size:
        raise ValueError(
            f"X and Y must have the same length, because their rows are pairs; X has {x.size} rows "
            f"and Y has {y.size}. To compare two samples, use mmd_test."
        )
    kernel_x = kernel if kernel_x is None else kernel_x
    kernel_y = kernel_for_second(kernel, x, y) if kernel_y is None else kernel_y
    with limit_blas(n_jobs):
        left = matrices([x], kernel_x, run.threads)
        permuted = run("HSIC", left, matrices([y], kernel_y, run.threads))
    return _result(permuted, x.size * (x.size - 3), permuted.scores[..., 0])


class _Run:
    """The checked arguments that both tests have. Calling it runs the permutations."""

    def __init__(self, permutations: int, seed: Seed, n_jobs: int | None, verbose: bool) -> None:
        self.threads = thread_count(n_jobs)
        self._permutations = check_integer("n_permutations", permutations, at_least=1)
        self._random = seed if isinstance(seed, np.random.Generator) else check_random_state(seed)
        self._verbose = verbose

    def __call__(self, label: str, left: Sequence[Powers], right: Sequence[Powers]) -> Permuted:
        pairs = sum(each.terms for each in left) * sum(each.terms for each in right)
        shape = (_SCORE_COPIES * pairs, self._permutations)
        require_room(shape, 8, "The null distributions", "Lower n_permutations.")
        with progress_bar(label, self._verbose) as progress:
            return permuted_scores(left, right, self._permutations, self._random, progress)


def _result(permuted: Permuted, divisor: float, scores: Floats) -> KernelTestResult:
    """`divisor` turns the product of two centred matrices into the test's own statistic."""
    values = permuted.combined()
    if scores.size == 1:
        values *= permuted.deviations.item() / divisor
    return KernelTestResult(float(values[0]), permuted.pvalue(), values[1:], scores.copy())
