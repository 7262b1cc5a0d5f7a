"""The kernel of molecular fingerprints, and of other sets and counts."""

from dataclasses import dataclass

from mercer._engine.program import Leaf
from mercer.kernels._leaves import Correlation


@dataclass(frozen=True)
class Tanimoto(Correlation):
    """The Tanimoto similarity, k(x, z) = x·z / (x·x + z·z − x·z). It is 1 for two rows of zeros.

    For rows of zeros and ones, such as the fingerprints of molecules, this is the Jaccard index:
    the number of bits that both rows have, divided by the number that either has. Such rows are
    packed as bits, whatever their dtype, and whether they are dense or sparse.

    The kernel is positive definite for counts and any other real values too. For counts it is not
    the ratio Σ min(x, z) / Σ max(x, z), which RDKit also calls Tanimoto.
    """

    def _leaf(self) -> Leaf:
        return Leaf("tanimoto", "power")
