"""Every estimator is explained, or is refused with a reason."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import mercer
from estimator_list import small, with_settings
from explained import classes_of, default_output, differences, method_of, numbers, shapley_values
from mercer.inspect import attributions, gradients, influential_rows
from saved_models import ESTIMATORS, TAKE_RAW_TABLES

X, Y = numbers(40, 3)
NEW = numbers(4, 3, seed=1)[0]

# These have no fitted function whose values are their predictions.
REFUSED = [kind for kind in ESTIMATORS if hasattr(kind, "transform")]
REFUSED += [mercer.KernelKMeans, mercer.KernelLearner]
REFUSED += [mercer.KernelNeighborsClassifier, mercer.KernelNeighborsRegressor]
CASES = [
    pytest.param(kind, classes, id=f"{kind.__name__}-{classes}")
    for kind in ESTIMATORS
    if kind not in REFUSED and kind.__name__ in mercer.__all__ and hasattr(kind, "predict")
    for classes in ((2, 3) if is_classifier(kind()) else (0,))
]


@cache
def fitted(kind, classes):
    model = with_settings(small(kind), {"probability": True})
    return model.fit(X, classes_of(Y, classes) if classes else Y)


def outputs_of(model):
    return sorted({default_output(model), *["probability"] * hasattr(model, "predict_proba")})


@pytest.mark.parametrize(("kind", "classes"), CASES)
def test_gradients_equal_differences(kind, classes):
    model = fitted(kind, classes)
    # An Auto model rounds its rows to float32, and has kinks.
    step, tolerance = (1e-4, 5e-3) if kind in TAKE_RAW_TABLES else (1e-5, 1e-6)
    for output in outputs_of(model):
        expected = differences(method_of(model, output), NEW, step)
        assert np.abs(expected).max() > 1e-3
        found = gradients(model, NEW, output=output)
        assert found.shape == expected.shape
        assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(("kind", "classes"), CASES)
def test_attributions_are_shapley_values(kind, classes):
    model = fitted(kind, classes)
    assert attributions(model, NEW, X[:5]).output == default_output(model)
    for output in outputs_of(model):
        found, function = attributions(model, NEW, X[:5], output=output), method_of(model, output)
        expected = shapley_values(function, NEW, X[:5])
        assert found.is_exact
        assert found.shape == expected.shape
        assert_allclose(found, expected, atol=1e-9)
        assert_allclose(found.predictions, function(NEW), atol=1e-9)
        assert_allclose(found.base_value, function(X[:5]).mean(axis=0), atol=1e-9)


@pytest.mark.parametrize(("kind", "classes"), CASES)
def test_the_training_rows_explain_all_but_a_constant(kind, classes):
    model = fitted(kind, classes)
    if kind.__name__.startswith("LowRank"):
        with pytest.raises(TypeError, match="no term for each training row"):
            influential_rows(model, NEW)
        return
    found = influential_rows(model, NEW, count=len(X), target="b" if classes else None)
    assert_allclose(found.rest, found.rest[0], atol=1e-6)
    assert np.ptp(found.scores) > 1e-3
    assert (np.diff(np.abs(found.contributions)) <= 0).all()
    assert all(len(set(rows)) == len(rows) for rows in found.rows)
    if classes < 3 and default_output(model) != "probability":
        assert_allclose(found.scores, method_of(model)(NEW), atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "classes"),
    [(mercer.SVC, 3), (mercer.SVR, 0), (mercer.AutoClassifier, 2), (mercer.AutoRegressor, 0)],
    ids=["SVC", "SVR", "AutoClassifier", "AutoRegressor"],
)
def test_compressed_models(kind, classes):
    model = mercer.compress(fitted(kind, classes), X, n_centres=6)
    assert model.n_centres_ == 6
    for output in outputs_of(model):
        function = method_of(model, output)
        found = attributions(model, NEW, X[:5], output=output)
        assert_allclose(found, shapley_values(function, NEW, X[:5]), atol=1e-9)
        assert_allclose(gradients(model, NEW, output=output), differences(function, NEW), atol=1e-6)
    with pytest.raises(TypeError, match="no term for each training row"):
        influential_rows(model, NEW)


@pytest.mark.parametrize("kind", dict.fromkeys(REFUSED), ids=lambda kind: kind.__name__)
def test_the_others_are_refused(kind):
    model = with_settings(small(kind), {"steps": 1, "max_iter": 100}).fit(X, (Y > 0).astype(int))
    for explain in (gradients, influential_rows, lambda *given: attributions(*given, X)):
        with pytest.raises(TypeError, match=f"{kind.__name__} is not one of mercer's models"):
            explain(model, NEW)
