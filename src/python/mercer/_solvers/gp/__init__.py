"""A Gaussian process's marginal likelihood, and the learning of its parameters."""
