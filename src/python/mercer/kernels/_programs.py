"""A kernel that is given by its program alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mercer._engine.compiled import Program
from mercer._engine.gram import LeafSlopes
from mercer._engine.program import Steps
from mercer._support.arrays import Floats, Rows
from mercer.kernels._base import Kernel


@dataclass(frozen=True, eq=False)
class ProgramKernel(Kernel):
    """A kernel for internal use that is given by its program, such as a plain distance.

    Its centred dot products are taken around `origin`, if that row is given.
    """

    steps: Steps
    origin: Rows | None = None

    def _steps(self) -> Steps:
        return self.steps

    def _compile(self) -> Program:
        return Program(self.steps, self.origin)

    def _chain(self, leaves: Iterator[LeafSlopes]) -> Floats:
        return np.empty(0)  # It has no parameters.
