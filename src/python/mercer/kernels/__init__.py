"""Kernels: immutable values that add, multiply and evaluate natively."""

from mercer.kernels._base import Kernel
from mercer.kernels._columns import OnColumns
from mercer.kernels._combinations import Normalized, Power, Product, Sum
from mercer.kernels._custom import Custom
from mercer.kernels._distances import (
    RBF,
    AdditiveChi2,
    Chi2,
    Laplacian,
    Matern,
    Periodic,
    RationalQuadratic,
)
from mercer.kernels._dot_products import Cosine, Linear, Polynomial, Sigmoid
from mercer.kernels._leaves import Constant
from mercer.kernels._networks import ArcCosine, NeuralTangent
from mercer.kernels._powered_exponential import PoweredExponential
from mercer.kernels._sequences import GlobalAlignment, Subsequence, WeightedDegree
from mercer.kernels._spectrum import Spectrum
from mercer.kernels._tanimoto import Tanimoto
from mercer.kernels._transforms import Transformed, Warp

__all__ = [
    "RBF",
    "AdditiveChi2",
    "ArcCosine",
    "Chi2",
    "Constant",
    "Cosine",
    "Custom",
    "GlobalAlignment",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "NeuralTangent",
    "Normalized",
    "OnColumns",
    "Periodic",
    "Polynomial",
    "Power",
    "PoweredExponential",
    "Product",
    "RationalQuadratic",
    "Sigmoid",
    "Spectrum",
    "Subsequence",
    "Sum",
    "Tanimoto",
    "Transformed",
    "Warp",
    "WeightedDegree",
]
