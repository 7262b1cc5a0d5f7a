"""Models on disk: LIBSVM's files here, and our own through `mercer.save` and `mercer.load`."""

from mercer.io._libsvm import read_libsvm_model, write_libsvm_model

__all__ = ["read_libsvm_model", "write_libsvm_model"]
