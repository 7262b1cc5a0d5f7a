"""Gaussian processes on more rows than a Cholesky factor can hold.

Both take their variances from `conditioning`. `VecchiaPosterior` takes its mean from there too, so
its variance is the error of that mean. `RidgePosterior` has the exact mean, from a ridge system,
for which those variances may be too wide. It corrects them with the exact variances of a few
*probes*, which are training rows that are each predicted from all the others.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear
from sklearn.exceptions import ConvergenceWarning

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._engine.threads import serial_blas
from mercer._solvers.gp.conditioning import Conditioning, Fit, Local
from mercer._solvers.gp.noise import RowNoise, own_noise, resolvable_share, with_least_jitter
from mercer._solvers.gp.posterior import Context, Observations, Posterior, Solution
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._solvers.regression.system import RidgeSettings, RidgeSystem
from mercer._support.arrays import Floats, Indices, Rows, take_rows
from mercer._support.memory import require_memory
from mercer._support.progress import Progress, ignore_progress, part_of
from mercer._support.warnings import warn
from mercer.kernels import Kernel

# A model takes the fewest of these neighbours with which nearly all probes have a variance within
# `_CLOSE` of their best one. Vecchia's mean is slow with many neighbours, so there an excess is
# also allowed if it is a small share of the noise.
_NEIGHBOURS = (0, 32, 128, 512)
_PROBES, _EXACT_PROBES = 128, 16
_NEARLY_ALL, _CLOSE, _SHARE_OF_NOISE = 0.98, 0.05, 0.01

# These bound the solver's error in the mean at any point, as a share of the deviation there, and
# its relative error in a probe's variance.
_MEAN_ERROR, _PROBE_ERROR = 0.1, 0.05
_TOLERANCES = (1e-9, 0.1)

# Conjugate gradients give up if they seem to need more steps than this.
_PATIENCE = 400
_RIDGE_BYTES = 4e9
_NOT_CONVERGED = 'The ridge system did not converge. Raise noise, or use solver="auto".'

# The limits of the correction's exponents, and the pull towards 0 that settles those in doubt.
_MAX_EXPONENTS, _PULL = (2.0, 0.5), 0.05

# A difference of variances below this share of k(x, x) is mostly rounding error.
_ROUNDING = 2e-13

_LEAST_BYTES, _BYTES_PER_ROW = 3.2e7, 400
_TINY = float(np.finfo(np.float64).tiny)


def require_conditioning(count: int, held: float, budget: float) -> None:
    needed, what = _LEAST_BYTES + _BYTES_PER_ROW * count + held, f"A process on {count:,} rows"
    require_memory(needed, budget, what, "Set n_inducing, or raise max_memory.")


@dataclass(eq=False)
class _ConditionedPosterior(Posterior):
    conditioning: Conditioning
    neighbours: int

    def covariance(self, context: Context, X: Rows) -> Floats:
        parts = [each for _, [each] in self.conditioning.local(context, X, [self.neighbours])]
        local = Local(*map(np.concatenate, zip(*parts, strict=True)))
        return self.conditioning.covariance(context, X, local)

    @property
    def workspace(self) -> int:
        return 3 * len(self.conditioning.landmarks) + 10 * self.neighbours

    def leave_one_out(self, context: Context, data: Observations) -> tuple[Floats, Floats, Floats]:
        means, variances = self._left_out_moments(context, data)
        # Taking a landmark out of β divides by noise² / (variance + noise). Where that is lost in
        # rounding, the row is predicted from its neighbours alone.
        conditioning = self.conditioning
        rows, prior, noises = conditioning.landmarks, conditioning.diagonal, conditioning.noises

        def is_lost(some: Indices, bounds: Floats) -> NDArray[np.bool_]:
            return noises[some] ** 2 < _ROUNDING * prior[some] * (bounds + noises[some])

        rows, plain = rows[is_lost(rows, prior[rows])], conditioning.without_landmarks()
        for span, [local] in plain.local(context, take_rows(data.X, rows), [_NEIGHBOURS[-1]], rows):
            lost = is_lost(rows[span], local.variances)
            means[rows[span][lost]] = local.weighted(data.targets)[lost]
            variances[rows[span][lost]] = local.variances[lost]
        return means, variances, noises

    def _left_out_moments(self, context: Context, data: Observations) -> tuple[Floats, Floats]:
        """Return each row's mean and variance given the others, through the landmarks."""
        raise NotImplementedError


@dataclass(eq=False)
class VecchiaPosterior(_ConditionedPosterior):
    solver = "vecchia"
    targets: Floats
    beta: Floats
    coef = None

    def mean(self, context: Context, X: Rows) -> Floats:
        return self.moments(context, X, np.empty(0))[0]

    def variances(self, context: Context, X: Rows, prior: Floats) -> Floats:
        return self.moments(context, X, prior)[1]

    def moments(self, context: Context, X: Rows, prior: Floats) -> tuple[Floats, Floats]:
        means, variances = np.empty((X.shape[0], self.beta.shape[1])), np.empty(X.shape[0])
        for span, [local] in self.conditioning.local(context, X, [self.neighbours]):
            means[span], variances[span] = self._means(local, context.threads), local.variances
        return means, variances

    def _left_out_moments(self, context: Context, data: Observations) -> tuple[Floats, Floats]:
        conditioning, rows = self.conditioning, np.arange(len(self.targets))
        means, variances = self.targets.copy(), np.empty(len(rows))
        for span, [local] in conditioning.local(context, data.X, [self.neighbours], rows):
            variances[span], stretch = _left_out(conditioning, local, rows[span])
            means[span] += stretch[:, None] * (self._means(local, context.threads) - means[span])
        return means, variances

    def process(self, data: Observations, threads: int, budget: float) -> "VecchiaProcess":
        return VecchiaProcess(data, threads, budget, "vecchia")

    def amplified(self, factor: float) -> Self:
        conditioning = self.conditioning.amplified(factor)
        return replace(self, conditioning=conditioning, beta=self.beta / math.sqrt(factor))

    def _means(self, local: Local, threads: int) -> Floats:
        smooth: Floats = linalg.matmul(local.features, self.beta, threads)
        return smooth + local.weighted(self.targets)


@dataclass(eq=False)
class RidgePosterior(_ConditionedPosterior):
    """A variance v becomes v·(v / u)ᵃ·(v / k(x, x))ᵇ, where u has a quarter of the neighbours.

    The first factor carries on the gain from more neighbours. Both are 1 far from the data.
    """

    solver = "ridge"
    coef: Floats
    exponents: Floats  # a and b

    def variances(self, context: Context, X: Rows, prior: Floats) -> Floats:
        variances = np.empty(X.shape[0])
        for span, pair in self.conditioning.local(context, X, with_quarter(self.neighbours)):
            variances[span] = self._corrected(*(each.variances for each in pair), prior[span])
        return variances

    def covariance(self, context: Context, X: Rows) -> Floats:
        covariance, prior = super().covariance(context, X), context.kernel._self_values(X, 1)
        plain = np.maximum(covariance.diagonal(), _TINY)
        scales = np.sqrt(np.minimum(self.variances(context, X, prior), plain) / plain)
        for row, scale in zip(covariance, scales, strict=True):
            row *= scale * scales
        return covariance

    def _left_out_moments(self, context: Context, data: Observations) -> tuple[Floats, Floats]:
        conditioning, rows = self.conditioning, np.arange(len(self.coef))
        plain = _left_out_variances(conditioning, context, rows, with_quarter(self.neighbours))
        variances, noises = self._corrected(*plain, conditioning.diagonal), conditioning.noises
        return data.targets - self.coef * (variances + noises)[:, None], variances

    def process(self, data: Observations, threads: int, budget: float) -> "VecchiaProcess":
        return VecchiaProcess(data, threads, budget, "auto")

    def amplified(self, factor: float) -> Self:
        conditioning = self.conditioning.amplified(factor)
        return replace(self, conditioning=conditioning, coef=self.coef / factor)

    def _corrected(self, *variances: Floats) -> Floats:
        gains = np.einsum("j,ji->i", self.exponents, _log_gains(*variances))
        return np.asarray(variances[0] * np.exp(gains))


def with_quarter(count: int) -> list[int]:
    """Return the two numbers of neighbours whose variances `RidgePosterior` compares."""
    return [count, count // 4]


def _log_gains(variances: Floats, *wider: Floats) -> Floats:
    logarithms: Floats = np.log(np.maximum([variances, *wider], _TINY))
    return np.asarray(np.minimum(logarithms[0] - logarithms[1:], 0))


def _left_out(conditioning: Conditioning, local: Local, rows: Indices) -> tuple[Floats, Floats]:
    """Take these training rows out of β too. Return their variances, and how their errors grow."""
    noises, prior = conditioning.noises[rows], conditioning.diagonal[rows]
    own = local.residual + noises
    stretch = own / np.maximum(own - local.smooth, own * (own / (prior + noises)))
    return np.minimum(local.residual + stretch * local.smooth, prior), stretch


def _left_out_variances(
    conditioning: Conditioning, context: Context, rows: Indices, counts: list[int]
) -> Floats:
    """Return the rows' leave-one-out variances, once for each number of neighbours."""
    variances, X = np.empty((len(counts), len(rows))), take_rows(context.centres, rows)
    for span, each in conditioning.local(context, X, counts, rows):
        variances[:, span] = [_left_out(conditioning, local, rows[span])[0] for local in each]
    return variances


def _fewest_neighbours(conditioning: Conditioning, context: Context, probes: Indices) -> list[int]:
    """Return the number for close variances, and the number that is enough beside the noise."""
    counts, noises = list(_NEIGHBOURS), conditioning.noises
    if len(noises) <= counts[-1]:
        return [len(noises)] * 2
    # A new row may fall between the training rows, or on one of them.
    between = _left_out_variances(conditioning, context, probes, counts)
    batches = conditioning.local(context, take_rows(context.centres, probes), counts)
    upon = np.hstack([[local.variances for local in each] for _, each in batches])
    variances, own = np.hstack([between, upon]), np.tile(noises[probes], 2)
    limits = ((1 + _CLOSE) * variances[-1] + share * own for share in (0, _SHARE_OF_NOISE))
    return [counts[np.argmax((variances <= each).mean(axis=1) >= _NEARLY_ALL)] for each in limits]


class VecchiaProcess(NamedTuple):
    """The process on many rows. Its likelihood is Vecchia's approximation, whatever the solver."""

    data: Observations
    threads: int
    budget: float
    solver: str  # "ridge", "vecchia", or "auto" for the first if it converges
    progress: Progress = ignore_progress

    def likelihood(self, kernel: Kernel, noise: float) -> float:
        _, _, fit = self._condition(kernel, noise, kernel._gram(self.data.X, self.threads))
        return fit.evidence

    def evidence(self, kernel: Kernel, noise: float) -> tuple[float, Floats]:
        raise ValueError('The gradient of the likelihood needs solver="cholesky".')

    def solve(self, kernel: Kernel, noise: float) -> Solution:
        X, targets, *_ = self.data
        gram, rows = kernel._gram(X, self.threads), np.arange(len(targets))
        wanted, conditioning, fit = self._condition(kernel, noise, gram)
        against, noises = kernel._against(X, rows), conditioning.noises
        context = Context(kernel, noise, X, lambda: against, None, self.threads, self.budget)

        # A landmark is predicted better than a new row would be.
        probes = np.random.default_rng(0).permutation(rows)
        probes = probes[np.argsort(np.isin(probes, conditioning.landmarks), kind="stable")]
        probes = probes[:_PROBES]
        close, enough = _fewest_neighbours(conditioning, context, probes)
        if self.solver != "vecchia" and (
            exact := self._solve_ridge(gram, conditioning, context, probes, close)
        ):
            shift = np.abs(exact.coef).max(axis=1) * (noises - wanted)
            factor = float(np.einsum("ij,ij->", exact.coef, targets)) / targets.size
            return Solution(exact, rows, fit.evidence, float(np.median(shift)), fit.misfit, factor)
        posterior = VecchiaPosterior(conditioning, enough, targets, fit.beta)
        shift = np.zeros(1)
        if (noises > wanted).any():
            errors = posterior.mean(context, take_rows(X, probes)) - targets[probes]
            shift = np.abs(errors).max(axis=1) * (1 - wanted / noises)[probes]
        usual = float(np.median(shift))
        return Solution(posterior, rows, fit.evidence, usual, fit.misfit, fit.misfit)

    def _condition(
        self, kernel: Kernel, noise: float, gram: Gram
    ) -> tuple[Floats, Conditioning, Fit]:
        """Return the noise without jitter, and the result of `Conditioning.of`."""
        X, targets, weights, known = self.data
        require_conditioning(len(weights), 0, self.budget)
        diagonal, own = gram.diagonal(), (own_noise(kernel, X) + known) / weights
        progress = part_of(self.progress, 0, 1 if self.solver == "vecchia" else 0.15)

        def attempt(jitter: float) -> tuple[Floats, Conditioning, Fit]:
            jitter = max(jitter, resolvable_share(len(weights)))
            noises = RowNoise.of(noise / weights, own, diagonal, jitter)
            if not (noises.variances > 0).all():
                raise NotPositiveDefiniteError
            arguments = gram, diagonal, noises.variances, targets, self.budget, progress
            return noises.wanted, *Conditioning.of(*arguments)

        return with_least_jitter(len(weights), attempt)

    def _solve_ridge(
        self, gram: Gram, conditioning: Conditioning, context: Context, probes: Indices, count: int
    ) -> RidgePosterior | None:
        """Return the posterior with the exact mean, or None if Vecchia's should take its place."""
        targets, noises, probes = self.data.targets, conditioning.noises, probes[:_EXACT_PROBES]
        patience = _PATIENCE if self.solver == "auto" else np.inf
        settings = RidgeSettings("auto", 0, min(self.budget / 2, _RIDGE_BYTES), patience)
        system = RidgeSystem(gram, 1, settings, intercept=False, columns=targets.shape[1])

        # A residual r moves the mean at x by at most the deviation there times ‖D^−½·r‖.
        size = np.sqrt(np.einsum("ij,ij,i->j", targets, targets, 1 / noises).max())
        tol, outputs = _tolerance(_MEAN_ERROR / (size or 1)), targets.shape[1]
        coef = np.empty_like(targets)
        for first in range(0, outputs, system.group_size):
            some, ends = slice(first, first + system.group_size), [first, first + system.group_size]
            part = part_of(self.progress, *np.interp(ends, [0, outputs], [0.15, 0.8]))
            found = system.approximate(targets[:, some], 1 / noises[:, None], None, tol, part)
            if not found.is_accurate:
                if self.solver == "auto":
                    return None
                warn(_NOT_CONVERGED, ConvergenceWarning)
            coef[:, some] = found.coef

        if count == len(noises):
            return RidgePosterior(conditioning, count, coef, np.zeros(2))

        # Entry i of (K + D)⁻¹·eᵢ is 1 / (variance + noise). Its error is quadratic in the residual.
        plain = _left_out_variances(conditioning, context, probes, with_quarter(count))
        own, order = noises[probes], np.arange(len(probes))
        tol = _tolerance(np.median(np.sqrt(_PROBE_ERROR * own * plain[0]) / (own + plain[0])))
        units, part = np.zeros((len(noises), len(probes))), part_of(self.progress, 0.8, 1)
        units[probes, order] = 1
        found = system.approximate(units, 1 / noises[:, None], None, tol, part)
        remainder = units - found.sums - noises[:, None] * found.coef
        precisions = found.coef[probes, order] + np.einsum("ij,ij->j", found.coef, remainder)
        exact = 1 / np.maximum(precisions, _TINY) - own
        exponents = _exponents(exact, *plain, conditioning.diagonal[probes])
        return RidgePosterior(conditioning, count, coef, exponents)


def _tolerance(wanted: float) -> float:
    return float(np.clip(wanted, *_TOLERANCES))


def _exponents(exact: Floats, *variances: Floats) -> Floats:
    """Return the exponents with which `RidgePosterior` comes closest to the exact variances."""
    is_resolved = exact > 0
    A, b = _log_gains(*variances).T[is_resolved], _log_gains(exact, variances[0])[0, is_resolved]
    A, b = np.vstack([A, _PULL * np.eye(2)]), np.append(b, [0, 0])
    with serial_blas():
        return np.asarray(lsq_linear(A, b, (0, _MAX_EXPONENTS), "bvls").x)
