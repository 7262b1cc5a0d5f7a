"""Turn samples that hold text, categories, dates or gaps into one table of numbers.

The encoder sees the pooled rows, and not the sample that each is from. So the test stays exact.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mercer._support.arrays import Floats, MatrixLike, column_names
from mercer._support.objects import object_rows
from mercer._support.parameters import ParameterError
from mercer._support.raw_columns import has_numeric_types
from mercer._support.warnings import warn
from mercer._tables.encoding import IDENTIFIER
from mercer._tables.raw import RawTable, as_texts
from mercer._tables.table_encoder import TableEncoder


def is_raw_table(X: MatrixLike, name: str) -> bool:
    """Return whether X is a table of more than numbers. Only in a frame does NaN mark a gap."""
    import pandas as pd

    if column_names(X) is not None:
        return not has_numeric_types(X) or bool(pd.isna(np.asarray(X)).any())
    rows = object_rows(X, name)
    if not isinstance(rows, np.ndarray) or rows.dtype.kind not in "OUS":
        return False
    cells = (cell for row in rows if isinstance(row, list | tuple | np.ndarray) for cell in row)
    return any(isinstance(cell, str | bytes) for cell in cells) and np.asarray(X, object).ndim == 2


def encoded(tables: Sequence[RawTable], label: str) -> Floats:
    """Return the tables' pooled rows as numbers in their own units. `label` names the tables."""
    import pandas as pd

    names = next((each.names for each in tables if each.names), list(range(tables[0].width)))
    columns = [_pooled_column(tables, at) for at in range(len(names))]
    # The encoder would leave out numbers that look like a count of the rows, but they may be data.
    numeric = [at for at, column in enumerate(columns) if column.dtype == np.float64]
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(list(map(str, names)), axis=1)
    # A table of nothing but identifiers would be read as categories. This column prevents that.
    frame.insert(len(names), "".join(frame.columns) + " zero", 0.0)
    encoder = TableEncoder(numeric=numeric, scale="none")
    try:
        rows: Floats = encoder.fit_transform(frame)
    except ParameterError as error:
        raise ValueError(
            f"{error} That is an option of mercer.TableEncoder, so encode {label} with it first."
        ) from None
    left_out = frame.columns[encoder.kinds_ == IDENTIFIER]
    if len(left_out) and not np.ptp(rows, axis=0).any():
        raise ValueError(
            f"Column {left_out[0]!r} of {label} differs in nearly every row, so it has no default "
            f"kernel. Pass one, such as Spectrum().on({left_out[0]!r})."
        )
    for name in left_out:
        warn(
            f"Column {name!r} of {label} differs in nearly every row, so the test leaves it out. "
            f"Drop it, or pass a kernel that reads it, such as Spectrum().on({name!r})."
        )
    return rows


def _pooled_column(tables: Sequence[RawTable], at: int) -> Any:
    """Each table may give the column another type, but any value has one form as text."""
    import pandas as pd

    if all(each.is_numeric[at] for each in tables):
        return np.concatenate([each.numbers(np.array([at]))[0] for each in tables])
    parts = [as_texts(each.column(at)) for each in tables]
    cells = np.concatenate([np.array([*part.texts, None], object)[part.codes] for part in parts])
    if any(part.is_categorical for part in parts):
        return pd.Categorical(cells)
    if all({*part.texts} <= {"False", "True"} for part in parts):
        return np.where(pd.isna(cells), np.nan, cells == "True")
    return cells
