"""Checks of arguments and arrays, memory limits and progress bars, all in plain Python."""
