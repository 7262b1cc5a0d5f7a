import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler, normalize

import mercer
from mercer.io._libsvm import write_libsvm_model


def write(name, X, y, zero_based=False):
    dump_svmlight_file(X, y, name, zero_based=zero_based)


@pytest.fixture
def rows(cli, rng):
    X = rng.normal(size=(80, 10)).round(4) * (rng.random((80, 10)) < 0.3) * np.arange(1, 11)
    y = np.where(X[:, :5].sum(axis=1) > 0, 1, -1)
    write("train", X, y)
    return X, y


@pytest.mark.parametrize(
    ("flags", "scaler"),
    [("", MaxAbsScaler()), ("--scale standard", StandardScaler()), ("--scale none", None)],
)
def test_sparse_stays_sparse(cli, rows, flags, scaler):
    X, y = rows
    cli("fit train -o model --gamma 0.1", flags)
    model, peer = mercer.load("model"), make_pipeline(scaler, svm.SVC(gamma=0.1)).fit(X, y)
    assert sparse.issparse(model.estimator_.support_vectors_)
    np.testing.assert_allclose(model.decision_function(X), peer.decision_function(X), atol=5e-3)


@pytest.mark.parametrize("flags", ["", "--scale standard"])
def test_wild_cells_do_not_shrink_a_sparse_feature(cli, rows, flags):
    X, y = rows
    odd = X.copy()
    odd[np.flatnonzero(X[:, 0] == 0)[:2], 0] = -99999, 1e12
    write("odd", odd, y)
    cli("fit odd -o model", flags)
    expected = (StandardScaler(with_mean=False) if flags else MaxAbsScaler()).fit_transform(X)
    np.testing.assert_allclose(mercer.load("model").encoder_.transform(X).toarray(), expected)


def test_rows_of_unit_length_are_scaled_already(cli, rows):
    write("unit", normalize(rows[0]), rows[1])
    assert "none, kept sparse" in cli("fit unit -o model")


def test_dense_is_shifted(cli, rows):
    X, y = rows[0] + 100, rows[1]
    write("dense", X, y)
    cli("fit dense -o model --scale minmax --kernel poly")
    found = mercer.load("model").encoder_.transform(X)
    np.testing.assert_allclose(found, MinMaxScaler().fit_transform(X), atol=1e-12)


def test_as_people_save_it(cli, rows):
    lines = Path("train").read_text().splitlines()
    lines = [("" if line[0] == "-" else "+") + line.replace(" ", "\t", 2) for line in lines]
    text = "# made by hand, today\r\n\r\n" + "".join(f"{line}  # a:b, c \r\n" for line in lines)
    Path("typed").write_text(text, encoding="utf-8-sig")
    cli("fit train -o clean")
    cli("fit typed -o model")
    expected = cli("predict clean train")
    assert cli("predict clean typed") == expected
    assert cli("predict model train") == expected.replace("\n1", "\n+1")
    assert mercer.load("model").classes_.tolist() == [-1, 1]
    assert cli("score model train --json") == cli("score model typed --json")


def test_any_width(cli, rows):
    X, y = rows
    cli("fit train -o model")
    model = mercer.load("model")
    write("narrow", X[:, :6], y)
    write("wide", np.c_[X, np.ones((80, 2))], y)
    padded = model.predict(X * (np.arange(10) < 6))
    assert list(cli.table("predict model narrow").prediction) == list(padded)
    assert list(model.predict(sparse.csr_matrix(X[:, :6]))) == list(padded)
    wide = cli.run("predict model wide")
    assert wide.out == cli("predict model train")
    assert "Ignoring 2 features beyond the 10" in wide.err


def test_first_index_is_the_training_files(cli, rows):
    X, y = rows
    lacking = X * (np.arange(10) > 0)
    write("zero", X, y, zero_based=True)
    write("zero.t", lacking, y, zero_based=True)
    write("one.t", lacking, y)
    cli("fit zero -o from0")
    cli("fit train -o from1")
    assert cli("predict from0 zero.t") == cli("predict from1 one.t")
    error = cli.error("predict from1 zero")
    assert f"line {np.flatnonzero(X[:, 0])[0] + 1}:" in error
    assert "--first-index 0" in error
    assert cli("predict from1 zero --first-index 0") == cli("predict from1 train")


def test_rows_without_labels(cli, rows):
    Path("labelled").write_text("1 1:2 3:1\n1 2:-4\n")
    Path("bare").write_text("1:2 3:1\n2:-4\n")
    cli("fit train -o model")
    assert cli("predict model bare") == cli("predict model labelled")
    assert "label" in cli.error("score model bare")
    Path("zeros").write_text("1\n-1\n")
    assert "2 rows of LIBSVM text" in cli("score model zeros")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 1:1 2:x 3:1", "column 7: '2:x' is not an index and a finite number"),
        ("1 1:1  2:nan", "column 8: '2:nan'"),
        ("1 1:0,5", "column 3: '1:0,5'"),
        ("1 1:1 7", "column 7: '7'"),
        ("1 99999999999999999999:1", "column 3"),
        ("1 3:1 2:1", "column 7: '2:1' is out of order"),
        (" cat 1:1", "column 2: 'cat' is not a label"),
        ("1,2 1:1", "column 1: '1,2' is not a label"),
    ],
)
def test_errors_give_the_place(cli, row, message):
    Path("bad").write_text("# comment\n\n" + "1 1:1\n-1 2:1\n" * 700 + f"{row}\n1 1:1\n")
    assert f"bad, line 1403, {message}" in cli.error("fit bad -o model")


def test_libsvm_model_counts_every_feature(cli, rows):
    X, y = rows
    write_libsvm_model(mercer.SVR(gamma=0.1).fit(X, y), "model")
    padded = svm.SVR(gamma=0.1).fit(np.c_[X, np.zeros(80)], y)
    write("wide", np.c_[X, np.full(80, 2)], y)
    expected = padded.predict(np.c_[X, np.full(80, 2)])
    np.testing.assert_allclose(cli.table("predict model wide").prediction, expected, atol=5e-3)
    assert "features 10 model SVR" in " ".join(cli("info model").split())


def test_svmguide1_tuned(cli, data_folder):
    cli("fit", data_folder / "svmguide1", "-o model --tune")
    scores = json.loads(cli("score model", data_folder / "svmguide1.t", "--json"))
    assert scores["rows"] == 4000
    assert scores["accuracy"] >= 0.965


def test_heart_scale_as_published(cli, data_folder):
    report = cli("fit", data_folder / "heart_scale", "-o model --scale none --gamma auto")
    assert "support vectors  132" in report
    assert "86.67%" in cli("score model", data_folder / "heart_scale")
