"""Save a model to a file and load it again, without pickle."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from mercer._estimators.fields import require
from mercer._support.files import PathLike, replacing
from mercer._support.memory import require_room
from mercer._support.version import VERSION
from mercer.io._archive import SIGNATURE, Archive, write_archive
from mercer.io._format import FORMAT, require_known_format
from mercer.io._values import Encoder, decode

_OTHER_FORMATS = {
    b"svm_type": " It is a LIBSVM model: use mercer.io.read_libsvm_model.",
    b"\x80": " It looks like a pickle, which only pickle.load opens.",
}


def save(model: Any, path: PathLike | BinaryIO) -> None:
    """Write an estimator or a kernel to a file that every later version of mercer can open.

    If writing fails, an older file at the same path stays as it was.

    Parameters
    ----------
    model : estimator or Kernel
        One of mercer's own classes, fitted or not. It may hold, or be held by, scikit-learn's
        `Pipeline`, `ColumnTransformer`, `TransformedTargetRegressor`, `StandardScaler`,
        `MinMaxScaler`, `MaxAbsScaler`, `SimpleImputer`, `OneHotEncoder`, `Ridge`,
        `LogisticRegression`, `FrozenEstimator`, splitters and kernels.
    path : str, path-like or binary file
        Where to write the model.

    Raises
    ------
    TypeError
        If the model holds any other class, a subclass or a Python callable. Pickle such a model.
    ValueError
        If the model was changed after its fit, so that its attributes disagree.
    """
    if not hasattr(model, "get_params"):
        raise TypeError(f"save takes an estimator or a kernel, then a path; got {model!r:.80}.")
    encoder = Encoder()
    try:
        encoded = encoder.encode(model, "the model")
    except RecursionError:
        raise ValueError("The model is nested too deeply to be saved.") from None
    document = {"format": FORMAT, "written_by": f"mercer {VERSION}", "model": encoded}
    with replacing(path) if isinstance(path, str | os.PathLike) else nullcontext(path) as stream:
        write_archive(stream, document, encoder.arrays)


def load(path: PathLike | BinaryIO) -> Any:
    """Read a model that `save` wrote. Loading never runs code from the file.

    Parameters
    ----------
    path : str, path-like or binary file
        The model file. A file object must be seekable.

    Returns
    -------
    model : estimator or Kernel
        The saved model.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or comes from a newer version of mercer.
    """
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
            model = decode(document["model"], archive.array, version)
            require(hasattr(model, "get_params"), "it holds no model")
    return model


@contextmanager
def _as_damage(name: str) -> Iterator[None]:
    """Turn the many errors of ZIP, JSON, NumPy and the constructors into one `ValueError`."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        reason = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise ValueError(f"{name} is damaged or cut short: {reason.rstrip('.')}.") from error
