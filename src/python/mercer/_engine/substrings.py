"""The counts of each string's substrings of one length, as a sparse row.

There are far more possible substrings than a matrix has columns, and a hash would let two of them
collide. So a `Vocabulary` gives a column to each substring that the centres have. Any other adds
nothing to a product with a centre, and counts only in its own row's length. One more column
holds that part of the length.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mercer._engine.transforms import Transform
from mercer._support.arrays import Indices, Rows, Sparse
from mercer._support.memory import require_room
from mercer._support.sequences import check_strings, pack_strings

# The IUPAC codes of DNA, and the code of each one's complement.
_BASES, _COMPLEMENTS = "ACGTRYKMBVDHSWN", "TGCAYRMKVBHDSWN"

_MAX_COUNTED = 10**9  # even with both strands, the columns' numbers fit in 32 bits
_BYTES_PER_COUNTED = 100  # the peak for long substrings; short ones take about 40
_LARGEST_KEY = 2**62
# Keys are numbered through a table, and not by sorting, if it has up to this many entries for each.
_TABLE_RATIO = 4
# The engine makes new rows dense if the centres are. Past this width, that would take far more room
# than the text, so empty columns are added until no centre fills more than one in _PADDING.
_MAX_DENSE_WIDTH, _PADDING = 4**5 + 1, 4

# Many substrings, as the function from an offset to the symbol that each has there.
Symbols: TypeAlias = Callable[[int], NDArray[Any]]


def complements(alphabet: str | None) -> dict[str, str]:
    """Return the complement of each base, in both cases. An alphabet with U and no T is RNA."""
    letters = (alphabet or "").upper()
    fourth = "U" if "U" in letters and "T" not in letters else "T"
    bases, others = (each.replace("T", fourth) for each in (_BASES, _COMPLEMENTS))
    return dict(zip(bases + bases.lower(), others + others.lower(), strict=True))


def variant_count(length: int, mismatches: int, letters: int) -> int:
    """Return how many strings differ from a given one in at most `mismatches` places."""
    return sum(math.comb(length, at) * (letters - 1) ** at for at in range(mismatches + 1))


@functools.lru_cache(maxsize=8)
def _shifts(length: int, mismatches: int, letters: int) -> NDArray[Any]:
    """Return what each variant adds to each symbol, with a row for each offset."""
    shifts = np.zeros((length, variant_count(length, mismatches, letters)), np.int64)
    changes = (
        (places, steps)
        for count in range(1, mismatches + 1 if letters > 1 else 1)
        for places in itertools.combinations(range(length), count)
        for steps in itertools.product(range(1, letters), repeat=count)
    )
    for variant, (places, steps) in enumerate(changes, 1):
        shifts[places, variant] = steps
    return shifts.astype(np.min_scalar_type(2 * letters))


class _Numbering:
    """Numbers keys in several steps. Each step learns its keys the first time that it is taken."""

    def __init__(self, known: list[Indices]) -> None:
        self.known, self._step = known, 0

    def __call__(self, keys: NDArray[Any], bound: int) -> tuple[Indices, int]:
        """Return the keys' ranks among the known ones, and the count of those.

        The keys are below `bound`. An unknown key gets that count as its rank.
        """
        has_table, is_new = bound <= _TABLE_RATIO * len(keys), self._step == len(self.known)
        self._step += 1
        if is_new and not has_table:
            known, ranks = np.unique(keys, return_inverse=True)
            self.known.append(known)
            return ranks, len(known)
        if is_new:
            self.known.append(np.flatnonzero(np.bincount(keys)))
        count = len(known := self.known[self._step - 1])
        if has_table:
            table = np.full(bound, count)
            table[known] = np.arange(count)
            return table[keys], count
        ranks = np.searchsorted(known, keys)
        if count:
            ranks[known.take(ranks, mode="clip") != keys] = count
        return ranks, count

    def substrings(self, symbols: Symbols, length: int, base: int) -> tuple[Indices, int]:
        """Number substrings exactly. Symbols are digits, and a long prefix becomes its rank."""
        keys, bound = symbols(0).astype(np.int64), base
        for offset in range(1, length):
            if bound * base > _LARGEST_KEY:
                keys, count = self(keys, bound)
                bound = count + 1
            keys *= base
            keys += symbols(offset)
            bound *= base
        return self(keys, bound)


class _Windows(NamedTuple):
    """All the substrings of some strings. Row r has those from `ends[r]` to `ends[r + 1]`."""

    text: NDArray[Any]  # each symbol as a number below `base`
    base: int
    starts: Indices
    ends: Indices

    def symbols(self, offset: int) -> NDArray[Any]:
        return np.asarray(self.text[offset:][self.starts])


class Substrings(Transform):
    """The counts of the substrings of one length. `kernels.Spectrum` describes the arguments."""

    length: int
    mismatches: int
    _letters: Indices  # the alphabet's code points in order, or none if any symbol is allowed
    _opposites: Indices  # the place of each letter's complement, or none for a single strand

    learns = True

    def __init__(
        self, length: int, mismatches: int, alphabet: str | None, *, both_strands: bool
    ) -> None:
        pairs = complements(alphabet) if both_strands else {}
        letters = sorted(alphabet or pairs)
        self._freeze(
            _sizes=np.array([length, mismatches]),
            _letters=np.array([ord(each) for each in letters], np.int64),
            _opposites=np.array([letters.index(pairs[x]) for x in letters if pairs], np.int64),
        )
        vars(self).update(length=length, mismatches=mismatches)

    def _output_width(self, width: int) -> int:
        return _MAX_DENSE_WIDTH  # sparse counts take about as much room as their text

    def _apply(self, X: Rows, threads: int) -> Rows:
        return self._learn(X)[0]

    def _learn(self, X: Rows) -> tuple[Rows, Transform]:
        known: list[Indices] = []
        counts = self.counts(X, known)
        if (width := counts.shape[1]) > _MAX_DENSE_WIDTH:
            padded = _PADDING * int(np.diff(counts.indptr).max())
            width = max(width, min(padded, np.iinfo(np.int32).max))
        counts.resize(len(X), width)
        return counts, Vocabulary(self, known, width)

    def counts(self, X: Rows, known: list[Indices]) -> Sparse:
        """Return the counts. The last column has the total of those that `known` lacks."""
        number = _Numbering(known)
        windows = self._windows(check_strings(X, max_length=None), number)
        if not self.mismatches:
            return _counted(*self._columns(windows.symbols, windows.base, number), windows.ends)
        # The variants are made once for each distinct substring.
        ranks, count = _Numbering([]).substrings(windows.symbols, self.length, windows.base)
        starts = np.empty(count, np.int64)
        starts[ranks] = windows.starts
        shifts = _shifts(self.length, self.mismatches, windows.base)

        def variants(offset: int) -> NDArray[Any]:
            symbols = windows.text[offset:][starts, None] + shifts[offset]
            return np.asarray(symbols.ravel() % windows.base)

        ends = np.arange(count + 1) * shifts.shape[1]
        spread = _counted(*self._columns(variants, windows.base, number), ends)
        product = _counted(ranks, count, windows.ends)[:, :count] @ spread
        product.sort_indices()
        return product

    def _windows(self, X: Rows, number: _Numbering) -> _Windows:
        sizes = np.maximum(np.fromiter(map(len, X), np.int64, len(X)) - (self.length - 1), 0)
        self._require_room(sizes)
        codes, edges = pack_strings(X)
        if len(self._letters):
            number = _Numbering([self._letters])
        text, base = number(codes, 0x110000)
        if len(self._letters) and text.max(initial=0) == base:
            raise ValueError(f"{chr(codes[text.argmax()])!r} is not in the kernel's alphabet.")
        base += not len(self._letters)  # an unknown symbol is one more digit
        ends = np.append(0, np.cumsum(sizes))
        starts = np.arange(ends[-1]) + np.repeat(edges[:-1] - ends[:-1], sizes)
        return _Windows(text.astype(np.min_scalar_type(2 * base)), base, starts, ends)

    def _require_room(self, sizes: Indices) -> None:
        """Refuse rows with these numbers of substrings, if counting them would take too much."""
        count, remedy = int(sizes.sum()), "Use fewer rows at a time"
        if self.mismatches:
            possible = min(len(self._letters) ** self.length, _LARGEST_KEY)
            variants = variant_count(self.length, self.mismatches, len(self._letters))
            stored = int(np.minimum(sizes * variants, possible).sum())
            count = max(count, min(count, possible) * variants, stored)
            remedy += ", or fewer mismatches"
        what = f"{count:,} substrings" + " and variants" * bool(self.mismatches)
        if count > _MAX_COUNTED:
            raise ValueError(
                f"Spectrum would count {what}, but its limit is {_MAX_COUNTED:,}. {remedy}."
            )
        strands = 2 if len(self._opposites) else 1
        require_room((strands * count,), _BYTES_PER_COUNTED, f"The {what}", f"{remedy}.")

    def _columns(self, symbols: Symbols, base: int, number: _Numbering) -> tuple[Indices, int]:
        """Return the column of each substring, and the number of known columns."""
        if not len(self._opposites):
            return number.substrings(symbols, self.length, base)

        def both_strands(offset: int) -> NDArray[Any]:
            return np.append(symbols(offset), self._opposites[symbols(self.length - 1 - offset)])

        ranks, count = number.substrings(both_strands, self.length, base)
        return number(ranks.reshape(2, -1).min(axis=0), count + 1)


def _counted(columns: Indices, known: int, ends: Indices) -> Sparse:
    """Return how often each row has each column. Row r has those from `ends[r]`."""
    counts = sparse.csr_array((np.ones(len(columns)), columns, ends), (len(ends) - 1, known + 1))
    counts = counts.copy()  # it would sort the caller's arrays
    counts.sum_duplicates()
    return counts


class Vocabulary(Transform):
    """The counts of new strings, in the columns that `Substrings` gave to the centres."""

    _substrings: Substrings
    _known: list[Indices]
    _width: int

    def __init__(self, substrings: Substrings, known: list[Indices], width: int) -> None:
        vars(self).update(_substrings=substrings, _known=known, _width=width)

    def _apply(self, X: Rows, threads: int) -> Rows:
        counts = self._substrings.counts(X, self._known)
        places = np.flatnonzero(counts.indices == counts.shape[1] - 1)
        if len(places):
            # The sums of squares are whole numbers, so their difference is exact.
            rows = np.searchsorted(counts.indptr, places, "right") - 1
            counts.data[places] = 0
            own, known = self._substrings.counts(X[rows], []), counts[rows]
            counts.data[places] = np.sqrt(own.power(2).sum(axis=1) - known.power(2).sum(axis=1))
        counts.resize(len(X), self._width)
        return counts
