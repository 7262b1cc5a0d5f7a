"""Solvers for penalised least squares, and for losses that reduce to it."""
