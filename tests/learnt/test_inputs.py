"""Odd tables, targets and weights give a sensible model or a clear error."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mercer import AutoClassifier, AutoRegressor, TableEncoder
from samples import wave
from saved_models import answers_to, reloaded

pl = pytest.importorskip("polars")

pytestmark = pytest.mark.usefixtures("few_steps")
each_model = pytest.mark.parametrize("kind", [AutoClassifier, AutoRegressor])

X, VALUES = wave(60)
FLAGS = VALUES > 0
WORDS = np.where(FLAGS, "yes", "no")
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
    code=np.arange(60) * 7 % 11 % 4, word=["p", "q", None] * 20
)


def fit(kind, table=TABLE, y=FLAGS, weights=None, **options):
    return kind(random_state=0, **options).fit(table, y, weights)


@pytest.mark.parametrize("rows", [2, 3, 5, 20])
@pytest.mark.parametrize("columns", [1, 3])
def test_a_few_rows(rows, columns):
    queries, y = X[:, :columns], VALUES[:rows]
    regressor = reloaded(fit(AutoRegressor, queries[:rows], y))
    assert np.abs(regressor.predict(queries) - y.mean()).max() <= 2 * np.ptp(y)
    assert (np.diff(regressor.predict_interval(queries)) > 0).all()
    classifier = reloaded(fit(AutoClassifier, queries[:rows], np.arange(rows) % 2))
    assert classifier.predict_proba(queries).sum(axis=1) == pytest.approx(1)
    assert f" rows {rows} " in " ".join(classifier.summary().split())


@pytest.mark.parametrize(
    "table",
    [
        np.full((240, 2), np.nan),
        pd.DataFrame({"id": [f"user {at}" for at in range(240)], "same": 1, "row": range(240)}),
    ],
    ids=["gaps", "identifiers"],
)
def test_a_table_with_nothing_to_use_gives_the_constant(table):
    regressor = fit(AutoRegressor, table, np.tile(VALUES, 4))
    classifier = fit(AutoClassifier, table, np.tile(FLAGS, 4))
    assert_allclose(reloaded(regressor).predict(table), VALUES.mean(), atol=0.01)
    assert_allclose(reloaded(classifier).predict_proba(table)[:, 1], FLAGS.mean(), atol=0.02)
    assert not regressor.feature_importances_.any()
    assert not classifier.feature_importances_.any()


@pytest.mark.parametrize("value", [0, 3.3, -1e300])
def test_a_constant_target_is_predicted_and_one_class_is_refused(value):
    model = fit(AutoRegressor, y=np.full(60, value))
    assert_allclose(model.predict(TABLE), value, rtol=1e-9, atol=1e-12)
    assert_allclose(model.predict_interval(TABLE), value, rtol=1e-9, atol=1e-12)
    with pytest.raises(ValueError, match="at least two classes"):
        fit(AutoClassifier, y=np.full(60, "same"))


@pytest.mark.parametrize("unit", [2.0**1000, 2.0**-1000])
def test_the_targets_unit_changes_nothing(unit):
    plain, scaled = (fit(AutoRegressor, y=VALUES * each) for each in (1, unit))
    assert_array_equal(scaled.predict(TABLE) / unit, plain.predict(TABLE))
    assert_array_equal(scaled.predict_interval(TABLE) / unit, plain.predict_interval(TABLE))
    assert scaled.loss_ / unit == plain.loss_


@each_model
def test_weights_are_relative_and_a_row_without_weight_is_absent(kind, rng):
    table = pd.concat([TABLE.assign(shop=[f"shop {at % 9}" for at in range(60)])] * 2)
    table = table.assign(a=rng.normal(size=120))
    y, weights = np.tile(FLAGS, 2), rng.integers(0, 4, 120)

    def answers(rows, weights):
        model = fit(kind, table[rows], y[rows], weights, encoder=TableEncoder(max_levels=4))
        return answers_to(model, table)

    expected = answers(weights > 0, weights[weights > 0])
    for unit in (1, 2.0**1020, 2.0**-1060):
        np.testing.assert_equal(answers(weights >= 0, weights * unit), expected)


@each_model
def test_weights_further_apart_than_floats_can_hold(kind):
    model = fit(kind, weights=np.append(1e300, np.full(59, 1e-300)))
    assert all(np.isfinite(each).all() for each in answers_to(model, TABLE).values())
    assert model.predict(TABLE[:1]) == pytest.approx(FLAGS[:1] * 1, abs=1e-3)


LABELS = {
    "nullable booleans": (pd.Series(FLAGS, dtype="boolean"), FLAGS),
    "Arrow's booleans in pandas": (pd.Series(FLAGS, dtype="bool[pyarrow]"), FLAGS),
    "nullable long integers": (pd.Series(FLAGS + 2**60, dtype="Int64"), FLAGS + 2**60),
    "booleans as objects": (FLAGS.astype(object), FLAGS),
    "integers as objects": ((FLAGS * 5).astype(object), FLAGS * 5),
    "categories": (pd.Categorical(WORDS, ["yes", "unused", "no"]), WORDS),
    "polars' categories": (pl.Series(WORDS, dtype=pl.Categorical), WORDS),
    "polars' booleans": (pl.Series(FLAGS), FLAGS),
    "Arrow's dictionary": (pa.array(WORDS).dictionary_encode(), WORDS),
}


@pytest.mark.parametrize(("y", "plain"), LABELS.values(), ids=LABELS)
def test_labels_keep_their_values_and_their_type(y, plain):
    found, expected = (fit(AutoClassifier, y=each).predict(TABLE).tolist() for each in (y, plain))
    assert found == expected
    assert type(found[0]) is type(expected[0])


@each_model
@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (pd.Series([*FLAGS[1:], None], dtype="boolean"), "position 59 is missing"),
        (pl.Series([*WORDS[1:].tolist(), None]), "position 59 is missing"),
        (np.ma.masked_array(FLAGS, np.arange(60) == 7), "position 7 is missing"),
        (np.append(FLAGS[1:], np.inf), "infinity"),
        (np.array([1, "a"] * 30, object), "mixes text"),
        (np.ones((60, 2)), "1d array"),
        (None, "requires y"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_targets_are_named(kind, y, cause):
    with pytest.raises(ValueError, match=cause):
        fit(kind, y=y)


@each_model
def test_every_library_and_setting_gives_the_same_model(kind):
    expected = answers_to(fit(kind), TABLE)
    for table in (pl.from_pandas(TABLE), pa.Table.from_pandas(TABLE)):
        np.testing.assert_equal(answers_to(fit(kind, table), table), expected)
    with sklearn.config_context(transform_output="pandas"):
        model = fit(kind)
        for each in (model, reloaded(model)):
            np.testing.assert_equal(answers_to(each, TABLE[TABLE.columns[::-1]]), expected)


@each_model
def test_the_encoders_settings(kind):
    encoder = TableEncoder(ignore=["b"])
    model = fit(kind, categorical=["code"], encoder=encoder)
    assert model.encoder_.kinds_[[1, 3]].tolist() == ["ignored", "category"]
    assert vars(encoder) == vars(TableEncoder(ignore=["b"]))
    with pytest.raises(ValueError, match="not to both"):
        fit(kind, categorical=["code"], encoder=TableEncoder(["word"]))


@each_model
def test_a_sparse_matrix_is_refused_with_the_remedy(kind):
    with pytest.raises(TypeError, match=f"{kind.__name__} takes no sparse matrix. Call toarray"):
        fit(kind, sparse.csr_array(X))
    with pytest.raises(TypeError, match=f"{kind.__name__} takes no sparse matrix. Call toarray"):
        fit(kind, X).predict(sparse.csr_array(X))


def test_too_many_classes_and_a_bad_level_are_refused():
    with pytest.raises(ValueError, match=r"2,000 classes, and the limit is .* AutoRegressor"):
        fit(AutoClassifier, np.zeros((4000, 1)), np.arange(4000) // 2)
    model = fit(AutoRegressor)
    for level in (0, 1, 90, np.nan, "high"):
        with pytest.raises(ValueError, match="level"):
            model.predict_interval(TABLE, level)
