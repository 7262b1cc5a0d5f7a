"""Convert support vector machines to and from LIBSVM's model files."""

import math
import os
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.classifiers import SVC, Classifier, NuSVC
from mercer._estimators.svm.imported import reordered_pairs, widened
from mercer._estimators.svm.one_class import OneClassSVM
from mercer._estimators.svm.regressors import SVR, NuSVR
from mercer._support.arrays import Floats, Indices, Rows, as_dense, read_only
from mercer._support.derived import Derived
from mercer._support.files import PathLike, replacing
from mercer._support.memory import require_room
from mercer._support.parameters import check_flag, check_integer
from mercer._support.warnings import warn
from mercer.io._libsvm_degenerate import with_finite_numbers
from mercer.io._libsvm_text import KERNEL_PARAMETERS, LARGEST_INT, Contents, lines_of, parse
from mercer.kernels import RBF, Kernel, Linear, Polynomial, Sigmoid
from mercer.kernels._custom import Precomputed

_MACHINES: dict[str, type[SupportVectorMachine]] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
_KERNELS: dict[str, type[Kernel]] = {
    "linear": Linear,
    "polynomial": Polynomial,
    "rbf": RBF,
    "sigmoid": Sigmoid,
    "precomputed": Precomputed,
}

# Support vectors stay sparse if the array would be large, and mostly zeros.
_SMALL_ENTRIES = 100_000
_LEAST_DENSITY = 0.3

_ROWS_COUNT_FROM_ONE = (
    "zero_based has no effect on a precomputed kernel, whose rows LIBSVM counts from 1."
)


def read_libsvm_model(
    path: PathLike, *, n_features: int | None = None, zero_based: bool | Literal["auto"] = "auto"
) -> Any:
    """Read a LIBSVM model file, as an estimator that predicts as `svm-predict` does.

    A classifier with probabilities predicts as `svm-predict -b 1` does. After
    `set_params(probability=False)` it predicts as `-b 0` does.

    Parameters
    ----------
    path : str or path-like
        A file from `svm-train`. If it is damaged, a `ValueError` names the line.
    n_features : int, default=None
        The number of columns that the model requires. The file does not record it, so by default
        the model takes any number, and the columns that either side lacks count as zeros.
    zero_based : bool or "auto", default="auto"
        Whether the first column has the index 0 instead of 1. "auto" means True if 0 occurs.

    Returns
    -------
    model : SVC, NuSVC, SVR, NuSVR or OneClassSVM
        The fitted estimator.
    """
    name = os.fspath(path)
    with Path(path).open("rb") as stream:
        contents = with_finite_numbers(parse(stream, name))
    parameters = contents.kernel_parameters
    kernel_name = "poly" if contents.kernel_type == "polynomial" else contents.kernel_type
    model: Any = _MACHINES[contents.svm_type]().set_params(kernel=kernel_name, **parameters)
    model._kernel = _KERNELS[contents.kernel_type](**parameters)
    if isinstance(model, Classifier):
        order = np.argsort(contents.labels)
        contents = _reordered(contents, order)
        model._label_order = read_only(np.argsort(order))
        model.classes_, model.class_weight_ = contents.labels, np.full(len(order), math.nan)
        model.probA_, model.probB_ = read_only(contents.probA), read_only(contents.probB)
        model.probability, model.break_ties = contents.has_probabilities, False
    elif contents.has_probabilities:
        model._calibration = read_only(contents.probA)
    _set_vectors(model, contents.vectors, name, n_features, zero_based)
    _set_coefficients(model, contents)
    return model


def write_libsvm_model(model: Any, path: PathLike, *, zero_based: bool = False) -> None:
    """Write a support vector machine, or a search's best one, as a file for `svm-predict`.

    `svm-predict` gives tied votes to the first label, as `break_ties=False` does.

    Parameters
    ----------
    model : SVC, NuSVC, SVR, NuSVR, OneClassSVM, or a search over one
        The fitted model. Any other estimator raises a `TypeError`. A kernel or a label that LIBSVM
        lacks raises a `ValueError`.
    path : str or path-like
        The file to write. If writing fails, an older file stays as it was.
    zero_based : bool, default=False
        Whether the data files' first column has the index 0 instead of 1.
    """
    svm_type, model = _machine_of(model)
    kernel_type, parameters = _kernel_of(model)
    vectors = _vectors_of(model, 0 if check_flag("zero_based", zero_based) else 1)
    coef = np.asarray(as_dense(model.dual_coef_), np.float64).T * _sign(model)
    rho = -_sign(model) * model.intercept_
    if isinstance(model, OneClassSVM):
        rho = _next_offset(rho, -math.inf)
    labels, probB, order = np.empty(0, np.int64), np.empty(0), None
    probA = np.empty(0) if model._calibration is None else model._calibration
    if isinstance(model, Classifier):
        labels, order = _labels_of(model), model._label_order
        probA, probB = model.probA_, model.probB_
    calibrated = len(probA) > 0 or (len(labels) == 1 and model.probability)
    header = svm_type, kernel_type, parameters, rho, labels, model.n_support_
    contents = Contents(*header, calibrated, probA, probB, coef, vectors)
    if order is not None:
        contents = _reordered(contents, order)
    with replacing(path) as stream:
        stream.writelines(line.encode("ascii") for line in lines_of(contents))


def _sign(model: Any) -> float:
    """Return −1 for two classes: LIBSVM's decision favours the first, and ours the second."""
    return -1.0 if len(getattr(model, "classes_", ())) == 2 else 1.0


def _next_offset(rho: Floats, direction: float) -> Floats:
    """Move rho by one float: LIBSVM's inliers have score > rho, and ours score ≥ rho."""
    return np.nextafter(rho, direction)


def _reordered(contents: Contents, order: Indices) -> Contents:
    """Return the same classifier with its classes reordered: class c is the old class order[c]."""
    pairs, signs = reordered_pairs(order)
    runs = np.split(np.arange(len(contents.coef)), np.cumsum(contents.counts)[:-1])
    blocks = []
    for place, own in enumerate(order):
        others = np.delete(order, place)
        is_reversed = (np.arange(len(others)) >= place) != (others > own)
        block = contents.coef[runs[own]][:, others - (others > own)]
        blocks.append(np.where(is_reversed, -block, block))
    if len(contents.probA):
        contents = contents._replace(
            probA=contents.probA[pairs], probB=contents.probB[pairs] * signs
        )
    return contents._replace(
        rho=contents.rho[pairs] * signs,
        labels=contents.labels[order],
        counts=contents.counts[order],
        coef=np.concatenate(blocks),
        vectors=contents.vectors[np.concatenate([runs[own] for own in order])],
    )


# Reading


def _set_vectors(
    model: Any, vectors: sparse.csr_array, name: str, n_features: int | None, zero_based: object
) -> None:
    is_precomputed = isinstance(model._kernel, Precomputed)
    if is_precomputed:
        if zero_based != "auto":
            warn(_ROWS_COUNT_FROM_ONE)
        support = vectors.data.astype(np.int32) - 1
        width = int(support.max(initial=0)) + 1
    else:
        support = np.arange(vectors.shape[0], dtype=np.int32)
        vectors = _from_first_column(vectors, name, zero_based)
        width = vectors.shape[1]
    if n_features is None:
        model._takes_any_width = True
    elif check_integer("n_features", n_features, at_least=1) < width:
        raise ValueError(
            f"n_features={n_features}, but the model in {name} uses {width:,} columns."
        )
    else:
        width = int(n_features)
    if isinstance(model._kernel, Linear):  # its weights take room even for unused columns
        require_room((3, width), 8, f"The linear weights of {name}", "Check its largest index.")
    model.n_features_in_, model.support_ = width, read_only(support)
    model.shape_fit_ = (width if is_precomputed else len(support), width)
    centres = np.empty((0, 0)) if is_precomputed else _compact(widened(vectors, width))
    model.support_vectors_ = read_only(centres)


def _from_first_column(
    vectors: sparse.csr_array, name: str, zero_based: object
) -> sparse.csr_array:
    has_zero = bool((vectors.indices == 0).any())
    is_auto = isinstance(zero_based, str) and zero_based == "auto"
    if has_zero if is_auto else check_flag("zero_based", zero_based):
        return vectors
    if has_zero:
        raise ValueError(f"zero_based=False, but a support vector in {name} has the index 0.")
    shape = vectors.shape[0], max(vectors.shape[1] - 1, 1)
    return sparse.csr_array((vectors.data, vectors.indices - 1, vectors.indptr), shape=shape)


def _compact(vectors: sparse.csr_array) -> Rows:
    is_dense = math.prod(vectors.shape) <= max(_SMALL_ENTRIES, vectors.nnz / _LEAST_DENSITY)
    return vectors.toarray() if is_dense else vectors


def _set_coefficients(model: Any, contents: Contents) -> None:
    rho = contents.rho
    if isinstance(model, OneClassSVM):
        rho = _next_offset(rho, math.inf)
    coef = np.ascontiguousarray(contents.coef.T) * _sign(model)
    is_sparse = sparse.issparse(model.support_vectors_)
    model.dual_coef_ = read_only(sparse.csr_array(coef) if is_sparse else coef)
    model.intercept_ = read_only(-_sign(model) * rho)
    model.n_support_ = read_only(contents.counts.astype(np.int32))
    model._packed = Derived()
    # The file says nothing of the fit.
    model.objective_, model.kkt_gap_, model._margins = np.full((3, len(rho)), math.nan)
    model.n_iter_ = np.zeros(len(rho), np.int32) if isinstance(model, Classifier) else 0
    model.fit_status_, model._fitted_cost, model._tolerance = 0, math.nan, 0.0


# Writing


def _machine_of(model: Any) -> tuple[str, Any]:
    machine = getattr(model, "best_estimator_", model)
    for svm_type, kind in _MACHINES.items():
        if isinstance(machine, kind):
            check_is_fitted(machine)
            return svm_type, machine
    if hasattr(machine, "steps"):
        raise TypeError(
            "A LIBSVM model cannot hold a Pipeline. Use mercer.save; or write the last step, "
            "model[-1], and give svm-predict the output of model[:-1].transform."
        )
    if hasattr(model, "cv") and hasattr(model, "fit"):
        check_is_fitted(model)
    package, name = type(machine).__module__.partition(".")[0], type(machine).__name__
    raise TypeError(
        "A LIBSVM model holds mercer's SVC, NuSVC, SVR, NuSVR or OneClassSVM, not "
        f"{package}'s {name}. mercer.save takes any of mercer's estimators."
    )


def _kernel_of(model: Any) -> tuple[str, dict[str, float]]:
    kernel = model._kernel
    kernel_type = next((name for name, kind in _KERNELS.items() if type(kernel) is kind), None)
    if kernel_type is None:
        shown = model.kernel if isinstance(model.kernel, str) else kernel
        raise ValueError(
            f"A LIBSVM model cannot hold the kernel {shown!r}, only {', '.join(_KERNELS)}. "
            "Use mercer.save."
        )
    values = {name: np.unique(getattr(kernel, name)) for name in KERNEL_PARAMETERS[kernel_type]}
    if len(values.get("gamma", ())) > 1:
        raise ValueError(
            f"A LIBSVM model has one gamma, but {kernel!r} has one for each feature. Scale the "
            "features instead, or use mercer.save."
        )
    parameters = {name: float(value[0]) for name, value in values.items()}
    if not _is_integer(parameters.get("degree", 0)):
        raise ValueError(
            f"A LIBSVM model needs a whole degree, not degree={kernel.degree!r}. Use mercer.save."
        )
    return kernel_type, parameters


def _is_integer(value: Any) -> bool:
    is_number = isinstance(value, Real | np.bool_)
    return is_number and -LARGEST_INT - 1 <= value <= LARGEST_INT and value == int(value)


def _labels_of(model: Classifier) -> Indices:
    for label, shown in zip(model.classes_, model.classes_.tolist(), strict=True):
        if model.classes_.dtype.kind in "mM" or not _is_integer(label):
            raise ValueError(
                f"A LIBSVM model cannot hold the label {shown!r}, only 32-bit integers. Number "
                "the classes before fitting, or use mercer.save."
            )
    return model.classes_.astype(np.int64)


def _vectors_of(model: Any, first_index: int) -> sparse.csr_array:
    count = len(model.support_)
    if isinstance(model._kernel, Precomputed):
        if first_index == 0:
            warn(_ROWS_COUNT_FROM_ONE)
        entries = model.support_ + 1.0, np.zeros(count, np.int64), np.arange(count + 1)
        return sparse.csr_array(entries, shape=(count, 1))
    vectors = sparse.csr_array(model.support_vectors_)
    indices = vectors.indices.astype(np.int64) + first_index
    if indices.max(initial=0) > LARGEST_INT:
        raise ValueError(
            f"A LIBSVM model cannot hold the index {indices.max():,}. Use mercer.save."
        )
    return sparse.csr_array(
        (vectors.data, indices, vectors.indptr), shape=(count, vectors.shape[1] + first_index)
    )
