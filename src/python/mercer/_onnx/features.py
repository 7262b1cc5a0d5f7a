"""The feature maps, and the basis functions of the models that are solved on them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._estimators.centring import CentredPolynomial
from mercer._estimators.features.fourier import RandomFourierFeatures, RBFSampler
from mercer._estimators.features.monomial_form import ExactFeatures
from mercer._estimators.features.monomials import factor_table, factorials
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.features.polynomial import ExplicitFeatures, PolynomialCountSketch
from mercer._estimators.features.spectra import Unwarped
from mercer._onnx.elementary import cosine, grouped_sums, with_column
from mercer._onnx.graph import Tensor, hstack
from mercer._onnx.programs import centres_of, kernel_values
from mercer._onnx.spaces import after, coordinates
from mercer._support.arrays import Floats, Indices, Rows, Values, as_dense
from mercer.kernels import Kernel, Linear


def monomials(X: Tensor, table: Indices) -> Tensor:
    """Return a product for each row of the table. It holds column numbers from 1, or 0 for none."""
    padded = hstack([X.for_each_row(1.0), X])
    return math.prod(
        (padded.take(each, 1) for each in table.T[1:]), start=padded.take(table.T[0], 1)
    )


def linear_features(kernel: Kernel, centres: Rows, X: Tensor) -> Tensor:
    """Do as `kernel._linear_features(centres).of(X)` does."""
    if isinstance(kernel, CentredPolynomial):
        offsets = (X - as_dense(kernel.origin).astype(np.float64)) * math.sqrt(kernel.kernel.gamma)
        changes: Tensor = kernel.monomial_changes(with_column(offsets, 0))
        return changes
    program, anchors, parts = kernel._program(), centres_of(X.graph, kernel, centres), []
    assert program is not None
    for index, is_centred, factor in program.linear_terms:
        space = program._spaces[index]
        centre = anchors.centre(space) if is_centred else 0.0
        parts.append(coordinates(space, X, centre) * math.sqrt(factor))
    return hstack(parts)


def exact_features(exact: ExactFeatures, X: Tensor) -> Tensor:
    if isinstance(exact._kernel, Linear):
        return X
    if exact._form is None:
        row = np.ones((1, X.width))
        features = linear_features(exact._kernel, row, X)
        constant = exact._kernel._linear_features(row).constant
        return with_column(features, math.sqrt(constant)) if constant else features
    U, normal, axis = (X - exact._offset) * math.sqrt(exact._form.gamma), exact._normal, exact._axis
    U = with_column(U, 0) if len(normal) > X.width else U
    if exact._image:
        U -= U.dots(normal[None]) / abs(normal[axis]) * normal
        U += exact._image * (np.arange(len(normal)) == axis)
    return _explicit(exact._monomials, U)


def _explicit(features: ExplicitFeatures, X: Tensor) -> Tensor:
    top = len(features._weights) - 1
    X.graph.require_room(8 * (top + 1) * features._n_features_out, "the table of its monomials")
    U, tables, weights = (X - features._origin) * features._scales, [], []
    for degree in range(features._lowest, top + 1):
        table = factor_table(X.width, degree)
        tables.append(np.pad(table + 1, ((0, 0), (0, max(top, 1) - degree))))
        weights.append(math.sqrt(features._weights[degree]) / np.sqrt(factorials(table)))
    values = monomials(U, np.vstack(tables)) * np.concatenate(weights)
    return values * ((U * U).sum() * -0.5).exp() if features._decays else values


def _sketch(sketch: PolynomialCountSketch, X: Tensor) -> Tensor:
    """The sketch of a tensor product is the circular convolution of its factors' sketches."""
    U, width = X * math.sqrt(sketch._gamma), sketch._n_features_out
    U = with_column(U, math.sqrt(sketch._coef0)) if sketch._coef0 else U
    product, *others = (
        grouped_sums(U * signs, places, width).unsqueeze(2).op("DFT")
        for signs, places in zip(sketch.bitHash_, sketch.indexHash_, strict=True)
    )
    for other in others:  # The last axis has the real and the imaginary part.
        real, imaginary = other.take([0], 2), other.take([1], 2)
        product = product * real + product.take([1, 0], 2) * [-1, 1] * imaginary
    return product.op("DFT", inverse=1).take(0, 2)


def _waves(X: Tensor, frequencies: Values, phases: Values, variance: float, width: int) -> Tensor:
    angles = X.dots(frequencies) + phases
    sines = [angles.columns(0, width - len(phases)).op("Sin")] if width > len(phases) else []
    return hstack([cosine(angles), *sines]) * math.sqrt(2 * variance / width)


def _fourier(features: RandomFourierFeatures, X: Tensor) -> Tensor:
    if (kernel := features._warped_kernel) is not None:
        X = hstack([after(chain, X) for chain in Unwarped(kernel, X.width)._columns])
    waves = features.frequencies_, features.phases_, features._variance
    return _waves(X, *waves, features._n_features_out)


def _rbf_sampler(features: RBFSampler, X: Tensor) -> Tensor:
    waves = features.random_weights_.T, features.random_offset_
    return _waves(X, *waves, 1, features._n_features_out)


def similarities(kernel: Kernel, landmarks: Rows, X: Tensor) -> Tensor:
    return kernel_values(kernel, X, centres_of(X.graph, kernel, landmarks))


def _nystroem(features: Nystroem, X: Tensor) -> Tensor:
    values = similarities(features._kernel, features.components_, X)
    if not features._whitens:
        return values
    X.graph.require_room(8 * values.width**2, "the matrix that whitens its landmarks")
    whitening: Floats = features._whitening_matrix(1)
    return values.dots(whitening)


FEATURE_MAPS: dict[type, Callable[[Any, Tensor], Tensor]] = {
    ExplicitFeatures: _explicit,
    Nystroem: _nystroem,
    PolynomialCountSketch: _sketch,
    RandomFourierFeatures: _fourier,
    RBFSampler: _rbf_sampler,
}
