"""A fitted function with a weight for every training row, as ridge and logistic regression have.

If it was solved on the kernel's exact features, it predicts with their weights instead.
"""

from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import KernelEstimator
from mercer._estimators.expansion import Expansion, Groups
from mercer._estimators.features.monomial_form import ExactFeatures, feature_count
from mercer._estimators.summary import Facts
from mercer._solvers.regression.design_matrix import BasisExpansion
from mercer._solvers.regression.outliers import LinearModel
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    as_dense,
    read_only,
    with_stand_ins,
)
from mercer._support.derived import Derived
from mercer._support.memory import require_room
from mercer.kernels import Linear


class DualFunction(NamedTuple):
    dual_coef: Floats
    intercept: Floats
    primal_coef: Floats | None = None  # the weights of the kernel's exact features
    offset: Floats | None = None  # the argument of those `ExactFeatures`


class _PrimalWeights(fields.Maybe):
    """The field of the primal weights, which saves them only while they are valid."""

    def read(self, owner: Any, name: str) -> Any:
        return owner._primal_weights()


class DualModel(KernelEstimator):
    """The attributes and the predictions of such a function."""

    n_jobs: int | None

    _saved: ClassVar[fields.Fields] = {
        **fields.KERNEL,
        "dual_coef_": fields.Reals("rows", "targets?"),
        "X_fit_": fields.Centres("rows"),
        "intercept_": fields.AnyOf(fields.Reals("targets"), fields.NUMBER),
        "primal_coef": _PrimalWeights(fields.Reals("primal width", "targets")),
        "primal_offset": fields.Sometimes(fields.Reals("features")),
        "fitted": fields.Rebuilt(lambda ridge: (ridge.X_fit_, ridge.dual_coef_)),
    }

    @staticmethod
    def _check_saved(state: fields.State, sizes: fields.Sizes) -> None:
        if state["primal_coef"] is not None and not isinstance(state["kernel"], Linear):
            fields.require(state.get("primal_offset") is not None, "primal_offset is missing")
            width = feature_count(state["kernel"], (1, sizes["features"]))
            fields.require(width == sizes["primal width"], "primal_coef does not suit the kernel")

    @property
    def coef_(self) -> Floats:
        """The weight of each feature, with a row for each target. It needs the linear kernel."""
        self._require_linear_kernel()
        shape = (np.size(self.intercept_), self.n_features_in_)
        require_room(shape, 8, "coef_", "Use dual_coef_ and X_fit_, which stay sparse.")
        weights = as_dense(cast(Expansion, self._function()).weights)
        return np.asarray(weights[0] if self.dual_coef_.ndim == 1 else weights)

    def _fit_facts(self, unit: float) -> Facts:
        rows = f"{len(self.dual_coef_):,}"
        return super()._fit_facts(unit) | {"rows": rows, "support vectors": f"{rows} (every row)"}

    def _keep(self, X: Rows, rows: Indices, function: DualFunction, *, is_flat: bool) -> None:
        """Set the attributes. The function may leave out all but these rows, which have weight."""
        coef, bias, self._primal_coef, offset = function
        if offset is not None:
            offset = self._kernel._without_unread(offset[None])[0]
        self._primal_offset = offset
        if len(coef) < (count := X.shape[0]):
            coef = np.zeros((count, len(bias)))
            coef[rows] = function.dual_coef
        self.dual_coef_ = read_only(coef[:, 0] if is_flat else coef)
        self.intercept_ = float(bias[0]) if is_flat else read_only(bias)
        self.X_fit_ = read_only(self._kernel._centres(X, with_stand_ins(rows, count)))
        self._fitted = (self.X_fit_, self.dual_coef_)
        self._packed: Derived[Expansion | BasisExpansion] = Derived()

    def _values(self, X: MatrixLike) -> Floats:
        X = self._check_queries(X)
        values = self._function()(X, thread_count(self.n_jobs))
        return values[:, 0] if self.dual_coef_.ndim == 1 else values

    def _primal_weights(self) -> Floats | None:
        """Return the primal weights, unless the user has replaced the dual ones or the rows."""
        is_as_fitted = self._fitted[0] is self.X_fit_ and self._fitted[1] is self.dual_coef_
        return self._primal_coef if is_as_fitted else None

    def _dual_function(self) -> Expansion:
        """Return the fitted function with a term for each training row."""
        coef = self.dual_coef_.reshape(len(self.dual_coef_), -1)
        rows, intercept = np.arange(len(coef)), np.atleast_1d(self.intercept_)
        return Expansion(self._kernel, self.X_fit_, rows, coef, intercept)

    def _function(self) -> Expansion | BasisExpansion:
        """Return the fitted function."""

        def make() -> Expansion | BasisExpansion:
            kernel, intercept = self._kernel, np.atleast_1d(self.intercept_)
            if (weights := self._primal_weights()) is None:
                return self._dual_function()
            # At a small alpha, the weights would lose their digits on the way through the dual.
            if not isinstance(kernel, Linear):
                features = ExactFeatures(kernel, cast(Floats, self._primal_offset))
                return BasisExpansion(features, LinearModel(weights, intercept))
            each = np.arange(weights.shape[1])  # Each target's weights act as one centre.
            ones, groups = np.ones((len(each), 1)), Groups(each + 1, each[:, None])
            return Expansion(kernel, weights.T, each, ones, intercept, groups)

        return self._packed.get((self.X_fit_, self.dual_coef_, self.intercept_), make)
