"""Draw a kernel matrix, its eigenvalues, and how well a feature map approximates it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import get_tags

from mercer._engine.linalg import add_product, eigvalsh
from mercer._engine.threads import thread_count
from mercer._estimators.features.base import FeatureMap
from mercer._estimators.tasks import kernel_of
from mercer._support.arrays import Floats, Indices, MatrixLike, column_names, take_rows
from mercer._support.parameters import check_integer
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample
from mercer.kernels._operator import Gram
from mercer.plot import _style
from mercer.plot._models import UnwrappedModel, check_one_per_row

_MAX_NAMED_CLASSES = 12
_MAX_TEST_ROWS = 1000
_DEFAULT_COUNTS = (8, 16, 32, 64, 128, 256, 512, 1024)


def kernel_matrix(
    kernel: Any,
    X: MatrixLike,
    y: ArrayLike | None = None,
    *,
    max_rows: int = 1000,
    ax: Axes | None = None,
) -> Axes:
    """Draw the matrix k(X, X) as an image.

    Parameters
    ----------
    kernel : Kernel, callable, "precomputed" or estimator
        A kernel, a function of two blocks of rows, or a fitted model whose own kernel is used.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or their square matrix if the kernel is "precomputed".
    y : array-like of shape (n_samples,), default=None
        Labels or targets by which the rows are sorted.
    max_rows : int, default=1000
        If X has more rows than this, a fixed random sample of them is used.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    gram = _gram(kernel, X)
    rows, name = _sample_rows(gram.shape[0], max_rows)
    if y is not None:
        labels = check_one_per_row(y, gram.shape[0])
        rows = rows[np.argsort(labels[rows], kind="stable")]
        name += f", sorted by {getattr(y, 'name', None) or 'y'}"
    K = gram.subset(rows, rows).to_array()

    ax, limit = _style.axes(ax), np.abs(K).max()
    if K.min() < 0 < K.max():
        image = ax.imshow(K, "RdBu_r", vmin=-limit, vmax=limit)
    else:
        image = ax.imshow(K, "viridis")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.05, 1)), label="k(x, z)")
    _style.label_axes(ax, name, name)
    if y is not None:
        classes, starts, sizes = np.unique(labels[rows], return_index=True, return_counts=True)
        if len(classes) <= _MAX_NAMED_CLASSES:
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_ticks(starts + (sizes - 1) / 2, [*map(str, classes)], parse_math=False)
                axis.set_ticks(starts[1:] - 0.5, minor=True)
            ax.tick_params(which="major", length=0)
            ax.tick_params(which="minor", length=6)
    return ax


def spectrum(
    kernel: Any,
    X: MatrixLike,
    *,
    label: str | None = None,
    max_rows: int = 1000,
    ax: Axes | None = None,
) -> Axes:
    """Draw the eigenvalues of k(X, X) on a log scale, largest first.

    Negative eigenvalues show that the kernel is not positive definite. They are drawn as crosses at
    their absolute value. Eigenvalues that are only rounding error are left out. Call this function
    again on the same axes to add another kernel.

    Parameters
    ----------
    kernel : Kernel, callable, "precomputed" or estimator
        A kernel, a function of two blocks of rows, or a fitted model whose own kernel is used.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or their square matrix if the kernel is "precomputed".
    label : str, default=None
        The name in the legend. None means a kernel object's own description.
    max_rows : int, default=1000
        If X has more rows than this, a fixed random sample of them is used.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    gram = _gram(kernel, X)
    rows, name = _sample_rows(gram.shape[0], max_rows)
    K = gram.subset(rows, rows).to_array()
    values = eigvalsh((K.astype(np.float64) + K.T) / 2, thread_count(None))
    values = values[np.argsort(-np.abs(values))]
    values = values[np.abs(values) > np.finfo(K.dtype).eps * len(rows) * abs(values[0])]
    if len(values) == 0:
        raise ValueError("The kernel matrix is zero, so it has no eigenvalue to draw.")

    ax, ranks = _style.axes(ax), np.arange(1, len(values) + 1)
    colour = _style.colour(sum(line.get_marker() == "." for line in ax.lines))
    label = label or (repr(kernel) if isinstance(kernel, Kernel) else "eigenvalues")
    ax.semilogy(ranks[values > 0], values[values > 0], ".-", color=colour, ms=3, label=label)
    if (is_negative := values < 0).any():
        sizes = -values[is_negative]
        ax.semilogy(ranks[is_negative], sizes, "x", color=colour, ms=4, label="its negative ones")
    ax.set(xlabel="rank" if name == "rows" else f"rank, on {name}", ylabel="size of the eigenvalue")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.grid(alpha=0.25)
    ax.legend(fontsize=8)
    return ax


def approximation_error(
    maps: Any,
    X: MatrixLike,
    *,
    counts: Sequence[int] | None = None,
    repeats: int = 3,
    ax: Axes | None = None,
) -> Axes:
    """Draw the relative error ‖K − ΦΦᵀ‖ / ‖K‖ of feature maps against their number of features.

    Each map gets a line for its mean error over the seeds, and a band for the range. The error is
    measured on rows that the fit did not see: half of X, and at most 1,000.

    Parameters
    ----------
    maps : feature map, list or dict
        A map that has `n_components`, such as `Nystroem`, or a list of them, or a dict by name.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows. There must be at least 16.
    counts : sequence of int, default=None
        The numbers of features. None means the powers of two from 8 to 1,024 that X has rows for.
    repeats : int, default=3
        The number of fits for each count. Their seeds are 0 to `repeats` − 1.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    named, repeats = _named_maps(maps), check_integer("repeats", repeats, at_least=1)
    for name, each in named.items():
        if isinstance(each.kernel, Kernel):  # the rows are about to lose their columns' names
            named[name] = clone(each).set_params(kernel=each.kernel._by_position(column_names(X)))
    X = next(iter(named.values()))._as_rows(X)
    if X.shape[0] < 2 * _DEFAULT_COUNTS[0]:
        raise ValueError(f"X must have at least {2 * _DEFAULT_COUNTS[0]} rows; got {X.shape[0]}.")
    held_out, _ = _sample_rows(X.shape[0], min(X.shape[0] // 2, _MAX_TEST_ROWS))
    train, test = take_rows(X, np.delete(np.arange(X.shape[0]), held_out)), take_rows(X, held_out)
    if counts is None:
        counts = [count for count in _DEFAULT_COUNTS if count <= train.shape[0]]
    counts = sorted(check_integer("counts", count, at_least=1) for count in counts)
    if not counts:
        raise ValueError("counts must hold at least one number of features.")
    errors = {name: _errors(each, train, test, counts, repeats) for name, each in named.items()}

    ax = _style.axes(ax)
    for number, (name, table) in enumerate(errors.items(), len(ax.lines)):
        colour, marker = _style.colour(number), _style.marker(number)
        ax.loglog(counts, table.mean(axis=1), color=colour, marker=marker, ms=4, label=name)
        ax.fill_between(counts, table.min(axis=1), table.max(axis=1), color=colour, alpha=0.2, lw=0)
    ax.set_xticks(counts, [f"{count:,}" for count in counts])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set(xlabel="number of features", ylabel="relative error of the kernel matrix")
    ax.grid(alpha=0.25)
    ax.legend(fontsize=8)
    return ax


def _gram(kernel: Any, X: MatrixLike) -> Gram:
    if hasattr(kernel, "fit"):
        inner = UnwrappedModel(kernel)
        if (kernel := kernel_of(inner.estimator)) is None:
            raise TypeError(
                f"{type(inner.estimator).__name__} keeps no kernel. Pass a kernel object."
            )
        X = inner.estimator._check_queries(inner.transform(X))
    gram = Gram(kernel, X)
    if gram.shape[0] != gram.shape[1]:
        raise ValueError(f"A precomputed kernel matrix must be square; got {gram.shape}.")
    return gram


def _sample_rows(count: int, max_rows: int) -> tuple[Indices, str]:
    """Return the numbers of at most `max_rows` rows, and a description of them for an axis."""
    if count <= check_integer("max_rows", max_rows, at_least=1):
        return np.arange(count), "rows"
    rows = np.sort(np.random.default_rng(0).choice(count, max_rows, replace=False))
    return rows, f"{max_rows:,} of {count:,} rows"


def _named_maps(maps: Any) -> dict[str, Any]:
    if not isinstance(maps, Mapping):
        listed = maps if isinstance(maps, list | tuple) else [maps]
        maps = {type(each).__name__: each for each in listed}
        if len(maps) < len(listed):
            maps = {" ".join(repr(each).split()): each for each in listed}
    if not maps:
        raise ValueError("maps must hold at least one feature map.")
    for each in maps.values():
        if not (isinstance(each, FeatureMap) and hasattr(each, "n_components")):
            raise TypeError(
                "approximation_error takes mercer's Nystroem, RandomFourierFeatures, RBFSampler or "
                f"PolynomialCountSketch; got {each!r:.80}."
            )
        if get_tags(each).input_tags.pairwise:
            raise ValueError("approximation_error needs rows and a kernel, not a precomputed one.")
        if not (getattr(each, "whiten", True) and isinstance(getattr(each, "landmarks", ""), str)):
            raise ValueError(f"{each!r:.80} must choose its own landmarks, and have whiten=True.")
    return dict(maps)


def _errors(
    features: Any, train: MatrixLike, test: MatrixLike, counts: Sequence[int], repeats: int
) -> Floats:
    """Return the relative errors, with a row for each count and a column for each seed."""
    K = features._resolve_kernel(Sample.unweighted(train))(test).astype(np.float64)
    errors = np.empty((len(counts), repeats))
    for place, seed in np.ndindex(errors.shape):
        fitted = clone(features).set_params(n_components=counts[place], random_state=seed)
        mapped = np.asarray(fitted.fit(train).transform(test), np.float64)
        residual = K.copy()
        add_product(residual, mapped, mapped.T, thread_count(features.n_jobs), scale=-1)
        errors[place, seed] = _norm(residual)
    return errors / (_norm(K) or 1)


def _norm(matrix: Floats) -> float:
    return float(np.sqrt(np.einsum("ij,ij->", matrix, matrix)))
