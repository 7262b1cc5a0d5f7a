"""A kernel of your own, on rows that are strings: how many short substrings two of them share.

Each generated DNA sequence carries its family's motif a few times, anywhere, and slightly mutated.
The families use the same letters equally often, so only the order tells them apart.
"""

import argparse
from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib import pyplot
from numpy.typing import ArrayLike
from sklearn.feature_extraction.text import CountVectorizer

from mercer import SVC, check_mercer, plot
from mercer.kernels import Custom

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--picture", help="save the picture here, instead of showing it")
picture = parser.parse_args().picture


def shared_substrings(A: Sequence[str], B: Sequence[str], length: int) -> ArrayLike:
    """Return the kernel's value for every pair of a string in A and a string in B."""
    counts = CountVectorizer(analyzer="char", ngram_range=(length, length)).fit_transform([*A, *B])
    block: ArrayLike = (counts[: len(A)] @ counts[len(A) :].T).toarray()
    return block


def sequence(motif: str) -> str:
    pieces = []
    for _ in range(3):
        pieces += random.choice(list("ACGT"), random.integers(3, 15)).tolist()
        pieces += [base if random.random() > 0.1 else random.choice(list("ACGT")) for base in motif]
    return "".join(pieces)


random = np.random.default_rng(0)
motifs = {"first": "GATTACGC", "second": "CCGTAGTA", "third": "TGCAACTG"}
families = list(motifs) * 80
strings = [sequence(motifs[family]) for family in families]
X, X_test, y, y_test = strings[:90], strings[90:], families[:90], families[90:]

figure, panels = pyplot.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
for length, ax in zip([1, 4], panels, strict=True):
    kernel = Custom(partial(shared_substrings, length=length)).normalized()
    accuracy = SVC(kernel=kernel, C=10).fit(X, y).score(X_test, y_test)
    verdict = "passes" if check_mercer(kernel, X) else "fails"
    print(f"Substrings of {length}: {verdict} Mercer's test, and scores {accuracy:.0%}.")
    plot.kernel_matrix(kernel, X, y, ax=ax)
    ax.set(title=f"substrings of length {length}", xlabel="family", ylabel="family")

if picture:
    figure.savefig(picture, dpi=80)
else:
    pyplot.show()
