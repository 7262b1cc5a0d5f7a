"""What this installation is."""

from typing import TypedDict

from mercer._engine.native import ISA, core
from mercer._engine.runtimes import openmp_runtimes
from mercer._engine.threads import thread_count

VERSION = "0.1.0"


class BuildInfo(TypedDict):
    version: str
    isa: str
    simd_width: int
    threads: int
    openmp: bool
    compiler: str


def build_info() -> BuildInfo:
    """Describe the native code in use.

    `isa` is its instruction set, `simd_width` the bits in one of its registers, and `threads` what
    `n_jobs=None` means now. `openmp` says whether the process has an OpenMP runtime, whose
    settings mercer's own threads follow.
    """
    return {
        "version": VERSION,
        "isa": ISA,
        "simd_width": core.simd_width,
        "threads": thread_count(None),
        "openmp": bool(openmp_runtimes()),
        "compiler": core.compiler,
    }
