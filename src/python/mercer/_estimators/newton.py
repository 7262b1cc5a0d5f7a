"""What the classifiers that are fitted by Newton's method share."""

from collections.abc import Sequence

from sklearn.exceptions import ConvergenceWarning

from mercer._estimators.classes import AgainstRest
from mercer._solvers.newton.loop import NewtonSettings, Outcome
from mercer._support.parameters import Message, check_flag, check_integer, check_positive
from mercer._support.warnings import warn


class NewtonClassifier(AgainstRest):
    """A classifier that minimises ½‖f‖² + C · Σ w·loss."""

    C: float
    fit_intercept: bool
    tol: float
    max_iter: int

    def _settings(self) -> NewtonSettings:
        return NewtonSettings(
            alpha=0.5 / check_positive("C", self.C),
            intercept=check_flag("fit_intercept", self.fit_intercept),
            tol=check_positive("tol", self.tol),
            max_iter=check_integer("max_iter", self.max_iter, at_least=1),
        )

    def _record(self, outcomes: Sequence[Outcome]) -> None:
        """Set `n_iter_`, and warn unless every solve converged."""
        self.n_iter_ = max(each.n_iter for each in outcomes)
        self._converged = all(each.converged for each in outcomes)
        if not self._converged:
            remedies = {"max_iter": "raise {}"} if self.n_iter_ == self.max_iter else {}
            problem = f"Newton's method stopped after {self.n_iter_} steps."
            message = Message(problem, **remedies, C="lower {}")
            warn(message, ConvergenceWarning)
