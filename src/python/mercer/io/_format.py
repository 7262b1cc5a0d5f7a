"""The version of the file format, and the classes that it can hold."""

from collections.abc import Iterator
from functools import lru_cache

from mercer._estimators.base import RowEstimator
from mercer._support.imports import import_late
from mercer._support.version import VERSION
from mercer.io._kernels import KERNELS
from mercer.io._serializers import EstimatorSerializer, Serializer

FORMAT = 4


def require_known_format(version: int, subject: str) -> None:
    if version > FORMAT:
        raise ValueError(
            f"{subject} has format {version}, from a newer mercer: this one ({VERSION}) reads up "
            f"to format {FORMAT}. Upgrade mercer."
        )


def serializer_of(kind: type) -> Serializer | None:
    """Return the serializer of exactly this class, if the format has one."""
    if kind.__module__.partition(".")[0] in ("builtins", "numpy", "scipy"):
        return None  # These are plain data, and a search would import every other class.
    found = _find(Serializer(kind).tag)
    return found if found and found.kind is kind else None


def serializer_named(tag: str) -> Serializer:
    """Return the serializer of the class that has this name in a file or a pickle."""
    if found := _find(tag):
        return found
    raise ValueError(f"it holds a {tag!r}, which this version of mercer does not know")


@lru_cache(maxsize=256)
def _find(tag: str) -> Serializer | None:
    return next((each for each in _candidates(tag) if each.tag == tag), None)


def _candidates(tag: str) -> Iterator[Serializer]:
    """Yield the serializers that may have this tag. The search imports only as far as it goes."""
    yield from KERNELS
    package = import_late("mercer")
    exported = getattr(package, tag) if tag in package.__all__ else None
    if isinstance(exported, type) and issubclass(exported, RowEstimator):
        yield _by_its_fields(exported)
    yield from map(_by_its_fields, import_late("mercer._estimators.compressed").COMPRESSED_MODELS)
    yield from import_late("mercer.io._table_models").TABLE_MODELS
    yield from import_late("mercer.io._sklearn_steps").STEPS


def _by_its_fields(kind: type[RowEstimator]) -> Serializer:
    return EstimatorSerializer(kind, kind._saved, kind._check_saved)
