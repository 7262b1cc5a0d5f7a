"""`compress`, which finds a model with fewer centres that predicts as a fitted one does."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from mercer._compress.held_out import LEAST_ROWS, split
from mercer._compress.original import Original
from mercer._compress.outputs import Answers
from mercer._compress.wrappers import rewrapped, with_width_of
from mercer._engine.threads import limit_blas
from mercer._solvers.compression.problem import Fit
from mercer._support.arrays import MatrixLike
from mercer._support.parameters import Message, check_integer, check_level
from mercer._support.progress import Progress, part_of, progress_bar
from mercer._support.warnings import warn
from mercer._support.wording import counted

# A search tries at most this many sizes, each twice the last, and each with less than full effort.
_SIZES, _SEARCH_EFFORT = 7, 0.25
# From this many centres, it ends unless the next size leaves at most this share of the error.
_LARGE, _GAIN = 500, 0.9


def compress(
    model: Any,
    X: MatrixLike,
    *,
    n_centres: int | None = None,
    tolerance: float | None = None,
    verbose: bool = False,
) -> Any:
    """Return a model with fewer centres, which predicts nearly as a fitted model does.

    It needs no labels, and does not change `model`. It uses that model's `n_jobs`.

    Parameters
    ----------
    model : estimator
        A fitted SVM, ridge, logistic, quantile, low-rank or Auto model, a Gaussian process, or a
        pipeline or a search that ends in one.
    X : array-like, sparse matrix or data frame
        At least 20 rows like those to be predicted, as `model.predict` takes them. The training
        rows will do. A quarter of the different rows, up to 2,000, are held out to measure
        the error.
    n_centres : int, default=None
        The number of centres. With `tolerance`, it is the most that may be used.
    tolerance : float, default=None
        The largest `error_` to accept. If neither argument is given, it is 0.05 for a regressor.
        For a classifier it is 0.02, or less if most rows get the same label.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    compressed : estimator
        A fitted model with the prediction methods of `model`, but without the uncertainty of a
        `GPRegressor` or an `AutoRegressor`. `n_centres_` is its number of centres, and `error_` its
        distance from `model` on the held-out rows. For a regressor, that is the root mean square
        change in the predictions, divided by their standard deviation. For a classifier, it is the
        share of rows whose label changes, or the mean probability that moves to other classes if
        that is larger.

    Warns
    -----
    UserWarning
        If no smaller model meets the request. The result is then `model` itself.
    """
    if n_centres is not None:
        n_centres = check_integer("n_centres", n_centres, at_least=1)
    if tolerance is not None:
        tolerance = check_level("tolerance", tolerance)
    original = Original(with_width_of(X, model), X)
    if (count := original.rows.shape[0]) < LEAST_ROWS:
        raise ValueError(f"compress needs at least {LEAST_ROWS} rows, but it got {count}.")
    size = original.size
    if size < 2 or (tolerance is None and n_centres is not None and n_centres >= size):
        problem = f"The model has only {counted(size, 'centre')}, so it stays as it is."
        warn(problem)
        return model

    with limit_blas(original.estimator.n_jobs), progress_bar("compress", verbose) as progress:
        search = _Search(original)
        if tolerance is None and n_centres is not None:
            fit = search.fit(n_centres, 1, progress)
        else:
            tolerance = tolerance or max(original.default_tolerance(), search.tests.resolution)
            most = size // 2 if n_centres is None else min(n_centres, size - 1)
            if (found := search.smallest(most, tolerance, progress)) is None:
                warn(search.failure(tolerance))
                return model
            fit = found
    return rewrapped(model, original.compressed(fit, search.errors[len(fit.coef)]))


class _Search:
    """Fits of several sizes. `errors` holds each one's distance from the original."""

    def __init__(self, original: Original) -> None:
        used, self._held = split(original.rows, original.threads)
        self._original, self._answers = original, original.answers(self._held)
        self._imitation = original.imitation(used)
        self._available = self._imitation.candidate_count
        self.errors: dict[int, float] = {}
        self._bounds: dict[int, float] = {}

    def fit(self, count: int, effort: float, progress: Progress) -> Fit:
        count = min(count, self._available)
        fit = self._imitation.fit(count, effort, progress)
        self.errors[count], self._bounds[count] = self._original.distance(fit, self._answers)
        return fit

    def _is_within(self, fit: Fit, tolerance: float) -> bool:
        """Judge by a bound, because the error alone would accept the first size that was lucky."""
        count = len(fit.coef)
        if self._bounds[count] <= tolerance:
            bound = max(self._original.distance(fit, self.tests)[1], self.tests.resolution)
            self._bounds[count] = max(self._bounds[count], bound)
        return self._bounds[count] <= tolerance

    @cached_property
    def tests(self) -> Answers:
        """The rows that confirm a tolerance."""
        return self._original.answers_near(self._held) or self._answers

    def smallest(self, most: int, tolerance: float, progress: Progress) -> Fit | None:
        """Return a fit within the tolerance, with not many more centres than that needs."""
        failed = 0
        for count, start, end in _sizes(min(most, self._available)):
            fit = self.fit(count, _SEARCH_EFFORT, part_of(progress, start, end))
            if self._is_within(fit, tolerance):
                between = round(math.sqrt(failed * count))
                if not failed < between < count:
                    return fit
                smaller = self.fit(between, _SEARCH_EFFORT, part_of(progress, end, 1))
                return smaller if self._is_within(smaller, tolerance) else fit
            # Large fits are slow, so the search ends once more centres no longer help.
            if failed >= _LARGE and self.errors[count] > _GAIN * self.errors[failed]:
                break
            failed = count
        return None

    def failure(self, tolerance: float) -> Message:
        best = min(self._bounds, key=self._bounds.__getitem__)
        error, bound = self.errors[best], self._bounds[best]
        problem = (
            f"No model of up to {max(self.errors):,} centres is surely within a tolerance of "
            f"{tolerance:.2g}, so the original stays as it is, with {self._original.size:,}. The "
            f"nearest has {best:,} centres and an error of {error:.2g} ± {bound - error:.1g}, on "
            f"{len(self._held.rows):,} held-out rows."
        )
        return Message(problem, tolerance="raise {}", n_centres="give {} alone")


def _sizes(most: int) -> Iterator[tuple[int, float, float]]:
    """Yield the sizes to try, each with the range that it covers of the progress bar."""
    counts = sorted({math.ceil(most / 2**halvings) for halvings in range(_SIZES)})
    for at, count in enumerate(counts):
        yield count, at / (len(counts) + 1), (at + 1) / (len(counts) + 1)
