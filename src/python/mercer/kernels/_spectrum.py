"""The spectrum kernel on strings."""

from collections import Counter
from dataclasses import dataclass

from mercer._engine.program import Leaf, Space, Steps
from mercer._engine.substrings import Substrings, complements, variant_count
from mercer._support.parameters import check_flag, check_integer
from mercer._support.readings import Reading
from mercer._support.sequences import as_text
from mercer.kernels._leaves import LeafKernel

_MAX_LENGTH = 100
_MAX_VARIANTS = 10_000


@dataclass(frozen=True, kw_only=True)
class Spectrum(LeafKernel):
    """The spectrum kernel on strings: the number of pairs of equal substrings of one length.

    It is the dot product of the strings' counts of substrings. A string that is shorter than
    `length` has none. Longer strings have larger values, so `normalized()` usually helps.

    Parameters
    ----------
    length : int, default=3
        The length of the substrings, from 1 to 100.
    mismatches : int, default=0
        A substring also counts for each string of the alphabet that differs from it in up to this
        many places. It may have up to 10,000 such variants.
    alphabet : str or bytes, default=None
        The symbols that the strings may hold, such as "ACGT". Any other symbol is an error. It is
        needed with `mismatches`, because the kernel's values then depend on it.
    reverse_complement : bool, default=False
        Whether a substring of DNA and its reverse complement count as the same. The symbols must
        be IUPAC codes, such as A, C, G, T and N. For RNA, pass `alphabet="ACGU"`.

    Examples
    --------
    >>> Spectrum(length=2)(["banana", "bandana"])
    array([[9., 7.],
           [7., 8.]])
    """

    length: int = 3
    mismatches: int = 0
    alphabet: str | bytes | None = None
    reverse_complement: bool = False

    _row_kind = "strings"

    def __post_init__(self) -> None:
        length = check_integer("length", self.length, at_least=1, at_most=_MAX_LENGTH)
        if (mismatches := check_integer("mismatches", self.mismatches, at_least=0)) >= length:
            raise ValueError(f"mismatches must be less than length={length}; got {mismatches}.")
        check_flag("reverse_complement", self.reverse_complement)
        if self.alphabet is not None:
            self._check_alphabet()
        elif mismatches:
            raise ValueError('mismatches needs the symbols\' alphabet, such as alphabet="ACGT".')
        if (count := variant_count(length, mismatches, len(self._letters or ""))) > _MAX_VARIANTS:
            raise ValueError(
                f"Each substring would have {count:,} variants, but the limit is "
                f"{_MAX_VARIANTS:,}. Use fewer mismatches, or a shorter length."
            )

    def _check_alphabet(self) -> None:
        if not (isinstance(self.alphabet, str | bytes) and (letters := self._letters)):
            raise ValueError(f"alphabet must be a string of symbols; got {self.alphabet!r:.80}.")
        [(letter, count)] = Counter(letters).most_common(1)
        if count > 1:
            raise ValueError(f"alphabet must list each symbol once, but it repeats {letter!r}.")
        pairs = complements(letters)
        for letter in letters if self.reverse_complement else "":
            if letter not in pairs or pairs[letter] not in letters:
                raise ValueError(
                    f"reverse_complement needs the complement of each symbol in the alphabet, but "
                    f"{letters!r} has none for {letter!r}."
                )

    @property
    def _letters(self) -> str | None:
        return None if self.alphabet is None else as_text(self.alphabet)

    def _readings(self) -> list[Reading]:
        bases = "".join(complements(None)) if self.reverse_complement else None
        return [Reading("strings", alphabet=self._letters or bases, max_length=None)]

    def _is_definite_on(self, width: int | None) -> bool:
        return True

    def _leaf(self) -> Leaf:
        sizes, both_strands = (int(self.length), int(self.mismatches)), self.reverse_complement
        counts = Substrings(*sizes, self._letters, both_strands=both_strands)
        return Leaf("dot", "power", space=Space((counts,)))

    def _normalized_steps(self) -> Steps:
        leaf = self._leaf()
        return [leaf._replace(space=leaf.space._replace(unit_rows=True))]
