"""Fast kernel methods on one lazy Gram matrix."""

from mercer import kernels
from mercer._estimators.ridge import KernelRidge
from mercer._estimators.svc import SVC
from mercer._estimators.svr import SVR
from mercer._features.fourier import RandomFourierFeatures
from mercer._features.nystroem import Nystroem
from mercer._gram import Gram
from mercer._info import VERSION, build_info

__version__ = VERSION

__all__ = [
    "SVC",
    "SVR",
    "Gram",
    "KernelRidge",
    "Nystroem",
    "RandomFourierFeatures",
    "build_info",
    "kernels",
]
