"""Pictures of models and kernels. Each function draws on matplotlib axes, and returns them."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "mercer.plot needs matplotlib, which comes with mercer's plot extra."
    ) from error

from mercer.plot._boundary import decision_boundary
from mercer.plot._calibration import calibration
from mercer.plot._curve import regression_curve
from mercer.plot._explanations import column_effect, importances, influential_rows, waterfall
from mercer.plot._matrices import approximation_error, kernel_matrix, spectrum
from mercer.plot._search import search_map
from mercer.plot._warps import warps

__all__ = [
    "approximation_error",
    "calibration",
    "column_effect",
    "decision_boundary",
    "importances",
    "influential_rows",
    "kernel_matrix",
    "regression_curve",
    "search_map",
    "spectrum",
    "warps",
    "waterfall",
]
