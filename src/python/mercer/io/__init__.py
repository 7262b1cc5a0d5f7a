"""Read tables, and LIBSVM's model files. For mercer's own, use `mercer.save` and `mercer.load`."""

from mercer.io._libsvm import read_libsvm_model, write_libsvm_model
from mercer.io._reader.formats import read_table

__all__ = ["read_libsvm_model", "read_table", "write_libsvm_model"]
