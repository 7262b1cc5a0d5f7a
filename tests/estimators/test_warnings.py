"""A warning names the user's line, from any depth of a fit."""

import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import mercer

MODELS = {
    "unused argument": mercer.SVC(degree=2),
    "solver": mercer.SVC(max_iter=1),
    "search": mercer.SVCCV(Cs=1, gammas=1, max_iter=1),
    "feature map": mercer.LowRankRidge(mercer.Nystroem(n_components=99)),
    "pipeline": make_pipeline(mercer.KernelLogisticRegression(max_iter=1)),
    "first step": make_pipeline(mercer.Nystroem(n_components=99), mercer.SVC()),
    "grid search": GridSearchCV(mercer.SVC(max_iter=1), {"C": [1]}, cv=2),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_warning_points_at_the_call(model, rng):
    X = rng.normal(size=(40, 2))
    with pytest.warns(UserWarning, match="no effect|stopped|more than") as caught:
        model.fit(X, X[:, 0] > 0)
    assert {each.filename for each in caught} == {__file__}
