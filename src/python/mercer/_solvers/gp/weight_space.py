"""A Gaussian process with a polynomial kernel, solved as Bayesian linear regression on monomials.

Such a kernel is Σ c[m]·φ[m](x)·φ[m](z) over monomials φ. Its matrix squares the columns' scales and
offsets, and so loses the digits that a QR factorisation of φ(X) keeps. That factorisation does not
depend on c, so the rows are read once. A monomial is a tuple of column numbers, counted from 1.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from mercer._engine import linalg
from mercer._engine.program import Leaf
from mercer._engine.transforms import Selection, only_selects
from mercer._solvers.gp.evidence import LOG_TAU
from mercer._solvers.gp.posterior import Context, Observations, Posterior, Solution, small_batches
from mercer._support.arrays import Floats, Indices, Rows, as_dense
from mercer.kernels import Kernel

Monomial: TypeAlias = tuple[int, ...]
Terms: TypeAlias = dict[Monomial, float]

_MAX_DEGREE = 16
_LEAST_REST = 1e-6

# Each log c is a smooth function of log(theta) that does not depend on the rows. So central
# differences with this step give its slopes to about ten digits.
_LOG_STEP = 1e-5


class _TooManyTermsError(Exception):
    pass


def is_polynomial(kernel: Kernel) -> bool:
    """Return whether the kernel is made of dot products by sums, products and whole powers."""

    def is_allowed(step: Leaf | str | float) -> bool:
        if isinstance(step, Leaf):
            transforms, scales, unit_rows, _ = step.space
            is_plain = only_selects(transforms) and not (scales or unit_rows)
            is_dot = step.profile == "power" and step.metric in ("dot", "none")
            return is_plain and is_dot and is_allowed(step.degree)
        return step in ("+", "*", *range(_MAX_DEGREE + 1))

    steps = kernel._steps()
    return steps is not None and all(map(is_allowed, steps))


def monomials_of(kernel: Kernel, width: int, limit: int) -> list[Monomial] | None:
    """Return the kernel's monomials, or None if there are over `limit` or a c is not positive."""
    try:
        terms = _expanded(kernel, width, limit)
    except _TooManyTermsError:
        return None
    return list(terms) if terms and all(0 < c < math.inf for c in terms.values()) else None


def _expanded(kernel: Kernel, width: int, limit: float = math.inf) -> Terms:
    """Return the c of each monomial."""

    def checked(terms: Terms) -> Terms:
        if len(terms) > limit:
            raise _TooManyTermsError
        return terms

    def times(first: Terms, second: Terms) -> Terms:
        terms: Terms = defaultdict(float)
        for (a, c), (b, d) in product(first.items(), second.items()):
            terms[tuple(sorted(a + b))] += c * d
            checked(terms)
        return terms

    def power(base: Terms, exponent: float) -> Terms:
        terms: Terms = {(): 1.0}
        for _ in range(int(exponent)):
            terms = times(terms, base)
        return terms

    def affine(leaf: Leaf) -> Terms:
        chosen = [each for each in leaf.space.transforms if isinstance(each, Selection)]
        columns = chosen[0].columns.tolist() if chosen else range(width)
        terms: Terms = defaultdict(float, {(): float(leaf.coef0)} if leaf.coef0 else {})
        leaf.space.require_width(width)
        for column in columns if leaf.metric == "dot" and leaf.gamma else ():
            terms[(column % width + 1,)] += leaf.gamma
            checked(terms)
        return terms

    stack: list[Terms] = []
    for step in kernel._steps() or ():
        if isinstance(step, Leaf):
            stack.append(power(affine(step), step.degree))
        elif not isinstance(step, str):
            stack.append(power(stack.pop(), step))
        elif step == "*":
            stack.append(times(stack.pop(), stack.pop()))
        else:
            a, b = stack.pop(), stack.pop()
            stack.append(checked({m: a.get(m, 0) + b.get(m, 0) for m in a | b}))
    return stack[0]


def monomial_values(X: Rows, monomials: Indices) -> Floats:
    """Return φ(X). Each row of `monomials` holds column numbers, padded with zeros."""
    used, places = np.unique(np.append(monomials, [0]), return_inverse=True)
    columns = np.column_stack([np.ones(X.shape[0]), as_dense(X[:, used[1:] - 1])])
    values = np.ones((X.shape[0], len(monomials)))
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        for factors in places[:-1].reshape(monomials.shape).T:
            values *= columns[:, factors]
    if not max(values.max(), -values.min()) < 1e150:
        raise ValueError("The kernel overflows on this data. Scale the features.")
    return values


class _Weights(NamedTuple):
    """The posterior of the monomials' weights, in units in which their prior variance is 1."""

    factor: Floats  # L, where L·Lᵀ is the precision
    inverse: Floats  # L⁻ᵀ
    mean: Floats
    misfit: float
    likelihood: float


class MonomialProcess:
    """The process in monomials. With Q·R = √weights·φ(X), it keeps R, Qᵀy and ‖y − Q·Qᵀy‖²."""

    def __init__(
        self,
        X: Rows,
        targets: Floats,
        monomials: list[Monomial],
        threads: int,
        weights: Floats,
        budget: float,
    ) -> None:
        degree = max(1, *map(len, monomials))
        table = np.array([each + (0,) * (degree - len(each)) for each in monomials])
        # Householder's method keeps the digits of small rows beside an outlier, if the large rows
        # and columns come first.
        sizes = np.abs(monomial_values(X[:: len(weights) // 200 + 1], table))
        units = np.where((median := np.median(sizes, axis=0)) > 0, median, sizes.max(axis=0))
        units[units == 0] = 1
        outputs, largest = len(table) + targets.shape[1], np.zeros(len(table))
        for _, batch in small_batches(X, outputs, budget):
            largest = np.maximum(largest, np.abs(monomial_values(batch, table)).max(axis=0))
        order = np.argsort(-largest / units, kind="stable")
        self._monomials, self._table = [monomials[place] for place in order], table[order]

        R, Z, self._rest = np.empty((0, len(table))), np.empty((0, targets.shape[1])), 0.0
        for span, batch in small_batches(X, outputs, budget):
            roots = np.sqrt(weights[span, None])
            A = np.vstack([R, roots * monomial_values(batch, self._table)])
            leading = np.argsort(-(np.abs(A) / units[order]).max(axis=1), kind="stable")
            A, B = A[leading], np.vstack([Z, roots * targets[span]])[leading]
            _, R, Z, rest = _least_squares(A, B, threads)
            self._rest += rest
        self._R, self._Z, self._threads, self.size = R, Z, threads, len(table)
        self._count, self._width = X.shape
        self._log_weights = np.log(weights).sum()

    def likelihood(self, kernel: Kernel, noise: float) -> float:
        return self._solve(self._variances(kernel), noise).likelihood

    def evidence(self, kernel: Kernel, noise: float) -> tuple[float, Floats]:
        variances, outputs = self._variances(kernel), self._Z.shape[1]
        _, inverse, mean, misfit, value = self._solve(variances, noise)
        # These are the slopes by each log c. Scaling all c and the noise alike scales the whole
        # covariance, which gives the slope by the noise.
        by_term = (np.square(mean).sum(axis=1) + outputs * (np.square(inverse).sum(axis=1) - 1)) / 2
        slopes, theta = [], kernel._theta()
        for step in _LOG_STEP * np.eye(len(theta)):
            up, down = (
                self._variances(kernel._with_theta(theta * np.exp(s))) for s in (step, -step)
            )
            ratios = np.divide(up, down, out=np.ones(len(up)), where=down > 0)
            shares = np.log(ratios) / (2 * _LOG_STEP)
            slopes.append((by_term * shares).sum())
        overall = (misfit - outputs * self._count) / 2
        return value, np.array([*slopes, overall - by_term.sum()])

    def solve(self, kernel: Kernel, noise: float) -> Solution:
        variances = np.maximum(self._variances(kernel), np.finfo(np.float64).tiny)
        factor, _, mean, _, value = self._solve(variances, noise)
        roots = np.sqrt(variances)[:, None]
        posterior = MonomialPosterior(self._table, mean * roots, factor / roots)
        return Solution(posterior, np.empty(0, np.int64), value)

    def _variances(self, kernel: Kernel) -> Floats:
        terms = _expanded(kernel, self._width)
        return np.array([terms.get(each, 0.0) for each in self._monomials])

    def _solve(self, variances: Floats, noise: float) -> _Weights:
        size, outputs = len(variances), self._Z.shape[1]
        A = np.vstack([self._R * np.sqrt(variances / noise), np.eye(size)])
        B = np.vstack([self._Z / math.sqrt(noise), np.zeros((size, outputs))])
        Q, R, mean, rest = _least_squares(A, B, self._threads)
        linalg.solve_lower(R.T, mean, self._threads, transposed=True)
        misfit = rest + self._rest / noise
        spread = self._count * (LOG_TAU + math.log(noise)) - self._log_weights
        spread += 2 * np.log(np.abs(R.diagonal())).sum()
        return _Weights(R.T, Q[-size:], mean, misfit, -float(misfit + outputs * spread) / 2)


@dataclass(eq=False)
class MonomialPosterior(Posterior):
    """A posterior whose mean is φ(x)·weights. With V = factor⁻¹·φ(X)ᵀ, its covariance is VᵀV."""

    solver = "monomials"
    monomials: Indices
    weights: Floats
    factor: Floats
    coef = None

    @property
    def workspace(self) -> int:
        return len(self.weights)

    def mean(self, context: Context, X: Rows) -> Floats:
        mean = np.empty((X.shape[0], self.weights.shape[1]))
        for span, batch in small_batches(X, sum(self.weights.shape), context.budget):
            values = monomial_values(batch, self.monomials)
            mean[span] = linalg.matmul(values, self.weights, context.threads)
        return mean

    def variances(self, context: Context, X: Rows, prior: Floats) -> Floats:
        variances = np.zeros(len(prior))
        for span, squares in self._squares(context, X):
            variances[span] += squares
        return variances

    def covariance(self, context: Context, X: Rows) -> Floats:
        return self._add_products(context, X, np.zeros((X.shape[0], X.shape[0])), 1)

    def leave_one_out(self, context: Context, data: Observations) -> tuple[Floats, Floats, Floats]:
        noises = (context.noise + data.known) / data.weights
        variances = self.variances(context, data.X, noises)
        rest = 1 - variances / noises  # one less each row's leverage
        is_lost = rest < _LEAST_REST
        rest[is_lost] = 1
        means = data.targets - (data.targets - self.mean(context, data.X)) / rest[:, None]
        variances /= rest
        # A row that alone decides a weight leaves no digits in `rest`, so the others are solved.
        # The leverages add up to at most the number of monomials, so there are few such rows.
        for row in np.flatnonzero(is_lost):
            weights, X = data.weights.copy(), data.X[[row]]
            weights[row] *= np.finfo(np.float64).tiny ** 0.5
            process = self.process(data._replace(weights=weights), context.threads, context.budget)
            without = process.solve(context.kernel, context.noise).posterior
            means[row] = without.mean(context, X)[0]
            variances[row] = without.variances(context, X, noises[:1])[0]
        return means, variances, noises

    def process(self, data: Observations, threads: int, budget: float) -> MonomialProcess:
        if np.any(data.known):
            raise ValueError(
                "This model was fitted without an alpha for each row. Give the new rows' noise by "
                "sample_weight, or call fit on all the rows."
            )
        monomials = [tuple(filter(None, row)) for row in self.monomials.tolist()]
        return MonomialProcess(data.X, data.targets, monomials, threads, data.weights, budget)

    def _whitened(self, context: Context, X: Rows) -> Floats:
        V = monomial_values(X, self.monomials).T
        return linalg.solve_lower(self.factor, V, context.threads)


def _least_squares(A: Floats, B: Floats, threads: int) -> tuple[Floats, Floats, Floats, float]:
    """Return Q and R of A, QᵀB, and the sum of the squares that are left of B, which it changes."""
    Q, R = linalg.qr(A)
    projected = linalg.matmul(Q.T, B, threads)
    linalg.add_product(B, Q, projected, threads, scale=-1)
    return Q, R, projected, float(np.einsum("ij,ij->", B, B))
