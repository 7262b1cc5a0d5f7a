"""Threads and progress bars belong to one call of the command, so a model does not keep them."""

from typing import Any


def set_threads(model: Any, threads: int | None) -> None:
    """Give each of mercer's estimators within the model these threads, and no progress bar."""
    if isinstance(model, list | tuple):
        parts = list(model)
    elif hasattr(model, "fit") and hasattr(model, "__dict__"):
        if type(model).__module__.startswith("mercer."):
            settings = {"n_jobs": threads, "verbose": False}
            vars(model).update({key: settings[key] for key in settings.keys() & vars(model).keys()})
        parts = list(vars(model).values())
    else:
        return
    for part in parts:
        set_threads(part, threads)
