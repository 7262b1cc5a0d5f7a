"""`--tune` on odd data."""

import json

import numpy as np
import pandas as pd
import pytest


def score_after_tuning(cli, X, y, flags):
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    frame[:100].to_csv("train", index=False)
    frame[100:].to_csv("test", index=False)
    assert cli.run("fit train -o model --tune", flags).err == ""
    scores = json.loads(cli("score model test --json"))
    return scores.get("accuracy", scores.get("r2"))


@pytest.mark.parametrize(
    "flags", ["--cv 2", "--model ridge", "--landmarks 40", "--scale minmax --cv 2"]
)
def test_an_outlier_cell_does_not_hide_its_column(cli, rng, flags):
    X = rng.normal(size=(300, 3))
    y = X.sum(axis=1)
    X[7, 1] = 1e8
    assert score_after_tuning(cli, X, y, flags) > 0.9  # 0.67 without that column


def test_an_outlier_target_does_not_widen_the_tube(cli, rng):
    X = rng.normal(size=(300, 3))
    y = X.sum(axis=1)
    y[7] = 1e6
    assert score_after_tuning(cli, X, y, "--cv 2") > 0.9


@pytest.mark.parametrize("flags", ["", "--model ridge", "--landmarks 20"])
def test_an_unscaled_column_does_not_hide_the_others(cli, rng, flags):
    X = rng.normal(size=(300, 3))
    y = np.where(X.sum(axis=1) > 0, "yes", "no")
    flags += " --kernel linear --scale none --cv 2"
    assert score_after_tuning(cli, X * [1, 1, 1e6], y, flags) > 0.9  # 0.7 from that column alone
