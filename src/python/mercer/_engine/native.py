"""Load the variant of the extension that suits this CPU.

A variant is the C++ core, compiled for one instruction set (ISA).
"""

import os
import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from mercer._engine._cpu import instruction_sets
from mercer._support.arrays import Rows, is_sparse

__all__ = ["ISA", "core", "native_input", "runnable_variants"]


def runnable_variants() -> list[str]:
    """Return the variants that are installed and that this CPU can run, slowest first."""
    return [isa for isa in instruction_sets() if find_spec(f"mercer._engine._core_{isa}")]


def _choose_variant() -> str:
    runnable = runnable_variants()
    if not runnable:
        raise ImportError("This build of mercer has no variant for this CPU. Reinstall it here.")
    if forced := os.environ.get("MERCER_ISA"):
        if forced not in runnable:
            raise ImportError(
                f"MERCER_ISA={forced!r}, but this CPU and build can run only {', '.join(runnable)}."
            )
        return forced
    if runnable == ["baseline"] != instruction_sets():
        warnings.warn(
            "This build of mercer has only its slow baseline variant for this CPU. Reinstall it "
            "here, or with -Ccmake.define.MERCER_VARIANTS=all. MERCER_ISA=baseline hides this.",
            RuntimeWarning,
            stacklevel=2,
        )
    return runnable[-1]


ISA = _choose_variant()

if TYPE_CHECKING:
    from mercer._engine import _core as core
else:
    core = import_module(f"mercer._engine._core_{ISA}")


def native_input(X: Rows) -> core.Input:
    if is_sparse(X):
        return core.Input.csr(_readable(X.data), X.indices, X.indptr, X.shape[1])
    return core.Input.dense(_readable(X))


def _readable(values: Rows) -> Rows:
    """Return the values in a form that native code reads. Integers become bytes if they fit."""
    if (kind := values.dtype.kind) == "b":
        values = values.view(np.uint8)
    elif kind in "iu" and values.dtype != np.uint8:
        fits = values.min(initial=0) >= 0 and values.max(initial=0) <= np.iinfo(np.uint8).max
        values = values.astype(np.uint8 if fits else np.float64, order="C")
    return _in_c_order(values)


def _in_c_order(X: Rows) -> Rows:
    # A small fit asks several times, and `np.require` is slow even when it has nothing to do.
    is_ready = type(X) is np.ndarray and X.flags.c_contiguous and X.flags.aligned
    return X if is_ready else np.require(X, requirements=("C", "A"))
