"""A loaded model is the saved one."""

import copy
import io
import json
import pickle
import pickletools
import re
import threading
import zipfile
from collections import defaultdict
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC as TheirSVC

import mercer
import subclasses
from mercer import SVC, SVCCV, SVRCV, KernelRidge, LowRankRidge, Nystroem, kernels
from oracles import assert_close
from samples import blobs, output_of, rbf_block, run_python, wave
from saved_models import (
    CASES,
    EVERY_LEAF,
    FIXTURES,
    FORMS,
    OWN_CASES,
    QUERIES,
    TARGETS,
    VALUES,
    X,
    answers,
    as_bytes,
    fitted,
    reloaded,
)

TESTS = str(Path(__file__).parents[1])
ONLY_FOR_FITTING = {"_has_object_rows", "_kernels", "_scales"}
every_case = pytest.mark.parametrize("name", CASES)
every_way = pytest.mark.parametrize(
    "through", [reloaded, lambda model: pickle.loads(pickle.dumps(model))], ids=["file", "pickle"]
)


def test_a_fresh_process_gives_the_same_bits(tmp_path):
    expected = {}
    for name in CASES:
        model = fitted(name)
        mercer.save(model, tmp_path / name)
        expected[name] = answers(model, name)
    code = f"""
        import pickle, sys, mercer
        sys.path.insert(0, {TESTS!r})
        from saved_models import CASES, Path, answers
        folder = Path({str(tmp_path)!r})
        found = {{name: answers(mercer.load(folder / name), name) for name in CASES}}
        (folder / "found").write_bytes(pickle.dumps(found))
    """
    output_of(code)
    np.testing.assert_equal(pickle.loads((tmp_path / "found").read_bytes()), expected)


@every_way
@every_case
def test_nothing_is_lost(name, through):
    model = fitted(name)
    expected = answers(model, name)
    loaded = through(model)
    np.testing.assert_equal(answers(loaded, name), expected)
    assert repr(loaded) == repr(model)
    assert as_bytes(loaded) == as_bytes(model)
    assert vars(model).keys() ^ vars(loaded).keys() <= ONLY_FOR_FITTING
    for attribute in dir(model):
        if re.fullmatch("[a-zA-Z].*_", attribute):
            value = getattr(model, attribute, None)
            if isinstance(value, np.ndarray) and value.dtype == object:  # it may hold series
                np.testing.assert_equal(getattr(loaded, attribute).tolist(), value.tolist())
            elif isinstance(value, np.ndarray | int | float | str | dict | kernels.Kernel):
                np.testing.assert_equal(getattr(loaded, attribute), value, attribute)


@every_case
def test_an_unfitted_model_stays_so_and_fits_alike(name):
    prototype, form, target, *_ = CASES[name]
    loaded, rows = reloaded(prototype), FORMS[form](X)
    with pytest.raises(NotFittedError):
        answers(loaded, name)
    expected = answers(clone(prototype).fit(rows, TARGETS[target]), name)
    np.testing.assert_equal(answers(loaded.fit(rows, TARGETS[target]), name), expected)


REFITS = [
    (first, second)
    for first, second in permutations(OWN_CASES, 2)
    if type(CASES[first][0]) is type(CASES[second][0]) and len(CASES[second]) == 3
]


@pytest.mark.parametrize(("first", "second"), REFITS)
def test_a_second_fit_keeps_nothing_of_the_first(first, second):
    prototype, form, target = CASES[second]
    model = fitted(first).set_params(**clone(prototype).get_params(deep=False))
    model.fit(FORMS[form](X), TARGETS[target])
    assert as_bytes(model) == as_bytes(fitted(second))


def assert_answers_as_before(model, name, expected):
    found = answers(model, name)
    assert found.keys() == expected.keys()
    for method, values in found.items():
        assert values.dtype == expected[method].dtype
        if values.dtype.kind == "f":  # other hardware rounds differently
            assert_close(values, expected[method], 1e-4 if "single" in CASES[name] else 1e-9)
        else:
            np.testing.assert_array_equal(values, expected[method])


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_every_released_format_opens(folder):
    models = [(path.stem, mercer.load(path)) for path in folder.glob("*.mercer")]
    models += pickle.loads((folder / "models.pickle").read_bytes()).items()
    expected = defaultdict(dict)
    with np.load(folder / "answers.npz") as arrays:
        for key, values in arrays.items():
            name, method = key.split(".")
            expected[name][method] = values
    assert {name for name, _ in models} == expected.keys()
    for name, model in models:
        assert_answers_as_before(model, name, expected[name])


def test_released_pickles_of_a_users_subclasses_open():
    """They hold private attributes and classes by name, with no version."""
    models = pickle.loads((FIXTURES / "subclasses-1.pickle").read_bytes())
    assert len({type(model) for model, _ in models.values()}) == 26
    for name, (model, expected) in models.items():
        assert_answers_as_before(model, name, expected)
        answers(model.fit(FORMS[CASES[name][1]](X), TARGETS[CASES[name][2]]), name)


def as_subclass(model):
    model.__class__ = getattr(subclasses, f"My{type(model).__name__}")
    return model


@pytest.mark.parametrize("name", OWN_CASES)
def test_a_subclass_pickles_with_no_private_name(name):
    model = as_subclass(fitted(name))
    model.note = "ours"
    expected, data = answers(model, name), pickle.dumps(model)
    words = {word for _, word, _ in pickletools.genops(data) if isinstance(word, str)}
    assert {word for word in words if word.startswith("mercer")} == {"mercer.io._pickles"}
    assert not words & {each for each in vars(model) if each[0] == "_"} - ONLY_FOR_FITTING
    for loaded in (pickle.loads(data), copy.deepcopy(model)):
        assert (type(loaded), loaded.note) == (type(model), "ours")
        np.testing.assert_equal(answers(loaded, name), expected)


@every_case
def test_a_pickle_names_no_private_class(name):
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(fitted(name)))]
    assert not [word for word in words if str(word).startswith("mercer._tables")]


class WithLock(mercer.KernelPCA):
    """It has its own constructor and its own way to be pickled."""

    def __init__(self, count):
        super().__init__(count, kernel="rbf")
        self.count, self.lock = count, threading.Lock()

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state):
        vars(self).update(state, lock=threading.Lock())


def test_a_subclass_keeps_its_own_pickling():
    model = pickle.loads(pickle.dumps(WithLock(2))).fit(X)
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(loaded.transform(QUERIES), model.transform(QUERIES))
    assert loaded.lock.acquire()


@pytest.mark.parametrize("name", ["MySVC", "MyLowRankRidge", "MyKernelRidge"])
def test_a_subclass_may_set_fitted_attributes_by_itself(name):
    model = getattr(subclasses, name)()
    model.n_features_in_, model.classes_ = 3, ["a", "b"]
    assert vars(pickle.loads(pickle.dumps(model))) == vars(model)


def test_the_present_format_has_fixtures():
    version = json.loads(zipfile.ZipFile(io.BytesIO(as_bytes(SVC()))).read("model.json"))["format"]

    def cases(pattern):
        return {path.stem for path in FIXTURES.glob(f"format-{pattern}/*.mercer")}

    # A new estimator gets its fixture with the next release.
    assert cases(f"{version}*") == cases("*")


@every_way
def test_kernels_keep_their_values_and_limits(through):
    loaded = through(EVERY_LEAF)
    assert loaded == EVERY_LEAF
    assert loaded != through(EVERY_LEAF.fixed())
    np.testing.assert_array_equal(loaded(X), EVERY_LEAF(X))


def test_a_long_sum_of_kernels():
    kernel = sum(kernels.RBF(gamma=gamma) for gamma in range(1, 101))
    np.testing.assert_array_equal(reloaded(kernel)(X), kernel(X))


@every_way
@pytest.mark.parametrize("name", ["LowRankRidge-streamed", "KernelPerceptron", "GPRegressor"])
def test_partial_fit_carries_on(name, through):
    model, y = fitted(name), TARGETS[CASES[name][2]]
    loaded = through(model).partial_fit(QUERIES, y[:6])
    np.testing.assert_equal(answers(loaded, name), answers(model.partial_fit(QUERIES, y[:6]), name))


@every_way
def test_a_warm_start_carries_on(through):
    rows, y = blobs(200, distance=1)
    assert through(SVC(warm_start=True).fit(rows, y)).fit(rows, y).n_iter_ == 0


@pytest.mark.parametrize("count", [200, 400])
def test_both_ways_to_whiten_many_landmarks(count):
    rows, y = wave(600, features=12)
    model = LowRankRidge(Nystroem(gamma=0.3, n_components=count, random_state=0)).fit(rows, y)
    np.testing.assert_array_equal(reloaded(model).predict(rows), model.predict(rows))


def test_shared_arrays_are_stored_once():
    rows, y = wave(60, features=2000)
    model = LowRankRidge(Nystroem(n_components=60)).fit(rows, y)
    assert len(as_bytes(model)) < 1.2 * rows.nbytes


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        np.array(["é", "日本"], object),
        np.array([3, 250], np.uint8),
        np.array([2**62, -1]),
        np.array([1, 2], np.float32),
        np.array(["2001-01-01", "2020-02-02"], "datetime64[D]"),
    ],
    ids=str,
)
def test_labels_keep_their_type(labels):
    y = np.asarray(labels)[TARGETS["two"]]
    model = SVC(class_weight=None if y.dtype.kind == "M" else {y[0]: 2}).fit(X, y)
    loaded = reloaded(model)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert loaded.class_weight == model.class_weight


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=1),
        model_selection.ShuffleSplit(2, test_size=0.3, random_state=np.random.RandomState(1)),
        model_selection.PredefinedSplit(np.arange(36) % 3),
        model_selection.LeaveOneOut(),
        [(np.arange(20), range(20, 36))],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_splitters_give_the_same_folds(cv):
    def folds(cv):
        splits = model_selection.check_cv(copy.deepcopy(cv)).split(X, TARGETS["two"])
        return [list(map(list, split)) for split in splits]

    assert folds(reloaded(SVCCV(cv=cv)).cv) == folds(cv)


@every_way
def test_set_output_is_kept(through):
    model = Nystroem(n_components=2).set_output(transform="pandas").fit(X)
    assert list(through(model).transform(X).columns) == ["nystroem0", "nystroem1"]


class Subclass(SVC):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(kernel=rbf_block), "callable rbf_block, which is in SVC's kernel.*never runs code"),
        (KernelRidge(kernel=kernels.RBF() + kernels.Custom(rbf_block)), "callable rbf_block"),
        (SVRCV(Cs=2, gammas=1, scoring=make_scorer(mean_absolute_error)), "SVRCV's scoring"),
        (make_pipeline(PCA(), SVC()), r"cannot hold PCA \(from sklearn.decomposition\)"),
        (TheirSVC(), r"cannot hold SVC \(from sklearn.svm\)"),
        (Subclass(), "cannot hold Subclass"),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.filterwarnings("ignore:The best point")
def test_what_a_file_cannot_hold_is_refused_by_name_but_pickles(model, message, tmp_path):
    model.fit(X, TARGETS["two"])
    with pytest.raises(TypeError, match=message):
        mercer.save(model, tmp_path / "model")
    assert list(tmp_path.iterdir()) == []
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_swapped_arguments_are_refused():
    with pytest.raises(TypeError, match="an estimator or a kernel, then a path"):
        mercer.save("model.mercer", SVC())


def test_an_inconsistent_model_is_not_saved():
    model = fitted("SVR")
    model.dual_coef_ = model.dual_coef_[:, 1:]
    with pytest.raises(ValueError, match=r"SVR is inconsistent.*dual_coef_: its shape"):
        as_bytes(model)


def test_a_replaced_attribute_is_saved():
    model = KernelRidge().fit(X, VALUES)
    model.dual_coef_ = np.ones(len(X))
    assert_close(reloaded(model).predict(X), X @ X.sum(axis=0), 1e-12)


def test_a_pickle_keeps_other_attributes_and_states_its_format():
    model = fitted("SVR")
    model.note = "ours"
    assert pickle.loads(pickle.dumps(model)).note == "ours"
    newer = re.sub(b"(SVR.{1,2}K)\x04", b"\\1\x63", pickle.dumps(model, 4), flags=re.DOTALL)
    with pytest.raises(ValueError, match="pickled SVR has format 99, from a newer mercer"):
        pickle.loads(newer)


@pytest.mark.posix("it limits the size of files")
@pytest.mark.parametrize("at_the_limit", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_failed_save_leaves_the_old_file_whole(at_the_limit, tmp_path):
    path = tmp_path / "model"
    mercer.save(fitted("SVR"), path)
    before = path.read_bytes()
    result = run_python(f"""
        import resource, signal, mercer, numpy
        model = mercer.KernelNeighborsRegressor().fit(numpy.eye(300), range(300))
        signal.signal(signal.SIGXFSZ, signal.{at_the_limit})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        mercer.save(model, {str(path)!r})
    """)
    assert path.read_bytes() == before
    if at_the_limit == "SIG_IGN":
        assert f"File too large: {str(path)!r}" in result.stderr
        assert list(tmp_path.iterdir()) == [path]
    else:
        assert result.returncode < 0


@pytest.mark.posix("it makes a link and sets a mode")
def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    mercer.save(kernels.RBF(), str(link))
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert mercer.load(target) == kernels.RBF()


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent[/\\]+model'"):
        mercer.save(SVC(), tmp_path / "absent" / "model")
