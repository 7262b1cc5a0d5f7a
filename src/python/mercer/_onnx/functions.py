"""The fitted functions. Each takes a model's rows, and gives a column for each output."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._engine.program import leaves_of
from mercer._estimators.expansion import Expansion
from mercer._estimators.features.monomial_form import ExactFeatures
from mercer._estimators.gp.prediction import PosteriorMean
from mercer._estimators.low_rank.bases import LandmarkBasis, MonomialBasis, TransformerBasis
from mercer._onnx.columns import Table, as_matrix
from mercer._onnx.control import by_rows, repeat, require_finite
from mercer._onnx.elementary import interpolate
from mercer._onnx.features import exact_features, linear_features
from mercer._onnx.graph import Tensor, hstack
from mercer._onnx.kernel_sums import kernel_sums
from mercer._onnx.posteriors import posterior_mean
from mercer._onnx.programs import kernel_values, require_exportable
from mercer._onnx.rules import rule_for
from mercer._onnx.spaces import Centres, after
from mercer._onnx.sparse_sums import sums_over_entries
from mercer._solvers.learnt.local_ridge import LocalRidge
from mercer._solvers.regression.design_matrix import BasisExpansion
from mercer._support.arrays import Floats, is_sparse
from mercer._tables.auto.predictor import Predictor

# Equal rows may lie exactly on a threshold between blocks. Within this share of the sum's terms, a
# projection counts as equal to it.
_TIE = 1e-13


def function_values(function: object, X: Tensor) -> Tensor:
    values = rule_for(FUNCTIONS, function)(function, X)
    return require_finite(values, "The prediction overflows. Scale the features.")


def _expansion(f: Expansion, X: Tensor) -> Tensor:
    if (linear := f.linear) is not None:
        features, weights = linear_features(f.kernel, f.centres, X), linear._matrix
        if (used := linear._columns._numbers) is not None:
            features = features.take(used, 1)
        if is_sparse(weights):
            sums = sums_over_entries(features, weights.T.tocsr(), lambda x, z: x * z)
        else:
            sums = features @ weights
        return sums + np.asarray(linear._constants) + f.intercept
    return kernel_sums(f, X)


def _landmarks(basis: LandmarkBasis, coef: Floats, X: Tensor) -> Tensor:
    require_exportable(basis._transformer._kernel)
    return kernel_sums(basis.expansion(coef, np.zeros(coef.shape[1])), X)


def _monomials(basis: MonomialBasis, coef: Floats, X: Tensor) -> Tensor:
    features = exact_features(basis._exact(), X)
    return (features if basis._span is None else features @ basis._span) @ coef


def _transformed(basis: TransformerBasis, coef: Floats, table: Table) -> Tensor:
    from mercer._onnx.steps import transform  # A step such as KernelPCA has a function itself.

    return as_matrix(transform(basis._transformer, table)) @ coef


BASES: dict[type, Callable[[Any, Floats, Tensor], Tensor]] = {
    ExactFeatures: lambda basis, coef, X: exact_features(basis, X) @ coef,
    LandmarkBasis: _landmarks,
    MonomialBasis: _monomials,
    TransformerBasis: _transformed,
}


def _in_basis(f: BasisExpansion, X: Tensor) -> Tensor:
    return rule_for(BASES, f.basis)(f.basis, f.model.coef, X) + f.model.intercept


def _ensemble(predictor: Predictor, X: Tensor) -> Tensor:
    total, centres = X.for_each_row(predictor.bias), Centres(X.graph, predictor.X)
    for member in predictor.members:
        coding, curve = member.coding, member.link
        values = _local_ridge(member.model, centres, X) + coding.mean / coding.scale
        values *= coding.scale
        values = hstack([1 - values, values]) if coding.classes == 2 else values
        total += member.weight * interpolate(values, [curve.knots], [curve.values])
    return total


def _local_ridge(model: LocalRidge, centres: Centres, X: Tensor) -> Tensor:
    """Each row meets only the landmarks and the centres of its own block."""
    graph, (count, landmarks, outputs) = X.graph, model.landmark_coef.shape
    is_own = np.arange(model.counts.max()) < model.counts[:, None]
    places = np.tile(np.arange(landmarks + is_own.shape[1]) % centres.count, (count, 1))
    coef = np.zeros((*places.shape, outputs))
    places[:, landmarks:][is_own], coef[:, landmarks:][is_own] = model.rows, model.coef
    coef[:, :landmarks] = model.landmark_coef

    def on_block(block: Tensor, rows: Tensor) -> Tensor:
        near, weights = (graph.constant(each).take(block) for each in (places, coef))
        return by_rows(
            lambda some: kernel_values(model.kernel, some, centres, near) @ weights, rows
        )

    if count == 1:
        return on_block(graph.constant(0), X)
    blocks = _blocks(model, X)
    present = blocks.op("Unique", shapes=[(None,)])

    def step(number: Tensor, values: Tensor) -> list[Tensor]:
        block = present.take(number)
        rows = blocks.equals(block).argwhere()
        return [values.op("ScatterND", rows, on_block(block, X.take(rows.take(0, 1))))]

    return repeat(present.length(), [X.for_each_row(np.zeros(outputs))], step)[0]


def _blocks(model: LocalRidge, X: Tensor) -> Tensor:
    leaf = next(each for each in leaves_of(model.kernel._steps()) if each.metric != "none")
    Z = after(leaf.space.transforms, X).astype(np.float32).astype(np.float64)
    (directions, thresholds), nodes = map(X.like, model.partition), X.graph.constant([0])
    for _ in range(thresholds.width.bit_length()):
        terms = Z * directions.take(nodes)
        projections = (terms - _TIE * abs(terms)).sum().take(0, 1)
        nodes = 2 * nodes + 1 + (projections > thresholds.take(nodes)).astype(np.int64)
    return nodes - thresholds.width


FUNCTIONS: dict[type, Callable[[Any, Tensor], Tensor]] = {
    BasisExpansion: _in_basis,
    Expansion: _expansion,
    PosteriorMean: lambda f, X: posterior_mean(f.process, X),
    Predictor: _ensemble,
}
