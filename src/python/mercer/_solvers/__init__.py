"""Functions from a Gram matrix and plain data to a named result."""
