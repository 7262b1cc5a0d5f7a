"""Results from Hsu, Chang and Lin's "A Practical Guide to Support Vector Classification"."""

import pytest
from sklearn.datasets import load_svmlight_file, load_svmlight_files
from sklearn.preprocessing import MinMaxScaler

from mercer import SVC


@pytest.mark.parametrize(
    ("name", "scaled", "C", "gamma", "percent"),
    [
        ("svmguide1", False, 1, "auto", 66.925),
        ("svmguide1", True, 1, "auto", 96.15),
        ("svmguide1", True, 2, 2, 96.875),
        ("svmguide3", False, 1, "auto", 2.439),
        ("svmguide3", True, 1, "auto", 12.1951),
        ("svmguide3", True, 128, 0.125, 87.8049),
    ],
)
def test_svmguide(data_folder, name, scaled, C, gamma, percent):
    X, y, X_test, y_test = load_svmlight_files([data_folder / name, data_folder / f"{name}.t"])
    if scaled:
        scaler = MinMaxScaler((-1, 1)).fit(X.toarray())
        X, X_test = scaler.transform(X.toarray()), scaler.transform(X_test.toarray())
    correct = (SVC(C=C, gamma=gamma).fit(X, y).predict(X_test) == y_test).sum()
    assert abs(correct - round(percent / 100 * len(y_test))) <= 1


def test_heart_scale(data_folder):
    X, y = load_svmlight_file(data_folder / "heart_scale")
    model = SVC(gamma="auto").fit(X, y)
    assert (model.predict(X) == y).sum() == 234  # 86.6667% of 270
    assert len(model.support_) == 132
    assert model.intercept_ == pytest.approx([-0.424462], abs=1e-3)
