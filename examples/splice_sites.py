"""Find the splice sites of genes, with kernels that read DNA as it is.

An intron begins with GT, but so do many other places. The generated genes give two clues to the
true sites: the letters next to the GT, and the change from codons to an intron's runs of T.
"""

import re

import numpy as np
from sklearn.metrics import roc_auc_score

from mercer import SVC
from mercer.kernels import Spectrum, WeightedDegree

FLANK = 40
random = np.random.default_rng(0)


def mutated(letters: str, share: float) -> str:
    return "".join(random.choice([*"ACGT"]) if random.random() < share else x for x in letters)


def gene() -> tuple[str, int]:
    """Return an exon that is followed by an intron, and the place where the intron begins."""
    exon = mutated("".join(random.choice(["GAG", "CTG", "AAG", "GCC", "TAC", "ATT"], 30)), 0.6)
    intron = mutated("".join(random.choice(["TTT", "TCT", "GGG", "CAA", "AGC", "CAG"], 30)), 0.6)
    exon += mutated("CAG", 0.6)
    return exon + "GT" + mutated("AAGT", 0.6) + intron, len(exon)


def candidates(count: int) -> tuple[list[str], list[bool]]:
    """Return the letters around each GT of some genes, and whether it is a splice site."""
    windows, labels = [], []
    for letters, site in (gene() for _ in range(count)):
        for match in re.compile("GT").finditer(letters, FLANK, len(letters) - FLANK):
            windows.append(letters[match.start() - FLANK : match.end() + FLANK])
            labels.append(match.start() == site)
    return windows, labels


(X, y), (X_test, y_test) = candidates(400), candidates(400)
print(f"{sum(y)} of the {len(y)} training windows are splice sites, such as {X[y.index(True)]}.")

kernels = {
    "Substrings anywhere": Spectrum(length=3).normalized(),
    "Substrings in their places": WeightedDegree(degree=4).normalized(),
}
for name, kernel in kernels.items():
    model = SVC(kernel=kernel, class_weight="balanced").fit(X, y)
    print(f"{name}: AUC {roc_auc_score(y_test, model.decision_function(X_test)):.3f}")
