import copy
import io
import pickle
import re
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer
from mercer import SVC, SVCCV, SVR, SVRCV, KernelRidge, NuSVC, NuSVR, OneClassSVM
from mercer._cli import main
from mercer.io import read_libsvm_model, write_libsvm_model
from mercer.kernels import RBF, Linear, Polynomial, Sigmoid
from samples import blobs, rbf_block, thinned, wave
from saved_models import reloaded

MACHINES = [SVC, NuSVC, OneClassSVM, SVR, NuSVR]  # in the order of svm-train's -s
KERNELS = ["linear", "poly", "rbf", "sigmoid", "precomputed"]  # and of its -t
PRINTED = 1e-6  # svm-predict gives probabilities to six digits

SMALL = """svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 3
total_sv 3
rho 0.25 -0.5 0.125
label 7 -2 3
probA -1 -2 -3
probB 0.1 0.2 0.3
nr_sv 1 1 1
SV
1 1 1:0.5 2:1.5
-1 1 2:-1
-1 -1 1:2 3:0.25
"""


class Prediction(NamedTuple):
    values: np.ndarray
    probabilities: np.ndarray | None = None  # with the labels sorted


class Libsvm:
    """The real tools, on files in one folder."""

    def __init__(self, folder):
        self.data, self.model, self.output = (folder / name for name in ("data", "model", "out"))
        self.first_index, self.is_precomputed = 1, False

    def train(self, X, y, options=""):
        self._run(X, y, "svm-train", *options.split(), self.data, self.model)

    def predict(self, X, probabilities=False):
        options = ["-b", str(int(probabilities))]
        self._run(X, np.zeros(len(X)), "svm-predict", *options, self.data, self.model, self.output)
        lines = self.output.read_text().splitlines()
        if not lines[0].startswith("labels"):
            return Prediction(np.loadtxt(lines, ndmin=1))
        table, labels = np.loadtxt(lines[1:], ndmin=2), np.array(lines[0].split()[1:], int)
        return Prediction(table[:, 0], table[:, 1:][:, np.argsort(labels)])

    def _run(self, X, y, *command):
        with self.data.open("w") as file:
            for number, (target, row) in enumerate(zip(y.tolist(), X.tolist(), strict=True), 1):
                cells = enumerate(row, self.first_index)
                entries = [f"{at}:{x!r}" for at, x in cells if x or self.is_precomputed]
                print(target, *[f"0:{number}"] * self.is_precomputed, *entries, file=file)
        subprocess.run(command, check=True, capture_output=True, timeout=300)


@pytest.fixture
def libsvm(tmp_path):
    if not (shutil.which("svm-train") and shutil.which("svm-predict")):
        pytest.skip("svm-train and svm-predict (Debian's libsvm-tools) are not installed")
    return Libsvm(tmp_path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def problem(machine, kernel="rbf", labels=(7, -2, 30, 3)):
    """Training rows, their targets, and more rows."""
    if machine in (SVC, NuSVC):
        X, y = blobs(400, len(labels), features=4, distance=1.5)
        y = np.array(labels)[y]
    else:
        X, y = wave(400, features=4)
    X = thinned(X, 0.8)
    if kernel == "precomputed":
        X = rbf_block(X, X[:120])
    return X[:120], y[:120], X[120:]


def assert_agree(model, libsvm, X):
    if hasattr(model, "predict_proba"):
        expected = libsvm.predict(X, probabilities=True)
        assert_allclose(model.predict_proba(X), expected.probabilities, rtol=0, atol=PRINTED)
        assert_array_equal(model.predict(X), expected.values)
    voter = copy.deepcopy(getattr(model, "best_estimator_", model))
    if hasattr(voter, "break_ties") and not np.isnan(voter.kkt_gap_).all():
        voter.break_ties = False  # as an imported model has it
    if hasattr(voter, "probability"):
        voter.probability = False
    assert_allclose(voter.predict(X), libsvm.predict(X).values, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("machine", MACHINES)
def test_reads_what_svm_train_wrote_and_writes_it_back(libsvm, machine, kernel):
    X, y, queries = problem(machine, kernel)
    libsvm.is_precomputed = kernel == "precomputed"
    options = f"-s {MACHINES.index(machine)} -t {KERNELS.index(kernel)} -g 0.1 -r 0.3 -d 2"
    libsvm.train(X, y, f"{options} -b {int(machine is not OneClassSVM)}")
    model = read_libsvm_model(libsvm.model)
    assert (type(model), model.kernel) == (machine, kernel)
    assert hasattr(model, "predict_proba") == (machine in (SVC, NuSVC))
    assert_agree(model, libsvm, queries)

    def words():
        parts = re.split(r"[\s:]+", libsvm.model.read_text().strip())
        return [part if part[0].isalpha() else float(part) for part in parts]

    original = words()
    write_libsvm_model(model, libsvm.model)
    assert words() == original


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("machine", MACHINES)
def test_svm_predict_reads_what_we_wrote(libsvm, machine, kernel):
    X, y, queries = problem(machine, kernel)
    libsvm.is_precomputed = kernel == "precomputed"
    count = {"rbf": 1, "sigmoid": 2, "poly": 3}.get(kernel, 0)
    model = machine(kernel=kernel, **dict([("gamma", 0.1), ("coef0", 0.3), ("degree", 2)][:count]))
    if machine is NuSVC:
        model.nu = 0.8
    if machine in (SVC, NuSVC):
        model.probability = True
    write_libsvm_model(model.fit(X, y), libsvm.model)
    assert_agree(model, libsvm, queries)
    back = read_libsvm_model(libsvm.model)
    for name in ("dual_coef_", "intercept_", "support_vectors_", "n_support_"):
        assert_array_equal(getattr(back, name), getattr(model, name), strict=True)
    assert vars(model).keys() <= vars(back).keys() | {"_has_object_rows"}


def odd_problem(name):
    """Training rows, their targets, and more rows. There are 8 rows of each label."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(64, 2)), np.resize([3.0, -7, 5], 24)
    X[:24, 0] += y / 3
    match name:
        case "one label":
            y[:] = 4
        case "two labels":
            y = np.resize([5.0, 2], 24)
        case "fractional and huge labels":
            y = np.resize([2.7, -0.5, 2e9], 24)
        case "equal rows in two classes":
            X[:24][y != 5] = 1
        case "zeros":
            X[:24] = 0
        case "nan":
            X[0, 0] = np.nan
        case "one row":
            return X[:1], y[:1], X[24:]
    return X[:24], y, X[24:]


ODD_FITS = [
    *(("one label", f"-s {s} -b {b}") for s in (0, 1, 3, 4) for b in (0, 1)),
    *(("one row", f"-s {s} -b {int(s != 2)}") for s in range(5)),
    *((name, f"-s {s} -n 1 -b {int(s != 2)}") for s in (1, 2, 4) for name in ("", "two labels")),
    *(("", f"-b 1 {weights}") for weights in ("-w3 0", "-w5 0", "-w3 0 -w5 0", "-w-7 9")),
    *(("two labels", f"-b 1 -w{label} 0") for label in (5, 2)),
    ("fractional and huge labels", "-b 1"),
    ("equal rows in two classes", "-s 1 -b 1"),
    *(("zeros", f"-s {s}") for s in range(5)),
    *(("nan", f"-s {s} -b {int(s != 2)}") for s in range(5)),
    ("", "-d 0 -c 0.01 -b 1"),
    ("", "-s 3 -p 100 -b 1"),
]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("data", "options"), ODD_FITS)
def test_degenerate_models_predict_as_svm_predict_does(libsvm, capsys, data, options, kernel):
    X, y, queries = odd_problem(data)
    if kernel == "precomputed":
        libsvm.is_precomputed, X, queries = True, X @ X.T, queries @ np.nan_to_num(X).T
    libsvm.train(X, y, f"{options} -t {KERNELS.index(kernel)}")
    model = read_libsvm_model(libsvm.model)
    assert_agree(model, libsvm, queries)
    files = [str(libsvm.model), str(libsvm.data)]
    for flags in ([], ["--proba"])[: 1 + hasattr(model, "predict_proba")]:
        expected = libsvm.predict(queries, probabilities=bool(flags)).values
        assert main(["predict", *files, *flags]) == 0
        printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
        assert_allclose(printed.prediction, expected, rtol=0, atol=1e-9)
    assert main(["info", files[0]]) == main(["score", *files, "--json"]) == 0
    write_libsvm_model(model, libsvm.model)
    assert_agree(model, libsvm, queries)
    if np.isfinite(model.intercept_).all():
        assert_agree(reloaded(model), libsvm, queries)


@pytest.mark.parametrize("machine", MACHINES)
def test_a_precomputed_kernel_in_libsvms_layout(libsvm, capsys, tmp_path, machine):
    K, y, queries = problem(machine, "precomputed")
    libsvm.is_precomputed = True
    libsvm.train(K, y, f"-s {MACHINES.index(machine)} -t 4")
    model, expected = read_libsvm_model(libsvm.model), libsvm.predict(queries).values
    with_serials = load_svmlight_file(libsvm.data)[0]
    for X in (with_serials, with_serials.toarray()):
        assert_allclose(model.predict(X), expected, atol=1e-9)
    mercer.save(read_libsvm_model(libsvm.model, n_features=len(K)), tmp_path / "saved")
    libsvm.data.write_text(re.sub(r" 0:\d+", " 0:0", libsvm.data.read_text()))
    for file in (libsvm.model, tmp_path / "saved"):
        assert main(["predict", str(file), str(libsvm.data)]) == 0
        assert_allclose(np.loadtxt(capsys.readouterr().out.split()[1:]), expected, atol=1e-9)
    libsvm.data.write_text("1 0:1 1:0.5 2:0.5\n")
    assert main(["predict", str(libsvm.model), str(libsvm.data)]) == 1
    assert "its rows have 2 kernel values" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="zero_based has no effect"):
        read_libsvm_model(libsvm.model, zero_based=True)


@pytest.mark.parametrize("labels", [(-1, 1), (1, -1), (0, 1), (5, 2), (2.0, 1.0, 0.0)], ids=str)
def test_labels_in_any_order_have_scikit_learns_signs(libsvm, labels):
    X, y, queries = problem(SVC, labels=labels)
    libsvm.train(X, y, "-g 0.2 -b 1 -e 1e-8")
    model = read_libsvm_model(libsvm.model).set_params(decision_function_shape="ovo")
    assert_agree(model, libsvm, queries)
    peer = svm.SVC(gamma=0.2, tol=1e-8, decision_function_shape="ovo").fit(X, y)
    assert_array_equal(model.classes_, peer.classes_)
    assert_allclose(model.decision_function(queries), peer.decision_function(queries), atol=1e-4)
    ours = SVC(probability=True).fit(X, y)
    write_libsvm_model(ours, libsvm.model)
    assert_agree(ours, libsvm, queries)


def test_tied_votes_go_to_the_files_first_label_until_the_next_fit(libsvm, rng):
    X, y = rng.normal(size=(100, 3)), np.resize([4, 1, 5, 0, 2], 100)
    queries = rng.normal(size=(500, 3))
    libsvm.train(X, y, "-g 1 -c 10")
    model = read_libsvm_model(libsvm.model)
    in_sorted_order = model.classes_[model.decision_function(queries).round().argmax(axis=1)]
    assert (in_sorted_order != libsvm.predict(queries).values).sum() > 5
    assert_agree(model, libsvm, queries)
    fresh = clone(model).fit(X, y)
    model.set_params(warm_start=True).fit(X, y)
    assert_array_equal(model.predict(queries), fresh.predict(queries))
    with pytest.raises(ValueError, match="expecting 3 features"):
        model.predict(queries[:, :2])
    write_libsvm_model(model, libsvm.model)
    assert_agree(model, libsvm, queries)


@pytest.mark.parametrize("labels", ["1 -1", "-1 1", "1 2 3", "3 1 2", "2 3 1"])
def test_reading_a_decision_of_exactly_zero(libsvm, labels):
    count = len(labels.split())
    libsvm.model.write_text(
        f"svm_type c_svc\nkernel_type linear\nnr_class {count}\ntotal_sv 1\n"
        f"rho{' 0' * (count * (count - 1) // 2)}\nlabel {labels}\nnr_sv 1{' 0' * (count - 1)}\n"
        f"SV\n{'1 ' * (count - 1)}1:1\n"
    )
    assert_agree(read_libsvm_model(libsvm.model), libsvm, np.array([[-1.0], [0], [1]]))


@pytest.mark.parametrize("labels", [(-1, 1), (3, 1, 2)], ids=str)
def test_writing_a_decision_of_exactly_zero(libsvm, labels):
    X, y, queries = problem(SVC, labels=labels)
    model = SVC(kernel="linear", fit_intercept=False, decision_function_shape="ovo").fit(X, y)
    queries[0] = 0
    assert not model.decision_function(queries[:1]).any()
    write_libsvm_model(model, libsvm.model)
    assert_agree(model, libsvm, queries)


@pytest.mark.parametrize("rho", [0.0, 2.0])
def test_each_side_keeps_its_own_verdict_on_the_edge_of_one_class(libsvm, rho):
    libsvm.model.write_text(
        f"svm_type one_class\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho {rho}\nSV\n1 1:1\n"
    )
    model, X = read_libsvm_model(libsvm.model), rho + np.array([[-1e-15], [0], [1e-15]])
    assert model.predict(X).tolist() == libsvm.predict(X).values.tolist() == [-1, -1, 1]
    model.intercept_ = np.array([-rho])
    write_libsvm_model(model, libsvm.model)
    assert model.predict(X).tolist() == libsvm.predict(X).values.tolist() == [-1, 1, 1]


def test_the_density_marks_of_newer_versions_are_kept(path):
    marks = "prob_density_marks -5 -4 -3 -2 -1 1 2 3 4 5\n"
    header = "svm_type one_class\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 1\n"
    path.write_text(text := f"{header}{marks}SV\n1 1:2 \n")
    model = read_libsvm_model(path)
    assert_allclose(model.decision_function([[3.0]]), [5])
    write_libsvm_model(model, path)
    assert path.read_text() == text


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_support_vectors(libsvm, kernel):
    X, y, queries = problem(SVR, kernel)
    libsvm.is_precomputed = kernel == "precomputed"
    libsvm.train(X, y, f"-s 3 -p 100 -t {KERNELS.index(kernel)}")
    model, ours = read_libsvm_model(libsvm.model), SVR(kernel=kernel, epsilon=100).fit(X, y)
    assert len(model.support_) == len(ours.support_) == 0
    assert_agree(model, libsvm, queries)
    write_libsvm_model(ours, libsvm.model)
    assert_agree(ours, libsvm, queries)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.coo_array, pd.DataFrame])
@pytest.mark.parametrize(("width", "density"), [(6, 1.0), (3000, 0.01)])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_rows_of_any_width(libsvm, rng, kernel, width, density, form):
    X = thinned(rng.normal(size=(80, width + 3)), density)
    X[:, -1] = 1
    libsvm.train(X[:60, :width], rng.normal(size=60), f"-s 3 -g 0.05 -t {KERNELS.index(kernel)}")
    model = read_libsvm_model(libsvm.model)
    assert sparse.issparse(model.support_vectors_) == (density < 1)
    for queries in (X[60:], X[60:, : width // 2], X[60:, :width]):
        assert_allclose(model.predict(form(queries)), libsvm.predict(queries).values, atol=1e-9)


def test_n_features_fixes_the_width(path):
    path.write_text(SMALL)
    model, X = read_libsvm_model(path, n_features=5), np.eye(5)
    assert model.support_vectors_.shape == (3, 5)
    assert_allclose(model.predict_proba(X), read_libsvm_model(path).predict_proba(X))
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.predict(np.eye(3))
    with pytest.raises(ValueError, match=r"n_features=2, .* uses 3 columns"):
        read_libsvm_model(path, n_features=2)


def test_a_precomputed_matrix_must_reach_the_last_support_vector(path):
    K, y, queries = problem(SVC, "precomputed")
    write_libsvm_model(SVC(kernel="precomputed").fit(K, y), path)
    with pytest.raises(ValueError, match="one for each training row"):
        read_libsvm_model(path).predict(queries[:, :50])


def test_indices_from_zero(libsvm):
    X, y, queries = problem(SVR)
    libsvm.first_index = 0
    libsvm.train(X, y, "-s 3")
    assert_agree(read_libsvm_model(libsvm.model), libsvm, queries)
    with pytest.raises(ValueError, match="has the index 0"):
        read_libsvm_model(libsvm.model, zero_based=False)
    X[:, 0] = 0
    model = SVR().fit(X, y)
    write_libsvm_model(model, libsvm.model, zero_based=True)
    assert_agree(model, libsvm, queries)
    assert_agree(read_libsvm_model(libsvm.model, zero_based=True), libsvm, queries)


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel=RBF(length_scale=1.3)),
        SVC(kernel=RBF(gamma=[0.2] * 4)),
        SVC(kernel=Polynomial(degree=2.0, gamma=1 / 3)),
        SVC(kernel=Sigmoid(gamma=0.01)),
        SVR(kernel=Linear()),
        SVR(fit_intercept=False, gamma="median"),
        SVCCV(Cs=[1, 3], gammas=[0.1, 0.3], cv=2, probability=True),
        SVRCV(Cs=[1, 3], gammas=[0.1], epsilons=[0.1], cv=2),
        GridSearchCV(NuSVC(), {"nu": [0.5, 0.6]}, cv=2),
    ],
    ids=lambda model: " ".join(repr(model).split()),
)
def test_other_ways_to_the_same_machines(libsvm, model):
    X, y, queries = problem(SVC)
    model = clone(model).fit(sparse.csr_array(X, dtype=np.float32), y)
    write_libsvm_model(model, libsvm.model)
    assert_agree(model, libsvm, queries)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_a_model_that_was_read_can_be_saved_and_pickled(libsvm, tmp_path, machine, kernel):
    X, y, queries = problem(machine, kernel)
    libsvm.is_precomputed = kernel == "precomputed"
    options = f"-s {MACHINES.index(machine)} -t {KERNELS.index(kernel)}"
    libsvm.train(X, y, f"{options} -b {int(machine is not OneClassSVM)}")
    model = read_libsvm_model(libsvm.model)
    mercer.save(model, tmp_path / "saved")
    write_libsvm_model(model, tmp_path / "first")
    for twin in (mercer.load(tmp_path / "saved"), pickle.loads(pickle.dumps(model))):
        assert_agree(twin, libsvm, np.c_[queries, queries[:, 0]])
        write_libsvm_model(twin, tmp_path / "second")
        assert (tmp_path / "second").read_text() == (tmp_path / "first").read_text()


def test_a_saved_order_of_labels_is_checked(path):
    path.write_text(SMALL)
    model = read_libsvm_model(path)
    model._label_order = np.array([0, 0, 1])
    with pytest.raises(ValueError, match="label_order"):  # noqa: PT012
        mercer.save(model, path)
        mercer.load(path)


def test_the_published_heart_model(libsvm, data_folder):
    X, y = load_svmlight_file(data_folder / "heart_scale")
    libsvm.train(X.toarray(), y)
    model = read_libsvm_model(libsvm.model)
    assert (len(model.support_), (model.predict(X) == y).sum()) == (132, 234)
    assert_allclose(model.intercept_, [-0.424462], atol=1e-6)


@pytest.mark.parametrize(
    ("model", "labels", "error", "name"),
    [
        (SVC(), ["no", "yes"], ValueError, "label 'no'"),
        (SVC(), ["1", "2"], ValueError, "label '1'"),
        (SVC(), [1, 2**31], ValueError, "label 2147483648"),
        (SVC(kernel="laplacian"), [0, 1], ValueError, "'laplacian'"),
        (SVC(kernel=RBF() + Linear()), [0, 1], ValueError, r"RBF.* \+ Linear"),
        (SVC(kernel=RBF().on([0])), [0, 1], ValueError, r"on\(\[0\]\)"),
        (SVC(kernel=RBF(gamma=[1, 2])), [0, 1], ValueError, "for each feature"),
        (SVC(kernel=Polynomial(degree=1.5)), [0, 1], ValueError, "degree=1.5"),
        (SVC(kernel=rbf_block), [0, 1], ValueError, "rbf_block"),
        (make_pipeline(StandardScaler(), SVC()), [0, 1], TypeError, "Pipeline"),
        (KernelRidge(), [0, 1], TypeError, "KernelRidge"),
        (svm.SVC(), [0, 1], TypeError, "sklearn's SVC"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_format_lacks_is_refused_by_name(path, rng, model, labels, error, name):
    model = clone(model).fit(rng.random((12, 2)), np.resize(labels, 12))
    path.write_text("old")
    with pytest.raises(error, match=name):
        write_libsvm_model(model, path)
    assert path.read_text() == "old"


@pytest.mark.parametrize("model", [SVC(), SVCCV()], ids=repr)
def test_an_unfitted_model_is_refused(path, model):
    with pytest.raises(NotFittedError):
        write_libsvm_model(model, path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("svm_type c_svc", "solver_type L2R_LR", "line 1: .* not a LIBSVM model"),
        ("c_svc", "c_svm", "line 1: 'c_svm'"),
        ("rbf", "laplacian", "line 2: 'laplacian'"),
        ("gamma 0.5\n", "", "line 10: .* without gamma"),
        ("gamma 0.5", "gamma -1", "line 3: gamma is negative"),
        ("gamma 0.5", "gamma 0,5", "line 3: '0,5'"),
        ("gamma 0.5", "gamma 1\ngamma 2", "line 4: gamma is given twice"),
        ("nr_class 3", "nr_class 0", "line 4: .* needs a class"),
        ("nr_class 3", "nr_class 1", "line 5: one class has no support vectors"),
        ("nr_class 3", "nr_class 2000000000", "line 7: label has 3 values"),
        ("total_sv 3", "total_sv -3", "line 5: total_sv must be"),
        ("total_sv 3", "total_sv 4", "line 10: nr_sv does not add up"),
        ("rho 0.25", "rho none", "line 6: 'none'"),
        ("rho 0.25", "rho", "line 6: rho has 2 values, not 3"),
        ("7 -2 3", "7 -2 7", "line 7: a label is given twice"),
        ("7 -2 3", "7 -2 3.5", "line 7: '3.5'"),
        ("probB 0.1 0.2 0.3\n", "", "without probB"),
        ("nr_sv 1 1 1", "nr_sv 3 1 -1", "line 10: nr_sv must be"),
        ("-1 1 2:-1", "-1 2:-1", "line 13: '2:-1' is not a coefficient"),
        ("-1 1 2:-1", "-1 1 1 2:-1", "line 13: '1' is not index:value"),
        ("2:-1", "2:1e999", "line 13: a number is too large"),
        ("2:-1", "-2:1", "line 13: '-2:1'"),
        ("2:-1", "2:1 2:1", "line 13: the indices do not rise"),
        ("2:-1", "3000000000:1", "line 13: an index"),
        ("3:0.25\n", "3:0.25\n1 1\n", "line 15: the file goes on"),
        ("rbf", "precomputed", "line 12: a precomputed kernel needs 0:n"),
    ],
)
def test_damage_is_reported_with_its_line(path, old, new, message):
    path.write_text(SMALL.replace(old, new))
    with pytest.raises(ValueError, match=message):
        read_libsvm_model(path)


def test_a_huge_count_allocates_nothing(path):
    path.write_text(SMALL.replace("sv 3", "sv 2000000002").replace("sv 1", "sv 2000000000"))
    with pytest.raises(ValueError, match="line 15: the file ends after 3 of 2,000,000,002"):
        read_libsvm_model(path)


def test_every_cut_is_refused(path):
    for length in range(len(SMALL)):
        path.write_text(SMALL[:length])
        with pytest.raises(ValueError, match=r"model, line \d+: "):
            read_libsvm_model(path)


def test_a_changed_byte_gives_a_usable_model_or_names_a_line(path):
    text, messages = SMALL.encode(), []
    for at in range(len(text)):
        for byte in b"\0\n -09:e\xff":
            path.write_bytes(text[:at] + bytes([byte]) + text[at + 1 :])
            try:
                model = read_libsvm_model(path)
            except ValueError as error:
                messages.append(str(error))
            else:
                assert_allclose(model.predict_proba(np.eye(3)).sum(axis=1), 1)
    assert all(re.search(r"model, line \d+: ", message) for message in messages)


def test_a_file_from_a_windows_editor(path):
    path.write_text(SMALL)
    expected = read_libsvm_model(path).predict_proba(np.eye(3))
    path.write_text(SMALL.replace(" ", " \t") + "\n", encoding="utf-8-sig", newline="\r\n")
    assert_array_equal(read_libsvm_model(path).predict_proba(np.eye(3)), expected)


def test_a_huge_index_takes_no_memory_or_is_refused(path, monkeypatch):
    monkeypatch.setattr("mercer._support.memory.memory_limit", lambda: 8e9)
    path.write_text(SMALL)
    expected = read_libsvm_model(path).predict_proba(np.eye(2))
    path.write_text(text := SMALL.replace("3:0.25", "2147483647:0.25"))
    assert_allclose(read_libsvm_model(path).predict_proba(np.eye(2)), expected)
    path.write_text(text.replace("rbf", "linear"))
    with pytest.raises(ValueError, match="largest index"):
        read_libsvm_model(path)
