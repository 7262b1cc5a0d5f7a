"""The derivatives of the feature maps, and of the sums over centres on which some are built.

Each function takes the slopes of one number for each row by that row's features, and returns its
slopes by the row's own columns.
"""

import math

import numpy as np
from scipy import fft, sparse

from mercer._engine import linalg
from mercer._engine.program import Space, leaves_of
from mercer._engine.transforms import Directions, TransformedRows
from mercer._estimators.features.base import FeatureMap
from mercer._estimators.features.fourier import RandomFourierFeatures, RBFSampler
from mercer._estimators.features.monomial_form import ExactFeatures
from mercer._estimators.features.monomials import derivatives
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.features.polynomial import ExplicitFeatures, PolynomialCountSketch
from mercer._estimators.features.spectra import Unwarped
from mercer._estimators.pca import KernelPCA
from mercer._support.arrays import Floats, Rows, as_dense, batches, check_rows, is_sparse, take_rows
from mercer._support.columns import take_columns
from mercer.kernels import Kernel, Linear

_FLOAT64 = np.dtype(np.float64)


def require_gradient(kernel: Kernel) -> None:
    remedy = "Use attributions or influential_rows."
    if kernel._reads_sequences():
        raise TypeError(f"{kernel!r} reads strings or series, which have no gradient. {remedy}")
    if kernel._program() is None:
        raise TypeError(f"{kernel!r} is written in Python, so its gradient is not known. {remedy}")


def kernel_backward(
    kernel: Kernel, centres: Rows, X: Rows, weights: Floats, threads: int
) -> Floats:
    """Return the gradient of Σ weights[n, i] · k(centres[n], X[i]) by X."""
    require_gradient(kernel)
    X, total, columns = check_rows(X, "X"), np.zeros(X.shape), np.arange(X.shape[1])
    is_plain = all(leaf.space == Space() for leaf in leaves_of(kernel._steps()))
    if is_plain and is_sparse(X) and is_sparse(centres):  # An empty column then has no slope.
        columns = np.unique(np.concatenate([X.indices, centres.indices, [0]]))
        X, centres = take_columns(X, columns), take_columns(centres, columns)
    slopes = np.zeros(X.shape)
    # The sweep also gives the slopes by the centres, which are dense. So it gets a few at a time.
    for _, some in batches(np.flatnonzero(weights.any(axis=1)), X.shape[1] + X.shape[0]):
        found = kernel._backward(take_rows(centres, some), X, weights[some], threads, by_rows=True)
        assert found.columns is not None
        slopes += found.columns
    total[:, columns] = slopes
    return total


def map_backward(features: FeatureMap, X: Rows, slopes: Floats, threads: int) -> Floats:
    if isinstance(features, Nystroem):
        if features._whitens:
            slopes = linalg.matmul(slopes, features._whitening_matrix(threads), threads)
        return kernel_backward(features._kernel, features.components_, X, slopes.T, threads)
    if isinstance(features, ExplicitFeatures):
        return _monomials_backward(features, X, slopes, threads)
    if isinstance(features, PolynomialCountSketch):
        return _sketch_backward(features, X, slopes)
    if isinstance(features, RBFSampler):
        waves = features.random_weights_.T, features.random_offset_, 1.0
        return _waves_backward(X, *waves, slopes, threads)
    assert isinstance(features, RandomFourierFeatures)
    waves = features.frequencies_, features.phases_, features._variance
    if features._warped_kernel is None:
        return _waves_backward(X, *waves, slopes, threads)
    plain, warped = Unwarped(features._warped_kernel, X.shape[1]), TransformedRows(X, threads)
    slopes = _waves_backward(plain.rows(X, threads), *waves, slopes, threads)
    parts = (warped.backward(chain, slopes[:, own]) for chain, own in plain._columns.items())
    return np.asarray(sum(parts))


def components_backward(pca: KernelPCA, X: Rows, slopes: Floats, threads: int) -> Floats:
    function, total = pca._expansion(), np.empty(X.shape)
    # Each component's coefficients add up to 0, so centring a kernel does not change its slopes.
    kernel = function.kernel if function.kernel._program() else pca._kernel
    for rows, batch in batches(X, len(function.coef)):
        weights = linalg.matmul(function.coef, slopes[rows].T, threads)
        total[rows] = kernel_backward(kernel, function.centres, batch, weights, threads)
    return total


def _waves_backward(
    X: Rows, frequencies: Floats, phases: Floats, variance: float, slopes: Floats, threads: int
) -> Floats:
    """The features are a cosine for each frequency, and then some of their sines."""
    angles = linalg.times(X.astype(np.float64), frequencies.T, threads) + phases
    by_cosines, by_sines = np.hsplit(slopes, [len(frequencies)])
    by_angles, sines = -by_cosines * np.sin(angles), by_sines.shape[1]
    by_angles[:, :sines] += by_sines * np.cos(angles[:, :sines])
    scale = math.sqrt(2 * variance / slopes.shape[1])
    return linalg.matmul(scale * by_angles, frequencies, threads)


def _monomials_backward(own: ExplicitFeatures, X: Rows, slopes: Floats, threads: int) -> Floats:
    U = (as_dense(X).astype(np.float64) - own._origin) * own._scales
    total, start = np.zeros(U.shape), 0
    runs: dict[int, list[Floats]] = {}
    for degree, run in own._monomials(U):
        runs.setdefault(degree, []).append(run)
    for degree in range(own._lowest, len(own._weights)):
        values = np.hstack(runs[degree])
        by_terms = math.sqrt(own._weights[degree]) * slopes[:, start : start + values.shape[1]]
        start += values.shape[1]
        if own._decays:
            total -= U * np.einsum("ij,ij->i", by_terms, values)[:, None]
        if not degree:
            continue
        lower = np.hstack(runs[degree - 1])
        columns, features, parents, scales = derivatives(U.shape[1], degree)
        to_axes = sparse.csr_array((scales, (np.arange(len(scales)), features)))
        total += (by_terms[:, columns] * lower[:, parents]) @ to_axes
    return np.asarray(total * own._scales)


def _sketch_backward(sketch: PolynomialCountSketch, X: Rows, slopes: Floats) -> Floats:
    """The features are the circular convolution of several hashed copies of the row."""
    (count, inputs), width, root = X.shape, slopes.shape[1], math.sqrt(sketch._gamma)
    constant = np.full((count, sketch.bitHash_.shape[1] - inputs), math.sqrt(sketch._coef0))
    extended = np.hstack([root * as_dense(X).astype(np.float64), constant])
    hashes = [
        sparse.csr_array((bits * 1.0, (np.arange(len(cells)), cells)), (len(cells), width))
        for bits, cells in zip(sketch.bitHash_, sketch.indexHash_, strict=True)
    ]
    spectra, total = [fft.rfft(extended @ each, workers=1) for each in hashes], np.zeros(X.shape)
    for at, each in enumerate(hashes):
        others = np.conj(math.prod(spectra[:at] + spectra[at + 1 :]))
        by_copy = fft.irfft(fft.rfft(slopes, workers=1) * others, width, workers=1)
        total += root * (by_copy @ each.T)[:, :inputs]
    return total


def exact_backward(features: ExactFeatures, X: Rows, slopes: Floats, threads: int) -> Floats:
    if isinstance(features._kernel, Linear):
        return slopes
    if features._form is None:
        return _linear_backward(features._kernel, X, slopes, threads)
    by_reflected = _monomials_backward(features._monomials, features.reflected(X), slopes, threads)
    return np.asarray(features.reflect(by_reflected)[:, : X.shape[1]] * features._form.gamma**0.5)


def _linear_backward(kernel: Kernel, X: Rows, slopes: Floats, threads: int) -> Floats:
    """The features are the rows in the space of each of the kernel's dot products."""
    program, rows, total = kernel._program(), TransformedRows(X, threads), np.zeros(X.shape)
    assert program is not None
    for index, _, factor in program.linear_terms:
        space = program._spaces[index]
        seen = rows.after(space.transforms)
        own, slopes = np.hsplit(slopes, [seen.shape[1]])
        if space.unit_rows:
            own = Directions(0)._backward(seen, np.pad(own, ((0, 0), (0, 1))), threads)
        total += rows.backward(space.transforms, own * math.sqrt(factor))
    return total
