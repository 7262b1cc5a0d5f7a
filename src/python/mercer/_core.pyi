"""The interface of each `_core_<instruction set>` extension."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.int64]
_Values: TypeAlias = NDArray[np.floating[Any]]

simd_width: int
compiler: str
has_openmp: bool

def openmp_thread_limit() -> int: ...

class Program:
    def __init__(self, steps: Sequence[str | float | tuple[Any, ...]], /) -> None: ...

class Input:
    @staticmethod
    def dense(values: _Values, /) -> Input: ...
    @staticmethod
    def csr(
        values: _Values, indices: NDArray[Any], starts: NDArray[Any], features: int, /
    ) -> Input: ...
    def equal_rows(
        self, rows: _Indices, keys: _Floats, threads: int, /
    ) -> tuple[_Indices, _Indices]: ...
    def moments(self, rows: _Indices, weights: _Floats, /) -> tuple[_Indices, _Floats, _Floats]: ...

class Points:
    def __init__(
        self,
        source: Input,
        rows: _Indices | None,
        anchor: Points | None,
        scales: Sequence[float],
        unit_rows: bool,
        /,
    ) -> None: ...
    def centre(self) -> _Floats: ...

class Gram:
    @staticmethod
    def computed(
        program: Program, rows: Sequence[Points], columns: Sequence[Points], /
    ) -> Gram: ...
    @staticmethod
    def stored(matrix: _Values, /) -> Gram: ...
    @staticmethod
    def callback(
        block: Callable[[_Indices, _Indices], _Floats], rows: int, columns: int, /
    ) -> Gram: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    def transposed(self) -> Gram: ...
    def subset(self, rows: _Indices | None, columns: _Indices | None, /) -> Gram: ...

def to_array(gram: Gram, *, lower_only: bool = False, single: bool, threads: int) -> _Values: ...
def diagonal(gram: Gram, *, single: bool, threads: int) -> _Values: ...
def float32_entry_cost(gram: Gram, threads: int, /) -> float: ...
def waves(
    gram: Gram, phases: _Floats, *, scale: float, width: int, single: bool, threads: int
) -> _Values: ...
def weighted_sums(
    gram: Gram,
    weights: _Values,
    group_ends: _Indices,
    group_outputs: _Indices,
    outputs: int,
    float32_magnitude: float,
    threads: int,
) -> _Floats: ...
def solve_duals(
    grams: Sequence[Gram],
    problems: Sequence[tuple[Any, ...]],
    courses: Sequence[Sequence[tuple[Any, ...]]],
    settings: object,
    on_progress: Callable[[float], None],
    threads: int,
    /,
) -> list[tuple[_Floats, float, float, float, float, float, float, str, int, int, int]]: ...
def is_worth_caching(gram: Gram, threads: int, /) -> bool: ...
def spread_over_copies(coef: _Floats, starts: _Indices, bounds: _Floats, /) -> _Floats: ...
def tally_votes(decisions: _Floats, classes: int, /) -> tuple[_Floats, _Floats]: ...
def fit_sigmoid(decisions: _Floats, signed_weights: _Floats, /) -> tuple[float, float]: ...
def couple(
    decisions: _Floats, slopes: _Floats, offsets: _Floats, classes: int, threads: int, /
) -> _Floats: ...
def inner(gram: Gram, weights: _Values, *, lower_only: bool = False, threads: int) -> float: ...
def lowest(
    gram: Gram, offsets: _Floats, factor: float, count: int, threads: int, /
) -> tuple[_Floats, _Indices]: ...
def perceptron_pass(block: _Values, signs: _Floats, values: _Floats, bias: float, /) -> _Floats: ...
def add_outer_products(
    sums: _Floats,
    features: _Floats,
    extras: _Floats,
    origin: _Floats,
    scales: _Floats,
    sign: float,
    threads: int,
) -> None: ...
def multiply_by_upper(block: _Floats, upper: _Floats, threads: int) -> None: ...
