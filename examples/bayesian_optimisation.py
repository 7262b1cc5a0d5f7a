"""Bayesian optimisation: finding the minimum of an expensive function in few evaluations.

A Gaussian process models the function. Each step evaluates the point where the model expects the
most improvement, and adds it with `partial_fit`. Branin's function stands in for the expensive one.
"""

import argparse
from typing import Any

import numpy as np
from matplotlib import pyplot
from scipy.stats import norm

from mercer import GPRegressor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--picture", help="save the picture here, instead of showing it")
arguments = parser.parse_args()

LOW, HIGH, MINIMUM = (-5, 0), (10, 15), 5 / (4 * np.pi)


def branin(points: Any) -> Any:
    a, b = points.T
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


random = np.random.default_rng(0)
X = random.uniform(LOW, HIGH, (10, 2))
y, model = branin(X), GPRegressor()
while len(y) < 40:
    if len(y) % 10 == 0:
        model.fit(X, y)  # this learns the kernel again, which partial_fit does not
    candidates = random.uniform(LOW, HIGH, (10_000, 2))
    mean, deviation = model.predict(candidates, return_std=True)
    z = (y.min() - mean) / deviation
    point = candidates[[np.argmax(deviation * (z * norm.cdf(z) + norm.pdf(z)))]]
    X, y = np.vstack([X, point]), np.append(y, branin(point))
    model.partial_fit(point, y[-1:])

gaps = np.minimum.accumulate(y) - MINIMUM
searches = [np.minimum.accumulate(branin(random.uniform(LOW, HIGH, (40, 2)))) for _ in range(101)]
usual = np.median(searches, axis=0) - MINIMUM
print(f"After 40 evaluations, the best value is {gaps[-1]:.4f} above the minimum.")
print(f"A random search usually ends {usual[-1]:.4f} above the minimum.")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
grid = np.stack(np.meshgrid(*np.linspace(LOW, HIGH, 100).T))
left.contourf(*grid, np.log(branin(grid.T)), 20, cmap="Blues_r")
left.plot(*X[:10].T, "k.", label="random start")
left.plot(*X[10:].T, "o", color="C1", markersize=4, label="chosen by the model")
left.set(title="Branin's function has three minima", xlabel="$x_1$", ylabel="$x_2$")
left.legend(loc="upper right")
right.semilogy(range(1, 41), gaps, color="C1", label="Bayesian optimisation")
right.semilogy(range(1, 41), usual, "k", label="random search (median of 101)")
right.set(title="The best value so far, less the minimum", xlabel="evaluations")
right.legend(loc="lower left")

if arguments.picture:
    figure.savefig(arguments.picture, dpi=90)
else:
    pyplot.show()
