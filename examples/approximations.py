"""Landmarks against random features: two ways to make a kernel model linear, for many rows.

Landmarks adapt to the data, so they approximate the kernel far better than random features, which
never look at the data. The difference between their predictions is much smaller.
"""

import argparse
from statistics import fmean

from matplotlib import pyplot
from sklearn.datasets import make_friedman1

from mercer import KernelRidge, LowRankRidge, Nystroem, RandomFourierFeatures, plot
from mercer.kernels import RBF

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--picture", help="save the picture here, instead of showing it")
picture = parser.parse_args().picture

X, y = make_friedman1(3000, n_features=8, noise=0.5, random_state=0)
X_test, y_test = make_friedman1(2000, n_features=8, noise=0.5, random_state=1)

kernel, alpha, counts = RBF(gamma=0.5), 0.01, [32, 64, 128, 256, 512]
maps = {"landmarks": Nystroem(kernel), "random features": RandomFourierFeatures(kernel)}

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.approximation_error(maps, X, counts=counts, ax=left).set_title("the kernel")

for (name, features), line in zip(maps.items(), left.lines, strict=True):
    scores = []
    for count in counts:
        model = LowRankRidge(features, alpha=alpha).set_params(features__n_components=count)
        draws = (model.set_params(features__random_state=seed).fit(X, y) for seed in range(5))
        scores.append(fmean(draw.score(X_test, y_test) for draw in draws))
    print(f"{counts[-1]} {name}: R² {scores[-1]:.4f}")
    right.semilogx(counts, scores, color=line.get_color(), marker=line.get_marker(), label=name)

exact = KernelRidge(alpha, kernel=kernel, fit_intercept=True).fit(X, y).score(X_test, y_test)
print(f"the exact model on {len(X):,} rows: R² {exact:.4f}")

right.axhline(exact, color="black", linestyle="--", linewidth=1, label="the exact model")
right.set(title="ridge regression", xlabel="number of features", ylabel="mean test R²")
right.set_xticks(counts, [str(count) for count in counts])
right.minorticks_off()
right.grid(alpha=0.25)
right.legend(fontsize=8)

if picture:
    figure.savefig(picture, dpi=80)
else:
    pyplot.show()
