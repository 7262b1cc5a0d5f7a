"""Learning a kernel from the data, solving with it at any size, and combining the solutions."""
