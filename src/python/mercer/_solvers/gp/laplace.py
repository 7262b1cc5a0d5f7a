"""Laplace's approximation of a Gaussian process that classifies, and its evidence.

Each function f has the prior N(0, K), and is the log odds of one class against the rest. Near its
mode f = K·c, the posterior is that of a regression in which row i has the noise Dᵢ = 1 / (wᵢ·dᵢ),
where w is the weight and d the loss's curvature. The logarithm of the evidence is about

    −½cᵀKc − Σ w·loss(f) − ½ log(det(K + D) / det D).

With R = (K + D)⁻¹, its gradient is that of Σ W ⊙ K for W = ½c·cᵀ − ½R + u·cᵀ. The last term is
there because D moves with the mode: u = R·s, where sᵢ is (pᵢ − ½) times row i's posterior variance.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, xlogy

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._solvers.gp.conditioning import Conditioning
from mercer._solvers.gp.evidence import LOG_TAU, ExactPosterior
from mercer._solvers.gp.factor import GrowingFactor
from mercer._solvers.gp.posterior import Posterior
from mercer._solvers.gp.vecchia import VecchiaPosterior
from mercer._solvers.linalg.cholesky import clear_upper, factorise
from mercer._solvers.newton.loop import NewtonSettings
from mercer._solvers.newton.losses import logistic
from mercer._solvers.newton.on_gram import GramProblem, GramSolution, solve_on_gram
from mercer._support.arrays import Floats, Rows
from mercer._support.progress import Progress, ignore_progress, part_of
from mercer.kernels import Kernel

# Newton's tolerances. The step that meets one is still taken, which about squares the error.
_LEARNING_TOL, _FINAL_TOL = 1e-6, 1e-11
_LEARNING_STEPS = 100

# A row's noise is at most this large, so that its square is finite. The row then has no effect.
_MOST_NOISE = 1e100
# A row has almost no effect once its noise is this multiple of k(x, x). float32 can still hold it.
_IDLE_NOISE = 1e12

_NEIGHBOURS = 128


class Mode(NamedTuple):
    """The likeliest function for one class."""

    solution: GramSolution
    noises: Floats  # D
    log_posterior: float  # −½cᵀKc − Σ w·loss
    slopes: Floats  # the slopes of `log_posterior` by f, which are nearly 0

    @property
    def coef(self) -> Floats:
        return self.solution.coef[:, 0]


class Spread(NamedTuple):
    """The regression with the noise D and targets of 0. It has the latent function's variances."""

    posterior: Posterior
    information: float  # ½ log(det(K + D) / det D)

    @classmethod
    def exact(cls, gram: Gram, noises: Floats) -> Self:
        L, information = _factorise(gram, noises)
        posterior = ExactPosterior(np.zeros((len(L), 1)), GrowingFactor.of(L), noises, 0)
        return cls(posterior, information)

    @classmethod
    def approximate(cls, gram: Gram, noises: Floats, budget: float) -> Self:
        """Return it from landmarks and neighbours, in `budget` bytes."""
        diagonal, zeros = gram.diagonal(), np.zeros((len(noises), 1))
        noises = np.minimum(noises, _IDLE_NOISE * (np.abs(diagonal).max() or 1))
        found, fit = Conditioning.of(gram, diagonal, noises, zeros, budget, ignore_progress)
        posterior = VecchiaPosterior(found, min(_NEIGHBOURS, len(noises)), zeros, fit.beta)
        return cls(posterior, -fit.evidence - float((LOG_TAU + np.log(noises)).sum()) / 2)


def _factorise(gram: Gram, noises: Floats) -> tuple[Floats, float]:
    """Return the Cholesky factor of K + D in a lower triangle, and `Spread.information`."""
    L = factorise(gram.to_array(lower_only=True), noises, gram.threads)
    return L, float(np.log(L.diagonal() / np.sqrt(noises)).sum())


class LaplaceProcess:
    """The functions of several classes, which share a kernel. Their log evidences add up.

    `members` has a column for each function, which is 1 in its class's rows and 0 in the others.
    The search for each mode starts from the last one. The noise of a `Process` has no part here.
    """

    def __init__(
        self, X: Rows, members: Floats, weights: Floats, threads: int, memory: float
    ) -> None:
        self._X, self._weights, self._threads, self._memory = X, weights, threads, memory
        self._members = members.T.astype(np.int64)
        self._last: list[GramSolution | None] = [None] * len(self._members)

    def modes(self, gram: Gram, max_iter: int, progress: Progress) -> list[Mode]:
        """Return each function's mode, to nearly full precision."""
        count = len(self._members)
        shares = (part_of(progress, each / count, (each + 1) / count) for each in range(count))
        return [
            self._mode(gram, function, _FINAL_TOL, max_iter, share)
            for function, share in enumerate(shares)
        ]

    def likelihood(self, kernel: Kernel, noise: float) -> float:
        gram = kernel._gram(self._X, self._threads)
        modes = (self._mode(gram, function) for function in range(len(self._members)))
        return sum(mode.log_posterior - _factorise(gram, mode.noises)[1] for mode in modes)

    def evidence(self, kernel: Kernel, noise: float) -> tuple[float, Floats]:
        gram = kernel._gram(self._X, self._threads)
        value, W = self._terms(gram, 0)
        for function in range(1, len(self._members)):
            more, matrix = self._terms(gram, function)
            value += more
            W += matrix
            del matrix
        np.fill_diagonal(W, W.diagonal() / 2)
        slopes = kernel._backward(self._X, None, W, self._threads, lower_only=True).theta
        return value, np.append(-slopes, 0)

    def _terms(self, gram: Gram, function: int) -> tuple[float, Floats]:
        """Return one function's log evidence, and the lower triangle of −(W + Wᵀ)."""
        mode, threads = self._mode(gram, function), self._threads
        factor, information = _factorise(gram, mode.noises)
        R, D = linalg.invert_cholesky(factor, threads), mode.noises
        s = D * (1 - D * R.diagonal()) * (expit(mode.solution.values[:, 0]) - 0.5)
        u = _times_symmetric(R, s, threads)
        # The determinant is sensitive to the mode's small error, which would mislead a line search.
        # This adds what one more Newton step would change.
        correction = float((gram.matmul(u[:, None])[:, 0] * mode.slopes).sum())
        left = np.column_stack([mode.coef, u + mode.coef / 2])
        linalg.add_product(R, left, left[:, ::-1].T, threads, scale=-1, lower=True)
        return mode.log_posterior - information + correction, R

    def _mode(
        self,
        gram: Gram,
        function: int,
        tol: float = _LEARNING_TOL,
        max_iter: int = _LEARNING_STEPS,
        progress: Progress = ignore_progress,
    ) -> Mode:
        members, weights = self._members[function], self._weights
        problem = GramProblem(gram, logistic, members, weights, 1)
        settings = NewtonSettings(alpha=0.5, intercept=False, tol=tol, max_iter=max_iter)
        found = solve_on_gram(problem, settings, self._memory, progress, self._last[function])
        self._last[function] = found
        loss, slope, curvature = logistic(found.values, members)
        noises = 1 / np.maximum(weights * curvature[:, 0], 1 / _MOST_NOISE)
        penalty = float((found.coef * found.values).sum()) / 2
        slopes = -weights * slope[:, 0] - found.coef[:, 0]
        return Mode(found, noises, -penalty - float((weights * loss).sum()), slopes)


def constant_likelihood(members: Floats, weights: Floats) -> float:
    """Return the log likelihood of the functions that predict only their classes' shares."""
    counts = np.einsum("i,kij->kj", weights, [members, 1 - members])
    return float(xlogy(counts, counts / weights.sum()).sum())


def _times_symmetric(A: Floats, vector: Floats, threads: int) -> Floats:
    """Return A·vector, from the lower triangle of a symmetric A. It clears the upper one."""
    lower = clear_upper(A)
    both = linalg.matmul(lower, vector, threads) + linalg.matmul(lower.T, vector, threads)
    return np.asarray(both - lower.diagonal() * vector)
