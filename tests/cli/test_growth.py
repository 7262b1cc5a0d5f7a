"""The command's memory follows the size of its files."""

import json
from pathlib import Path

import pytest

from samples import peak


@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_the_width_of_a_sparse_file_costs_nothing(cli, scale):
    def predictions(width):
        rows = (f"{i % 2} 1:{i % 2 + i / 30} {width - i}:{1 + i}\n" for i in range(40))
        Path("rows").write_text("".join(rows))
        cli(f"fit rows -o model --scale {scale} --probability")
        return cli.table("predict model rows --proba").select_dtypes("number").to_numpy()

    narrow, found = predictions(500), []
    assert peak(lambda: found.append(predictions(10**8))) < 20e6
    assert Path("model").stat().st_size < 1e5
    assert found[0] == pytest.approx(narrow, abs=0.01)


def test_many_unknown_labels_are_scored_in_linear_memory(cli, people):
    cli("fit people.csv -o model")
    other = people.sample(3000, replace=True, random_state=0)
    other.assign(label=[f"id{row}" for row in range(3000)]).to_csv("other", index=False)
    results = []
    assert peak(lambda: results.append(cli.run("score model other --json"))) < 20e6
    scores = json.loads(results[0].out)
    assert scores["accuracy"] == 0
    assert [sum(row) for row in scores["confusion_matrix"]] == [0, 0] + [1] * 3000


@pytest.mark.parametrize("column", ["city", "label"])
def test_one_long_cell_pads_no_other(cli, people, column):
    people = people.sample(600, replace=True, random_state=0).reset_index(drop=True)
    people.loc[:9, column] = "z" * 50_000  # 120 MB if padded
    people.to_csv("long", index=False)
    commands = ["fit long -o model", "predict model long", "score model long"]
    assert peak(lambda: [cli(each) for each in commands]) < 30e6
