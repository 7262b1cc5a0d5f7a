"""Solubility from SMILES, with a Gaussian process on fingerprints and its intervals.

Pass a CSV file with a column named "smiles", such as Delaney's ESOL set from MoleculeNet. Without
one, the script generates molecules, and makes up their solubility from RDKit's estimate of logP.
It needs RDKit (pip install rdkit) to read the molecules.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot
from rdkit import Chem, rdBase
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors
from sklearn.model_selection import train_test_split

from mercer import GPRegressor
from mercer.kernels import Tanimoto

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?", type=Path, help="a CSV file")
parser.add_argument("--target", help="the column to predict; by default the last one of numbers")
parser.add_argument("--picture", help="save the picture here, instead of showing it")
arguments = parser.parse_args()


def generated_table() -> pd.DataFrame:
    """Return rings with two groups each. Greasier molecules dissolve less."""
    rings = ["c1cc({})ccc1{}", "c1nc({})ccc1{}", "C1CC({})CCC1{}", "c1cc2cc({})ccc2cc1{}"]
    groups = ["C", "CCC", "CCCCCC", "O", "OC", "CCO", "N", "N(C)C", "F", "Cl", "Br", "C#N"]
    groups += ["C(=O)O", "C(=O)N", "C(F)(F)F", "S(=O)(=O)N", "c3ccccc3"]
    smiles = [ring.format(*pair) for ring in rings for pair in itertools.combinations(groups, 2)]
    molecules = map(Chem.MolFromSmiles, smiles)
    logp = np.array([rdMolDescriptors.CalcCrippenDescriptors(each)[0] for each in molecules])
    noise = np.random.default_rng(0).normal(0, 0.3, len(smiles))
    return pd.DataFrame({"smiles": smiles, "made-up log solubility": 0.5 - logp + noise})


if arguments.data and not arguments.data.is_file():
    parser.error(f"{arguments.data} is not there.")
table = pd.read_csv(arguments.data) if arguments.data else generated_table()
names = [name for name in table.columns if name.strip().lower() == "smiles"]
numeric = list(table.select_dtypes("number").columns)
target = arguments.target or (numeric[-1] if numeric else None)
if not names or target not in numeric:
    parser.error(f"It needs a column of SMILES and a numeric target, but has {list(table)}.")

known = table[table[names[0]].str.strip().str.len() > 0].dropna(subset=[target])
with rdBase.BlockLogs():
    molecules = [Chem.MolFromSmiles(text.strip()) for text in known[names[0]]]
y = known[target].to_numpy()[[each is not None for each in molecules]]
print(f"Read {len(y)} molecules with their {target}, and left out {len(table) - len(y)} rows.")

# Each column counts one kind of atom neighbourhood. Bits would lose the length of a chain.
morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
X = np.array([morgan.GetCountFingerprintAsNumPy(each) for each in molecules if each is not None])
X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)

model = GPRegressor(1.0 * Tanimoto()).fit(X, y)  # it learns the factor and the noise
predicted = model.predict(X_test)
low, high = model.predict_interval(X_test, level=0.9).T
error = np.sqrt(np.mean((predicted - y_test) ** 2))
covered = np.mean((low <= y_test) & (y_test <= high))
print(f"On {len(y_test)} new molecules: RMSE {error:.2f}, R² {model.score(X_test, y_test):.3f}.")
print(f"The 90% intervals hold {covered:.0%} of them, and are {np.mean(high - low):.2f} wide.")

figure, ax = pyplot.subplots(figsize=(5.5, 5), layout="constrained")
ax.errorbar(y_test, predicted, (high - low) / 2, fmt=".", ecolor="lightsteelblue", elinewidth=1)
ax.axline((y.mean(), y.mean()), slope=1, color="black", linewidth=1)
ax.set_xlabel(str(target), parse_math=False)
ax.set_ylabel("prediction, with its 90% interval")
if arguments.picture:
    figure.savefig(arguments.picture, dpi=80)
else:
    pyplot.show()
