"""What reaches the splitter of each search that has one."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import SVCCV, SVRCV, LowRankRidgeCV, Nystroem
from samples import blobs

GROUPS = np.arange(60) // 5


@pytest.fixture(
    params=[
        SVCCV(Cs=2, gammas=1),
        SVRCV(Cs=2, gammas=1, epsilons=1),
        LowRankRidgeCV(Nystroem(n_components=10, random_state=0), alphas=2),
    ],
    ids=lambda search: type(search).__name__,
)
def search(request):
    return clone(request.param)


def scores(search):
    return (
        search.mse_path_ if hasattr(search, "mse_path_") else search.cv_results_["std_test_score"]
    )


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_the_splitter(search, routing):
    X, y = blobs(60, distance=1)
    splits = list(GroupKFold(3).split(X, y, GROUPS))
    expected = clone(search).set_params(cv=splits).fit(X, y)
    search.set_params(cv=GroupKFold(3))
    with config_context(enable_metadata_routing=routing):
        assert np.array_equal(scores(search.fit(X, y, groups=GROUPS)), scores(expected))
        pipeline = make_pipeline(StandardScaler(with_mean=False, with_std=False), clone(search))
        pipeline.fit(X, y, **{"groups" if routing else f"{pipeline.steps[1][0]}__groups": GROUPS})
    assert np.array_equal(scores(pipeline[-1]), scores(expected))


def test_nested_folds_get_their_own_groups(search):
    X, y = blobs(60, distance=1)
    search.set_params(cv=GroupKFold(2))
    with config_context(enable_metadata_routing=True):
        options = {"params": {"groups": GROUPS}, "return_estimator": True}
        first, _ = cross_validate(search, X, y, cv=KFold(2), **options)["estimator"]
    assert np.array_equal(scores(first), scores(search.fit(X[30:], y[30:], groups=GROUPS[30:])))


def test_metadata_that_nothing_uses_is_named(search):
    X, y = blobs(60)
    for cv in (3, list(KFold(3).split(X))):
        with pytest.warns(UserWarning, match="groups parameter is ignored"):
            search.set_params(cv=cv).fit(X, y, groups=GROUPS)
    with pytest.raises(TypeError, match="colour"):
        search.fit(X, y, colour=GROUPS)


def test_polars_gives_what_pandas_does(search):
    polars = pytest.importorskip("polars")
    X, y = blobs(60, distance=1)
    columns = {"a": X[:, 0], "b": X[:, 1], "y": y, "weight": 1 + y, "group": GROUPS.astype(str)}
    ours, theirs = (
        clone(search)
        .set_params(cv=GroupKFold(3))
        .fit(frame[["a", "b"]], frame["y"], frame["weight"], frame["group"])
        for frame in (polars.DataFrame(columns), pd.DataFrame(columns))
    )
    assert np.array_equal(scores(ours), scores(theirs))
    assert list(ours.feature_names_in_) == ["a", "b"]
