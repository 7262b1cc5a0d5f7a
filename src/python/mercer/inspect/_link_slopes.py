"""The derivatives of a model's output by the values of its function."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from mercer._estimators.links import Quantiles, Softmax, Targets
from mercer._estimators.svm.one_vs_one import Votes
from mercer._model import TransformedTargets
from mercer._support.arrays import Floats, Indices
from mercer.inspect._response import PROBABILITY, Response
from mercer.inspect._steps import inverse_slopes

# The arguments of the probabilities are of order 1, so this step leaves about nine digits.
_STEP = 1e-6


def link_slopes(response: Response, values: Floats) -> Iterator[Floats]:
    """Yield the slopes of each of the output's columns in turn, in the shape of `values`."""
    link, outputs = response.parts.link, np.arange(values.shape[1])
    if isinstance(link, Targets):
        factors = _target_slopes(link, values)
        for at, chosen in enumerate(functions_behind(link, values).T):
            yield factors[:, [at]] * (outputs == chosen[:, None])
    elif response.scale is not None:
        yield from (np.broadcast_to(1.0 * (outputs == at), values.shape) for at in outputs)
    elif isinstance(link, Softmax):
        chances = link.predict_proba(values)
        for at, chance in enumerate(chances.T):
            by_logits = -chance[:, None] * chances
            # The other classes' sum keeps its digits where 1 − chance does not.
            by_logits[:, at] = chance * np.delete(chances, at, axis=1).sum(axis=1)
            yield by_logits[:, -len(outputs) :]
    elif response.output == PROBABILITY:
        yield from _differences(response.link, values)
    else:
        assert isinstance(link, Votes)
        signs = pair_signs(len(link.classes))
        for at, margin in enumerate(signs @ values.T):  # The votes themselves are constant.
            yield signs[[at]].toarray() / (3 * (np.abs(margin[:, None]) + 1) ** 2)


def _target_slopes(link: Targets, values: Floats) -> Floats:
    if isinstance(link, TransformedTargets):
        outer = inverse_slopes(link.transformer, link.inner.columns(values))
        return outer * _target_slopes(link.inner, values)
    return np.where(link.columns(values) > link.floor, link.scale, 0.0)


def functions_behind(link: Targets, values: Floats) -> Indices:
    """Return the output of the function that gives each row's each target."""
    if isinstance(link, TransformedTargets):
        return functions_behind(link.inner, values)
    if isinstance(link, Quantiles):
        return np.argsort(values, axis=1)[:, link.ranks]
    return np.broadcast_to(np.arange(values.shape[1]), values.shape)


def pair_signs(classes: int) -> sparse.csr_array:
    """Return a row for each class, with 1 or −1 for each pair that speaks for or against it."""
    first, second = np.triu_indices(classes, 1)
    places = np.append(first, second), np.tile(np.arange(len(first)), 2)
    return sparse.csr_array((np.repeat([1.0, -1.0], len(first)), places))


def _differences(link: Callable[[Floats], Floats], values: Floats) -> Floats:
    """Differentiate a link that has no closed form, since it iterates or integrates."""
    middle, columns = link(values), []
    for step in _STEP * np.eye(values.shape[1]):
        up, down = link(values + step) - middle, middle - link(values - step)
        # The result jumps where the number of iterations changes. The other side is then smooth.
        smaller = np.where(np.abs(up) < np.abs(down), up, down)
        columns.append(np.where(np.abs(up - down) < 1e-3 * _STEP, (up + down) / 2, smaller))
    return np.asarray(np.transpose(columns) / _STEP)
