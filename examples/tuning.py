"""Choosing C and gamma by cross-validation, on handwritten digits that scikit-learn bundles.

The digits are Alpaydin and Kaynak's, from the UCI repository. The test rows take no part in the
choice, so their score is a fair estimate.
"""

import argparse

from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from mercer import SVC, SVCCV, plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--picture", help="save the picture here, instead of showing it")
picture = parser.parse_args().picture

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)

search = SVCCV().fit(X, y)
print(f"The search chose {search.best_params_}, at a cross-validated {search.best_score_:.1%}.")

C, gamma = search.best_params_["C"], search.best_params_["gamma"]
models = {
    "gamma 100 times smaller": SVC(C=C, gamma=gamma / 100).fit(X, y),
    "the chosen gamma": search.best_estimator_,
    "gamma 100 times larger": SVC(C=C, gamma=gamma * 100).fit(X, y),
}

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
plot.search_map(search, ax=left).set_title("the search")
for name, model in models.items():
    print(f"With {name}, the test accuracy is {model.score(X_test, y_test):.1%}.")
    plot.spectrum(model, X, label=name, ax=right)
right.set_title("the spectrum of the kernel matrix")

if picture:
    figure.savefig(picture, dpi=80)
else:
    pyplot.show()
