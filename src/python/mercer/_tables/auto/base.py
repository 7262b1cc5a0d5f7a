"""What `AutoClassifier` and `AutoRegressor` share: encoding, importances and the summary."""

import math
import time
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import RandomStateLike, RowEstimator
from mercer._estimators.fields import Sizes, State, require
from mercer._estimators.summary import Facts, describe_model
from mercer._solvers.learnt.problem import Problem
from mercer._support.arrays import Floats, Indices, MatrixLike, Values, is_sparse
from mercer._support.derived import Derived
from mercer._support.parameters import check_positive
from mercer._support.summary import Summary
from mercer._tables.auto.copies import Copies, copies_of, merged_weights
from mercer._tables.auto.importances import importances
from mercer._tables.auto.predictor import PREDICTOR, Predictor
from mercer._tables.raw import RawTable
from mercer._tables.summary import MOST_COLUMNS, column_name, describe_column
from mercer._tables.table_encoder import Columns, TableEncoder

_MAX_OUTPUTS = 20_000
_MOST_RANKED = 1000
LARGEST_CELL = 1e30


_COPIES: fields.Fields = {
    "X": fields.Reals("copies", "encoded"),
    "means": fields.Reals("copies", "scores"),
    "counts": fields.Integers("copies", least=2),
}


@dataclass(eq=False, repr=False)
class AutoModel(RowEstimator):
    max_time: float | None = None
    categorical: Columns = None
    random_state: RandomStateLike = None
    n_jobs: int | None = None
    verbose: bool = False
    _: KW_ONLY
    encoder: TableEncoder | None = None

    _saved: ClassVar[fields.Fields] = {
        **fields.INPUTS,
        "encoder_": fields.Part(TableEncoder),
        "n_rows": fields.Count(),
        "loss_": fields.NUMBER,
        "constant_loss": fields.NUMBER,
        "predictor": fields.Apart(PREDICTOR, features="encoded", scores="scores"),
        "positions": fields.Sometimes(fields.Integers("fitted rows")),
        "copies": fields.Maybe(fields.Record(Copies, _COPIES)),
        "importances": fields.CACHE,
    }
    _loss_name: ClassVar[str]

    @property
    def feature_importances_(self) -> Floats:
        check_is_fitted(self)
        encoder, threads = self.encoder_, thread_count(self.n_jobs)
        return self._importances.get(
            (self._predictor,),
            lambda: importances(self._predictor, encoder._sources, self.n_features_in_, threads),
        )

    def summary(self) -> Summary:
        """Return a report of the loss, the kernels, and each column's importance and encoding.

        It lists the 100 most important columns. With over 1,000 columns it leaves out their
        importances, which would take long.
        """
        check_is_fitted(self)
        facts, encoding = describe_model(self), self.encoder_._encoding
        if self.n_features_in_ <= _MOST_RANKED:
            shares = self.feature_importances_
            order = np.argsort(-shares, kind="stable")[:MOST_COLUMNS]
            columns = Summary._of(
                (f"{shares[at]:6.1%}  {column_name(encoding, at)}", describe_column(encoding, at))
                for at in order
            )
            facts["importance"] = columns
            if len(order) == len(shares):
                facts = {key: x for key, x in facts.items() if key not in ("encoded", "left out")}
        return Summary._of(facts.items())

    def _input_facts(self) -> Facts:
        return self.encoder_._input_facts()

    def _fit_facts(self, unit: float) -> Facts:
        members = self._predictor.members
        total = sum(each.weight for each in members)
        kernels = [f"{each.weight / total:6.1%}  {each.describe()}" for each in members]
        return {
            "rows": f"{self._n_rows:,}",
            "model": type(self).__name__,
            "kernels": "\n".join(kernels) or "none predicts better than a constant",
            "expected": f"{self._loss_name} {unit * self.loss_:.4g} on new rows, "
            f"against {unit * self._constant_loss:.4g} for a constant",
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        width = max(state["encoder_"]._width, 1)
        require(sizes["encoded"] == width, "the encoder does not match the rows")
        centres = len(state["predictor"]["X"])
        require(sizes.get("fitted rows", centres) >= centres, "some centres have no position")
        require(sizes.get("copies", 1) > 0, "its list of copies is empty")

    def _deadline(self) -> float:
        if self.max_time is None:
            return math.inf
        return time.monotonic() + check_positive("max_time", self.max_time)

    def _prepare(
        self, X: MatrixLike, y: NDArray[Any], classes: int, weights: Floats
    ) -> tuple[Problem, int, int]:
        """Fit the encoder, and return the rows of positive weight, a seed and the thread count."""
        threads, random = thread_count(self.n_jobs), check_random_state(self.random_state)
        self._require_dense(X)
        if (rows := RawTable(X).rows) != len(y):
            raise ValueError(f"Found inconsistent numbers of samples: X has {rows}, y {len(y)}.")
        self.encoder_ = encoder = self._new_encoder("classes" if classes else "numbers")
        # No sum may overflow, and no positive weight may become zero.
        weights = np.maximum(weights / weights.max(), 1e-100) * (weights > 0)
        encoded = self._fit_encoder(X, y, weights)
        self.n_features_in_ = encoder.n_features_in_
        if hasattr(encoder, "feature_names_in_"):
            self.feature_names_in_ = encoder.feature_names_in_

        def as_queries() -> Values:
            """A training row's target means come from other rows, so copies differ in them."""
            return self._function_rows(X) if "target" in encoder._roles else encoded

        self._n_rows, self._copies = np.count_nonzero(weights), None
        merged = merged_weights(as_queries(), y, classes, weights, encoder._sources, threads)
        if merged is not None:
            if "target" in encoder._roles:  # The copies have seen each other's targets.
                self.encoder_ = encoder = encoder._for_fold()
                encoded = self._fit_encoder(X, y, merged)
            self._copies = copies_of(as_queries(), y, classes, weights, threads)
            weights = merged
        self._importances: Derived[Floats] = Derived()

        # The predictor's centres are the first of these rows.
        self._positions = order = random.permutation(np.flatnonzero(weights))
        sources: Indices = encoder._sources if encoder._width else np.zeros(1, np.int64)
        problem = Problem.of(encoded[order], y[order], classes, weights[order], sources)
        return problem, random.randint(2**31), threads

    def _new_encoder(self, target_type: str) -> TableEncoder:
        if not (self.encoder is None or isinstance(self.encoder, TableEncoder)):
            raise ValueError(f"encoder must be a TableEncoder or None; got {self.encoder!r}.")
        encoder = TableEncoder() if self.encoder is None else self.encoder.__sklearn_clone__()
        if self.categorical is not None:
            if encoder.categorical is not None:
                raise ValueError("Give categorical to the model or to its encoder, not to both.")
            encoder.categorical = self.categorical
        encoder.set_params(target_type=target_type, sparse_output=False)
        return encoder.set_output(transform="default")  # type: ignore[no-any-return]

    def _fit_encoder(self, X: MatrixLike, y: NDArray[Any], weights: Floats) -> Values:
        # The encoder counts a weight as that many rows, but here weights are relative.
        weights = weights / weights[weights > 0].mean()
        encoded = self.encoder_.fit_transform(X, y, None if (weights == 1).all() else weights)
        if encoded.shape[1] > _MAX_OUTPUTS:
            raise ValueError(
                f"The table has {encoded.shape[1]:,} columns once it is encoded, and the limit is "
                f"{_MAX_OUTPUTS:,}. Leave some out, or use an SVM with a fixed kernel."
            )
        return narrowed_rows(encoded)

    def _function_rows(self, X: MatrixLike) -> Values:
        check_is_fitted(self)
        self._require_dense(X)
        return narrowed_rows(self.encoder_.transform(X))

    def _function(self) -> Predictor:
        predictor: Predictor = self._predictor
        return predictor

    def _require_dense(self, X: MatrixLike) -> None:
        if is_sparse(X):
            raise TypeError(
                f"{type(self).__name__} takes no sparse matrix. Call toarray() on it, or use a "
                "model with a fixed kernel."
            )


def narrowed_rows(encoded: Floats) -> Values:
    """float32 halves the model, which keeps its rows. With no usable column, all rows are equal."""
    if not encoded.shape[1]:
        return np.zeros((len(encoded), 1), np.float32)
    return np.clip(encoded, -LARGEST_CELL, LARGEST_CELL, out=np.empty(encoded.shape, np.float32))
