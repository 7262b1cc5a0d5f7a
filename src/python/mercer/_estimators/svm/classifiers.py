"""Support vector classification."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mercer._engine.dual import DualProblem, DualSolution, SolverSettings, Stage
from mercer._estimators.svm.one_vs_one import OneVsOne
from mercer._estimators.svm.options import warn_of_convergence
from mercer._estimators.svm.training import Matrix, Training
from mercer._solvers.dual import as_nu_solution, classification, nu_classification, with_margin
from mercer._support.arrays import Floats
from mercer._support.parameters import check_flag, check_fraction

# A margin is lost if the gap is more than this share of it.
_MAX_GAP_IN_MARGINS = 0.1
# The gap's unit is then a billionth of one row's score, and this makes C·k(x, x) about 1,000.
_NARROW_MARGIN = 1e6


@dataclass(kw_only=True, eq=False, repr=False)
class SVC(OneVsOne):
    """A soft-margin support vector classifier, one against one for more than two classes.

    Parameters
    ----------
    C : the cost of a margin violation; `inf` allows none. A row's own is C × its weight × its
        class's weight.
    kernel : a name, a kernel object, or a function of two blocks of rows.
    degree, gamma, coef0 : of a named kernel. gamma is a number, "scale", "median" or "auto".
    class_weight : a weight for each label, or "balanced" to give all classes the same total.
    fit_intercept : False drops the bias, and with it the constraint Σαᵢyᵢ = 0.
    probability : whether to fit what `predict_proba` needs. `predict` then gives the most probable
        class. `decision_function` does not change.
    random_state : shuffles the folds behind the probabilities. With `None` they are fixed.
    decision_function_shape : "ovr" for a column per class, "ovo" for one per pair of classes.
    break_ties : whether tied votes go to the widest margins. With False, they go to the first
        class, as in LIBSVM.
    tol : the largest KKT gap that counts as converged.
    max_iter : the most steps for each pair of classes. -1 is a generous automatic limit.
    max_time : seconds after which the whole fit stops, with a usable model and a warning.
    warm_start : whether a fit starts from the last one's solution, matching rows by number.
    precision : of the kernel values. "auto" uses float32 and checks the result in float64.
    shrinking : whether to set aside rows that have settled.
    cache_size : the most memory for kernel rows, in MB.
    verbose : whether to show a progress bar.
    n_jobs : the number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_,
    probA_, probB_ : with the shapes and signs of scikit-learn's `SVC`.
    objective_, kkt_gap_, n_iter_ : for each pair of classes, the dual objective (with LIBSVM's
        sign), the final gap and the number of steps, of SMO or of Newton's method.
    """

    C: float = 1.0
    fit_intercept: bool = True

    _UNBOUNDED = (
        "C=inf asks for a hard margin, but the classes are not separable with this kernel, or only "
        "by a margin too narrow to find. Use a finite C."
    )

    def _problems(self, training: Training) -> list[DualProblem]:
        intercept = check_flag("fit_intercept", self.fit_intercept)
        members, bounds = self._members(training), training.bounds(self._cost())
        return classification(members, self._pairs(), bounds, intercept=intercept)


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVC(OneVsOne):
    """A support vector classifier that takes `nu` instead of C.

    In each pair of classes, at most a share `nu` of the weight violates the margin, and at least
    that share is on support vectors. The other parameters and the attributes are those of `SVC`.
    """

    nu: float = 0.5

    def _problems(self, training: Training) -> list[DualProblem]:
        nu = check_fraction("nu", self.nu)
        members, bounds = self._members(training), training.bounds(1)
        totals = np.bincount(training.merged_labels, bounds)
        light, *_, heavy = np.argsort(totals, kind="stable")
        largest = 2 * totals[light] / (totals[light] + totals[heavy])
        if nu > largest * (1 + 1e-12):
            names = self.classes_[[light, heavy]].tolist()
            raise ValueError(
                f"nu={nu:g} is infeasible: the classes {names} have the total weights "
                f"{totals[light]:g} and {totals[heavy]:g}, so the largest feasible nu is "
                f"{_rounded_down(largest):g}."
            )
        return nu_classification(members, self._pairs(), bounds, nu)

    def _solve(
        self,
        matrix: Matrix,
        problems: Sequence[DualProblem],
        course: Sequence[Stage],
        settings: SolverSettings,
    ) -> list[list[DualSolution]]:
        stages = super()._solve(matrix, problems, course, settings)
        share = max(self.tol, _MAX_GAP_IN_MARGINS)
        margins = {
            at: _NARROW_MARGIN * each.gap_unit or 1
            for at, each in enumerate(stages[0])
            if each.stop in ("converged", "rounding") and each.gap >= share * -each.epsilon
        }
        if not margins:
            return stages
        warn_of_convergence(
            f"nu={self.nu:g} is too small for classes that this kernel hardly tells apart: the "
            "margin vanishes. The model has a narrow margin instead, which more rows violate. "
            "Raise nu, or change the kernel."
        )
        # The optimum is w = 0, whose direction is rounding noise. As nu falls towards the value at
        # which that begins, the model tends to the soft margin with a large C.
        soft = [with_margin(problems[at], margin) for at, margin in margins.items()]
        for stage, found in zip(
            stages, super()._solve(matrix, soft, course, settings), strict=True
        ):
            for (at, margin), solution in zip(margins.items(), found, strict=True):
                stage[at] = as_nu_solution(solution, margin)
        return stages

    def _units(self, solutions: Sequence[DualSolution]) -> Floats:
        units = np.array([max(-solution.epsilon, solution.gap) for solution in solutions])
        return np.where(units > 0, units, 1)


def _rounded_down(value: float) -> float:
    """To six digits, so that the printed number is feasible too."""
    step = 10.0 ** (np.floor(np.log10(value)) - 5)
    return float(np.floor(value * (1 + 1e-13) / step) * step)
