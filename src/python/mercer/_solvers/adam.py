"""The steps of Adam (Kingma and Ba, 2015), for one array of parameters."""

import math

import numpy as np

from mercer._support.arrays import Floats


class Adam:
    """Running means of the slopes and of their squares. `least_slope` damps smaller slopes."""

    def __init__(self, momentum: float, squares_momentum: float, least_slope: float) -> None:
        self._momentum, self._squares_momentum = momentum, squares_momentum
        self._least_slope, self._count = least_slope, 0
        self._mean: Floats = np.zeros(())
        self._square: Floats = np.zeros(())

    def step(self, slopes: Floats, squares: Floats | float, size: float, schedule: float) -> Floats:
        """Return what to subtract, which is about `size` · `schedule` for a steady slope.

        Entries that should share one step size pass the mean of their `squares`.
        """
        self._count += 1
        self._mean = self._mean + (1 - self._momentum) * (slopes - self._mean)
        self._square = self._square + (1 - self._squares_momentum) * (squares - self._square)
        rate = schedule * math.sqrt(1 - self._squares_momentum**self._count)
        rate /= 1 - self._momentum**self._count
        return size * rate * self._mean / (np.sqrt(self._square) + self._least_slope)
