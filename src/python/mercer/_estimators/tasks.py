"""Questions about any model: its task, the names of its classes, and its kernel."""

from typing import Any

from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from mercer.kernels import Kernel

CLASSIFICATION, REGRESSION, OUTLIER_DETECTION = "classification", "regression", "outlier detection"


def task_of(model: Any) -> str | None:
    if not (hasattr(model, "predict") and hasattr(model, "__sklearn_tags__")):
        return None
    kinds = {
        CLASSIFICATION: is_classifier,
        REGRESSION: is_regressor,
        OUTLIER_DETECTION: is_outlier_detector,
    }
    return next((task for task, is_kind in kinds.items() if is_kind(model)), None)


def labels_of(model: Any) -> list[str]:
    """Return a classifier's `classes_` as text."""
    if hasattr(model, "labels_"):  # The command's models keep them as they were typed.
        return list(model.labels_)
    classes = model.classes_  # `tolist` would turn some dates into counts of nanoseconds.
    labels = (classes.astype(str) if classes.dtype.kind == "M" else classes).tolist()
    return [str(x).removesuffix(".0") if isinstance(x, float) else str(x) for x in labels]


def kernel_of(estimator: Any) -> Kernel | None:
    """Return the kernel that an estimator was fitted with, if it keeps one."""
    kernel = getattr(estimator, "kernel_", getattr(estimator, "_kernel", None))
    return kernel if isinstance(kernel, Kernel) else None
