"""The parameters that the support vector machines share with the searches over them."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.dual import DualSolution, SolverSettings
from mercer._engine.threads import thread_count
from mercer._estimators.base import KernelEstimator, KernelLike, RandomStateLike
from mercer._estimators.classes import ClassWeight
from mercer._estimators.svm.training_set import TrainingSet
from mercer._support.arrays import Floats, Rows
from mercer._support.parameters import (
    Message,
    check_choice,
    check_flag,
    check_integer,
    check_positive,
)
from mercer._support.warnings import warn
from mercer.kernels._named import rows_are_features

PRECISIONS = ("auto", "float32", "float64")

_MAX_STEPS = int(np.iinfo(np.int32).max)  # n_iter_ is int32, as in scikit-learn

_SCALE = {"features": "scale the {}"}
_CAUSES_AND_REMEDIES = {
    "step_limit": ("it ran out of steps", _SCALE | {"C": "lower {}", "max_iter": "raise {}"}),
    "time_limit": ("it ran out of time", {"max_time": "raise {}"}),
    "rounding": ("rounding errors hide any further progress", _SCALE | {"tol": "raise {}"}),
}


@dataclass(kw_only=True, eq=False, repr=False)
class SolverOptions(KernelEstimator):
    """The parameters of the kernel and the solver. `SVC` documents them."""

    kernel: KernelLike = "rbf"
    degree: int = 3
    coef0: float = 0.0
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 200
    max_iter: int = -1
    max_time: float | None = None
    precision: str = "auto"
    verbose: bool | int = False
    n_jobs: int | None = None

    def _merged(self, X: Rows, weights: Floats, **y: Any) -> TrainingSet:
        # Looking for equal rows would read all of a precomputed matrix, which a fit seldom does.
        merges = rows_are_features(self.kernel)
        return TrainingSet(X, weights, thread_count(self.n_jobs), merges=merges, **y)

    def _settings(self, row_count: int) -> SolverSettings:
        """Check the solver's parameters, and start the clock."""
        check_positive("tol", self.tol)
        max_steps = check_integer("max_iter", self.max_iter, at_least=-1)
        if max_steps == -1:  # far beyond what a sound problem needs, but not for ever
            max_steps = max(10_000_000, 20_000 * row_count)
        seconds = math.inf if self.max_time is None else check_positive("max_time", self.max_time)
        return SolverSettings(
            max_steps=min(max_steps, _MAX_STEPS),
            cache_bytes=int(min(check_positive("cache_size", self.cache_size) * 1e6, 2**62)),
            deadline=time.monotonic() + seconds,
            precision=check_choice("precision", self.precision, PRECISIONS),
            shrinking=check_flag("shrinking", self.shrinking),
        )

    def _warn_if_stopped(self, solutions: Sequence[DualSolution], subject: str) -> None:
        stopped = [solution for solution in solutions if solution.stop != "converged"]
        if stopped:
            worst = max(stopped, key=lambda solution: solution.gap)
            cause, remedies = _CAUSES_AND_REMEDIES[worst.stop]
            if hasattr(self, "nu"):
                remedies = {name: each for name, each in remedies.items() if name != "C"}
            problem = (
                f"{subject} stopped at step {worst.steps:,} with a KKT gap of {worst.gap:.3g}, "
                f"short of tol={self.tol:g}: {cause}."
            )
            warn(Message(problem, **remedies), ConvergenceWarning)


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierOptions:
    """The parameters that only classifiers have. `SVC` documents them."""

    class_weight: ClassWeight = None
    probability: bool = False
    decision_function_shape: str = "ovr"
    break_ties: bool = True
    random_state: RandomStateLike = None

    def _wants_probabilities(self) -> bool:
        # "deprecated" is scikit-learn's default, which arrives here with its `get_params`.
        return str(self.probability) != "deprecated" and check_flag("probability", self.probability)

    def _has_probabilities(self) -> bool:
        if str(self.probability) != "True":
            raise AttributeError("predict_proba is not available when probability=False.")
        return True
