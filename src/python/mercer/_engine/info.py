"""A description of mercer's build."""

from typing import TypedDict

from mercer._engine.native import ISA, core
from mercer._engine.runtimes import openmp_runtimes
from mercer._engine.threads import thread_count
from mercer._support.version import VERSION


class BuildInfo(TypedDict):
    version: str
    isa: str
    simd_width: int
    threads: int
    openmp: bool
    compiler: str


def build_info() -> BuildInfo:
    """Describe the native code in use.

    Returns
    -------
    info : dict
        It has these keys:

        - `version` is the version of mercer.
        - `isa` is the instruction set in use: "baseline", "avx2" or "avx512".
        - `simd_width` is the number of bits in one of its registers.
        - `threads` is the number of threads that `n_jobs=None` means now.
        - `openmp` says whether the process has an OpenMP runtime, such as scikit-learn's.
          mercer's own threads follow its settings.
        - `compiler` is the name and version of the C++ compiler.
    """
    return {
        "version": VERSION,
        "isa": ISA,
        "simd_width": core.simd_width,
        "threads": thread_count(None),
        "openmp": bool(openmp_runtimes()),
        "compiler": core.compiler,
    }
