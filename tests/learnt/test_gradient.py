"""The slopes on one batch, against finite differences of losses that NumPy computes slowly."""

import numpy as np
import pytest
from scipy.special import log_softmax

from mercer._solvers.learnt import family, objectives
from mercer._solvers.learnt.family import Family, Recipe
from mercer._solvers.learnt.objectives import leave_one_out, marginal_likelihood
from mercer._solvers.learnt.problem import Problem
from mercer._solvers.learnt.ramps import Ramps
from mercer.kernels import Laplacian, Matern, RationalQuadratic
from oracles import assert_close

ROWS = 16
SOURCES = np.array([0, 1, 2, 2])
RECIPES = {
    "axes": {"base": Laplacian(gamma=1.0)},
    "additive": {"base": Matern(nu=0.5), "additive": True},
    "mix": {"base": RationalQuadratic(), "mix": True, "additive": True},
    "one scale": {"base": Matern(nu=1.5), "scales": False, "warp": False},
}


def batch_of(rng, classes, is_weighted):
    X = rng.normal(size=(ROWS, 4))
    X[:, 1], X[:, 3] = np.exp(X[:, 1]), X[:, 3] > 0
    y = np.arange(ROWS) % classes if classes else X[:, 0] + rng.normal(size=ROWS)
    weights = rng.uniform(0.2, 3, ROWS) if is_weighted else np.ones(ROWS)
    return Problem.of(X, y, classes, weights, SOURCES)


def likelihood_loss(C, batch, sharpness):
    Y = batch.targets()
    amplitude = np.mean(Y * np.linalg.solve(C, Y))
    return (np.linalg.slogdet(C)[1] + ROWS * np.log(amplitude)) / 2


def left_out_loss(C, batch, sharpness):
    Y, others = batch.targets(), ~np.eye(ROWS, dtype=bool)
    left_out = np.array(
        [C[at, rest] @ np.linalg.solve(C[rest][:, rest], Y[rest]) for at, rest in enumerate(others)]
    )
    if not batch.coding.classes:
        return batch.weights.sum() * np.log(batch.weights @ (left_out - Y)[:, 0] ** 2) / 2
    logits = sharpness * np.arcsinh(batch.coding.decode(left_out) / objectives._KNEE)
    return -batch.weights @ log_softmax(logits, axis=1)[np.arange(ROWS), batch.y]


def loss_of(kernels, batch, loss):
    """The public kernel's matrix gives the loss, so that kernel must be the one that is learnt."""
    kernel, noise = kernels.learnt()
    C = kernel(batch.X) + np.diag(noise / batch.weights)
    return loss(C, batch, family._START_SHARPNESS * np.exp(kernels.parameters["sharpness"][0]))


@pytest.mark.parametrize("options", RECIPES.values(), ids=RECIPES)
@pytest.mark.parametrize(
    ("classes", "is_weighted"), [(0, False), (0, True), (2, True), (3, False), (4, True)]
)
@pytest.mark.parametrize(
    ("objective", "loss"), [(leave_one_out, left_out_loss), (marginal_likelihood, likelihood_loss)]
)
def test_slopes_equal_finite_differences(rng, objective, loss, classes, is_weighted, options):
    batch = batch_of(rng, classes, is_weighted)
    kernels = Family(Recipe(objective=objective, **options), Ramps(batch.X, 3), SOURCES)
    for values in kernels.parameters.values():
        values += rng.normal(0, 0.3, values.shape)
    found = kernels.gradient(batch)
    assert found.keys() == kernels.parameters.keys()
    for name, values in kernels.parameters.items():
        direction = rng.normal(size=values.shape)
        # A source's only column and a flag's only ramp would repeat another parameter.
        if name == "columns":
            assert not found[name][:, :2].any()
            direction[:, :2] = 0
        if name == "ramps":
            assert found[name][-1] == 0
            direction[-1] = 0
        start, ends = values.copy(), []
        for step in (1e-5, -1e-5):
            values[...] = start + step * direction
            ends.append(loss_of(kernels, batch, loss))
        values[...] = start
        slope = (ends[0] - ends[1]) / 2e-5
        assert np.sum(found[name] * direction) == pytest.approx(slope, rel=1e-4, abs=1e-5), name


def columns_of_every_shape(rng, rows=400):
    normal = rng.normal(size=rows)
    zeros = np.where(rng.random(rows) < 0.9, 0, np.exp(normal))
    wild = np.append(normal[2:], [1e30, -1e12])
    return np.column_stack([normal, np.ones(rows), normal > 1, normal.round(), zeros, wild])


@pytest.mark.parametrize("most", [1, 4, 16])
def test_ramps_are_the_public_warp_and_backward_is_their_transpose(rng, most):
    X = columns_of_every_shape(rng)
    ramps, queries = Ramps(X, most), X[rng.permutation(len(X))[:50]]
    heights, places = ramps.start * rng.uniform(0.5, 2, len(ramps.start)), ramps.places(queries)
    warp = ramps.warp(heights)
    expected = np.column_stack(list(map(np.interp, queries.T, warp.knots, warp.values)))
    assert_close(ramps.apply(heights, places), expected, 1e-12)
    assert_close(warp(queries), expected, 1e-12)

    slopes = rng.normal(size=queries.shape)
    by_heights = [np.sum(slopes * ramps.apply(one, places)) for one in np.eye(len(heights))]
    assert_close(ramps.backward(places, slopes), by_heights, 1e-12)


def test_ramps_start_at_a_usual_scale_and_follow_the_rows(rng):
    X = columns_of_every_shape(rng)
    ramps = Ramps(X, 16)
    warp = ramps.warp(ramps.start)
    normal, constant, flag, whole, _, wild = warp(X).T
    assert [normal.std(), whole.std()] == pytest.approx([1, 1])
    assert (np.ptp(constant), np.ptp(flag)) == (0, 1)
    assert np.histogram(X[:, 0], warp.knots[0])[0].max() < 1.2 * len(X) / 16
    assert ramps.counts[4] >= 8  # although nine rows in ten are 0
    assert np.corrcoef(wild[:-2], X[:-2, 5])[0, 1] > 0.97
    assert wild[:-2].std() > 0.5
