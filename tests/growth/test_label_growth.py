"""NumPy pads every text in an array to the longest, so one long label must not become an array."""

import pytest
from sklearn.base import is_classifier

from estimator_list import ESTIMATORS, small
from samples import blobs, peak


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if is_classifier(kind())])
def test_a_long_label_is_stored_once(kind):
    X, classes = blobs(200, distance=20)
    labels = [["short", "long" * 25_000][each] for each in classes]  # 80 MB if padded
    model = small(kind)
    assert peak(lambda: model.fit(X, labels).predict(X)) < 20e6
    assert model.predict(X).tolist() == labels
