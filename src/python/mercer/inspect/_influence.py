"""Split each prediction over the training rows, which a kernel model compares it with."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mercer._estimators.compressed import CompressedModel
from mercer._estimators.dual_model import DualModel
from mercer._estimators.expansion import Expansion
from mercer._estimators.links import Labels, Targets
from mercer._estimators.mkl import MKLClassifier, MKLRegressor
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.one_vs_one import Votes
from mercer._model import Model, model_of
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, batches
from mercer._support.parameters import check_integer
from mercer._tables.auto.predictor import Predictor
from mercer.inspect._link_slopes import functions_behind, pair_signs


class InfluentialRows(NamedTuple):
    """The result of `influential_rows`. `contributions.sum(axis=1) + rest` equals `scores`.

    Attributes
    ----------
    rows : ndarray of int of shape (n_rows, count)
        The training rows that weigh most in each row's score, heaviest first. Each is a position
        among the rows that `fit` was given.
    contributions : ndarray of shape (n_rows, count)
        What each of those adds to the score.
    rest : ndarray of shape (n_rows,)
        What all other training rows and the intercept add.
    scores : ndarray of shape (n_rows,)
        A regressor's prediction, or a classifier's score for the class in `targets`.
    targets : ndarray of shape (n_rows,) or None
        The class, quantile or target number that each score is for, if the model has several.
    """

    rows: Indices
    contributions: Floats
    rest: Floats
    scores: Floats
    targets: NDArray[Any] | None


def influential_rows(
    model: Any,
    X: MatrixLike,
    *,
    count: int = 10,
    target: Any = None,
) -> InfluentialRows:
    """Return the training rows that weigh most in each row's prediction.

    A prediction is a sum with one term for each training row: that row's coefficient, times its
    kernel value with the new row. This function returns the largest terms, of either sign.

    Parameters
    ----------
    model : estimator
        A fitted model, or a pipeline or a search that ends in one. A low-rank or compressed model
        has no term for each training row.
    X : array-like, sparse matrix, data frame or list
        The rows to explain, as `predict` takes them.
    count : int, default=10
        The most training rows to return for each row.
    target : label, float or int, default=None
        The class, quantile or target number whose score is explained. None means each row's
        predicted class, or the first target. With two classes, it means the second, as in
        `decision_function`.

    Returns
    -------
    InfluentialRows
        The training rows' positions and contributions.
    """
    parts, count = model_of(model), check_integer("count", count, at_least=1)
    function, numbers = _terms_and_numbers(parts)
    rows, found = parts.rows(X), []
    for _, batch in batches(rows, 4 * len(numbers)):
        values = parts.function(batch, parts.threads)
        factors, scores, targets = _score(parts, values, target)
        weigh = _of_predictor if isinstance(function, Predictor) else _of_expansion
        terms = weigh(function, batch, factors, parts.threads)
        top = _largest(np.abs(terms), count)
        found.append((numbers[top], np.take_along_axis(terms, top, axis=1), scores, targets))
    top, terms, scores, targets = map(np.concatenate, zip(*found, strict=True))
    has_targets = isinstance(parts.link, Labels) or not getattr(parts.link, "is_flat", True)
    rest = scores - terms.sum(axis=1)
    return InfluentialRows(top, terms, rest, scores, targets if has_targets else None)


def _largest(sizes: Floats, count: int) -> Indices:
    if count < sizes.shape[1]:
        top = np.sort(np.argpartition(-sizes, count, axis=1)[:, :count])
        return np.take_along_axis(top, _largest(np.take_along_axis(sizes, top, 1), count), 1)
    return np.argsort(-sizes, axis=1, kind="stable")


def _score(parts: Model, values: Floats, target: Any) -> tuple[Floats, Floats, NDArray[Any]]:
    """Return each row's score as factors on the function's outputs, its value, and its target."""
    link, (size, outputs) = parts.link, values.shape
    names = np.asarray(getattr(link, "classes", getattr(link, "quantiles", range(outputs))))
    if target is not None:
        if target not in names.tolist():
            raise ValueError(f"target must be one of {names.tolist()!r:.200}; got {target!r}.")
        places = np.full(size, names.tolist().index(target))
    elif isinstance(link, Labels):
        places = np.ones(size, np.int64) if len(names) == 2 else link.places(values)
    else:
        places = np.zeros(size, np.int64)
    each = np.arange(size)
    if isinstance(link, Targets):
        chosen = functions_behind(link, values)[each, places]
        factors = link.scale * (np.arange(outputs) == chosen[:, None])
        return factors, link.columns(values)[each, places], names[places]
    signs = sparse.eye_array(outputs, format="csr")
    if len(names) == 2:
        signs = sparse.csr_array(np.outer([-1.0, 1.0], [1] if outputs == 1 else [-1, 1]))
    elif isinstance(link, Votes):
        signs = pair_signs(len(names))
    factors = signs[places].toarray()
    return factors, np.einsum("ij,ij->i", factors, values), names[places]


def _terms_and_numbers(parts: Model) -> tuple[Any, Indices]:
    """Return a function whose centres are training rows, and those rows' positions."""
    estimator, function = parts.estimator, parts.function
    if isinstance(estimator, DualModel):  # Its own function may be in the primal form.
        function = estimator._dual_function()
    if isinstance(function, Predictor):
        return function, _positions(estimator, len(function.X))
    if isinstance(estimator, CompressedModel):
        raise TypeError(
            "A compressed model has no term for each training row, because its centres are not "
            "training rows. Explain the original model, or use attributions."
        )
    if not isinstance(function, Expansion):
        raise TypeError(
            f"This {type(estimator).__name__} has no term for each training row, because it "
            "predicts from features or from nearest neighbours. Use attributions."
        )
    numbers = function.indices
    if isinstance(estimator, MKLClassifier | MKLRegressor):  # Its SVM was given merged rows.
        numbers = _positions(estimator, len(numbers))
    if isinstance(estimator, SupportVectorMachine):  # It may have centred its kernel.
        fitted = function.centres, function.indices, function.coef, function.intercept
        function = Expansion(estimator._kernel, *fitted, function.groups)
    return function, numbers


def _positions(estimator: Any, centres: int) -> Indices:
    """Return the training row of each centre, for a model that reorders its rows."""
    positions = getattr(estimator, "_positions", ())
    if len(positions) < centres:
        raise ValueError("This model was saved without its training rows' positions. Fit it again.")
    return np.asarray(positions[:centres], np.int64)


def _of_expansion(function: Expansion, X: Rows, factors: Floats, threads: int) -> Floats:
    gram = function.kernel._against(function.centres, function.indices)(X, threads)
    return np.asarray((gram.to_array() * (function.coef_by_output().T @ factors.T)).T)


def _of_predictor(predictor: Predictor, X: Rows, factors: Floats, threads: int) -> Floats:
    """Return an Auto model's terms. Each link's rise is shared in proportion to those behind it."""
    terms = np.zeros((len(X), len(predictor.X)))
    for at, member in enumerate(predictor.members):
        landmarks = member.model.landmark_coef.shape[1]
        for rows, expansion in predictor.expansions(at, X, threads):
            values = expansion(X[rows], threads)
            ends = [member.link(member.coding.decode(each)) for each in (values, 0 * values)]
            rises = member.weight * factors[rows] * (ends[0] - ends[1])
            rises = rises.sum(axis=1, keepdims=True) if values.shape[1] == 1 else rises
            shares = rises / np.where(values, values, np.inf)
            own = _of_expansion(expansion, X[rows], shares, threads)
            # The landmarks stand for all other blocks, so their terms belong to no single row.
            places = np.ix_(np.arange(len(X))[rows], expansion.indices[landmarks:])
            terms[places] += own[:, landmarks:]
    return terms
