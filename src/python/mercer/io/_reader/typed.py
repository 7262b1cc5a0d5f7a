"""Read the formats that store their columns' types: Parquet and workbooks."""

import io
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from mercer._support.warnings import warn
from mercer._support.wording import counted, listed
from mercer._tables.names import find_name
from mercer._tables.numbers import is_missing
from mercer.io._reader.cells import Cells, as_text
from mercer.io._reader.delimited import describe_head
from mercer.io._reader.errors import FileError, import_extra
from mercer.io._reader.header import Head
from mercer.io._reader.records import ReadOptions, Record
from mercer.io._reader.rows import warn_of_empty_rows
from mercer.io._reader.source import Source, reporting_damage, require_modest
from mercer.io._reader.table import Table

_SAMPLE_ROWS = 500


def read_parquet(source: Source) -> Table:
    arrow = import_extra("pyarrow", "parquet", source.name)
    parquet = import_extra("pyarrow.parquet", "parquet", source.name)
    with reporting_damage(source.name, "Parquet file"):
        file = parquet.ParquetFile(arrow.BufferReader(source.data))
        about = file.metadata
        stated = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        require_modest(
            source.name, len(source.data), max(stated, about.num_rows * about.num_columns)
        )
        stored = file.read()
        # Integers with gaps would become floats, and so lose digits.
        nullable = {arrow.int64(): pd.Int64Dtype(), arrow.uint64(): pd.UInt64Dtype()}
        nullable[arrow.bool_()] = pd.BooleanDtype()
        frame = stored.to_pandas(date_as_object=False, types_mapper=nullable.get)
    if not frame.size:
        raise FileError(source.name, "it has no rows.")
    # pandas stores an index as columns, unless it only counts the rows.
    index = frame.index
    levels = [] if isinstance(index, pd.RangeIndex) and index.name is None else index.names
    columns = [(name or "", index.get_level_values(at)) for at, name in enumerate(levels)]
    columns += frame.items()
    typed = {at: _from_arrow(values) for at, (_, values) in enumerate(columns)}
    header = Record(0, 0, [str(name).strip() for name, _ in columns])

    def read_texts(wanted: list[int]) -> Iterator[Cells]:
        return (Cells(typed[at]) for at in wanted)

    notes = [f"{counted(len(typed), 'column')} of Parquet"]
    return Table(
        source.name, header, np.arange(len(frame)) + 1, typed, {}, read_texts, notes, "row"
    )


def _from_arrow(values: Any) -> Any:
    if isinstance(values.dtype, pd.Int64Dtype | pd.UInt64Dtype | pd.BooleanDtype):
        return values.array if values.hasnans else values.to_numpy(values.dtype.numpy_dtype)
    if values.dtype == object and (kind := pd.api.types.infer_dtype(values)) != "string":
        if kind in ("decimal", "empty"):
            return values.astype(np.float64).to_numpy()
        return values.map(str, na_action="ignore").to_numpy()  # They are lists, bytes or times.
    is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind not in "Mm"
    return values.to_numpy() if is_plain else values.array


def read_workbook(source: Source, options: ReadOptions) -> Table:
    calamine = import_extra("python_calamine", "excel", source.name)
    with reporting_damage(source.name, "workbook"):
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(source.data))
        sheet = _choose_sheet(source.name, book, options.sheet, calamine)
        if not sheet.height:
            raise FileError(source.name, f"its sheet {sheet.name!r} is empty.")
        require_modest(source.name, len(source.data), 8 * sheet.height * sheet.width)
        numbered = [*enumerate(sheet.to_python(), sheet.start[0] + 1)][
            max((options.header or 1) - 1 - sheet.start[0], 0) :
        ]
    is_filled = [any(x.strip() if type(x) is str else True for x in row) for _, row in numbered]
    filled = [each for each, keep in zip(numbered, is_filled, strict=True) if keep]
    filled = filled[: max(len(filled) - (options.footer or 0), 0)]
    records = [Record(at, at, [*map(as_text, row)]) for at, row in islice(filled, _SAMPLE_ROWS)]
    if not records or (options.header and records[0].line != options.header):
        raise FileError(source.name, "there is no table here.", options.header or 0, unit="row")

    head = Head(source.name, records, "row")
    header, above = head.locate(options)
    lines = np.array([at for at, _ in filled if at > above], np.int64)
    empty = [
        at for (at, _), keep in zip(numbered, is_filled, strict=True) if at > above and not keep
    ]
    warn_of_empty_rows(head, empty, lines)
    columns = [*zip(*(row for at, row in filled if at > above), strict=True)]
    typed = {at: values for at, x in enumerate(columns) if (values := _from_sheet(x)) is not None}

    def read_texts(wanted: list[int]) -> Iterator[Cells]:
        return (_sheet_cells(columns[at]) for at in wanted)

    others = [at for at in range(len(columns)) if at not in typed]
    texts = dict(zip(others, read_texts(others), strict=True))
    table = Table(source.name, header, lines, typed, texts, read_texts, [], "row", options.decimal)
    table.notes += [f"{counted(len(table.names), 'column')} in sheet {sheet.name!r}"]
    table.notes += describe_head(head, header, above)
    return table


def _choose_sheet(name: str, book: Any, wanted: str | int | None, calamine: Any) -> Any:
    names = [x.name for x in book.sheets_metadata if x.typ == calamine.SheetTypeEnum.WorkSheet]
    open_sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
    if wanted is not None:
        found = find_name(wanted, names) if isinstance(wanted, str) else []
        if not found and str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            found = [int(wanted) - 1]
        if not found:
            raise FileError(name, f"there is no sheet {wanted!r}. The sheets are {listed(names)}.")
        return open_sheet(names[found[0]])
    sheets = [sheet for sheet in map(open_sheet, names) if sheet.height]
    if not sheets:
        raise FileError(name, "it is empty.")
    # A sheet of notes has one column, or only a line or two.
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 2] or sheets
    if len(tables) > 1:
        problem = f"it has a table in each of the sheets {listed([x.name for x in tables])}."
        raise FileError(name, f"{problem} Choose one with --sheet.")
    if others := [sheet.name for sheet in sheets if sheet is not tables[0]]:
        problem = f"reading the sheet {tables[0].name!r}, and not {listed(others)}. See --sheet."
        warn(f"{name}: {problem}")
    return tables[0]


def _from_sheet(column: Sequence[Any]) -> Any:
    """Return a column whose cells have one type, apart from gaps. Return None for any other."""
    values = [None if type(x) is str and is_missing(x.strip()) else x for x in column]
    kinds = {*map(type, values)} - {type(None)}
    if kinds and kinds <= {int, float}:
        numbers = np.array(values, np.float64)
        is_whole = (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all()
        return numbers.astype(np.int64) if is_whole else numbers
    if kinds == {bool}:
        return pd.array(values, "boolean") if None in values else np.array(values)
    if kinds and all(issubclass(kind, date) for kind in kinds):
        return pd.array(np.array(values, "datetime64[us]"))
    return pd.array(np.array(values, "timedelta64[us]")) if kinds == {timedelta} else None


def _sheet_cells(column: Sequence[Any]) -> Cells:
    texts = [*map(as_text, column)]
    if any("," in text for text in texts):
        # Among numbers with decimal commas, a stored 1.234 must not be read as 1234.
        texts = [
            f"{x}0" if type(value) is float and x[-4:-3] == "." else x
            for x, value in zip(texts, column, strict=True)
        ]
    return Cells(np.array(texts, object))
