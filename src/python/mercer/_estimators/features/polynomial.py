"""Features that are polynomials of the rows: all the monomials, or a sketch of them."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import fft, sparse, special
from sklearn.utils import check_random_state

from mercer._estimators import fields
from mercer._estimators.base import KernelLike, RandomStateLike
from mercer._estimators.features.base import FeatureMap
from mercer._support.arrays import Floats, Rows, Values, as_dense, batches
from mercer._support.columns import UsedColumns
from mercer._support.memory import require_room
from mercer._support.parameters import check_integer, check_real
from mercer._support.progress import Progress
from mercer._support.warnings import warn
from mercer.kernels import RBF, Linear, Polynomial
from mercer.kernels._gamma import Sample, choose_gamma

_DEFAULT_ORDER = 3
MAX_MONOMIALS = 10_000_000
MAX_DEGREE = 150
_LEAST_SHARE = 0.05

# The transforms of this many values stay in cache.
_SKETCH_ENTRIES = 2**16


def monomial_count(width: int, degree: int, *, only_top: bool) -> int:
    return math.comb(width + degree - only_top, degree)


def _finite(features: Floats, dtype: np.dtype[Any]) -> Floats:
    if not np.abs(features).max() <= np.finfo(dtype).max:
        raise ValueError("The polynomial overflows. Scale the features, or lower gamma or degree.")
    return features


@dataclass(eq=False, repr=False)
class ExplicitFeatures(FeatureMap):
    """The features φ behind a kernel: all monomials, weighted so that φ(x)·φ(z) = k(x, z).

    The map is exact for a polynomial kernel. For the RBF kernel it is the Taylor series of
    exp(2γ x·z), cut off after `order`, which suits rows with γ‖x‖² well below `order`. If the rows
    lie to one side of zero, that series is taken about their median.

    The monomials are in the order of scikit-learn's `PolynomialFeatures`. Degrees whose weight is
    zero are left out.

    Parameters
    ----------
    kernel : {"rbf", "poly", "linear"} or Kernel, default="rbf"
        A kernel object must be `RBF`, `Polynomial` or `Linear`.
    order : int, default=3
        The highest degree of the series, for the RBF kernel.
    gamma : float or {"scale", "median", "auto"}, default="scale"
        The gamma of a named kernel.
    degree : int, default=3
        The degree of "poly".
    coef0 : float, default=1.0
        The constant term of "poly". It must not be negative.
    verbose : bool, default=False
        Whether `fit` and `transform` show a progress bar.
    n_jobs : int, default=None
        The number of threads for a model on this map, if that model has no `n_jobs` of its own.
    """

    kernel: KernelLike = "rbf"
    _: KW_ONLY
    order: int = _DEFAULT_ORDER
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 1.0
    verbose: bool | int = False
    n_jobs: int | None = None

    _saved: ClassVar[fields.Fields] = {
        **FeatureMap._saved,
        "decays": fields.FLAG,
        "scales": fields.AnyOf(fields.Reals("features"), fields.NUMBER),
        "origin": fields.AnyOf(fields.Reals("features"), fields.NUMBER),
        "weights": fields.ListOf(fields.NUMBER, "degrees"),
        "lowest": fields.Count(),
        "gamma": fields.Sometimes(fields.NUMBER),
    }

    def _learn(self, sample: Sample, threads: int, progress: Progress) -> int:
        order = check_integer("order", self.order, at_least=0)
        kernel = self._resolve_kernel(sample)
        self._keep_gamma(kernel)
        if isinstance(kernel, Linear):
            kernel = Polynomial(degree=1, coef0=0)
        if not (isinstance(kernel, RBF | Polynomial) and kernel.is_positive_definite):
            raise ValueError(
                f"ExplicitFeatures takes an RBF kernel, or a polynomial one with a whole degree "
                f"and coef0 ≥ 0; got {kernel!r}. Nystroem takes any kernel."
            )
        self._decays, width = isinstance(kernel, RBF), sample.X.shape[1]
        top = int(kernel.degree) if isinstance(kernel, Polynomial) else order
        lowest = top if isinstance(kernel, Polynomial) and kernel.coef0 == 0 else 0
        count = monomial_count(width, top, only_top=lowest > 0)
        if count > MAX_MONOMIALS or top > MAX_DEGREE:
            raise ValueError(
                f"Degree {top} in {width:,} features is too large: it has {count:,} monomials. Use "
                "PolynomialCountSketch or Nystroem."
            )
        if order != _DEFAULT_ORDER and not self._decays:
            warn(f"order={order} has no effect on a polynomial kernel, whose features are exact.")
        # The kernel is Σ weight[n] · (u·v)ⁿ / n! of the rows u and v, multiplied by `_scales`.
        self._scales = np.sqrt(np.multiply(2 if self._decays else 1, kernel.gamma))
        self._weights = [1.0] * (top + 1)
        self._origin: Floats | float = 0.0
        if isinstance(kernel, Polynomial):
            self._weights = [
                math.perm(top, n) * float(kernel.coef0) ** (top - n) for n in range(top + 1)
            ]
        else:
            self._choose_origin(kernel, sample, top)
        self._lowest = lowest
        return count

    def _choose_origin(self, kernel: RBF, sample: Sample, order: int) -> None:
        """Choose the series' origin. It is accurate only near there, and RBF ignores a shift."""
        rows = as_dense(sample.some(100).X).astype(np.float64)
        kernel(rows[:1])  # This checks its per-feature scales.
        middle = np.median(rows, axis=0)
        typical, centred = (
            np.median(np.square(each * self._scales).sum(axis=1)) for each in (rows, rows - middle)
        )
        if centred < typical / 2:
            self._origin, typical = middle, centred
        held = special.pdtr(order, typical)  # the share of k(x, x) that the series holds
        if held < _LEAST_SHARE:
            warn(
                f"2γ‖x‖² is typically {typical:.3g}, so the Taylor features of order {order} are "
                "nearly zero. Lower gamma, or use Nystroem."
            )

    def _polynomial(self) -> Polynomial:
        """Return the polynomial kernel that was fitted. A saved map holds only its weights."""
        *lower, top = self._weights
        return Polynomial(degree=len(lower), gamma=float(self._scales) ** 2, coef0=lower[-1] / top)

    def _features(self, X: Rows, dtype: np.dtype[Any], threads: int) -> Values:
        features = np.empty((X.shape[0], self._n_features_out), dtype)
        for rows, batch in batches(X, self._n_features_out):
            end = 0
            with np.errstate(over="ignore", invalid="ignore"):
                U = (as_dense(batch).astype(np.float64) - self._origin) * self._scales
                for degree, run in self._monomials(U):
                    if degree >= self._lowest:
                        start, end = end, end + run.shape[1]
                        weighted = math.sqrt(self._weights[degree]) * run
                        features[rows, start:end] = _finite(weighted, dtype)
        return features

    def _monomials(self, U: Floats) -> Iterator[tuple[int, Floats]]:
        """Yield the products of powers uᵏ / √k!, in runs of one degree and one first feature."""
        lengths = (U * U).sum(axis=1, keepdims=True)
        runs = [np.exp(-lengths / 2) if self._decays else np.ones_like(lengths)]
        yield 0, runs[0]
        powers = [np.zeros(0)] * U.shape[1]  # the exponents of each run's first feature
        for degree in range(1, len(self._weights)):
            parents, runs = np.hstack(runs), []
            for feature, known in enumerate(powers):
                powers[feature] = np.ones(parents.shape[1])
                powers[feature][: len(known)] += known
                runs.append(parents * U[:, feature, None] / np.sqrt(powers[feature]))
                yield degree, runs[-1]
                parents = parents[:, len(known) :]

    @staticmethod
    def _check_saved(state: fields.State, sizes: fields.Sizes) -> None:
        degrees = range(state["lowest"], len(state["weights"]))
        count = sum(math.comb(sizes["features"] + degree - 1, degree) for degree in degrees)
        fields.require(
            count == sizes["outputs"], f"it has {count} monomials, not {sizes['outputs']}"
        )


@dataclass(kw_only=True, eq=False, repr=False)
class PolynomialCountSketch(FeatureMap):
    """An unbiased random map of the kernel (gamma · x·z + coef0) ** degree.

    The method is TensorSketch (Pham and Pagh, 2013). Its cost follows the number of non-zeros, so
    it suits many features. The same `random_state` gives the same features as in scikit-learn.

    Parameters
    ----------
    gamma : float or {"scale", "median", "auto"}, default=1.0
        The factor of x·z.
    degree : int, default=2
        The degree of the kernel.
    coef0 : float, default=0.0
        The constant term. It must not be negative.
    n_components : int, default=100
        The number of output columns.
    random_state : int or RandomState, default=None
        The seed of the random draw.
    verbose : bool, default=False
        Whether `fit` and `transform` show a progress bar.
    n_jobs : int, default=None
        The number of threads for a model on this map, if that model has no `n_jobs` of its own.

    Attributes
    ----------
    indexHash_ : ndarray of shape (degree, n_inputs)
        The output that each input goes to. A coef0 other than 0 counts as the last input.
    bitHash_ : ndarray of shape (degree, n_inputs)
        The sign of each input.
    """

    kernel = "poly"

    gamma: float | str = 1.0
    degree: int = 2
    coef0: float = 0.0
    n_components: int = 100
    random_state: RandomStateLike = None
    verbose: bool | int = False
    n_jobs: int | None = None

    _saved: ClassVar[fields.Fields] = {
        **FeatureMap._saved,
        "gamma": fields.NUMBER,
        "coef0": fields.NUMBER,
        "indexHash_": fields.Integers("degree", "inputs", below="outputs"),
        "bitHash_": fields.Integers("degree", "inputs", least=-1),
    }

    def _learn(self, sample: Sample, threads: int, progress: Progress) -> int:
        width = check_integer("n_components", self.n_components, at_least=1)
        degree = check_integer("degree", self.degree, at_least=1)
        self._coef0 = check_real("coef0", self.coef0, at_least=0)
        self._gamma = choose_gamma(self.gamma, sample, of_distances=False)
        random = check_random_state(self.random_state)
        # coef0 is one more feature, the same in every row.
        shape = (degree, sample.X.shape[1] + (self._coef0 != 0))
        require_room((4, *shape), 8, "The hashes", "Nystroem keeps no number for each column.")
        self.indexHash_ = random.randint(width, size=shape)
        self.bitHash_ = 2 * random.randint(2, size=shape) - 1
        return width

    def _features(self, X: Rows, dtype: np.dtype[Any], threads: int) -> Values:
        # Only the hashes of columns with entries are needed, and that of coef0, which comes last.
        used, end, width = UsedColumns(X), X.shape[1], self._n_features_out
        X, inputs, count = used.narrow(X), used.count, X.shape[0]
        signs, places = (
            np.hstack([used.narrow(each[:, :end]), each[:, end:]])
            for each in (self.bitHash_, self.indexHash_)
        )
        sketches = []
        for bits, cells in zip(signs, places, strict=True):
            shape = (len(cells), width)
            hashes = sparse.csr_array((bits * 1.0, (np.arange(len(cells)), cells)), shape)
            constant = math.sqrt(self._coef0) * hashes[inputs:].sum(axis=0)
            sketches.append((math.sqrt(self._gamma) * hashes[:inputs], constant))
        features = np.empty((count, width), dtype)
        # SciPy's own threads for transforms can hang after a fork, or abort when memory is short.
        step = max(_SKETCH_ENTRIES // width, 16)
        for start in range(0, count, step):
            rows = slice(start, start + step)
            batch = X[rows]
            # The sketch of a tensor product is the circular convolution of its factors' sketches.
            with np.errstate(over="ignore", invalid="ignore"):
                spectrum = math.prod(
                    fft.rfft(as_dense(batch @ matrix) + constant, workers=1)
                    for matrix, constant in sketches
                )
            features[rows] = _finite(fft.irfft(spectrum, width, workers=1), dtype)
        return features

    @staticmethod
    def _check_saved(state: fields.State, sizes: fields.Sizes) -> None:
        inputs = sizes["features"] + (state["coef0"] != 0)
        is_sound = sizes["degree"] and sizes["inputs"] == inputs
        fields.require(is_sound, "its hashes do not match its features")
