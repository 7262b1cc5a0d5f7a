"""Models for rows that live in Dask arrays and data frames, on one machine or a cluster."""

try:
    import dask  # noqa: F401
except ImportError as error:
    raise ImportError("mercer.dask needs Dask, which comes with mercer's dask extra.") from error

from mercer.dask._fit import fit
from mercer.dask._predict import decision_function, predict, predict_proba, transform

__all__ = ["decision_function", "fit", "predict", "predict_proba", "transform"]
