"""What an entrant of bench.process_race hands over each time that it is ready to predict."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Checkpoint:
    setting: str
    seconds: float  # all the work before the model can predict a mean
    predict: Callable[[Any], tuple[Any, Any]]  # the means, and the deviations with the noise
