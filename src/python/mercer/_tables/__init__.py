"""The estimators that the `mercer` command saves. They take a file's columns as they are."""
