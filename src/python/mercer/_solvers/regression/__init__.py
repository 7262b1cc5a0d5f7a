"""Solvers for penalised least squares.

There are two forms. `exact`, `singular` and `leave_one_out` solve for a weight on each row, from a
Gram. The others solve for a weight on each feature, mostly from sufficient statistics.
"""
