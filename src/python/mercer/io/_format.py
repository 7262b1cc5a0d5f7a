"""The version of the file format, and the classes of mercer that it can hold."""

from mercer._engine.info import VERSION
from mercer.io._kernels import KERNELS
from mercer.io._serializers import Serializer
from mercer.io._table_models import TABLE_MODELS

FORMAT = 4

# mercer's own classes by name. `register` adds the estimators that the package exports.
OWN_CLASSES: dict[str, Serializer] = {
    each.kind.__name__: each for each in [*KERNELS, *TABLE_MODELS]
}


def require_known_format(version: int, subject: str) -> None:
    if version > FORMAT:
        raise ValueError(
            f"{subject} has format {version}, from a newer mercer: this one ({VERSION}) reads up "
            f"to format {FORMAT}. Upgrade mercer."
        )
