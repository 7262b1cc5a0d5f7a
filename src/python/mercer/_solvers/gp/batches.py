"""Learning a kernel on batches of nearby rows, at a cost that does not grow with the table.

Any rows of a Gaussian process are one too, so the likelihoods of several batches can be added up.
Random rows lie far apart and would choose too smooth a kernel. So a batch is the neighbourhood of
one row, within the whole table or within a sample of it. There are two rounds:

1. The samples range from all rows to a few, so the batches show every scale. The starts compete.
2. The batches are as dense as the table, and half of each is predicted from its other half. If the
   kernel's form is not quite right, this finds the parameters that predict best at that density.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer._solvers.gp.learning import CHANCE_GAIN, Learner, Learnt, Optimizer, Starts
from mercer._solvers.gp.posterior import Likelihood
from mercer._solvers.linalg.neighbourhoods import nearest_rows
from mercer._support.arrays import Floats, Indices, Rows
from mercer._support.progress import Progress, part_of
from mercer.kernels import Kernel
from mercer.kernels._parameters import Bounds

# Up to this many rows, learning on all of them costs no more than learning on batches.
FEW_ROWS = 3000

_SCALES, _SCALE_ROWS = 6, 750
_DENSE_BATCHES, _DENSE_ROWS = 16, 1000

# The first round keeps this weight in the second. That holds the parameters which dense batches
# cannot see, such as those of a trend.
_FIRST_ROUND_WEIGHT = 0.03


class _Sum(NamedTuple):
    terms: list[tuple[float, Likelihood]]

    def likelihood(self, kernel: Kernel, noise: float) -> float:
        return sum(weight * term.likelihood(kernel, noise) for weight, term in self.terms)

    def evidence(self, kernel: Kernel, noise: float) -> tuple[float, Floats]:
        values, slopes = zip(*(term.evidence(kernel, noise) for _, term in self.terms), strict=True)
        weights = np.array([weight for weight, _ in self.terms])
        return float((weights * values).sum()), (weights[:, None] * slopes).sum(axis=0)


class BatchLearner(NamedTuple):
    """A `Learner` for many rows. Its batches are the same in every run."""

    X: Rows
    process_of: Callable[[Indices], Likelihood]
    pure_noise_of: Callable[[Indices], float]  # `Starts.pure_noise` for some rows
    metric: Kernel  # it says which rows are near, until a kernel has been learnt
    threads: int
    noise_bounds: Bounds
    optimizer: Optimizer | None = None
    has_second_round: bool = True

    def best(
        self, plan: Starts, restarts: int, random: np.random.RandomState, progress: Progress
    ) -> Learnt:
        count, draws = self.X.shape[0], np.random.default_rng(0)
        samples = np.geomspace(count, min(_SCALE_ROWS, count), _SCALES).round().astype(int)
        batches = self._batches(self.metric, samples.tolist(), _SCALE_ROWS, draws)
        scales = _Sum([(1, self.process_of(np.sort(rows))) for rows in batches])
        plan = plan._replace(pure_noise=sum(map(self.pure_noise_of, batches)))
        learner = Learner(scales, self.noise_bounds, self.optimizer)
        if not self.has_second_round:
            return learner.best(plan, restarts, random, progress)
        first = learner.best(plan, restarts, random, part_of(progress, 0, 0.4))

        samples = np.full(min(_DENSE_BATCHES, 2 * count // _DENSE_ROWS + 1), count)
        terms: list[tuple[float, Likelihood]] = [(_FIRST_ROUND_WEIGHT, scales)]
        for rows in self._batches(first.kernel, samples.tolist(), _DENSE_ROWS, draws):
            half = rows[: (len(rows) + 1) // 2]
            terms += [(1, self.process_of(np.sort(rows))), (-1, self.process_of(np.sort(half)))]
        learner = learner._replace(process=_Sum(terms))
        second = learner.learn(first, part_of(progress, 0.4, 1))
        # Dense batches may say little, and a small gain on them then costs much at other scales.
        needed = learner.scored(first).likelihood + CHANCE_GAIN + len(first.kernel._theta())
        return second if second.likelihood > needed else first

    def _batches(
        self, kernel: Kernel, samples: list[int], size: int, random: np.random.Generator
    ) -> list[Indices]:
        """Return a neighbourhood, in random order, within a sample of each of these sizes."""
        gram = kernel._gram(self.X, self.threads)
        diagonal, batches = gram.diagonal(), []
        for count in samples:
            sample = random.permutation(len(diagonal))[:count]
            candidates = gram.subset(sample, sample[:1])
            [places] = nearest_rows(candidates, diagonal[sample], min(size, count))
            batches.append(sample[np.sort(places)])
        return batches
