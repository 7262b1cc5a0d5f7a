"""The matrix of a narrow kernel, whose products skip the terms that are provably negligible."""

import math
from typing import Self

from mercer._engine.gram import Gram
from mercer._engine.native import core


class NearGram(Gram):
    """A Gram whose points are in spatial order, with a bounding box around each block of them.

    Its rows and columns keep their numbers. Its entries may differ from those of the plain Gram by
    rounding, because its distances come from direct differences.
    """

    __slots__ = ("nbytes",)

    nbytes: float  # about how much memory it holds beside the plain Gram

    @classmethod
    def of(cls, gram: Gram, negligible: float, memory: float = math.inf) -> Self | None:
        """Return the same matrix, or `None` if skipping would not save time or not fit.

        `negligible` is about the share of the kernel's largest value that a product can ignore. It
        only serves to estimate the saving.
        """
        if (found := core.near_gram(gram.native, negligible, memory, gram.threads)) is None:
            return None
        near = cls(found[0], gram.threads)
        near.nbytes = found[1]
        return near

    @property
    def largest(self) -> float:
        """An upper bound on the size of every entry."""
        return core.kernel_bound(self.native)

    def within(self, error: float) -> Gram:
        """Return the matrix with products that may leave out up to `error` in each sum."""
        return Gram(core.with_error(self.native, error), self.threads)
