"""Factorisations and iterations for large symmetric matrices."""
