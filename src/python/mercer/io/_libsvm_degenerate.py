"""Replace a model that holds inf or nan by a finite one with the same predictions.

`svm-train` writes those for `-n 1`, for a class weight of 0, and for rows that overflow. Such a
decision is the same for every row. LIBSVM takes NaN as "not positive", and gives it the least
probability.
"""

import numpy as np
from numpy.typing import NDArray

from mercer._estimators.svm.one_vs_one import pairs_of_each_class
from mercer._support.arrays import Floats, Indices
from mercer.io._libsvm_text import CLASSIFIERS, Contents

# This acts as infinity does in a kernel, but its square is still finite.
_HUGE = 1e150
# A sigmoid with this offset is 0 or 1, to the digits that LIBSVM keeps.
_CERTAIN = 100.0


def with_finite_numbers(contents: Contents) -> Contents:
    """Make each constant decision ±1. A regressor keeps its rho, which is its prediction."""
    problems = _problem_of_each_coefficient(contents)
    rho = contents.rho.copy()
    rho[problems[_nan_terms(contents)]] = np.nan
    is_constant = ~np.isfinite(rho)
    contents.vectors.data = _finite(contents.vectors.data)
    contents = contents._replace(
        kernel_parameters={
            name: value if np.isfinite(value) else float(_finite(value))
            for name, value in contents.kernel_parameters.items()
        },
        coef=np.where(is_constant[problems], 0, contents.coef),
        rho=np.where(is_constant, np.where(rho < 0, -1, 1), rho),
    )
    if contents.svm_type.endswith("svr"):
        contents = contents._replace(rho=rho)
    if not contents.has_probabilities:
        return contents
    if contents.svm_type not in CLASSIFIERS:
        is_usable = bool(np.isfinite(contents.probA).all())
        return contents._replace(has_probabilities=is_usable)
    with np.errstate(invalid="ignore"):
        exponent = contents.probB - contents.probA * np.where(is_constant, rho, 1)
    is_certain = ~np.isfinite(exponent)
    return contents._replace(
        probA=np.where(is_certain, 0, contents.probA),
        probB=np.where(is_certain, np.where(exponent < 0, -_CERTAIN, _CERTAIN), contents.probB),
    )


def _finite(values: Floats | float) -> Floats:
    return np.asarray(np.nan_to_num(values, nan=0, posinf=_HUGE, neginf=-_HUGE))


def _problem_of_each_coefficient(contents: Contents) -> Indices:
    if contents.svm_type not in CLASSIFIERS:
        return np.zeros(contents.coef.shape, np.int64)
    return pairs_of_each_class(len(contents.labels)).repeat(contents.counts, axis=0)


def _nan_terms(contents: Contents) -> NDArray[np.bool_]:
    """Return a mask of the terms that make a sum NaN. Infinite ones always come in both signs."""
    vectors, is_nan = contents.vectors, ~np.isfinite(contents.coef)
    rows = np.searchsorted(vectors.indptr, np.flatnonzero(np.isnan(vectors.data)), "right") - 1
    is_nan[rows] = True
    return is_nan | np.isnan([*contents.kernel_parameters.values()]).any()
