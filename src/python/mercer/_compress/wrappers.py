"""Put a compressed estimator where the original stands, within its pipeline or table model."""

import copy
from typing import Any

from sklearn.pipeline import Pipeline

from mercer._estimators.compressed import CompressedModel, CompressedPipeline
from mercer._estimators.svm.imported import match_widths
from mercer._model import inner_estimator
from mercer._support.arrays import MatrixLike
from mercer._tables.auto.base import AutoModel
from mercer._tables.models import TableModel


def with_width_of(X: MatrixLike, model: Any) -> Any:
    """Return the model, or a wider copy if it is from a LIBSVM file that leaves out columns."""
    if not getattr(model, "_takes_any_width", False):
        return model
    X, centres = match_widths(X, model._kernel, model.support_vectors_, model.n_features_in_)
    if centres is None:
        return model
    wider = copy.deepcopy(model)
    wider.support_vectors_, wider.n_features_in_ = centres, X.shape[1]
    return wider


def within_table_model(model: Any) -> Any:
    """Return the part of a model whose labels and units the compressed estimator must give.

    The command's models stay around it, and convert those. Any other wrapper goes into its link.
    """
    inner = model
    while (parts := inner_estimator(inner)) is not None:
        if isinstance(inner, TableModel):
            return parts[1]
        inner = parts[1]
    return model


def rewrapped(model: Any, compressed: CompressedModel) -> Any:
    """Return the compressed estimator, behind copies of the model's transformers."""
    if isinstance(model, AutoModel):
        steps = [("tableencoder", copy.deepcopy(model.encoder_)), ("compressed", compressed)]
        return CompressedPipeline(steps)
    if isinstance(model, Pipeline):
        *first, (name, last) = model.steps
        kept = [(key, step) for key, step in first if hasattr(step, "transform")]
        return CompressedPipeline([*copy.deepcopy(kept), (name, rewrapped(last, compressed))])
    if isinstance(model, TableModel):
        table = copy.copy(model)
        table.encoder_ = copy.deepcopy(model.encoder_)
        if model.encoder is None:  # An Auto model held the encoder itself.
            table.encoder = table.encoder_.__sklearn_clone__()
            table.estimator_ = compressed
        else:
            table.estimator_ = rewrapped(model.estimator_, compressed)
        return table
    parts = inner_estimator(model)
    return compressed if parts is None else rewrapped(parts[1], compressed)
