"""Fast kernel methods on one lazy Gram matrix."""

from mercer import kernels, testing
from mercer._estimators.ridge import KernelRidge
from mercer._estimators.svm.classifiers import SVC, NuSVC
from mercer._estimators.svm.one_class import OneClassSVM
from mercer._estimators.svm.regressors import SVR, NuSVR
from mercer._estimators.svm.search import SVCCV, SVRCV
from mercer._features.fourier import RandomFourierFeatures
from mercer._features.nystroem import Nystroem
from mercer._gram import Gram
from mercer._info import VERSION, build_info
from mercer.kernels._mercer import check_mercer

__version__ = VERSION

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "Gram",
    "KernelRidge",
    "NuSVC",
    "NuSVR",
    "Nystroem",
    "OneClassSVM",
    "RandomFourierFeatures",
    "build_info",
    "check_mercer",
    "kernels",
    "testing",
]
