"""Models on disk: our own files, and LIBSVM's."""
