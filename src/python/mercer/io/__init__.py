"""Read tables, and LIBSVM's model files. For mercer's own, use `mercer.save` and `mercer.load`."""

from typing import TYPE_CHECKING

from mercer._support.imports import lazy_exports as _lazy_exports

__all__ = ["read_libsvm_model", "read_table", "write_libsvm_model"]

if TYPE_CHECKING:
    from mercer.io._libsvm import read_libsvm_model, write_libsvm_model
    from mercer.io._reader.formats import read_table
else:
    __getattr__, __dir__ = _lazy_exports(
        __name__,
        {"_libsvm": ["read_libsvm_model", "write_libsvm_model"], "_reader.formats": ["read_table"]},
    )
