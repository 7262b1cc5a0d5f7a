"""Warnings that point at the user's own line, however deep in a fit they arise."""

import inspect
import warnings

_LIBRARIES = ("mercer.", "sklearn.")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest caller outside mercer and scikit-learn."""
    frame, level = inspect.currentframe(), 1
    while frame and str(frame.f_globals.get("__name__")).startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
