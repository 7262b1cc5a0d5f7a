"""A support vector classifier on a feature map."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mercer._estimators.fields import Fields, Figures
from mercer._estimators.low_rank.classifier import LowRankClassifier
from mercer._solvers.newton.examples import Examples
from mercer._solvers.newton.hinge import one_against_rest
from mercer._solvers.newton.loop import NewtonSettings
from mercer._solvers.regression.outliers import LinearModel
from mercer._support.progress import Progress


@dataclass(eq=False, repr=False)
class LowRankSVC(LowRankClassifier):
    """A support vector classifier on a feature map ψ.

    For each class against the rest, it minimises ½‖θ‖² + C · Σ wᵢ max(0, 1 − yᵢ(ψ(xᵢ)·θ + b))². It
    reads the rows a block at a time, in a few passes for each class.

    Parameters
    ----------
    features : transformer, default=None
        The feature map ψ. A clone of it is fitted, unless it is a `FrozenEstimator`. `None` means
        up to 1,000 uniform landmarks of an RBF kernel with gamma="scale".
    C : float, default=1.0
        The cost of a margin violation. A row's own cost is C × its weight × its class's weight.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.
    fit_intercept : bool, default=True
        Whether there is a constant term b. It is not penalised.
    tol : float, default=1e-8
        The fit stops when a step would lower the objective by less than this share.
    max_iter : int, default=200
        The most Newton steps for each class.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    features_ : transformer
        The fitted map.
    coef_ : ndarray of shape (n_functions, n_outputs)
        The weights θ. There is one function for two classes, and otherwise one for each class.
    intercept_ : ndarray of shape (n_functions,)
        The constant term b of each function.
    objective_ : ndarray of shape (n_functions,)
        The final objective of each function.
    n_iter_ : int
        The most steps that any function took.
    """

    _saved: ClassVar[Fields] = {**LowRankClassifier._saved, "objective_": Figures("targets")}

    def _solve(self, examples: Examples, settings: NewtonSettings, progress: Progress) -> None:
        threads = self._threads()
        found = one_against_rest(
            examples, self._basis.penalty(threads), settings, threads, progress
        )
        solutions, objectives = zip(*found, strict=True)
        self._linear = LinearModel.joined(*(each.model for each in solutions))
        self.objective_ = self.C * np.array(objectives)
        self._record([each.outcome for each in solutions])
