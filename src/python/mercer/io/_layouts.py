"""What a model file holds of each estimator.

This table is the format. To change an entry, raise `FORMAT` and extend `_migrations.py`.
"""

import math
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring

from mercer._estimators.gaussian_process import GPRegressor
from mercer._estimators.kmeans import KernelKMeans
from mercer._estimators.low_rank.bases import LandmarkBasis, MapBasis, MonomialBasis
from mercer._estimators.low_rank.ridge import LowRankRidge, _Unsolved
from mercer._estimators.low_rank.ridge_search import LowRankRidgeCV
from mercer._estimators.low_rank.svc import LowRankSVC
from mercer._estimators.mkl import MKLClassifier, MKLRegressor
from mercer._estimators.neighbors import KernelNeighborsClassifier, KernelNeighborsRegressor
from mercer._estimators.pca import KernelPCA
from mercer._estimators.perceptron import KernelPerceptron
from mercer._estimators.ridge import KernelRidge, KernelRidgeClassifier
from mercer._estimators.ridge_search import KernelRidgeCV
from mercer._estimators.svm.classifiers import SVC, NuSVC
from mercer._estimators.svm.one_class import OneClassSVM
from mercer._estimators.svm.regressors import SVR, NuSVR
from mercer._estimators.svm.search import SVCCV, SVRCV
from mercer._features.fourier import RandomFourierFeatures, RBFSampler
from mercer._features.nystroem import Nystroem
from mercer._features.polynomial import ExplicitFeatures, PolynomialCountSketch
from mercer._solvers.moments import LinearModel, Moments
from mercer.io._fields import (
    CACHE,
    FLAG,
    INPUTS,
    NUMBER,
    TEXT,
    AnyOf,
    Array,
    Centres,
    Count,
    Fields,
    Figures,
    FittedKernel,
    Instance,
    Integers,
    Maybe,
    Part,
    Reals,
    Rebuilt,
    Remembered,
    Sizes,
    Sometimes,
    State,
    require,
)
from mercer.io._records import Layout, OneOf, Record

_KERNEL: Fields = {**INPUTS, "_kernel": FittedKernel(), "_packed": CACHE}
_CLASSES: Fields = {"classes_": Array("classes")}
_TABLE = Instance(dict)


def _pairs(sizes: Sizes) -> int:
    return math.comb(sizes.get("classes", 2), 2)


def _functions(sizes: Sizes) -> int:
    """Of a classifier that sets each class against the rest."""
    return 1 if sizes["classes"] == 2 else sizes["classes"]


def _is_classifier(fitted: State, sizes: Sizes) -> None:
    require(sizes["classes"] >= 2, "it has fewer than two classes")
    functions = sizes.get("targets", _functions(sizes))
    require(functions == _functions(sizes), f"it has {functions} functions for its classes")


# Support vector machines

_SVM: Fields = {
    **_KERNEL,
    "shape_fit_": Instance(tuple),
    "support_": Integers("rows", below="stored rows"),
    "support_vectors_": Centres("rows"),
    "n_support_": Integers(lambda sizes: sizes.get("classes", 1), total="rows"),
    "dual_coef_": Reals(lambda sizes: sizes.get("classes", 2) - 1, "rows", may_be_sparse=True),
    "intercept_": Reals(_pairs),
    "objective_": Figures(_pairs),
    "kkt_gap_": Figures(_pairs),
    "fit_status_": Count(),
    "n_iter_": AnyOf(Integers(_pairs), Count()),
    "_fitted_cost": NUMBER,
    "_fitted_units": Figures(_pairs),
    "_tolerance": NUMBER,
    "_takes_any_width": Sometimes(FLAG),
    "_calibration": Sometimes(Reals("marks")),
    "_origin": Sometimes(Reals(1, "features", may_be_sparse=True)),
}
_ONE_VS_ONE: Fields = {
    **_CLASSES,
    **_SVM,
    "class_weight_": Figures("classes"),
    "probA_": Reals("sigmoids"),
    "probB_": Reals("sigmoids"),
    "_label_order": Sometimes(Integers("classes", below="classes")),
    "_always_votes": Sometimes(FLAG),
}


def _is_one_vs_one(fitted: State, sizes: Sizes) -> None:
    require(sizes["classes"] >= 1, "it has no class")  # LIBSVM's files may have only one
    require(sizes["sigmoids"] in (0, _pairs(sizes)), "probA_ does not match the pairs of classes")
    order = fitted.get("label_order")
    require(order is None or len(set(order)) == len(order), "label_order repeats a class")


def _search(machine: type) -> Fields:
    return {
        **INPUTS,
        "best_estimator_": Part(machine),
        "best_params_": _TABLE,
        "best_score_": NUMBER,
        "best_index_": Count(),
        "cv_results_": _TABLE,
        "n_splits_": Count(),
        "n_iter_": AnyOf(Integers("pairs"), Count()),
        "scorer_": Rebuilt(lambda search: check_scoring(search._machine(), search.scoring)),
    }


def _multiple_kernels(machine: type) -> Fields:
    return {
        **INPUTS,
        "estimator_": Part(machine),
        "kernel_": FittedKernel(),
        "weights_": Figures("kernels"),
        "objective_": NUMBER,
        "n_iter_": Count(),
    }


# Exact ridge


class _PrimalWeights(Maybe):
    def read(self, owner: Any, name: str) -> Any:
        return owner._primal_weights()


_RIDGE: Fields = {
    **_KERNEL,
    "dual_coef_": Reals("rows", "targets?"),
    "X_fit_": Centres("rows"),
    "intercept_": AnyOf(Reals("targets"), NUMBER),
    "solver_": TEXT,
    "_primal_coef": _PrimalWeights(Reals("primal width", "targets")),
    "_primal_offset": Sometimes(Reals("features")),
    "_fitted": Rebuilt(lambda ridge: (ridge.X_fit_, ridge.dual_coef_)),
}
_RIDGE_SEARCH: Fields = {
    **INPUTS,
    "best_estimator_": Part(KernelRidge),
    "best_params_": _TABLE,
    "best_score_": NUMBER,
    "alphas_": Figures("alphas"),
    "mse_path_": Figures("gammas", "alphas"),
    "loo_residuals_": Figures("rows", "targets?"),
    "alpha_": AnyOf(Figures("targets"), NUMBER),
    "gamma_": Maybe(AnyOf(NUMBER, Instance(tuple))),
}

# Feature maps

_MAP: Fields = {**INPUTS, "_n_features_out": Count("outputs")}
_NYSTROEM: Fields = {
    **_MAP,
    **_KERNEL,
    "components_": Reals("outputs", "features", may_be_sparse=True),
    "component_indices_": Maybe(Integers("outputs", below="stored rows")),
    "_whitens": FLAG,
    "_whitening": Remembered(Reals("outputs", "outputs"), ("components_",)),
}


def _cosines(sizes: Sizes) -> int:
    return (sizes["outputs"] + 1) // 2


_FOURIER: Fields = {
    **_MAP,
    "frequencies_": Reals(_cosines, "features"),
    "phases_": Reals(_cosines),
    "_variance": NUMBER,
}
_SAMPLER: Fields = {
    **_MAP,
    "random_weights_": Reals("features", "outputs"),
    "random_offset_": Reals("outputs"),
}
_MONOMIALS: Fields = {
    **_MAP,
    "_decays": FLAG,
    "_scales": AnyOf(Reals("features"), NUMBER),
    "_origin": AnyOf(Reals("features"), NUMBER),
    "_weights": Instance(list),
    "_lowest": Count(),
}
_SKETCH: Fields = {
    **_MAP,
    "_gamma": NUMBER,
    "_coef0": NUMBER,
    "indexHash_": Integers("degree", "inputs", below="outputs"),
    "bitHash_": Integers("degree", "inputs", least=-1),
}


def _has_landmarks(fitted: State, sizes: Sizes) -> None:
    needs_rows = "stored rows" in sizes and fitted["component_indices_"] is None
    require(sizes["outputs"] and not needs_rows, "it has no landmarks")


def _has_its_monomials(fitted: State, sizes: Sizes) -> None:
    degrees = range(fitted["lowest"], len(fitted["weights"]))
    count = sum(math.comb(sizes["features"] + degree - 1, degree) for degree in degrees)
    require(count == sizes["outputs"], f"it has {count} monomials, not {sizes['outputs']}")


def _hashes_every_input(fitted: State, sizes: Sizes) -> None:
    inputs = sizes["features"] + (fitted["coef0"] != 0)
    require(sizes["degree"] and sizes["inputs"] == inputs, "its hashes do not match its features")


# Models on a feature map


def _with_constant(sizes: Sizes) -> int:
    return sizes["width"] + 1


class _LandmarkMap(Part):
    def check(self, value: Any, sizes: Sizes) -> None:
        super().check(value, sizes)
        sizes["landmarks"] = value._n_features_out


_BASIS = OneOf(
    outputs=Record(MapBasis, {"_transformer": Instance(BaseEstimator), "width": Count("width")}),
    landmarks=Record(
        LandmarkBasis,
        {
            "_transformer": _LandmarkMap(Nystroem),
            "width": Count("width"),
            "_kept": Integers("width", below="landmarks"),
            "_mix": Maybe(Reals("width", "width")),
            "_is_triangular": FLAG,
            "_penalises_by_kernel": FLAG,
            "_packed": CACHE,
            "_packed_coef": CACHE,
        },
    ),
    monomials=Record(
        MonomialBasis,
        {
            "_transformer": _LandmarkMap(Nystroem),
            "width": Count("width"),
            "_offset": Reals("features"),
            "_span": Maybe(Reals("monomials", "width")),
            "_packed": CACHE,
        },
    ),
)
_LINEAR = Record(LinearModel, {"coef": Reals("width", "targets"), "intercept": Reals("targets")})
_MOMENTS = Record(
    Moments,
    {
        "feature_origin": Reals("width"),
        "target_origin": Reals("targets"),
        "limit": NUMBER,
        "sums": Figures(_with_constant, _with_constant),
        "cross": Figures(_with_constant, "targets"),
        "squares": Figures("targets"),
        "far": Reals("far rows", lambda sizes: _with_constant(sizes) + sizes["targets"]),
    },
)
_SUMS = Record(
    _Unsolved,
    {"alphas": Reals("targets"), "moments": _MOMENTS, "intercept": FLAG, "standardize": FLAG},
)
_LOW_RANK: Fields = {**INPUTS, "features_": Instance(BaseEstimator), "_basis": _BASIS}


class _Solution(Remembered, Sometimes):
    """Of the sums, which a fit by conjugate gradients does not have."""


_LOW_RANK_RIDGE: Fields = {
    **_LOW_RANK,
    "_is_flat": FLAG,
    "solver_": TEXT,
    "_state": OneOf(model=_LINEAR, sums=_SUMS),
    "_solved": _Solution(_LINEAR),
}
_LOW_RANK_SEARCH: Fields = {
    **_LOW_RANK,
    "_is_flat": FLAG,
    "_best": _LINEAR,
    "best_params_": _TABLE,
    "best_score_": NUMBER,
    "alpha_": NUMBER,
    "alphas_": Figures("alphas"),
    "mse_path_": Figures("alphas", "folds"),
}
_LOW_RANK_SVC: Fields = {
    **_LOW_RANK,
    **_CLASSES,
    "_functions": _LINEAR,
    "objective_": Figures("targets"),
    "n_iter_": Count(),
}

# The other methods

_ORIGIN: Fields = {"_origin": Maybe(Reals(1, "features", may_be_sparse=True))}
_PCA: Fields = {
    **_KERNEL,
    "eigenvalues_": Reals("outputs"),
    "eigenvectors_": Reals("rows", "outputs"),
    "explained_variance_ratio_": Figures("outputs"),
    "X_fit_": Centres("rows"),
    "gamma_": AnyOf(NUMBER, Instance(tuple, str)),
    "n_iter_": Count(),
    "_means": Reals("rows"),
    "_weights": Reals("rows"),
    "_coef": Maybe(Reals("rows", "outputs")),
    "_offsets": Maybe(Reals("outputs")),
    **_ORIGIN,
    "_is_single": FLAG,
    "_way_back": Maybe(Part(KernelRidge, "outputs")),
    "X_transformed_fit_": Sometimes(Reals("rows", "outputs")),
    "dual_coef_": Sometimes(Reals("rows", "features")),
}
_KMEANS: Fields = {
    **_KERNEL,
    "_n_features_out": Count("outputs"),
    "_rows": Integers("rows", below="stored rows"),
    "_centres": Centres("rows"),
    **_ORIGIN,
    "_shares": Reals("rows"),
    "_sizes": Integers("clusters", total="rows"),
    "_norms": Reals("clusters"),
    "labels_": Integers("training rows", below="outputs"),
    "inertia_": NUMBER,
    "n_iter_": Count(),
}
_NEIGHBORS: Fields = {
    **_KERNEL,
    "n_samples_fit_": Count("rows"),
    "_X": Reals("rows", "features", may_be_sparse=True),
    "_diagonal": Reals("rows"),
    "_weights": Reals("rows"),
}
_PERCEPTRON: Fields = {
    **_KERNEL,
    **_CLASSES,
    "dual_coef_": Reals("targets", "rows"),
    "intercept_": Reals("targets"),
    "support_vectors_": Centres("rows"),
    "n_iter_": Count(),
    "_support": Integers("rows", below="stored rows"),
    "_updates": Reals("rows", "targets"),
    "_delays": Reals("rows", "targets"),
    "_steps": NUMBER,
    "_bias": NUMBER,
    **_ORIGIN,
}
_PROCESS: Fields = {
    **INPUTS,
    "kernel_": FittedKernel(),
    "noise_": NUMBER,
    "log_marginal_likelihood_value_": NUMBER,
    "_rows": Integers("rows", below="stored rows"),
    "_centres": Centres("rows"),
    "_coef": Reals("terms", "targets"),
    "_factor": Maybe(Reals("terms", "terms")),
    "_root": Maybe(Reals("terms", "terms")),
    "_monomials": Maybe(Integers("terms", "degree")),
    "_offset": Reals("targets"),
    "_scale": Reals("targets"),
    "_is_flat": FLAG,
    "_packed": CACHE,
}


def _has_its_terms(fitted: State, sizes: Sizes) -> None:
    if (monomials := fitted["monomials"]) is None:
        require(sizes["terms"] == sizes["rows"], "its coefficients do not match its rows")
        require(fitted["factor"] is not None or fitted["root"] is not None, "it has no variances")
    else:
        require(monomials.max(initial=0) <= sizes["features"], "a monomial has an unknown feature")
        require(fitted["factor"] is not None, "it has no variances")


def _has_clusters(fitted: State, sizes: Sizes) -> None:
    is_sound = 0 < sizes["clusters"] <= sizes["outputs"] <= sizes["training rows"]
    require(is_sound, "its counts of clusters and of rows disagree")


LAYOUTS = [
    Layout(SVC, _ONE_VS_ONE, _is_one_vs_one),
    Layout(NuSVC, _ONE_VS_ONE, _is_one_vs_one),
    Layout(SVR, _SVM),
    Layout(NuSVR, _SVM),
    Layout(OneClassSVM, _SVM),
    Layout(SVCCV, _search(SVC)),
    Layout(SVRCV, _search(SVR)),
    Layout(MKLClassifier, {**_multiple_kernels(SVC), **_CLASSES}),
    Layout(MKLRegressor, _multiple_kernels(SVR)),
    Layout(KernelRidge, _RIDGE),
    Layout(KernelRidgeClassifier, {**_RIDGE, **_CLASSES}, _is_classifier),
    Layout(KernelRidgeCV, _RIDGE_SEARCH),
    Layout(Nystroem, _NYSTROEM, _has_landmarks),
    Layout(RandomFourierFeatures, _FOURIER),
    Layout(RBFSampler, _SAMPLER),
    Layout(ExplicitFeatures, _MONOMIALS, _has_its_monomials),
    Layout(PolynomialCountSketch, _SKETCH, _hashes_every_input),
    Layout(LowRankRidge, _LOW_RANK_RIDGE),
    Layout(LowRankRidgeCV, _LOW_RANK_SEARCH),
    Layout(LowRankSVC, _LOW_RANK_SVC, _is_classifier),
    Layout(KernelPCA, _PCA),
    Layout(KernelKMeans, _KMEANS, _has_clusters),
    Layout(
        KernelNeighborsClassifier,
        {**_NEIGHBORS, **_CLASSES, "_labels": Integers("rows", below="classes")},
    ),
    Layout(KernelNeighborsRegressor, {**_NEIGHBORS, "_targets": Reals("rows", "targets?")}),
    Layout(KernelPerceptron, _PERCEPTRON, _is_classifier),
    Layout(GPRegressor, _PROCESS, _has_its_terms),
]
