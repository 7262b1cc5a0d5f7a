"""Links, blends and the ends of intervals, on scores whose best use is known."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import nnls
from scipy.special import softmax

from mercer._solvers.learnt.blending import (
    error_optimism,
    fit_blend,
    honest_blend,
    log_loss,
    loss_of,
)
from mercer._solvers.learnt.intervals import Ratios
from mercer._solvers.learnt.links import Curve, logit_curve, smeared, unskewed
from mercer._solvers.learnt.problem import Problem


def problem_of(y, classes=0, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    return Problem.of(np.zeros((len(y), 1)), y, classes, weights, np.arange(1))


def drawn(rng, chances):
    return (rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


def test_a_blend_of_numbers_is_weighted_least_squares_with_no_negative_weight(rng):
    scores, weights = rng.normal(size=(3, 500)), rng.uniform(0.1, 2, 500)
    y = 3 + [0.7, 0.4, -0.3] @ scores + rng.normal(0, 0.3, 500)
    blend = fit_blend(scores[..., None], loss_of(problem_of(y, 0, weights), y[:, None] + 0.5))
    roots = np.sqrt(weights)
    expected, _ = nnls(np.column_stack([*scores, np.ones(500)]) * roots[:, None], y * roots)
    assert expected[2] == 0
    assert [*blend.weights, *blend.bias] == pytest.approx(expected, abs=1e-3)


def test_a_blend_of_logits_finds_their_temperature_and_bias(rng):
    logits = rng.normal(size=(20_000, 3))
    problem = problem_of(drawn(rng, softmax(2 * logits + [0, 1, -1], axis=1)), 3)
    blend = fit_blend(logits[None], log_loss(problem))
    assert blend.weights == pytest.approx([2], abs=0.07)
    assert blend.bias - blend.bias[0] == pytest.approx([0, 1, -1], abs=0.1)


def test_a_class_that_the_blend_never_sees_keeps_its_chance(rng):
    logits = 3 * rng.normal(size=(1, 2150, 200))
    y = drawn(rng, softmax(logits[0], axis=1))
    loss, new_loss = log_loss(problem_of(y[:150], 200)), log_loss(problem_of(y[150:], 200))
    least = new_loss(logits[0, 150:])[0]
    with_prior, without = (
        new_loss(fit_blend(logits[:, :150], loss, shares=shares)(logits[:, 150:]))[0]
        for shares in (np.full(200, 1 / 200), None)
    )
    assert with_prior < 1.1 * least < 1.4 * least < without


def test_a_model_pays_for_the_noise_that_it_learnt(rng):
    rows = 16_000
    signal, noise = rng.normal(size=(2, rows))
    is_held_out = np.arange(rows) % 4 == np.c_[:2]
    honest, leaky = signal + 0.5 * rng.normal(size=(2, rows))
    problem, scores = problem_of(signal + noise), np.array([honest, leaky])[..., None]
    fair, optimism = honest_blend(scores, loss_of(problem, scores.mean(axis=0)), is_held_out)
    assert fair.weights == pytest.approx([4 / 9, 4 / 9], abs=0.05)
    assert optimism == pytest.approx(1, abs=0.02)

    new_scores = scores.copy()
    scores[1, :, 0] += 0.2 * noise * ~is_held_out[1]
    loss = loss_of(problem, scores.mean(axis=0))
    naive, (blend, optimism) = fit_blend(scores, loss), honest_blend(scores, loss, is_held_out)
    assert blend.weights[1] < naive.weights[1] - 0.03
    assert loss(blend(new_scores))[0] < loss(naive(new_scores))[0]
    seen, real = loss(blend(scores))[0], loss(blend(new_scores))[0]
    assert real > 1.1 * seen
    assert abs(optimism * seen - real) < 0.7 * (real - seen)


@pytest.mark.parametrize("shrinkage", [1, 0.7])
def test_the_optimism_of_a_model_that_dominates_is_measured_on_its_held_out_rows(rng, shrinkage):
    is_held_out = np.arange(100_000) % 8 == np.c_[[0, 1]]
    errors = rng.normal(size=(2, 100_000)) * np.c_[[1, 10]]
    errors[0, ~is_held_out[0]] *= shrinkage
    expected = np.mean(errors[0, is_held_out[0]] ** 2) / np.mean(errors[0] ** 2)
    found = error_optimism(errors, np.array([1.0, 0.0]), is_held_out)
    assert found == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_logit_curve_keeps_true_probabilities(rng, classes):
    chances = softmax(1.5 * rng.normal(size=(8000, classes)), axis=1)
    curve, bias = logit_curve(chances, problem_of(drawn(rng, chances), classes))
    assert np.abs(softmax(curve(chances) + bias, axis=1) - chances).mean() < 0.015
    assert (np.diff(curve.values) >= 0).all()


def test_unskewing_keeps_normal_targets_and_takes_the_root_of_log_normal_ones(rng):
    z = rng.normal(size=5000)
    for y, expected in ((z, z), (np.exp(z), np.exp(z / 2))):
        problem, inverse = unskewed(problem_of(y))
        assert np.corrcoef(problem.y, expected)[0, 1] > 0.995
        assert inverse(problem.y) == pytest.approx(y)


@pytest.mark.parametrize("y", [[2.0, 2], [0.0, 1], [0.0] * 99 + [7], [0.0, 0, 0, 1, 1e9]])
def test_unskewing_can_be_undone_for_few_values(y):
    problem, inverse = unskewed(problem_of(np.array(y)))
    assert inverse(problem.y) == pytest.approx(y)


def test_smearing_gives_the_mean_of_a_log_normal_target(rng):
    grid, predictions = np.linspace(-6, 6, 500), rng.normal(size=(20_000, 1))
    # The rows with no error have almost no weight.
    is_heavy = np.arange(20_000) % 2 == 0
    y = predictions[:, 0] + is_heavy * rng.normal(0, 0.6, 20_000)
    curve = smeared(Curve(grid, np.exp(grid)), predictions, problem_of(y, 0, is_heavy + 1e-6))
    assert curve(np.array([-1, 0, 2])) == pytest.approx(np.exp([-0.82, 0.18, 2.18]), rel=0.03)


def test_the_ends_are_quantiles_and_keep_growing_beyond_the_rows():
    levels = np.arange(1, 200) / 200
    ratios = Ratios(stats.norm.ppf(levels), levels, 0.1, np.empty(0))
    assert ratios.ends(0.9) == pytest.approx(stats.norm.interval(0.9))
    for level in (0.999, 0.999999):
        low, high = ratios.ends(level)
        assert -low == pytest.approx(high)
        assert 1 <= high / stats.norm.interval(level)[1] < 3
