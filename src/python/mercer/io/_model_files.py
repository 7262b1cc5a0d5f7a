"""`save` and `load`."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from mercer._engine.info import VERSION
from mercer._estimators.fields import require
from mercer._support.files import PathLike, replacing
from mercer._support.memory import require_room
from mercer.io._archive import SIGNATURE, Archive, write_archive
from mercer.io._format import FORMAT, OWN_RECIPES, require_known_format
from mercer.io._records import Recipe, tag_of
from mercer.io._values import Encoder, decode

_OTHER_FORMATS = {
    b"svm_type": " It is a LIBSVM model: use mercer.io.read_libsvm_model.",
    b"\x80": " It looks like a pickle, which only pickle.load opens.",
}


def _recipes() -> list[Recipe]:
    # These parts of scikit-learn would slow every import of mercer.
    from mercer.io._steps import STEPS

    return [*OWN_RECIPES.values(), *STEPS]


def save(model: Any, path: PathLike | BinaryIO) -> None:
    """Write an estimator or a kernel to a file that every later mercer opens.

    It takes mercer's own classes, within or around scikit-learn's `Pipeline`, `ColumnTransformer`,
    `TransformedTargetRegressor`, `StandardScaler`, `MinMaxScaler`, `MaxAbsScaler`, `SimpleImputer`,
    `OneHotEncoder`, `Ridge`, `LogisticRegression`, `FrozenEstimator`, splitters and kernels. Any
    other step, or a Python callable, is a `TypeError`. If writing fails, an older file stays as it
    was.
    """
    if not hasattr(model, "get_params"):
        raise TypeError(f"save takes an estimator or a kernel, then a path; got {model!r:.80}.")
    encoder = Encoder({recipe.kind: recipe for recipe in _recipes()})
    try:
        encoded = encoder.encode(model, "the model")
    except RecursionError:
        raise ValueError("The model is nested too deeply to be saved.") from None
    document = {"format": FORMAT, "written_by": f"mercer {VERSION}", "model": encoded}
    with replacing(path) if isinstance(path, str | os.PathLike) else nullcontext(path) as stream:
        write_archive(stream, document, encoder.arrays)


def load(path: PathLike | BinaryIO) -> Any:
    """Read what `save` wrote. No code in the file is run, and a damaged one is a `ValueError`."""
    opened: AbstractContextManager[BinaryIO]
    if isinstance(path, str | os.PathLike):
        name, opened = os.fspath(path), Path(path).open("rb")  # noqa: SIM115
    else:
        name, opened = str(getattr(path, "name", "The stream")), nullcontext(path)
    with opened as stream:
        start = stream.read(8)
        if not start.startswith(SIGNATURE):
            hints = [hint for prefix, hint in _OTHER_FORMATS.items() if start.startswith(prefix)]
            raise ValueError(f"{name} is not a mercer model file.{''.join(hints)}")
        size = stream.seek(0, os.SEEK_END)
        require_room((size,), 1, f"The bytes of {name}", "Load it on a larger machine.")
        with _as_damage(name):
            archive = Archive(stream, size)
            document = archive.document()
            version = document["format"]
            require(type(version) is int and version >= 1, "its format is not a number from 1")
        require_known_format(version, name)
        with _as_damage(name):
            recipes = {tag_of(recipe.kind): recipe for recipe in _recipes()}
            model = decode(document["model"], recipes, archive.array, version)
            require(hasattr(model, "get_params"), "it holds no model")
    return model


@contextmanager
def _as_damage(name: str) -> Iterator[None]:
    """ZIP, JSON, NumPy and each class's constructor all have their own ways to refuse a file."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        reason = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise ValueError(f"{name} is damaged or cut short: {reason.rstrip('.')}.") from error
