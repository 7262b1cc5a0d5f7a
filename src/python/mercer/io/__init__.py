"""Models on disk: LIBSVM's files here, and our own through `mercer.save` and `mercer.load`."""

from mercer.io import _pickles

_pickles.register()
