"""The version of the saved state, and the classes that have one."""

from mercer._engine.info import VERSION
from mercer._estimators.base import RowEstimator
from mercer.io._kernels import KERNELS
from mercer.io._records import Layout, Recipe
from mercer.io._table_layouts import TABLE_LAYOUTS

FORMAT = 2


def _estimators(base: type[RowEstimator]) -> set[type[RowEstimator]]:
    """Return the classes that derive from this one, and from which no other derives."""
    return {kind for child in base.__subclasses__() for kind in _estimators(child)} or {base}


OWN_RECIPES: list[Recipe] = [
    *KERNELS,
    *(Layout(kind, kind._saved, kind._check_saved) for kind in _estimators(RowEstimator)),
    *TABLE_LAYOUTS,
]


def require_known_format(version: int, subject: str) -> None:
    if version > FORMAT:
        raise ValueError(
            f"{subject} has format {version}, from a newer mercer: this one ({VERSION}) reads up "
            f"to format {FORMAT}. Upgrade mercer."
        )
