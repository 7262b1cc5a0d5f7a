"""The encoder of raw tables, and the models that the `mercer` command builds on it."""
