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

def allow_cpus(cpus: Sequence[int], /) -> None: ...
def profile_falls(name: str, /) -> bool: ...

class Program:
    def __init__(self, steps: Sequence[str | float | tuple[Any, ...]], /) -> None: ...
    def linear_form(self) -> tuple[float, list[tuple[int, bool, float]]] | None: ...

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
    def project(self, matrix: _Floats, threads: int, /) -> _Floats: ...
    def warp(
        self, starts: _Indices, knots: _Floats, values: _Floats, slopes: bool, threads: int, /
    ) -> _Floats: ...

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
    @staticmethod
    def of_sequences(
        comparison: tuple[str, int, float],
        values: NDArray[Any],
        starts: _Indices,
        rows: _Indices | None,
        anchor: Points | None,
        /,
    ) -> Points: ...
    @property
    def channels(self) -> int: ...
    def centre_entries(self) -> tuple[_Indices, _Floats]: ...
    def coordinates(self, centred: bool, threads: int, /) -> Any: ...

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

def to_array(
    gram: Gram, *, lower_only: bool = False, single: bool, threads: int
) -> NDArray[Any]: ...
def diagonal(gram: Gram, *, single: bool, threads: int) -> NDArray[Any]: ...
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
    joined: tuple[Any, ...],
    ends: _Indices,
    norms: _Floats | None,
    paths: Sequence[Sequence[tuple[Any, ...]]],
    settings: object,
    on_progress: Callable[[float], None],
    threads: int,
    /,
) -> tuple[_Floats, _Floats]: ...
def is_worth_caching(gram: Gram, threads: int, /) -> bool: ...
def spread_over_copies(coef: _Floats, starts: _Indices, bounds: _Floats, /) -> _Floats: ...
def tally_votes(decisions: _Floats, classes: int, /) -> tuple[_Floats, _Floats]: ...
def fit_sigmoid(decisions: _Floats, signed_weights: _Floats, /) -> tuple[float, float]: ...
def couple(
    decisions: _Floats, slopes: _Floats, offsets: _Floats, classes: int, threads: int, /
) -> _Floats: ...
def backward(
    gram: Gram, weights: _Values, lower_only: bool, by_rows: bool, threads: int, /
) -> tuple[list[tuple[float, float, float]], list[_Floats], list[_Floats], list[_Floats]]: ...
def near_gram(
    gram: Gram, negligible: float, max_bytes: float, threads: int, /
) -> tuple[Gram, float] | None: ...
def with_error(near: Gram, error: float, /) -> Gram: ...
def kernel_bound(near: Gram, /) -> float: ...
def lowest(
    gram: Gram, offsets: _Floats, factor: float, count: int, threads: int, /
) -> tuple[_Floats, _Indices]: ...
def shifted_products(
    sides: Sequence[Sequence[tuple[Gram, _Floats]]],
    shifts: int,
    progress: Callable[[float], None],
    threads: int,
    /,
) -> tuple[_Floats, tuple[_Floats, _Floats], tuple[_Floats, _Floats]]: ...
def perceptron_visit(
    block: _Values, steps: _Floats, values: _Floats, weights: _Floats, bias: float, /
) -> _Floats: ...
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
def add_product(
    C: _Values, A: _Values, B: _Values, scale: float, lower: bool, threads: int, /
) -> None: ...
def add_sparse_product(
    sums: _Values,
    layout: _Indices,
    columns: _Indices,
    entries: _Values,
    transposed: bool,
    V: _Values,
    threads: int,
    /,
) -> None: ...
def store_inverse_factor(
    gram: Gram,
    F: _Values,
    ridge: _Floats,
    layout: _Indices,
    columns: _Indices,
    entries: _Values,
    threads: int,
    /,
) -> None: ...
def solve_triangular(T: _Values, B: _Values, upper: bool, threads: int, /) -> None: ...
def cholesky(A: _Values, threads: int, /) -> bool: ...
def invert_lower(L: _Values, threads: int, /) -> None: ...
def invert_cholesky(L: _Values, threads: int, /) -> None: ...
def pivoted_cholesky(A: _Floats, floor: float, threads: int, /) -> tuple[int, _Indices]: ...
def shapley_sums(
    rows: _Floats, background: _Floats, nodes: _Floats, weights: _Floats, threads: int, /
) -> _Floats: ...
