"""The command fits the Tanimoto kernel on bits and counts as they are."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import mercer
from mercer.kernels import Tanimoto

FIT = "fit train -o m.mercer --kernel tanimoto"


def write(name, X, y, form="table"):
    if form == "libsvm":
        dump_svmlight_file(X, y, name, zero_based=False)
    else:
        pd.DataFrame(X).add_prefix("bit").assign(y=y).to_csv(name, index=False)


@pytest.mark.parametrize("form", ["table", "libsvm"])
@pytest.mark.parametrize("most", [1, 5])
def test_it_gives_the_model_of_the_library(cli, rng, form, most):
    X = (rng.random((50, 40)) < 0.2) * rng.integers(1, most + 1, (50, 40))
    X[:, 0], X[:40, 1], X[40:, 1] = 1, 0, 1  # a bit that is constant in training still counts
    y = X @ rng.normal(size=40)
    write("train", X[:40], y[:40], form)
    write("new", X[40:], y[40:], form)
    cli(FIT, "--model ridge")
    model = mercer.KernelRidge(kernel=Tanimoto(), fit_intercept=True).fit(X[:40], y[:40])
    found = cli.table("predict m.mercer new").prediction
    np.testing.assert_allclose(found, model.predict(X[40:]), atol=1e-8)


@pytest.mark.parametrize(
    "flags",
    [
        "--tune --cv 2",
        "--model gp",
        "--model logistic --tune --cv 2 --scoring neg_log_loss",
        "--landmarks 20 --cv 2",
    ],
)
def test_every_search_takes_it(cli, rng, flags):
    y = np.arange(40) % 2
    write("train", rng.random((40, 40)) < np.where(np.arange(40) % 2 == y[:, None], 0.6, 0.05), y)
    assert "Tanimoto()" in cli(FIT, flags)
    assert cli.table("predict m.mercer train").prediction.tolist() == y.tolist()


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("SMILES", ["CCO", "CCN"], "does not read molecules"),
        ("maccs", ["10" * 83, "01" * 83], "strings of bits"),
    ],
    ids=["smiles", "bit strings"],
)
def test_a_fingerprint_needs_a_column_for_each_bit(cli, name, cells, message):
    pd.DataFrame({name: cells * 3, "y": [0, 1] * 3}).to_csv("train", index=False)
    assert message in cli.error(FIT)
