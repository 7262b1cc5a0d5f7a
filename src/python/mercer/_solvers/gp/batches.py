"""Learning a kernel on batches of nearby rows, at a cost that does not grow with the table.

Any rows of a Gaussian process are one too, so the likelihoods of several batches can be added up.
Random rows lie far apart and would choose too smooth a kernel. There are two rounds:

1. A batch is the neighbourhood of one row within a sample. The samples range from all rows to a
   few, so the batches show every scale. The starts compete here.
2. The table is divided into compact blocks, and some are drawn. If the kernel's form is not quite
   right, this finds the parameters that suit the table's own density. Neighbourhoods would not do,
   because they seldom hold the outlying rows, which are the hardest to predict.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from mercer._solvers.gp.learning import CHANCE_GAIN, Learner, Learnt, Optimizer, Starts
from mercer._solvers.gp.posterior import Likelihood
from mercer._solvers.linalg.neighbourhoods import compact_blocks, nearest_rows
from mercer._support.arrays import Floats, Indices, Rows
from mercer._support.progress import Progress, part_of
from mercer.kernels import Kernel
from mercer.kernels._parameters import Bounds

# Up to this many rows, learning on all of them costs no more than learning on batches.
FEW_ROWS = 3000

_SCALES, _SCALE_ROWS = 6, 750
_DENSE_ROWS, _MAX_BLOCK_ROWS = 32_000, 1500
_TRIAL_BLOCKS = 4

# The first round keeps this weight in the second. That holds the parameters which dense blocks
# cannot see, such as those of a trend.
_FIRST_ROUND_WEIGHT = 0.05

# A class's own batch stands for its function in several of the others.
_FURTHER_WEIGHT = 3

# Other batches would change the likelihood by far more than this.
_NEGLIGIBLE_GAIN = 2.0


class _Sum(NamedTuple):
    terms: list[tuple[float, Likelihood]]

    def likelihood(self, kernel: Kernel, noise: float) -> float:
        return sum(weight * term.likelihood(kernel, noise) for weight, term in self.terms)

    def evidence(self, kernel: Kernel, noise: float) -> tuple[float, Floats]:
        values, slopes = zip(*(term.evidence(kernel, noise) for _, term in self.terms), strict=True)
        weights = np.array([weight for weight, _ in self.terms])
        return float((weights * values).sum()), (weights[:, None] * slopes).sum(axis=0)


def class_batches(labels: Indices, commonest: int) -> dict[int, Indices]:
    """Return a batch for each class that is not among this many commonest ones.

    The other batches seldom hold its function, so the kernel would ignore the features that
    only it needs. Up to a third of its batch are its members, and the rest are random other rows.
    """
    classes = np.argsort(-np.bincount(labels), kind="stable")[commonest:].tolist()
    random, batches = np.random.default_rng(0), {}
    for label in classes:
        # Many classes share the time of a few whole batches.
        size = round(_SCALE_ROWS * min(max(commonest / len(classes), 0.01), 1) ** 0.5)
        members = random.permutation(np.flatnonzero(labels == label))[: size // 3]
        others = random.permutation(np.flatnonzero(labels != label))[: size - len(members)]
        batches[label] = np.sort(np.concatenate([members, others]))
    return batches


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
    # More batches for the first round, each with its `Starts.pure_noise`.
    further: Sequence[tuple[Likelihood, float]] = ()

    def best(
        self, plan: Starts, restarts: int, random: np.random.RandomState, progress: Progress
    ) -> Learnt:
        draws = np.random.default_rng(0)
        batches = self._neighbourhoods(draws)
        scales = _Sum([(1, self.process_of(rows)) for rows in batches])
        pure_noise = sum(map(self.pure_noise_of, batches))
        for process, its_noise in self.further:
            scales.terms.append((_FURTHER_WEIGHT, process))
            pure_noise += _FURTHER_WEIGHT * its_noise
        plan = plan._replace(pure_noise=pure_noise)
        learner = Learner(scales, self.noise_bounds, self.optimizer, _NEGLIGIBLE_GAIN)
        if not self.has_second_round:
            return learner.best(plan, restarts, random, progress)
        first = learner.best(plan, restarts, random, part_of(progress, 0, 0.4))

        blocks = self._blocks(first.kernel, draws)
        dense: list[tuple[float, Likelihood]] = [(1, self.process_of(rows)) for rows in blocks]
        # What only dense rows show was noise to the first round, so the other starts compete again.
        trial = learner._replace(process=_Sum(dense[:_TRIAL_BLOCKS]))
        other = trial.likeliest([*chain(*plan.groups), *plan.fallbacks], plan.noises[0])
        gain = trial.scored(other).likelihood - trial.scored(first).likelihood
        learner = learner._replace(process=_Sum([(_FIRST_ROUND_WEIGHT, scales), *dense]))
        second = learner.learn(other if gain > CHANCE_GAIN else first, part_of(progress, 0.4, 1))
        # Dense blocks may say little, and a small gain on them then costs much at other scales.
        needed = learner.scored(first).likelihood + CHANCE_GAIN + len(first.kernel._theta())
        return second if second.likelihood > needed else first

    def _neighbourhoods(self, random: np.random.Generator) -> list[Indices]:
        gram = self.metric._gram(self.X, self.threads)
        diagonal, batches = gram.diagonal(), []
        size = min(_SCALE_ROWS, len(diagonal))
        for count in np.geomspace(len(diagonal), size, _SCALES):
            sample = random.permutation(len(diagonal))[: round(count)]
            [places] = nearest_rows(gram.subset(sample, sample[:1]), diagonal[sample], size)
            batches.append(np.sort(sample[places]))
        return batches

    def _blocks(self, kernel: Kernel, random: np.random.Generator) -> list[Indices]:
        gram = kernel._gram(self.X, self.threads)
        blocks = compact_blocks(gram, gram.diagonal(), _MAX_BLOCK_ROWS)
        blocks = [np.sort(blocks[place]) for place in random.permutation(len(blocks))]
        return blocks[: np.searchsorted(np.cumsum([*map(len, blocks)]), _DENSE_ROWS) + 1]
