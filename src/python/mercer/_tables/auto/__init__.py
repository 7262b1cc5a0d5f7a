"""The models that take a raw table, and need no tuning."""
