"""The encoders of tables and of LIBSVM's files. `_tables/encoding.py` describes the outputs."""

import math
import unicodedata

import numpy as np

from mercer._onnx.columns import (
    NUMBERS,
    Column,
    Lookup,
    NeedsTextError,
    Table,
    as_matrix,
    columns_of,
    select,
    trimmed,
)
from mercer._onnx.control import refuse
from mercer._onnx.elementary import LARGEST, cosine, last_at_most, log1p
from mercer._onnx.graph import TEXT, ExportError, Tensor, hstack
from mercer._support.arrays import Floats, Indices, as_dense
from mercer._tables.categories import Categories
from mercer._tables.dates import DAY, PERIODS, Calendar
from mercer._tables.encoding import CATEGORY, Encoding
from mercer._tables.levels import FLAGS, MISSING, UNSEEN, LevelIndex, as_number, plain
from mercer._tables.raw import Texts
from mercer._tables.scaling import LINEAR_RANGE, RANGE_SCALES
from mercer._tables.sparse_encoder import SparseEncoder
from mercer._tables.table_encoder import TableEncoder

# A time zone's rules are stored for the days from 1850 to 2200, counted from 1970.
_ZONE_DAYS = (-43_829, 84_006)

_NO_GAPS = "The model was fitted to refuse missing values."


def encode_table(encoder: TableEncoder, table: Table) -> Tensor:
    encoding = encoder._fitted()
    if not len(encoding.used):
        raise ExportError("The model cannot be exported, because its encoder uses no column.")
    columns, parts, outputs = columns_of(table), [], []
    for at in encoding.used.tolist():  # This also puts the inputs in the order of the columns.
        start, calendar = encoding.starts[at], encoding.calendars[at]
        if categories := encoding.categories[at]:
            parts.append(_categories(encoding, categories, columns[at]))
        elif (vector := columns[at](NUMBERS)) and calendar and calendar.cycles:
            start += 1
            parts.append(_centred(encoding, _waves(calendar, vector.unsqueeze(1))))
        else:
            continue
        outputs.append(start + np.arange(parts[-1].width))

    if len(block := encoding.used[np.array(encoding.kinds)[encoding.used] != CATEGORY]):
        X = as_matrix(select(table, block))
        parts.append(_quantities(encoding, block, X))
        outputs.append(encoding.starts[block])
        if len(marked := np.flatnonzero(encoding.has_gaps[block])):
            parts.append(X.take(marked, 1).op("IsNaN").astype(np.float64))
            outputs.append(encoding.starts[block[marked] + 1] - 1)
    return hstack(parts).take(np.argsort(np.concatenate(outputs)), 1)


def _quantities(encoding: Encoding, block: Indices, X: Tensor) -> Tensor:
    X, is_gap = refuse(X, abs(X) > LARGEST, "The table has an infinity."), X.op("IsNaN")
    if not encoding.takes_gaps:
        X = refuse(X, is_gap, _NO_GAPS)
    filled = is_gap.choose(encoding.fills[block], X)
    z = (filled - encoding.offsets[block]) * encoding.factors[block]
    if encoding.scale == "robust":
        excess = (abs(z) - LINEAR_RANGE).at_least(0)
        return (excess > 0).choose(z.op("Sign") * (log1p(log1p(excess)) + LINEAR_RANGE), z)
    return z.at_least(0) if encoding.scale == "positive" else z


def _centred(encoding: Encoding, X: Tensor) -> Tensor:
    return (1 + X / abs(X).at_least(1)) * 0.5 if encoding.scale in RANGE_SCALES else X


def _waves(calendar: Calendar, seconds: Tensor) -> Tensor:
    clock = seconds
    if calendar.zone != "UTC":
        changes, offsets = _zone_rules(calendar)
        clock += seconds.like(offsets).take(last_at_most(seconds, [changes]))
    waves = []
    for period in (PERIODS[name] for name in calendar.cycles):
        rest = clock.op("Mod", clock.like(period), fmod=1)
        angles = (rest < 0).choose(rest + period, rest) * (math.tau / period)
        waves += [angles.op("Sin"), cosine(angles)]
    return seconds.op("IsNaN").choose(0, hstack(waves))


def _zone_rules(calendar: Calendar) -> tuple[Floats, Floats]:
    """Return each moment at which the zone's offset changes, and the offset from then on."""

    def offsets(seconds: Floats) -> Floats:
        return calendar._clock_time(seconds) - seconds

    days: Floats = np.arange(*_ZONE_DAYS, dtype=np.float64) * DAY
    low = days[np.flatnonzero(np.diff(offsets(days)))]
    old, step = offsets(low), 2.0 ** math.floor(math.log2(DAY))
    while step >= 1:
        low += step * (offsets(low + step) == old)
        step /= 2
    changes = np.append(days[0], low + 1)
    return changes, offsets(changes)


def _categories(encoding: Encoding, categories: Categories, column: Column) -> Tensor:
    lookup, vector = _lookup(categories.index), column(TEXT)
    if vector.dtype != TEXT and {*lookup.numbers.values()} != {*range(len(categories.levels))}:
        raise NeedsTextError("A column of categories holds text, but gets numbers.")
    lookup = _without_pooled(lookup, categories)
    codes = lookup.codes(trimmed(vector) if vector.dtype == TEXT else vector)
    if not encoding.takes_gaps:
        codes = refuse(codes, codes.equals(MISSING), _NO_GAPS)
    slots = codes.like(categories.slots).take(codes).unsqueeze(1)
    parts = [slots.equals(np.arange(categories.hot_width)).astype(np.float64)]
    if categories.scores.size:
        parts.append(_centred(encoding, codes.graph.constant(categories.scores)).take(codes))
    return hstack(parts)


def _without_pooled(lookup: Lookup, categories: Categories) -> Lookup:
    """Leave out the rare levels that act as unseen ones. They may be names, and are not needed."""
    slots, scores = categories.slots, categories.scores
    is_needed = (slots != slots[UNSEEN]) | (scores != scores[UNSEEN]).any(axis=1)
    is_needed[MISSING] = True
    return lookup._replace(
        texts={text: code for text, code in lookup.texts.items() if is_needed[code]},
        numbers={number: code for number, code in lookup.numbers.items() if is_needed[code]},
    )


def _lookup(index: LevelIndex) -> Lookup:
    """A graph matches text exactly, so it gets the usual spellings of each level."""
    numbers = {each for each in map(as_number, index.levels) if each is not None} | {0, 1}
    numbers = {each for each in numbers if abs(each) <= 2**53 or isinstance(each, float)}
    flags = [spell(each) for each in FLAGS for spell in (str.lower, str.title, str.upper)]
    whole = [str(float(each)).removesuffix(".0") for each in numbers]
    decomposed = (unicodedata.normalize("NFD", each) for each in index.levels)
    spellings = [*index.levels, *map(plain, index.levels), *decomposed, *flags, *whole, ""]
    texts = sorted({*spellings, *(str(float(each)) for each in numbers)})
    *found, of_nan = index.codes(Texts(np.append(np.arange(len(texts)), -1), texts)).tolist()
    codes = {text: code for text, code in zip(texts, found, strict=True) if code != UNSEEN}
    return Lookup(codes, {float(x): codes[x] for x in whole if x in codes}, of_nan, UNSEEN)


def scale_features(encoder: SparseEncoder, X: Tensor) -> Tensor:
    if encoder.offsets_ is not None:
        X = (X - encoder.offsets_) * np.asarray(encoder.factors_)
        return X.at_least(0) if encoder.scale == "positive" else X
    return X if encoder.factors_ is None else X * as_dense(encoder.factors_).ravel()
