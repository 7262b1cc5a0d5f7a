"""Fast kernel methods on one lazy Gram matrix."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from mercer import inspect, io, kernels, stats, testing
from mercer._compress import compress
from mercer._engine.info import VERSION as _VERSION
from mercer._engine.info import build_info
from mercer._estimators.compressed import COMPRESSED_MODELS as _COMPRESSED_MODELS
from mercer._estimators.features.fourier import RandomFourierFeatures, RBFSampler
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.features.polynomial import ExplicitFeatures, PolynomialCountSketch
from mercer._estimators.gp.classifier import GPClassifier
from mercer._estimators.gp.regressor import GPRegressor
from mercer._estimators.kernel_learner import KernelLearner
from mercer._estimators.kernel_ridge.exact import KernelRidge, KernelRidgeClassifier
from mercer._estimators.kernel_ridge.search import KernelRidgeCV
from mercer._estimators.kmeans import KernelKMeans
from mercer._estimators.logistic import KernelLogisticRegression, LowRankLogisticRegression
from mercer._estimators.low_rank.ridge import LowRankRidge
from mercer._estimators.low_rank.ridge_search import LowRankRidgeCV
from mercer._estimators.low_rank.svc import LowRankSVC
from mercer._estimators.mkl import MKLClassifier, MKLRegressor
from mercer._estimators.neighbors import KernelNeighborsClassifier, KernelNeighborsRegressor
from mercer._estimators.pca import KernelPCA
from mercer._estimators.perceptron import KernelPerceptron
from mercer._estimators.svm.classifiers import SVC, NuSVC
from mercer._estimators.svm.cv.estimators import SVCCV, SVRCV
from mercer._estimators.svm.one_class import OneClassSVM
from mercer._estimators.svm.quantile import KernelQuantileRegressor
from mercer._estimators.svm.regressors import SVR, NuSVR
from mercer._onnx import to_onnx
from mercer._tables.auto.models import AutoClassifier, AutoRegressor
from mercer._tables.table_encoder import TableEncoder
from mercer.io._model_files import load, save
from mercer.io._pickles import register as _register
from mercer.kernels._mercer import check_mercer
from mercer.kernels._operator import Gram

__version__ = _VERSION

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "AutoClassifier",
    "AutoRegressor",
    "ExplicitFeatures",
    "GPClassifier",
    "GPRegressor",
    "Gram",
    "KernelKMeans",
    "KernelLearner",
    "KernelLogisticRegression",
    "KernelNeighborsClassifier",
    "KernelNeighborsRegressor",
    "KernelPCA",
    "KernelPerceptron",
    "KernelQuantileRegressor",
    "KernelRidge",
    "KernelRidgeCV",
    "KernelRidgeClassifier",
    "LowRankLogisticRegression",
    "LowRankRidge",
    "LowRankRidgeCV",
    "LowRankSVC",
    "MKLClassifier",
    "MKLRegressor",
    "NuSVC",
    "NuSVR",
    "Nystroem",
    "OneClassSVM",
    "PolynomialCountSketch",
    "RBFSampler",
    "RandomFourierFeatures",
    "TableEncoder",
    "build_info",
    "check_mercer",
    "compress",
    "inspect",
    "io",
    "kernels",
    "load",
    "save",
    "stats",
    "testing",
    "to_onnx",
]

_register([*(globals()[name] for name in __all__), *_COMPRESSED_MODELS])


def __getattr__(name: str) -> _ModuleType:
    """Import a module that needs an optional dependency when it is first used."""
    if name in ("dask", "plot"):
        return _import_module(f"mercer.{name}")
    raise AttributeError(f"module 'mercer' has no attribute {name!r}")
