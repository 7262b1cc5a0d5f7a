"""The slopes of the transformers that bend each column by a curve of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, QuantileTransformer

from mercer._support.arrays import Floats, MatrixLike, as_dense

_DERIVATIVES: dict[np.ufunc, Callable[[Floats], Floats]] = {
    np.log: np.reciprocal,
    np.log1p: lambda x: 1 / (1 + x),
    np.log10: lambda x: 1 / (x * np.log(10)),
    np.sqrt: lambda x: 0.5 / np.sqrt(x),
    np.exp: np.exp,
    np.expm1: np.exp,
    np.square: lambda x: 2 * x,
}


def is_curve(step: Any) -> bool:
    if type(step) is FunctionTransformer:
        return isinstance(step.func, np.ufunc) and step.func in _DERIVATIVES
    return type(step) in (PowerTransformer, QuantileTransformer)


def curve_slopes(step: Any, X: MatrixLike, result: MatrixLike) -> Floats:
    """Return the slope of each cell of the result by the same cell of X."""
    x = np.asarray(as_dense(X), np.float64)
    if type(step) is QuantileTransformer:
        return _quantile_slopes(step, x, np.asarray(as_dense(result), np.float64))
    if type(step) is FunctionTransformer:
        with np.errstate(divide="ignore"):  # A square root rises vertically at 0.
            return _DERIVATIVES[step.func](x)
    powers = step.lambdas_ - 1
    slopes = x**powers if step.method == "box-cox" else (1 + abs(x)) ** (np.sign(x) * powers)
    return np.asarray(slopes / step._scaler.scale_ if step.standardize else slopes)


def _quantile_slopes(step: Any, x: Floats, result: Floats) -> Floats:
    """The ranks are linear between the quantiles. At a quantile, this takes the piece above it."""
    slopes = np.zeros(x.shape)
    for at, knots in enumerate(step.quantiles_.T):
        widths = np.diff(knots)
        pieces = np.diff(step.references_) / np.where(widths > 0, widths, np.inf)
        slopes[:, at] = np.pad(pieces, 1)[np.searchsorted(knots, x[:, at], "right")]
    if step.output_distribution == "normal":
        is_clipped = stats.norm.sf(abs(result)) < 1.001e-7  # scikit-learn's limit
        slopes = np.where(is_clipped, 0, slopes / stats.norm.pdf(np.where(is_clipped, 0, result)))
    return slopes
