"""The derivatives of a model's output by its input columns."""

from typing import Any

import numpy as np

from mercer._estimators.expansion import map_batches
from mercer._support.arrays import Floats, MatrixLike, Rows, row_width, take_rows
from mercer.inspect._function_slopes import function_backward, plain_function
from mercer.inspect._link_slopes import link_slopes
from mercer.inspect._response import Response
from mercer.inspect._steps import as_table, inputs_of, steps_backward


def gradients(model: Any, X: MatrixLike, *, output: str = "auto") -> Floats:
    """Return the derivative of each row's prediction by each of its input columns.

    A derivative is in the output's units for each unit of the column. The unit of a date, a time
    or a duration is the second. A category or a gap cannot change a little, so its derivative is
    NaN. A column that the model does not read gets 0.

    Parameters
    ----------
    model : estimator
        A fitted model, or a pipeline or a search that ends in one.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The rows, as `predict` takes them.
    output : {"auto", "prediction", "decision", "probability"}, default="auto"
        Whether to explain `predict`, `decision_function` or `predict_proba`. "auto" takes a
        regressor's prediction, and a classifier's decision values if it has that method.

    Returns
    -------
    ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_targets)
        It has a last axis if the explained method returns several columns.
    """
    response = Response(model, output, X=X)
    X, steps, threads = as_table(X), response.steps, response.threads
    function = plain_function(response.function, response.estimator)

    def of_batch(_: slice, batch: Rows) -> Floats:
        tables = inputs_of(steps, batch)
        rows = response.checked(tables[-1])
        targets = [
            steps_backward(steps, tables, function_backward(function, rows, own, threads), threads)
            for own in link_slopes(response, response.function(rows, threads))
        ]
        return np.stack(targets, axis=2)[:, : X.shape[1]]

    first = response.checked(inputs_of(steps, take_rows(X, slice(1)))[-1])
    values = response.function(first, threads)
    count = response.link(values).shape[1]
    workspace = 4 * row_width(first) + count * (X.shape[1] + values.shape[1])
    slopes = np.asarray(map_batches(of_batch, X, workspace))
    return slopes[..., 0] if response.targets(count) is None else slopes
