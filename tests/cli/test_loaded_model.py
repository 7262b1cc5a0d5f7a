"""What `mercer.load` makes of the command's models."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.model_selection import cross_val_score

import mercer


def test_takes_what_pandas_reads(cli, people):
    frame = people.assign(
        city=np.resize(["NA", "EU", " US"], 60),
        code=np.resize(["007", "10", "20", ""], 60),
        member=np.resize(["TRUE", "false"], 60),
        age=people.age.astype(str).mask(people.index % 7 == 0, "?"),
        income=people.income.mask(people.index % 9 == 0),
    )
    frame.to_csv("data", index=False)
    cli("fit data -o model --target label --categorical code,city --missing fill --probability")
    cli("predict model data --proba -o out.csv")
    raw = pd.read_csv("data").iloc[:, ::-1]
    assert raw.code.dtype == float
    found = mercer.load("model").predict_proba(raw)
    np.testing.assert_allclose(found, pd.read_csv("out.csv").iloc[:, 1:], rtol=1e-12)


def test_fills_with_the_median_and_the_commonest(cli, prices):
    cli("fit prices.csv -o model --missing fill")
    model = mercer.load("model")
    filled = prices.assign(city=prices.city.mode()[0], income=prices.income.median())
    assert list(model.predict(prices.assign(city=None, income=np.nan))) == list(
        model.predict(filled)
    )


def test_refuses_what_it_cannot_read(cli, people):
    cli("fit people.csv -o model --missing error")
    model = mercer.load("model")
    for value, message in [(np.nan, "missing value"), (np.inf, "infinity"), ("old", "numbers")]:
        with pytest.raises(ValueError, match=f"'age'.*{message}"):
            model.predict(people.assign(age=value))
    with pytest.raises(ValueError, match="no column 'age'"):
        model.predict(people.drop(columns="age"))
    assert not hasattr(model, "predict_proba")


def test_is_an_estimator(cli, people):
    cli("fit people.csv -o model --C 2")
    model = mercer.load("model")
    expected = model.decision_function(people)
    assert is_classifier(model)
    for twin in (clone(model).fit(people, people.label), pickle.loads(pickle.dumps(model))):
        assert list(twin.decision_function(people)) == list(expected)
    assert list(model.decision_function(people.to_numpy())) == list(expected)
    assert cross_val_score(model, people, people.label, cv=3).mean() > 0.7


def test_many_categories_are_one_hot(cli, rng):
    frame = pd.DataFrame({"kind": [f"k{at % 50}" for at in range(200)], "x": rng.normal(size=200)})
    frame.assign(y=np.arange(200) % 2).to_csv("data", index=False)
    cli("fit data -o model --scale none")
    found = mercer.load("model").encoder_.transform(frame)
    np.testing.assert_allclose(found, np.c_[pd.get_dummies(frame.kind), frame.x])


def test_constant_and_huge_columns(cli, people):
    cli("fit people.csv -o plain --gamma 0.2")
    people.assign(income=people.income * 1e300, year=2024.1).to_csv("data", index=False)
    cli("fit data -o model --gamma 0.2 --target label")
    found = mercer.load("model").decision_function(pd.read_csv("data").assign(year=2030))
    np.testing.assert_allclose(found, mercer.load("plain").decision_function(people), atol=5e-3)


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model.labels_.append("maybe"),
        lambda model: model.encoder_._encoding.categories[0].levels.append("Oslo"),
        lambda model: model.encoder_._encoding.kinds.__setitem__(0, "date"),
        lambda model: setattr(model.encoder_._encoding, "factors", np.ones(2)),
    ],
)
def test_inconsistent_state_is_refused(cli, people, damage):
    cli("fit people.csv -o model")
    damage(model := mercer.load("model"))
    with pytest.raises(ValueError, match="inconsistent"):
        mercer.save(model, "other")
