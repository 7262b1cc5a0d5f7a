"""Kernels: immutable values that add, multiply and evaluate natively."""

from mercer.kernels._algebra import Constant, Kernel, Product, Sum
from mercer.kernels._custom import Custom
from mercer.kernels._leaves import RBF, Laplacian, Linear, Polynomial, Sigmoid

__all__ = [
    "RBF",
    "Constant",
    "Custom",
    "Kernel",
    "Laplacian",
    "Linear",
    "Polynomial",
    "Product",
    "Sigmoid",
    "Sum",
]
