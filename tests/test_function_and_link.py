"""A model gives the same answers through its function and its link."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PowerTransformer, StandardScaler

import mercer
from mercer._model import model_of
from saved_models import CASES, FORMS, QUERIES, VALUES, X, fitted

# These have no such function, or end in one of scikit-learn's models.
OTHERS = ("KernelNeighbors", "KernelKMeans", "Pipeline-logistic", "Pipeline-target")
# The first two look up the copies of training rows, and the last also uses the variance.
WITH_ADDITIONS = ("AutoClassifier-copies", "AutoRegressor-copies", "GPClassifier")
PREDICTORS = [
    name
    for name, (model, *_) in CASES.items()
    if hasattr(model, "predict")
    and not name.startswith((*OTHERS, "Table-"))
    and name not in WITH_ADDITIONS
]


def check(model, rows):
    parts = model_of(model)
    values, expected = parts.function(parts.rows(rows), parts.threads), model.predict(rows)
    compare = assert_allclose if expected.dtype.kind == "f" else assert_array_equal
    compare(parts.link.predict(values), expected, strict=True)
    for name in ("decision_function", "predict_proba", "predict_log_proba", "score_samples"):
        if hasattr(model, name) and not isinstance(model, mercer.GPClassifier):
            # Rows in float32 allow an SVM that precision.
            rtol = 1e-4 if np.asarray(rows).dtype == np.float32 else 1e-9
            assert_allclose(getattr(parts.link, name)(values), getattr(model, name)(rows), rtol)


@pytest.mark.parametrize("name", PREDICTORS)
def test_every_model(name):
    check(fitted(name), FORMS[CASES[name][1]](QUERIES))


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=repr)
def test_nested_wrappers(scaler):
    inner = make_pipeline(StandardScaler(), "passthrough", GridSearchCV(mercer.SVR(), {"C": [1]}))
    model = TransformedTargetRegressor(inner, transformer=scaler).fit(X, 1e6 + 50 * VALUES)
    check(model, QUERIES)


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("scaler", [None, StandardScaler()], ids=repr)
@pytest.mark.parametrize("y", [VALUES, VALUES[:, None]], ids=["flat", "column"])
def test_a_wrapper_keeps_the_shape_of_its_targets(scaler, y):
    check(TransformedTargetRegressor(mercer.SVR(), transformer=scaler).fit(X, y), QUERIES)


class Rounded(mercer.SVR):
    def predict(self, X):
        return super().predict(X).round()


def test_a_subclass_that_predicts_as_its_base_does():
    check(type("Renamed", (mercer.SVR,), {})().fit(X, VALUES), QUERIES)


def test_refusals():
    curved = TransformedTargetRegressor(mercer.SVR(), transformer=PowerTransformer())
    with pytest.raises(TypeError, match="go through PowerTransformer"):
        model_of(curved.fit(X, VALUES))
    with pytest.raises(TypeError, match="KernelPCA is not one of"):
        model_of(mercer.KernelPCA().fit(X))
    with pytest.raises(ValueError, match="Fit it with refit=True"):
        model_of(GridSearchCV(mercer.SVR(), {"C": [1]}, refit=False).fit(X, VALUES))
    with pytest.raises(TypeError, match="Rounded has its own predict"):
        model_of(Rounded().fit(X, VALUES))
    with pytest.raises(NotFittedError):
        model_of(mercer.SVC())
