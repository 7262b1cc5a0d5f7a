"""The kernel trick: an SVM on the kernel (x·z)² is a linear SVM on φ(x) = (x₁², √2 x₁x₂, x₂²).

No line separates two rings, or the quadrants of XOR. In the three features of φ, a plane separates
them, and the kernel SVM finds that plane without computing the features.
"""

import argparse

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import make_circles
from sklearn.pipeline import make_pipeline

from mercer import SVC, ExplicitFeatures, plot
from mercer.kernels import Polynomial

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--picture", help="save the picture here, instead of showing it")
picture = parser.parse_args().picture

random = np.random.default_rng(0)
corners = random.choice([-0.7, 0.7], size=(120, 2))
problems = {
    "circles": make_circles(120, noise=0.08, factor=0.45, random_state=0),
    "XOR": (corners + random.normal(0, 0.22, corners.shape), (corners.prod(axis=1) < 0) * 1),
}
kernel = Polynomial(degree=2, coef0=0)

figure, panels = pyplot.subplots(2, 3, figsize=(11.5, 8.2), layout="constrained")
for (name, (X, y)), (left, middle, right) in zip(problems.items(), panels, strict=True):
    line = SVC(kernel="linear").fit(X, y)
    implicit = SVC(kernel=kernel, C=10, tol=1e-8).fit(X, y)
    explicit = make_pipeline(ExplicitFeatures(kernel), SVC(kernel="linear", C=10, tol=1e-8))
    explicit.fit(X, y)

    difference = np.abs(implicit.decision_function(X) - explicit.decision_function(X)).max()
    print(
        f"{name}: a line scores {line.score(X, y):.0%}, and the kernel {implicit.score(X, y):.0%}. "
        f"The explicit map's decisions differ from the kernel's by {difference:.0e}."
    )

    plot.decision_boundary(implicit, X, y, ax=left).set_title(f"{name}: the kernel (x·z)²")
    plot.decision_boundary(explicit, X, y, ax=middle).set_title("a linear SVM on φ(x)")
    mapped = explicit[0].transform(X)
    for label, (colour, marker) in enumerate([("#0072B2", "o"), ("#E69F00", "s")]):
        first, cross, second = mapped[y == label].T
        right.scatter(first + second, cross, s=18, color=colour, marker=marker, linewidths=0)
    right.set(title="φ(x), seen from one side", xlabel="x₁² + x₂²", ylabel="√2 x₁x₂")

if picture:
    figure.savefig(picture, dpi=80)
else:
    pyplot.show()
