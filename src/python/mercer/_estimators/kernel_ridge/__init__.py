"""Exact kernel ridge, and the search for its parameters."""
