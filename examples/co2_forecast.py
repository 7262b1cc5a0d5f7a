"""Forecasting CO₂ at Mauna Loa, with a Gaussian process whose kernel is a sum of simple parts.

A forecast's 95% band is reliable only if the model fits the data. A very smooth trend gives a band
that is too narrow, and a trend in the level itself does not expect growth to speed up. So the
trend's kernel and the scale of the targets are chosen by backtests, which are forecasts from
earlier dates within the training years.

The monthly means are from the NOAA Global Monitoring Laboratory and, until April 1974, from
C. David Keeling of the Scripps Institution of Oceanography. Get co2_mm_mlo.txt from
https://gml.noaa.gov/ccgg/trends/.
"""

import argparse
import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray

from mercer import GPRegressor
from mercer.kernels import RBF, Kernel, Matern, Periodic

parser = argparse.ArgumentParser(description=__doc__)
usual_path = Path(os.environ.get("MERCER_DATA", ""), "co2_mm_mlo.txt")
parser.add_argument("data", nargs="?", type=Path, default=usual_path, help="co2_mm_mlo.txt")
parser.add_argument("--picture", help="save the picture here, instead of showing it")
arguments = parser.parse_args()
if not arguments.data.is_file():
    parser.error(
        f"{arguments.data} is not there. Get co2_mm_mlo.txt from https://gml.noaa.gov/ccgg/trends/ "
        "and pass its path, or put it in the folder that MERCER_DATA names."
    )

years, ppm = np.loadtxt(arguments.data, usecols=(2, 3), unpack=True)
is_past = years < 2010

# The level before industry was about 280 ppm. If the excess grows by a steady share each year, its
# logarithm is a line. Each scale has a function, its inverse and its derivative.
scales: dict[str, Any] = {
    "level": (lambda ppm: ppm, lambda value: value, np.ones_like),
    "log excess": (
        lambda ppm: np.log(ppm - 280),
        lambda value: 280 + np.exp(value),
        lambda ppm: 1 / (ppm - 280),
    ),
}
DAYS = 365.25
# On its long length scale, this Matérn kernel is nearly a line whose slope drifts at random.
trends = {
    "smooth": RBF(length_scale=100 * DAYS),
    "drifting": Matern(length_scale=300 * DAYS, nu=1.5),
}
seasons = 0.01 * RBF(length_scale=100 * DAYS).fixed()
short_term = 0.001 * Matern(length_scale=DAYS, nu=0.5)


def fitted(trend: Kernel, cycle: Kernel, values: NDArray[Any], start: int) -> GPRegressor:
    """Learn from the months before `start`."""
    model = GPRegressor(1.0 * trend.fixed() + seasons * cycle + short_term, noise=1e-3)
    return model.fit(DAYS * years[years < start, None], values[years < start])


def forecast(model: GPRegressor, dates: NDArray[Any]) -> Any:
    return model.predict(DAYS * dates[:, None], return_std=True, include_noise=True)


# No period is given: the model counts in days, and finds the year in the spectrum of the data. To
# save time, the backtests all keep the period that is found before the first of them.
PERIOD = "k1__k2__k2__periodicity"
period = fitted(trends["drifting"], Periodic(), ppm, 1975).kernel_.get_params()[PERIOD]
cycle = Periodic(periodicity=period).fixed("periodicity")

losses = {}
for scale, trend in itertools.product(scales, trends):
    to_scale, _, slope = scales[scale]
    values, results = to_scale(ppm), []
    for start in (1975, 1980, 1985, 1990, 1996):
        ahead = (start <= years) & (years < start + 14)
        mean, deviation = forecast(fitted(trends[trend], cycle, values, start), years[ahead])
        results.append([(values[ahead] - mean) / deviation, deviation / slope(ppm[ahead])])
    misses, widths = np.hstack(results)  # misses are in standard deviations, and widths in ppm
    # The log loss charges both for a band that misses and for one that is needlessly wide.
    losses[scale, trend] = loss = np.mean(np.log(widths) + misses**2 / 2)
    held = np.mean(np.abs(misses) < 1.96)
    print(f"Backtests of a {trend} trend in the {scale}: log loss {loss:.2f}, {held:.0%} covered.")

scale, trend = min(losses, key=lambda choice: losses[choice])
to_scale, to_ppm, _ = scales[scale]
future, truth = years[~is_past], ppm[~is_past]
model = fitted(trends[trend], Periodic(), to_scale(ppm), 2010)
mean, deviation = forecast(model, future)
low, middle, high = (to_ppm(mean + z * deviation) for z in (-1.96, 0, 1.96))
period, errors = model.kernel_.get_params()[PERIOD], truth - middle
print(f"The {trend} trend in the {scale} is chosen. The learnt period is {period:.1f} days.")
print(f"The first three years of the forecast are off by {np.abs(errors[:36]).mean():.1f} ppm.")
print(f"In its last year, the measurements are {errors[-12:].mean():+.1f} ppm from it.")
print(f"Its 95% band holds {np.mean((low < truth) & (truth < high)):.0%} of the months.")
print(f"At the end, the band is {high[-1] - low[-1]:.0f} ppm wide.")
print("Data: NOAA Global Monitoring Laboratory, and Scripps Institution of Oceanography.")

figure, ax = pyplot.subplots(figsize=(10, 4.6), layout="constrained")
is_shown = is_past & (years >= 1995)
ax.plot(years[is_shown], ppm[is_shown], ".", color="C1", markersize=4, label="training data")
ax.plot(future, truth, "k.", markersize=4, zorder=3, label="held-out data")
ax.plot(future, middle, color="C0", linewidth=1.3, label="forecast")
ax.fill_between(future, low, high, alpha=0.2, label="95% band, with the noise")
ax.set(title="CO₂ at Mauna Loa (data: NOAA and Scripps)", xlabel="year", ylabel="parts per million")
ax.legend(loc="upper left")

if arguments.picture:
    figure.savefig(arguments.picture, dpi=90)
else:
    pyplot.show()
