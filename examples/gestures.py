"""Recognise gestures from raw series, which differ in length and in speed.

Each generated gesture is the path of a hand, with two channels. Every writer hesitates and hurries
in different places, so equal times do not hold equal parts of the gesture.
"""

import argparse

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray

from mercer import SVCCV, plot
from mercer.kernels import GlobalAlignment

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--picture", help="save the picture here, instead of showing it")
picture = parser.parse_args().picture

# The corners through which the hand passes.
SHAPES = {
    "M": [(0, 0), (0, 1), (0.5, 0.3), (1, 1), (1, 0)],
    "N": [(0, 0), (0, 1), (1, 0), (1, 1), (1, 0)],
    "W": [(0, 1), (0.2, 0), (0.5, 0.7), (0.8, 0), (1, 1)],
    "U": [(0, 1), (0, 0), (0.5, 0), (1, 0), (1, 1)],
}


def gesture(name: str) -> NDArray[np.float64]:
    """Return an array of shape (time, 2), with 50 to 70 points."""
    corners = np.array(SHAPES[name]) + random.normal(0, 0.05, (5, 2))
    arrivals = np.cumsum([0, *random.lognormal(0, 0.4, 4)])
    times = np.linspace(0, arrivals[-1], random.integers(50, 71))
    path = np.column_stack([np.interp(times, arrivals, each) for each in corners.T])
    return random.normal(path, 0.03)


random = np.random.default_rng(0)
names = list(SHAPES) * 85
series = [gesture(name) for name in names]
X, X_test, y, y_test = series[:40], series[40:], names[:40], names[40:]

model = SVCCV(kernel=GlobalAlignment()).fit(X, y)
print(f"From {len(X)} gestures, it learns to score {model.score(X_test, y_test):.0%} on new ones.")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
for each in X[0:16:4]:
    left.plot(each[:, 1])
left.set(title="the same gesture, four times", xlabel="time", ylabel="height of the hand")
plot.kernel_matrix(GlobalAlignment(), X, y, ax=right)
right.set(title="global alignment", xlabel="gesture", ylabel="gesture")

if picture:
    figure.savefig(picture, dpi=80)
else:
    pyplot.show()
