"""Forecasting CO₂ at Mauna Loa, with a Gaussian process whose kernel is a sum of simple ideas.

The band assumes that the kernel is right. After 2010 the level rose faster than the earlier trend,
so the later measurements leave it.

The monthly means are from the NOAA Global Monitoring Laboratory and, until April 1974, from
C. David Keeling of the Scripps Institution of Oceanography. Get co2_mm_mlo.txt from
https://gml.noaa.gov/ccgg/trends/.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from matplotlib import pyplot

from mercer import GPRegressor, plot
from mercer.kernels import RBF, Matern, Periodic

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
X, is_past = years[:, None], years < 2010

trend = 1.0 * RBF(length_scale=100).fixed("length_scale")
seasons = 0.01 * RBF(length_scale=100) * Periodic(periodicity=0.99)
wobbles = 0.001 * Matern()
model = GPRegressor(trend + seasons + wobbles, noise=1e-4, n_jobs=1)  # too small for threads
model.fit(X[is_past], ppm[is_past])

period = model.kernel_.get_params()["k1__k2__k2__periodicity"]
forecast, deviation = model.predict(X[~is_past], return_std=True)
errors = ppm[~is_past] - forecast
print("Data: NOAA Global Monitoring Laboratory, and Scripps Institution of Oceanography.")
print(f"The learnt period is {period:.3f} years.")
print(f"The first three years of the forecast are off by {np.abs(errors[:36]).mean():.1f} ppm.")
print(f"In its last year, the measurements are {errors[-12:].mean():+.1f} ppm from it.")
print(f"Its 95% band holds {np.mean(np.abs(errors) < 1.96 * deviation):.0%} of the months.")

figure, ax = pyplot.subplots(figsize=(10, 4.6), layout="constrained")
ax.plot(years[~is_past], ppm[~is_past], "k.", markersize=4, zorder=3, label="held-out data")
is_shown = is_past & (years >= 1995)
plot.regression_curve(model, X[is_shown], ppm[is_shown], span=(1995, years[-1]), ax=ax)
ax.set(title="CO₂ at Mauna Loa (data: NOAA and Scripps)", xlabel="year", ylabel="parts per million")

if arguments.picture:
    figure.savefig(arguments.picture, dpi=90)
else:
    pyplot.show()
