"""The means and variances of Gaussian processes. `_solvers/gp/` gives the formulas."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mercer._estimators.gp.latent import LatentClassifier
from mercer._estimators.gp.prediction import FittedProcess
from mercer._onnx.control import Take, in_chunks
from mercer._onnx.elementary import TINY, log_ndtr, softmax
from mercer._onnx.features import monomials
from mercer._onnx.graph import ExportError, Tensor, hstack
from mercer._onnx.programs import centres_of, kernel_values, self_values
from mercer._onnx.rules import rule_for
from mercer._onnx.spaces import Centres
from mercer._onnx.triangular import inverse_root, require_room_for_factor, solve_lower
from mercer._solvers.gp.chances import DEVIATIONS, SHARES
from mercer._solvers.gp.conditioning import Conditioning
from mercer._solvers.gp.evidence import ExactPosterior
from mercer._solvers.gp.posterior import InducingPosterior
from mercer._solvers.gp.vecchia import RidgePosterior, VecchiaPosterior, with_quarter
from mercer._solvers.gp.weight_space import MonomialPosterior
from mercer._solvers.linalg.neighbourhoods import ranking_offsets
from mercer.kernels import Kernel
from mercer.kernels._translation import may_have_noise


class Queries(NamedTuple):
    """New rows, with their kernel values against the centres and with themselves."""

    kernel: Kernel
    centres: Centres
    X: Tensor
    cross: Tensor
    prior: Tensor

    @classmethod
    def of(cls, model: FittedProcess | LatentClassifier, X: Tensor) -> "Queries":
        kernel, centres = model.kernel_, centres_of(X.graph, model.kernel_, model._centres)
        cross = kernel_values(kernel, X, centres)
        return cls(kernel, centres, X, cross, self_values(kernel, X, centres))


def _exact(posterior: ExactPosterior, new: Queries) -> Tensor:
    factor = posterior.factor
    require_room_for_factor(new.X, factor.order)
    L = factor.to_array() if len(factor.tail) else factor.head
    return new.prior - (solve_lower(L, new.cross) ** 2).sum()


def _inducing(posterior: InducingPosterior, new: Queries) -> Tensor:
    V = new.cross if posterior.factor is None else solve_lower(posterior.factor, new.cross)
    return new.prior - ((V if posterior.root is None else V.dots(posterior.root)) ** 2).sum()


def _ridge(posterior: RidgePosterior, new: Queries) -> Tensor:
    counts = with_quarter(posterior.neighbours)
    variances, *wider = _conditioned(posterior.conditioning, new, counts)
    logs = [each.at_least(TINY).log() for each in (variances, *wider, new.prior)]
    gains = hstack([(logs[0] - each).at_most(0) for each in logs[1:]])
    return variances * gains.dots(posterior.exponents[None]).exp()


def _conditioned(
    conditioning: Conditioning, new: Queries, counts: list[int], fit: VecchiaPosterior | None = None
) -> list[Tensor]:
    """Return the variances given each of these numbers of neighbours, or the means of a `fit`."""
    kernel, centres, graph = new.kernel, new.centres, new.X.graph
    counts = [min(count, centres.count) for count in counts]
    most, landmarks = max(counts), graph.constant(conditioning.landmarks)

    def smooth_part(K: Tensor) -> Tensor:  # F
        return solve_lower(conditioning.root, K) if landmarks.width else K

    if most:
        scores = ranking_offsets(conditioning.diagonal) - 2 * new.cross
        nearest = graph.node("TopK", scores, [most], outputs=2, largest=0)[1]
    features = smooth_part(new.cross.take(landmarks, 1))

    def for_one_row(take: Take) -> list[Tensor]:
        own, results = take(features), []
        residual = take(new.prior) - (own * own).sum()
        if most:
            near = take(nearest).reshape(most)
            rows = centres.tensor().take(near)
            F = smooth_part(kernel_values(kernel, rows, centres, landmarks))
            noises = own.like(conditioning.noises).take(near) * np.eye(most)
            R = kernel_values(kernel, rows, centres, near) - F.dots(F) + noises
            inverse = inverse_root(R.reshape(most, most))
            white = (take(new.cross).take(near, 1) - own.dots(F)).dots(inverse)
        for count in counts:  # The factor for fewer neighbours is a corner of the whole.
            g, rest = own, residual
            if count:
                part = white * (np.arange(most) < count)
                g, rest = own - part @ inverse @ F, residual - (part * part).sum()
            if fit is None:
                smooth = (solve_lower(conditioning.precision, g) ** 2).sum() if g.width else 0.0
                results.append(rest.at_least(0) + smooth)
            else:
                local = part @ inverse @ own.like(fit.targets).take(near) if count else 0.0
                results.append(g @ fit.beta + local)
        return results

    return in_chunks(graph, for_one_row, most_rows=1)


# The variances of a `MonomialPosterior` need no kernel values, so they have no rule here.
VARIANCES: dict[type, Callable[[Any, Queries], Tensor]] = {
    ExactPosterior: _exact,
    InducingPosterior: _inducing,
    RidgePosterior: _ridge,
    VecchiaPosterior: lambda each, new: _conditioned(each.conditioning, new, [each.neighbours])[0],
}


def posterior_mean(model: FittedProcess, X: Tensor) -> Tensor:
    """Return a mean that is no sum over the centres."""
    if isinstance(posterior := model._posterior, MonomialPosterior):
        means = monomials(X, posterior.monomials) @ posterior.weights
    else:
        assert isinstance(posterior, VecchiaPosterior)
        new = Queries.of(model, X)
        [means] = _conditioned(posterior.conditioning, new, [posterior.neighbours], posterior)
    return means * model._scale + model._offset


def posterior_variances(model: FittedProcess, X: Tensor) -> Tensor:
    """Return the function's variance in standardised units, as one column."""
    if isinstance(posterior := model._posterior, MonomialPosterior):
        return (solve_lower(posterior.factor, monomials(X, posterior.monomials)) ** 2).sum()
    return rule_for(VARIANCES, posterior)(posterior, Queries.of(model, X)).at_least(0)


def noise_of(model: FittedProcess) -> float:
    """Return the variance of the noise of a new row, whose weight is 1."""
    if model._has_own_noises or may_have_noise(model.kernel_):
        raise ExportError("The model's noise differs from row to row, so a new row's is not known.")
    return model.noise_


def class_probabilities(model: LatentClassifier, means: Tensor, X: Tensor) -> Tensor:
    if model.solver_ == "cholesky":  # The factors take long to make, so this comes first.
        require_room_for_factor(X, *model._noises.shape)
    new, posteriors = Queries.of(model, X), [each.posterior for each in model._spreads()]
    variances = hstack([rule_for(VARIANCES, each)(each, new) for each in posteriors]).at_least(0)
    means = hstack([-means, means]) if means.width == 1 else means
    logs = log_ndtr(means.unsqueeze(2) / (variances.unsqueeze(2) + DEVIATIONS**2).sqrt())
    averaged = logs.max(2) + ((logs - logs.max(2)).exp() * SHARES).sum(2).log()
    return softmax(averaged.take(0, 2) / model.temperature_)
