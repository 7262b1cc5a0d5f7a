"""The solvers of kernel PCA."""
