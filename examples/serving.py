"""A compressed, saved model answers requests from several threads of a larger program.

The threads share one model, with no lock. `n_jobs=1` keeps each request on the thread that made it.
The wine data is Forina's, from the UCI repository, and comes with scikit-learn.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.datasets import load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer


class Service:
    def __init__(self, path: Path) -> None:
        self._model = mercer.load(path).set_params(svc__n_jobs=1)

    def answer(self, measurements: list[float]) -> list[float]:
        """Return the probability of each cultivar."""
        probabilities: list[float] = self._model.predict_proba([measurements])[0].tolist()
        return probabilities


X, y = load_wine(return_X_y=True)
original = make_pipeline(StandardScaler(), mercer.SVC(probability=True)).fit(X, y)
trained = mercer.compress(original, X, n_centres=8)
print(f"{trained.n_centres_} centres replace {len(original[-1].support_)} support vectors.")
print(f"The error on held-out rows is {trained.error_:.3f}.")

with TemporaryDirectory() as folder:
    path = Path(folder, "wine.mercer")
    mercer.save(trained, path)
    service = Service(path)

rows = np.random.default_rng(0).integers(len(X), size=500)
with ThreadPoolExecutor(8) as threads:
    answers = list(threads.map(service.answer, X[rows].tolist()))

same = (np.array(answers) == trained.predict_proba(X[rows])).all(axis=1).sum()
print(f"8 threads answered {len(rows)} requests; {same} match the unsaved model bit for bit.")
