import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mercer
from explained import shapley_values


def parts(table):
    return table.filter(like="part_")


@pytest.mark.parametrize("model", ["svr", "ridge --landmarks 20", "gp", "auto"])
def test_the_parts_are_shapley_values_in_the_targets_units(cli, prices, model):
    cli(f"fit prices.csv -o m --model {model}")
    prices[:2].to_csv("new.csv", index=False)
    prices.iloc[5:9, ::-1].to_csv("old.csv", index=False)
    table, X = cli.table("explain m new.csv --background old.csv"), prices.drop(columns="price")
    assert list(table) == ["prediction", "base", *(f"part_{name}" for name in X)]
    assert_allclose(
        parts(table), shapley_values(mercer.load("m").predict, X[:2], X[5:9]), atol=1e-6
    )
    assert_allclose(table.prediction, cli.table("predict m new.csv").prediction)
    assert_allclose(parts(table).sum(axis=1) + table.base, table.prediction)


def test_the_report_names_the_method_and_ranks_the_columns(cli, people):
    cli("fit people.csv -o m")
    report = cli("explain m people.csv -o parts.csv --background-rows 7")
    assert "7 rows of people.csv" in report
    assert "exact, from the kernel's product form" in report
    table = pd.read_csv("parts.csv")
    assert f"importance  {table.part_ratio.abs().mean():<9.3g} 'ratio'" in report
    assert_allclose(table.decision, mercer.load("m").decision_function(people))


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_each_class_gets_a_line(cli, people, output):
    cli("fit people.csv -o m --target city --probability")
    cli(f"explain m people.csv --proba --keep age --background-rows 4 -o {output}")
    table = (pd.read_csv if output.endswith("csv") else pd.read_parquet)(output)
    assert list(table)[:5] == ["row", "age", "class", "probability", "base"]
    assert_array_equal(table[["row", "age"]][::3].T, [np.arange(1, 61), people.age])
    predicted = cli.table("predict m people.csv --proba")
    for label, own in table.groupby("class"):
        assert_allclose(parts(own).sum(axis=1) + own.base, predicted[f"probability_{label}"])


def test_each_quantile_gets_a_line(cli, prices):
    cli("fit prices.csv -o m --model quantile --quantile 0.1,0.9")
    table = cli.table("explain m prices.csv --gradients")
    assert list(table["quantile"][:4]) == [0.1, 0.9, 0.1, 0.9]
    model = mercer.load("m")
    up, down = (model.predict(prices.assign(age=prices.age + h)) for h in (1e-3, -1e-3))
    assert_allclose(table.gradient_age, np.ravel(up - down) / 2e-3, atol=1e-4)
    assert table.gradient_city.isna().all()


def test_text_stays_text(cli, people):
    people.assign(city=people.city.replace("Zürich", "=1+1")).to_csv("odd.csv", index=False)
    cli("fit odd.csv -o m --target city")
    assert "'=1+1" in set(cli.table("explain m odd.csv --background-rows 2")["class"])
    cli("explain m odd.csv --background-rows 2 -o out.xlsx")
    cells = openpyxl.load_workbook("out.xlsx").active["B"]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}


def test_a_libsvm_file_keeps_its_indices(cli, rng, tmp_path):
    X = rng.normal(size=(30, 3))
    lines = (f"{np.sign(a * c):g} 1:{a} 4:{b} 70:{c}\n" for a, b, c in X)
    (tmp_path / "a.txt").write_text("".join(lines))
    cli("fit a.txt -o m")
    table = cli.table("explain m a.txt")
    assert list(table) == ["decision", "base", "part_1", "part_4", "part_70"]
    assert_array_equal(
        np.sign(parts(table).sum(axis=1) + table.base), cli.table("predict m a.txt").prediction
    )


def test_a_libsvm_model_takes_features_that_it_has_not_seen(cli, rng, tmp_path):
    X = rng.normal(size=(30, 2))
    mercer.io.write_libsvm_model(mercer.SVR().fit(X, X[:, 0]), "lib")
    (tmp_path / "wide.txt").write_text("0 1:1 5:0.5\n0 2:-1\n")
    (tmp_path / "narrow.txt").write_text("0 1:0.2\n")
    table = cli.table("explain lib wide.txt --background narrow.txt")
    assert list(parts(table)) == ["part_1", "part_2", "part_5"]
    assert_allclose(table.base, cli.table("predict lib narrow.txt").prediction[0])
    predicted = cli.table("predict lib wide.txt").prediction
    assert_allclose(parts(table).sum(axis=1) + table.base, predicted)


def test_sampled_values_follow_the_seed(cli, rng):
    pd.DataFrame(rng.normal(size=(12, 13))).add_prefix("c").to_csv("wide.csv", index=False)
    cli("fit wide.csv -o m --kernel poly")
    first, again, other = (cli.run(f"explain m wide.csv --seed {x}").out for x in (1, 1, 2))
    assert "estimates from sampled permutations" in cli.warning("explain m wide.csv")
    assert first == again != other
    assert_allclose(*(parts(pd.read_csv(io.StringIO(x))).sum(axis=1) for x in (first, other)))
    assert "standard errors of up to" in cli("explain m wide.csv -o out.csv --permutations 8")


def test_a_kept_column_keeps_its_name(cli, people):
    people.rename(columns={"city": "class"}).to_csv("named.csv", index=False)
    cli("fit named.csv -o m --target class")
    table = cli.table("explain m named.csv --keep class --background-rows 2")
    assert list(table)[:4] == ["row", "class", "explained_class", "decision"]
    assert_array_equal(table["class"][::3], people.city)


def test_a_model_on_strings_has_no_columns(cli, people):
    people[["city", "label"]].to_csv("words.csv", index=False)
    cli("fit words.csv -o m --kernel spectrum")
    assert "m: it reads each row as one string" in cli.error("explain m words.csv")


def test_mistakes(cli, people):
    cli("fit people.csv -o m")
    people[:1].to_csv("one.csv", index=False)
    people.drop(columns="age").to_csv("less.csv", index=False)
    assert "Pass --background" in cli.error("explain m one.csv")
    assert "--probability" in cli.error("explain m people.csv --proba")
    assert "less.csv" in cli.error("explain m one.csv --background less.csv")
    assert "overwrite an input" in cli.error("explain m one.csv --background less.csv -o less.csv")
    assert "--seed has no effect" in cli.warning("explain m one.csv --gradients --seed 1")
    mercer.save(mercer.KernelNeighborsClassifier().fit(people[["age"]], people.label), "near")
    assert "near: KernelNeighborsClassifier is not one" in cli.error("explain near people.csv")
