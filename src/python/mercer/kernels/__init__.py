"""Kernels: immutable values that add, multiply and evaluate natively."""

from mercer.kernels._base import Constant, Kernel, Normalized, OnColumns, Power, Product, Sum
from mercer.kernels._custom import Custom
from mercer.kernels._leaves import (
    RBF,
    AdditiveChi2,
    Chi2,
    Cosine,
    Laplacian,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    RationalQuadratic,
    Sigmoid,
)

__all__ = [
    "RBF",
    "AdditiveChi2",
    "Chi2",
    "Constant",
    "Cosine",
    "Custom",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Normalized",
    "OnColumns",
    "Periodic",
    "Polynomial",
    "Power",
    "Product",
    "RationalQuadratic",
    "Sigmoid",
    "Sum",
]
