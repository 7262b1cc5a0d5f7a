"""How a model runs belongs to one call of the command, and not to the model."""

from typing import Any


def set_running(model: Any, threads: int | None) -> None:
    """Gives each of our estimators within the model these threads, and no progress bar."""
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
        set_running(part, threads)
