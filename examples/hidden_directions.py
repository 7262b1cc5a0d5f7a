"""A fixed kernel, a learnt kernel and a small network, on a target with two hidden directions.

The target is the product of two directions among 50 columns. A fixed kernel treats all directions
alike, so it needs many rows. A network learns which directions matter, and so does KernelLearner.
"""

import argparse

import numpy as np
from matplotlib import pyplot
from sklearn.neural_network import MLPRegressor

from mercer import KernelLearner, KernelRidge, KernelRidgeCV

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--picture", help="save the picture here, instead of showing it")
picture = parser.parse_args().picture

random = np.random.default_rng(0)
directions, _ = np.linalg.qr(random.normal(size=(50, 2)))
X, X_test = random.normal(size=(2, 1200, 50))
y, y_test = ((rows @ directions).prod(axis=1) + random.normal(0, 0.1, 1200) for rows in (X, X_test))

counts = [150, 300, 600, 1200]
scores: dict[str, list[float]] = {}
for count in counts:
    learner = KernelLearner("rfm", random_state=0).fit(X[:count], y[:count])
    models = {
        "fixed kernel": KernelRidgeCV(kernel="rbf", gammas=[1e-4, 3e-4, 1e-3, 3e-3]),
        "network": MLPRegressor(
            hidden_layer_sizes=[32], solver="lbfgs", alpha=10, max_iter=5000, random_state=0
        ),
        "learnt kernel": KernelRidge(learner.alpha_, kernel=learner.kernel_, fit_intercept=True),
    }
    for name, model in models.items():
        scores.setdefault(name, []).append(model.fit(X[:count], y[:count]).score(X_test, y_test))

# The learnt kernel multiplies each row by a matrix, which should stretch the hidden directions.
found = np.linalg.svd(np.asarray(learner.kernel_.get_params()["transform"]))[0][:, :2]
overlap = np.sum((found.T @ directions) ** 2) / 2
print(f"the learnt plane and the hidden one overlap by {overlap:.1%}")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
for (name, own), marker in zip(scores.items(), "s^o", strict=True):
    print(f"{name} on {counts[-1]:,} rows: R² {own[-1]:.3f}")
    left.semilogx(counts, own, marker=marker, label=name)
left.set(xlabel="training rows", ylabel="test R²", title="the score")
left.set_xticks(counts, [f"{count:,}" for count in counts])
left.minorticks_off()
left.grid(alpha=0.25)
left.legend(fontsize=8)

dots = right.scatter(*(X_test @ found).T, c=y_test, s=8, cmap="coolwarm", vmin=-2, vmax=2)
right.set(xlabel="first direction", ylabel="second direction", title="what the learnt kernel sees")
figure.colorbar(dots, label="target of a test row", extend="both")

if picture:
    figure.savefig(picture, dpi=80)
else:
    pyplot.show()
