"""Fast kernel methods on one lazy Gram matrix."""

import sys as _sys
from importlib import import_module as _import_module
from pathlib import PurePath as _PurePath
from typing import TYPE_CHECKING

from mercer._support.imports import lazy_exports as _lazy_exports
from mercer._support.version import VERSION as _VERSION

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

# Each name is imported when it is first used. Type checkers and the docs read the first list, and
# Python reads the second. tests/test_imports.py checks that they agree.
if TYPE_CHECKING:
    from mercer import dask, inspect, io, kernels, plot, stats, testing  # noqa: F401
    from mercer._compress import compress
    from mercer._engine.info import build_info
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
    from mercer.kernels._mercer import check_mercer
    from mercer.kernels._operator import Gram
else:
    __getattr__, __dir__ = _lazy_exports(
        __name__,
        {
            "_compress": ["compress"],
            "_engine.info": ["build_info"],
            "_estimators.features.fourier": ["RandomFourierFeatures", "RBFSampler"],
            "_estimators.features.nystroem": ["Nystroem"],
            "_estimators.features.polynomial": ["ExplicitFeatures", "PolynomialCountSketch"],
            "_estimators.gp.classifier": ["GPClassifier"],
            "_estimators.gp.regressor": ["GPRegressor"],
            "_estimators.kernel_learner": ["KernelLearner"],
            "_estimators.kernel_ridge.exact": ["KernelRidge", "KernelRidgeClassifier"],
            "_estimators.kernel_ridge.search": ["KernelRidgeCV"],
            "_estimators.kmeans": ["KernelKMeans"],
            "_estimators.logistic": ["KernelLogisticRegression", "LowRankLogisticRegression"],
            "_estimators.low_rank.ridge": ["LowRankRidge"],
            "_estimators.low_rank.ridge_search": ["LowRankRidgeCV"],
            "_estimators.low_rank.svc": ["LowRankSVC"],
            "_estimators.mkl": ["MKLClassifier", "MKLRegressor"],
            "_estimators.neighbors": ["KernelNeighborsClassifier", "KernelNeighborsRegressor"],
            "_estimators.pca": ["KernelPCA"],
            "_estimators.perceptron": ["KernelPerceptron"],
            "_estimators.svm.classifiers": ["SVC", "NuSVC"],
            "_estimators.svm.cv.estimators": ["SVCCV", "SVRCV"],
            "_estimators.svm.one_class": ["OneClassSVM"],
            "_estimators.svm.quantile": ["KernelQuantileRegressor"],
            "_estimators.svm.regressors": ["SVR", "NuSVR"],
            "_onnx": ["to_onnx"],
            "_tables.auto.models": ["AutoClassifier", "AutoRegressor"],
            "_tables.table_encoder": ["TableEncoder"],
            "io._model_files": ["load", "save"],
            "kernels._mercer": ["check_mercer"],
            "kernels._operator": ["Gram"],
        },
        modules=["dask", "inspect", "io", "kernels", "plot", "stats", "testing"],
    )


def _is_the_command() -> bool:
    """Return whether this program was started as `mercer` or as `python -m mercer`."""
    program = "".join(_sys.orig_argv[-len(_sys.argv) :][:1])
    return _PurePath(program).name.lower() in ("mercer", "mercer.exe")


# The engine and the kernels load now, together with the placeholders that old pickles name. Later
# would be too late for threadpoolctl, whose limits reach only the libraries that are loaded. The
# command alone starts without them, so that its help appears at once.
if not _is_the_command():
    _import_module("mercer.io._pickles")
