"""Split the rows of a training file into folds, and encode each fold by its training rows."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from sklearn import model_selection

from mercer._support.arrays import Indices, Rows, join_rows, take_rows
from mercer._support.warnings import warn
from mercer._support.wording import counted, listed

Splits: TypeAlias = list[tuple[Indices, Indices]]


@dataclass
class EncodedFolds:
    """Yields each fold's matrix and targets, with its count of training rows, which come first.

    Each pass encodes the folds anew. That costs little beside their fits, and saves memory.
    """

    encoder: Any  # It is fitted on all rows. A fold takes only the columns' kinds from it.
    X: Any
    y: Any
    splits: Splits

    def __len__(self) -> int:
        return len(self.splits)

    def __iter__(self) -> Iterator[tuple[Rows, Any, int]]:
        for train, test in self.splits:
            encoder = self.encoder._for_fold()
            with warnings.catch_warnings(action="ignore"):  # Unseen categories are usual here.
                trained = encoder.fit_transform(take_rows(self.X, train), self.y[train])
                tested = encoder.transform(take_rows(self.X, test))
            yield join_rows(trained, tested), self.y[np.concatenate([train, test])], len(train)


def make_splits(count: int, seed: int, y: Any, groups: Indices | None, labels: list[str]) -> Splits:
    most, unit = len(y), "rows"
    if labels:
        most, unit = np.bincount(y).max(), "rows in the largest class"
    if groups is not None and groups.max() < most:
        most, unit = groups.max() + 1, "groups"
    if most < 2:
        raise ValueError(f"Cross-validation needs at least two {unit}.")
    if most < count:
        warn(f"There are only {most} {unit}, and so only {most} folds.")
        count = int(most)
    if labels and len(rare := np.flatnonzero(np.bincount(y) < count)):
        warn(
            f"Not every fold can test the class {listed([labels[at] for at in rare])}, which has "
            f"fewer than {count} rows."
        )
    kind = f"{'Stratified' if labels else ''}{'' if groups is None else 'Group'}KFold"
    splitter = getattr(model_selection, kind)(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # We warn of it too.
        folds = [(train, test) for train, test in splitter.split(y, y, groups) if len(test)]
    usable = [fold for fold in folds if not labels or np.ptp(y[fold[0]]) > 0]
    if not usable:
        raise ValueError("Each fold would train on one class alone. Choose another --group.")
    if left := len(folds) - len(usable):
        problem = f"Leaving out {counted(left, 'fold')} that would train on one class alone."
        warn(problem)
    return usable
