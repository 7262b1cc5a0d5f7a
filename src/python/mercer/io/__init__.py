"""Read and write LIBSVM's model files. For mercer's own, use `mercer.save` and `mercer.load`."""

from mercer.io._libsvm import read_libsvm_model, write_libsvm_model

__all__ = ["read_libsvm_model", "write_libsvm_model"]
