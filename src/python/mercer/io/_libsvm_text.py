"""The text of a LIBSVM model file: a header of named lines, then a line for each support vector.

No array is sized by a count that the file states. Counts are compared with what is really there.
"""

import codecs
import math
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer._support.arrays import Floats, Indices

LARGEST_INT = 2**31 - 1
CLASSIFIERS = ("c_svc", "nu_svc")
# For each other type, `svm-train -b 1` adds a line with this name and this many numbers.
_CALIBRATIONS = {
    "one_class": ("prob_density_marks", 10),
    "epsilon_svr": ("probA", 1),
    "nu_svr": ("probA", 1),
}
KERNEL_PARAMETERS = {
    "linear": (),
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "precomputed": (),
}
_KEYS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
}

_REAL = re.compile(r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|inf|nan)", re.ASCII)
_INTEGER = re.compile(r"[-+]?\d{1,10}", re.ASCII)
_ENTRY = re.compile(rf"\d{{1,10}}:{_REAL.pattern}", re.ASCII)
_ENTRIES = re.compile(rf"(?:{_ENTRY.pattern}(?: |\Z))*+", re.ASCII)


class Contents(NamedTuple):
    """A file's numbers. A pair's decision is Σ coef · k − rho, and > 0 for its first class."""

    svm_type: str
    kernel_type: str
    kernel_parameters: dict[str, float]
    rho: Floats
    labels: Indices  # empty unless it is a classifier
    counts: Indices  # the number of support vectors in each class, or in total
    has_probabilities: bool  # with one label, their lines are there but empty
    probA: Floats  # for other models than classifiers, the line in `_CALIBRATIONS`
    probB: Floats
    coef: Floats  # a row for each support vector, and a column for each other class
    vectors: sparse.csr_array  # a column's number is the index in the file


def lines_of(contents: Contents) -> Iterator[str]:
    header: dict[str, Iterable[float]] = {
        **{name: [value] for name, value in contents.kernel_parameters.items()},
        "nr_class": [contents.coef.shape[1] + 1],
        "total_sv": [len(contents.coef)],
        "rho": contents.rho,
    }
    if contents.svm_type in CLASSIFIERS:
        header["label"] = contents.labels
        if contents.has_probabilities:
            header |= {"probA": contents.probA, "probB": contents.probB}
        header["nr_sv"] = contents.counts
    elif contents.has_probabilities:
        header[_CALIBRATIONS[contents.svm_type][0]] = contents.probA
    yield f"svm_type {contents.svm_type}\nkernel_type {contents.kernel_type}\n"
    for key, values in header.items():
        yield "".join([key, *(f" {value:.17g}" for value in values), "\n"])
    yield "SV\n"
    vectors = contents.vectors
    for coef, start, end in zip(contents.coef, vectors.indptr, vectors.indptr[1:], strict=False):
        indices, values = vectors.indices[start:end].tolist(), vectors.data[start:end].tolist()
        words = [f"{value:.17g} " for value in coef.tolist()]
        words += [f"{index}:{value:.17g} " for index, value in zip(indices, values, strict=True)]
        yield "".join(words) + "\n"


class _Line(NamedTuple):
    file: str
    number: int
    words: list[str]

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.file}, line {self.number}: {problem}.")

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise self.error(problem)

    def require_form(self, words: Iterable[str], form: re.Pattern[str], what: str) -> None:
        for word in words:
            if not form.fullmatch(word):
                raise self.error(f"{word[:40]!r} is not {what}")

    def numbers(self, words: list[str]) -> Floats:
        """Parse the words. A degenerate fit writes inf and nan, but never digits that overflow."""
        numbers = np.array(words, np.float64)
        for at in np.flatnonzero(np.isinf(numbers)):
            self.require(words[at].endswith("inf"), "a number is too large for float64")
        return numbers

    def values(self, count: int) -> list[str]:
        key, *values = self.words
        self.require(len(values) == count, f"{key} has {len(values):,} values, not {count:,}")
        return values

    def choice(self, choices: Collection[str]) -> str:
        [word] = self.values(1)
        self.require(word in choices, f"{word[:40]!r} is none of {', '.join(choices)}")
        return word

    def reals(self, count: int) -> Floats:
        self.require_form(self.values(count), _REAL, "a number")
        return self.numbers(self.words[1:])

    def integers(self, count: int, least: int = 0) -> Indices:
        self.require_form(self.values(count), _INTEGER, "a 32-bit integer")
        numbers = np.array(self.words[1:], np.int64)
        is_within = least <= numbers.min() and numbers.max() <= LARGEST_INT
        self.require(is_within, f"{self.words[0]} must be from {least:,} to {LARGEST_INT:,}")
        return numbers


class _Header(dict[str, _Line]):
    def __init__(self, lines: Iterator[_Line]) -> None:
        for line in lines:
            line.require(line.words, "the file ends within its header")
            if line.words == ["SV"]:
                self.end = line
                return
            key = line.words[0]
            verdict = "it is damaged" if self else "this is not a LIBSVM model"
            line.require(key in _KEYS, f"{key[:40]!r} starts no line of a header, so {verdict}")
            line.require(key not in self, f"{key} is given twice")
            self[key] = line

    def __missing__(self, key: str) -> _Line:
        raise self.end.error(f"the header ends without {key}")


def _split(stream: Iterable[bytes], file: str) -> Iterator[_Line]:
    """Yield the lines that are not blank, and then an empty one for the end."""
    number = 0
    for number, text in enumerate(stream, 1):
        words = text.removeprefix(codecs.BOM_UTF8).decode("ascii", "replace").split()
        if words:
            line = _Line(file, number, words)
            # A file that is cut off within its last line would otherwise load as a different model.
            is_whole = text.endswith(b"\n") or (number == 1 and words[0] not in _KEYS)
            line.require(is_whole, "the line has no end, so the file is cut short")
            yield line
    yield _Line(file, number + 1, [])


def parse(stream: Iterable[bytes], file: str) -> Contents:
    lines = _split(stream, file)
    header = _Header(lines)
    svm_type = header["svm_type"].choice([*CLASSIFIERS, *_CALIBRATIONS])
    kernel_type = header["kernel_type"].choice(KERNEL_PARAMETERS)
    parameters = {
        name: (header[name].integers if name == "degree" else header[name].reals)(1).item()
        for name in KERNEL_PARAMETERS[kernel_type]
    }
    if parameters.get("gamma", 0) < 0:
        raise header["gamma"].error("gamma is negative")
    classes, total = (header[key].integers(1).item() for key in ("nr_class", "total_sv"))
    labels, counts, probA, probB = np.empty(0, np.int64), np.array([total]), *np.empty((2, 0))
    pairs = math.comb(classes, 2)
    if svm_type in CLASSIFIERS:
        header["nr_class"].require(classes >= 1, "a classifier needs a class")
        header["total_sv"].require(classes > 1 or not total, "one class has no support vectors")
        labels = header["label"].integers(classes, least=-LARGEST_INT - 1)
        header["label"].require(len(set(labels)) == classes, "a label is given twice")
        counts = header["nr_sv"].integers(classes)
        header["nr_sv"].require(counts.sum() == total, f"nr_sv does not add up to {total:,}")
        if calibrated := "probA" in header or "probB" in header:
            probA, probB = header["probA"].reals(pairs), header["probB"].reals(pairs)
    else:
        header["nr_class"].require(classes == 2, f"nr_class must be 2 for {svm_type}")
        key, count = _CALIBRATIONS[svm_type]
        if calibrated := key in header:
            probA = header[key].reals(count)
    rho = header["rho"].reals(pairs)
    coef, vectors = _support_vectors(lines, total, classes - 1, kernel_type == "precomputed")
    stated = svm_type, kernel_type, parameters, rho, labels, counts
    return Contents(*stated, calibrated, probA, probB, coef, vectors)


def _support_vectors(
    lines: Iterator[_Line], total: int, columns: int, is_precomputed: bool
) -> tuple[Floats, sparse.csr_array]:
    coef, indices, values, ends = [], [np.empty(0, np.int32)], [np.empty(0)], [0]
    for done in range(total):
        line = next(lines)
        line.require(line.words, f"the file ends after {done:,} of {total:,} support vectors")
        own_coef, own_indices, own_values = _support_vector(line, columns)
        if is_precomputed:
            row = own_values[0] if own_indices.tolist() == [0] else 0
            is_row = 1 <= row <= LARGEST_INT and row % 1 == 0
            line.require(is_row, "a precomputed kernel needs 0:n here, for the nth training row")
        coef.append(own_coef)
        indices.append(own_indices.astype(np.int32))
        values.append(own_values)
        ends.append(ends[-1] + len(own_values))
    line = next(lines)
    line.require(not line.words, f"the file goes on after its {total:,} support vectors")
    all_indices = np.concatenate(indices)
    shape = total, int(all_indices.max(initial=0)) + 1
    vectors = sparse.csr_array((np.concatenate(values), all_indices, ends), shape=shape)
    return np.reshape(coef, (total, columns)), vectors


def _support_vector(line: _Line, columns: int) -> tuple[Floats, Floats, Floats]:
    """Return the line's coefficients, indices and values."""
    coef, entries = line.words[:columns], line.words[columns:]
    line.require(len(coef) == columns, f"it has {len(coef):,} coefficients, not {columns:,}")
    line.require_form(coef, _REAL, "a coefficient")
    text = " ".join(entries)
    if not _ENTRIES.fullmatch(text):  # far faster than a match for each
        line.require_form(entries, _ENTRY, "index:value")
    indices, values = line.numbers(text.replace(":", " ").split()).reshape(-1, 2).T
    line.require((indices[1:] > indices[:-1]).all(), "the indices do not rise")
    line.require(indices.max(initial=0) <= LARGEST_INT, "an index is not a 32-bit integer")
    return line.numbers(coef), indices, values.copy()
