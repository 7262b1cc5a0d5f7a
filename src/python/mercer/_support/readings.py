"""Rows that hold strings or series, as a native kernel reads them."""

from typing import Literal, TypeAlias

# A kernel that is written in Python reads "objects", which may be anything.
RowKind: TypeAlias = Literal["vectors", "strings", "series", "objects"]
