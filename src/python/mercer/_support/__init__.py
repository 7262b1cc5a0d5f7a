"""Checks of the caller's arguments and arrays, memory limits and progress bars. None is native."""
