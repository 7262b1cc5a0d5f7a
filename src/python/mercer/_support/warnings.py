"""Warnings that point at the user's own line, however deep in a fit they arise."""

import inspect
import warnings

# Pipelines and searches call their steps through joblib, and decorators add the standard library.
_LIBRARIES = {"mercer", "sklearn", "joblib", "contextlib", "functools"}


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest caller outside mercer and the libraries that pass calls to it."""
    frame, level = inspect.currentframe(), 1
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
