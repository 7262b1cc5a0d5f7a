"""Read LIBSVM text with scikit-learn, and find the line and column of any error."""

import io
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from mercer.io._reader.errors import FileError, quoted
from mercer.io._reader.source import Source

_PAIR = r"(qid|-?\d+):[^\s:;]+"
# A label has no dash within it, since a date and a time would otherwise be a row.
_LABEL = r"[-+]?[\w.]++((?<=[eE])[-+]\d+)?"
_ROW = re.compile(rf"\s*({_LABEL}\s+)?{_PAIR}(\s+{_PAIR})*\s*")
_START = re.compile(rf"\s*(?=[-+.\d]){_LABEL}(,\d+)*\s+(qid|\d+):[-+.\deE]+(\s+\d+:|\s*$)")
_SAMPLE_LINES, _BLOCK_LINES = 50, 1000


def _content(line: str) -> str:
    return line.partition("#")[0].strip()


def is_libsvm(source: Source, *, is_expected: bool) -> bool:
    lines = list(islice(filter(None, map(_content, source.lines())), _SAMPLE_LINES))
    # A label alone is a row of zeros, which says nothing of the format.
    lines = [line for line in lines if not re.fullmatch(r"[-+.\d]+", line)]
    if not lines:
        return is_expected
    rows = sum(bool(_ROW.fullmatch(line)) and "," not in line for line in lines)
    return bool(_START.match(lines[0])) or 2 * rows > len(lines)


@dataclass
class SparseFile:
    name: str
    lines: list[int]  # The line number of each row.
    labels: list[str] | None  # The labels, as they were typed.
    indexed: Any  # A sparse matrix whose column j holds the file's index j.

    def __len__(self) -> int:
        return len(self.lines)

    def first_index(self) -> int:
        return 0 if (self.indexed.indices == 0).any() else 1

    def matrix(self, first_index: int) -> Any:
        if first_index > self.first_index():
            row = np.searchsorted(self.indexed.indptr, self.indexed.indices.argmin(), "right") - 1
            problem = (
                "it has the index 0, but the features are counted from 1. If this file counts "
                "from 0, pass --first-index 0; if the training file does too, pass that to fit."
            )
            raise FileError(self.name, problem, self.lines[row])
        X = self.indexed
        shape = len(self), max(X.shape[1] - first_index, 1)
        return type(X)((X.data, X.indices - first_index, X.indptr), shape)

    def required_labels(self) -> list[str]:
        if self.labels is None:
            raise FileError(self.name, "the row does not start with a label.", self.lines[0], "1")
        return self.labels


def read_libsvm(source: Source) -> SparseFile:
    text = list(source.lines())
    contents = list(map(_content, text))
    lines = [number for number, content in enumerate(contents, 1) if content]
    rows = list(filter(None, contents))
    if not rows:
        raise FileError(source.name, "it has only comments.")
    labels = [row.split(None, 1)[0] for row in rows]
    is_labelled = not all(":" in label for label in labels)
    prefix = "" if is_labelled else "0 "
    if (X := _parse(rows, prefix)) is None:
        at = _first_bad_row(rows, prefix)
        column, problem = _first_bad_word(text[lines[at] - 1], prefix)
        raise FileError(source.name, problem, lines[at], str(column))
    return SparseFile(source.name, lines, labels if is_labelled else None, X)


def _parse(rows: Sequence[str], prefix: str) -> Any:
    stream = io.BytesIO((prefix + f"\n{prefix}".join(rows)).encode())
    try:
        X, y = load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError):
        return None
    return sparse.csr_array(X) if np.isfinite(X.data).all() and np.isfinite(y).all() else None


def _first_bad_row(rows: Sequence[str], prefix: str) -> int:
    starts = range(0, len(rows), _BLOCK_LINES)
    start = next(at for at in starts if _parse(rows[at : at + _BLOCK_LINES], prefix) is None)
    return next(at for at in range(start, len(rows)) if _parse([rows[at]], prefix) is None)


def _first_bad_word(line: str, prefix: str) -> tuple[int, str]:
    """Return the column of the first bad word, in characters, and what is wrong with it."""
    words = list(re.finditer(r"[^ \t]+", line.partition("#")[0]))
    at = bisect_left(words, True, key=lambda word: _parse([line[: word.end()]], prefix) is None)
    word = words[min(at, len(words) - 1)]
    if at == 0 and not prefix:
        problem = "is not a label: a LIBSVM row starts with one finite number"
    elif _parse([word[0]], "0 ") is None:
        problem = "is not an index and a finite number, such as 3:0.5"
    else:
        problem = "is out of order: the indices of a row must rise"
    return word.start() + 1, f"{quoted(word[0])} {problem}."
