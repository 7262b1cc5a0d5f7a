"""Approximate a function by a sum over few centres. `imitation.py` shows the steps."""
