"""A kernel's program in its native form, and the Gram matrices that it makes of rows."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer._engine.gram import Against, Gram
from mercer._engine.native import core, native_input
from mercer._engine.program import Comparison, Leaf, Space, Steps, leaves_of
from mercer._engine.transforms import Chain, Learnt, TransformedRows, only_selects
from mercer._support.arrays import Floats, Indices, Rows, is_sparse, read_only, row_width, take_rows
from mercer._support.sequences import check_series, check_strings, pack_series, pack_strings


def column_moments(X: Rows, rows: Indices, weights: Floats) -> tuple[Indices, Floats, Floats]:
    """Return the features that are not all zero in these rows, with their means and variances."""
    return native_input(X).moments(rows, weights)


def frame_centre(X: Rows, rows: Indices) -> Rows | None:
    """Return the centre that centred dot products subtract from these rows, or None if zero."""
    features, values = _points(Space(), X, rows, None).centre_entries()
    if not len(values):
        return None
    if is_sparse(X):
        return read_only(sparse.csr_array((values, features, [0, len(values)]), (1, X.shape[1])))
    return read_only(np.bincount(features, values, X.shape[1])[None])


class LinearFeatures(NamedTuple):
    """A kernel as k(x, z) = φ(x)·φ(z) + constant."""

    of: Callable[[Rows], Rows]
    constant: float
    workspace: int = 0  # the numbers that `of` needs for a row, if far more than the row has


class Program:
    """A kernel's steps, compiled for native code.

    If `origin` is given, centred dot products subtract that row from both of their sides.
    """

    def __init__(self, steps: Steps, origin: Rows | None = None) -> None:
        leaves = leaves_of(steps)
        spaces = self._spaces = list(dict.fromkeys(leaf.space for leaf in leaves))
        self._native = core.Program(
            [(*s[:5], spaces.index(s.space)) if isinstance(s, Leaf) else s for s in steps]
        )
        self._non_negative = {spaces.index(leaf.space) for leaf in leaves if leaf.metric == "chi2"}
        self.reads_fingerprints = any(leaf.metric == "tanimoto" for leaf in leaves)
        # If the kernel is a sum of dot products, each term is (space, is centred, factor).
        # Features that are learnt from the centres, as substrings are, cannot describe other rows.
        learns = any(each.learns for space in spaces for each in space.transforms)
        self._constant, self.linear_terms = (not learns and self._native.linear_form()) or (0.0, [])
        self.is_linear = bool(self.linear_terms) and all(t[2] >= 0 for t in self.linear_terms)
        self.only_selects = all(only_selects(space.transforms) for space in spaces)
        self._origin: list[core.Points] = []  # `points` reads this
        if origin is not None:
            self._origin = self.points(origin, 1)

    def workspace(self, width: int) -> int:
        """Return how many numbers the transforms make of one row, if they do more than select."""
        widths: dict[Chain, int] = {}
        for chain, *_ in () if self.only_selects else self._spaces:
            for at, transform in enumerate(chain):
                widths[chain[: at + 1]] = transform._output_width(widths.get(chain[:at], width))
        return sum(widths.values())

    def points(
        self,
        X: Rows,
        threads: int,
        rows: Indices | None = None,
        anchors: Sequence[core.Points] = (),
        learnt: Learnt | None = None,
    ) -> list[core.Points]:
        """Return the rows in each space. With `anchors`, they can be compared with those points."""
        anchors, points = self._origin or anchors, []
        if rows is not None and not self.only_selects and 2 * len(rows) < X.shape[0]:
            X, rows = take_rows(X, rows), None
        transformed = TransformedRows(X, threads, learnt)
        for index, space in enumerate(self._spaces):
            if space.scales:  # the transforms check their own widths
                space.require_width(row_width(X))
            selected = transformed.after(space.transforms)
            if selected.dtype.hasobject and not space.comparison:  # a constant leaf's rows
                selected = np.zeros((len(selected), 1))
            if index in self._non_negative and X.shape[0] and (lowest := selected.min()) < 0:
                raise ValueError(f"Negative values in data passed to a chi² kernel: {lowest:g}.")
            points.append(_points(space, selected, rows, anchors[index] if anchors else None))
        return points

    def gram(self, X: Rows, threads: int, rows: Indices | None = None) -> Gram:
        points = self.points(X, threads, rows)
        return Gram(core.Gram.computed(self._native, points, points), threads)

    def against(self, centres: Rows, threads: int = 1) -> Against:
        if centres.dtype == object and not len(centres):  # no series can say how many channels fit
            return lambda X, threads: Gram.of_array(np.empty((0, len(X))), threads)
        learnt: Learnt = {}
        anchors = self.points(centres, threads, learnt=learnt)

        def gram(X: Rows, threads: int) -> Gram:
            points = self.points(X, threads, None, anchors, learnt)
            return Gram(core.Gram.computed(self._native, anchors, points), threads)

        return gram

    def between(self, X: Rows, Y: Rows, threads: int) -> Gram:
        if row_width(X) != row_width(Y):
            raise ValueError(f"X has {row_width(X)} features, but Y has {row_width(Y)}.")
        # The centres choose the layout, and a sparse side must not be made dense.
        if is_sparse(Y) and not is_sparse(X):
            return self.against(Y, threads)(X, threads).T
        return self.against(X, threads)(Y, threads)

    def by_features(self, by_spaces: Sequence[Floats], X: Rows, threads: int) -> Floats:
        """Add up each space's slopes by its own features, into slopes by the features of X."""
        slopes, transformed = np.zeros(X.shape), TransformedRows(X, threads)
        for space, part in zip(self._spaces, by_spaces, strict=True):
            slopes += transformed.backward(space.transforms, part)
        return slopes

    def linear_features(self, centres: Rows) -> LinearFeatures:
        """Return the feature map φ. It is valid for the centres and for rows compared with them."""
        anchors = self.points(centres, 1)

        def term(rows: TransformedRows, index: int, is_centred: bool, factor: float) -> Rows:
            space = self._spaces[index]
            X = rows.after(space.transforms)
            if is_centred or space.scales or space.unit_rows:
                view = _points(space, X, None, anchors[index]).coordinates(is_centred, 1)
                X = sparse.csr_array(view, X.shape) if isinstance(view, tuple) else view
            return X if factor == 1 else X.astype(np.float64, copy=False) * math.sqrt(factor)

        def features(X: Rows) -> Rows:
            rows = TransformedRows(X, 1)
            parts = [term(rows, *each) for each in self.linear_terms]
            if len(parts) == 1:
                return parts[0]
            if any(map(is_sparse, parts)):
                return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
            return np.hstack(parts)

        return LinearFeatures(features, self._constant)


def _points(
    space: Space, selected: Rows, rows: Indices | None, anchor: core.Points | None
) -> core.Points:
    if space.comparison:
        return _sequence_points(space.comparison, selected, rows, anchor)
    return core.Points(native_input(selected), rows, anchor, space.scales, space.unit_rows)


def _sequence_points(
    comparison: Comparison, items: Rows, rows: Indices | None, anchor: core.Points | None
) -> core.Points:
    method, size, scale = comparison
    if scale is None:
        raise ValueError('sigma="scale" cannot be measured here. Give sigma a number.')
    if method == "alignment":
        values, starts = pack_series(check_series(items))
    else:
        letters, starts = pack_strings(check_strings(items))
        values = letters[:, None]
    if anchor is not None and values.shape[1] != anchor.channels:
        if len(items):
            raise ValueError(
                f"Row 0 has {values.shape[1]} channels, but the series that it is compared with "
                f"have {anchor.channels}. A series has the shape (time, channels)."
            )
        values = np.empty((0, anchor.channels))
    return core.Points.of_sequences((method, size, scale), values, starts, rows, anchor)


def constant_diagonal(steps: Steps) -> float | None:
    """Return k(x, x) if the program has only distances, so that it is the same for every x."""
    if any(leaf.metric.endswith("dot") for leaf in leaves_of(steps)):
        return None

    def on_numbers(leaf: Leaf) -> Leaf:
        # Like a distance, an alignment is zero for equal rows.
        return leaf._replace(metric="none" if leaf.space.comparison else leaf.metric, space=Space())

    plain = [on_numbers(step) if isinstance(step, Leaf) else step for step in steps]
    return float(Program(plain).gram(np.zeros((1, 1)), 1).diagonal()[0])
