"""A damaged file gives the same model or a clean error; a forged one never reaches native code."""

import io
import json
import pickle
import zipfile
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mercer
from saved_models import CASES, answers, as_bytes, fitted

names = st.sampled_from(list(CASES))


@cache
def original(name):
    return as_bytes(fitted(name))


def load(content):
    return mercer.load(io.BytesIO(content))


def assert_same_or_refused(content, intact):
    try:
        model = load(content)
    except ValueError as error:
        message = str(error)
        assert "is damaged or cut short" in message or "is not a mercer model" in message
    else:
        assert as_bytes(model) == intact


@settings(max_examples=600)
@given(names, st.randoms(use_true_random=True), st.integers(1, 255), st.integers(1, 3))
def test_any_changed_bytes(name, random, change, count):
    content = bytearray(original(name))
    for _ in range(count):
        content[random.randrange(len(content))] ^= change
    assert_same_or_refused(content, original(name))


@settings(max_examples=200)
@given(names, st.randoms(use_true_random=True))
def test_any_cut(name, random):
    content = original(name)
    start, end = sorted(random.sample(range(len(content) + 1), 2))
    for rest in (content[:start], content[end:], content[:start] + content[end:]):
        assert_same_or_refused(rest, content)


def test_every_byte_and_every_cut_of_one_file():
    content = original("RBFSampler")
    for place, byte in enumerate(content):
        assert_same_or_refused(content[:place], content)
        for changed in (byte ^ 1, byte ^ 8, 255):
            assert_same_or_refused(
                content[:place] + bytes([changed]) + content[place + 1 :], content
            )


def members(name):
    with zipfile.ZipFile(io.BytesIO(original(name))) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def zipped(parts, compression=zipfile.ZIP_STORED):
    """Return an archive of these parts, with correct checksums."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for member, content in parts.items():
            archive.writestr(member, content)
    return stream.getvalue()


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def with_array(name, field, change):
    parts = members(name)
    entry = json.loads(parts["model.json"])["model"]["fitted"]
    for key in field.split("."):
        entry = entry[int(key) if key.isdigit() else key]
    member = f"arrays/{entry['number']}.npy"
    changed = change(np.load(io.BytesIO(parts[member])))
    return zipped(parts | {member: changed if isinstance(changed, bytes) else npy(changed)})


def with_text(name, old, new):
    parts = members(name)
    assert old in parts["model.json"]
    return zipped(parts | {"model.json": parts["model.json"].replace(old, new)})


@pytest.mark.parametrize(
    ("name", "field", "change", "message"),
    [
        ("SVC", "dual_coef_", lambda a: a[:, 1:], "dual_coef_: its shape is"),
        ("SVC", "n_support_", lambda a: a + 1, "n_support_: it adds up to"),
        ("SVC", "support_vectors_", lambda a: a * np.nan, "NaN or infinity"),
        ("SVC", "intercept_", lambda a: a.astype(int), "its type is int64"),
        ("SVC", "probB_", lambda a: a[:1], "probB_: its shape"),
        ("SVC", "classes_", lambda a: a.astype(object), "holds object values"),
        ("SVC", "classes_", lambda a: npy(a)[:-4] + b"\xff" * 4, "does not hold text"),
        (
            "SVC",
            "intercept_",
            lambda a: npy(a).replace(b"(3,), }" + 12 * b" ", b"(3000000000000,), }"),
            "claims 24,000,000,000,000 bytes",
        ),
        ("SVC-precomputed", "support_", lambda a: a + 36, "which is not below 36"),
        ("SVC-sparse", "support_vectors_.indices", lambda a: a + 3, "sparse matrix is malformed"),
        ("KernelNeighborsClassifier", "labels", lambda a: -a, "which is below 0"),
        ("LowRankSVC", "basis.landmarks.kept", lambda a: a + 1, "which is not below 8"),
        ("AutoClassifier", "classes_", lambda a: a[1:], "classes_: its shape"),
        ("AutoClassifier", "predictor.X", lambda a: a[1:], "which is not below 35"),
        ("AutoClassifier", "predictor.members.0.model.coef", lambda a: a[:, 1:], "its shape"),
        ("AutoClassifier-copies", "copies.means", lambda a: a[:, 1:], "means: its shape"),
        ("AutoRegressor-blocks", "predictor.members.0.model.counts", lambda a: a + 1, "adds up"),
        (
            "AutoRegressor-blocks",
            "predictor.members.0.model.partition.thresholds",
            lambda a: np.append(a, a),
            "thresholds: its shape",
        ),
        ("AutoRegressor", "ratios.levels", lambda a: a[1:], "levels: its shape"),
    ],
)
def test_unsound_arrays_are_named(name, field, change, message):
    with pytest.raises(ValueError, match=message):
        load(with_array(name, field, change))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format": 4', b'"format": 99', "format 99, from a newer mercer"),
        (b'"$": "SVR"', b'"$": "os.system"', "holds a 'os.system', which this version"),
        (b'"fit_status_"', b'"predict"', "no place for {'predict'}"),
        (b'"n_features_in_": 3', b'"n_features_in_": 2', "3 per-feature scales, but sees 2"),
        (b'"model": ', b'"model": ' + b"[" * 100_000, "damaged"),
    ],
    ids=["newer", "class", "attribute", "kernel", "nesting"],
)
def test_unsound_documents_are_named(old, new, message):
    with pytest.raises(ValueError, match=message):
        load(with_text("SVR", old, new))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("SVC", b'"items": ["a", ', b'"items": [[], ', "feature_names_in_: it holds more than"),
        ("Pipeline-logistic", b'"$": "MaxAbsScaler"', b'"$": null', "holds a None"),
        ("Pipeline-logistic", b'"$": "MaxAbsScaler"', b'"other": 1', "is not a step"),
        ("Pipeline-columns", b'"step": "passthrough"', b'"step": 1', "1 is not a step"),
    ],
)
def test_what_would_fail_later_is_refused_on_loading(name, old, new, message):
    with pytest.raises(ValueError, match=message):
        load(with_text(name, old, new))


def test_a_kernel_that_would_never_compile_is_refused():
    kernel = linear = {"$": "Linear", "params": {}, "limits": {}}
    for _ in range(40):
        total = {"$": "Sum", "params": {"k1": kernel, "k2": linear}, "limits": {}}
        kernel = {"$": "Normalized", "params": {"kernel": total}, "limits": {}}
    with pytest.raises(ValueError, match="the limit is 10,000"):
        load(zipped({"model.json": json.dumps({"format": 1, "model": kernel})}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not a mercer model file"),
        (b"svm_type c_svc\n", "use mercer.io.read_libsvm_model"),
        (pickle.dumps([]), "looks like a pickle"),
        (zipped({"other.txt": ""}), "has no model.json"),
        (zipped({"model.json": " " * 10**6}, zipfile.ZIP_DEFLATED), "compressed"),
    ],
    ids=["empty", "libsvm", "pickle", "zip", "compressed"],
)
def test_other_files_are_named(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=f"file .*{message}"):
        mercer.load(tmp_path / "file")


def test_a_file_larger_than_memory_is_refused(tmp_path):
    with (tmp_path / "file").open("wb") as stream:
        stream.write(original("SVR"))
        stream.truncate(4 * 10**12)
    with pytest.raises(ValueError, match=r"4,000\.0 GB, but this process may use"):
        mercer.load(tmp_path / "file")


ARRAY_CHANGES = [
    lambda a: a[1:],
    lambda a: a[..., 1:],
    lambda a: a[:0],
    lambda a: a.T,
    lambda a: a[None],
    lambda a: np.concatenate([a, a]),
    lambda a: np.full(a.shape, 10**6).astype(a.dtype),
    lambda a: np.full(a.shape, -1).astype(a.dtype),
    lambda a: np.zeros(a.shape, np.int8),
]
OTHER_VALUES = [None, True, -1, 0, 1, 10**18, 1e308, "x", [], {}, {"$": "array", "number": 0}]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=800)
@given(names, st.randoms(use_true_random=True))
def test_a_forged_file_is_refused_or_answers_without_a_crash(name, random):
    parts = members(name)
    member = random.choice(["model.json", random.choice(list(parts))])
    if member == "model.json":
        document = json.loads(parts[member])
        node, key = random.choice(list(places(document)))
        node[key] = random.choice(OTHER_VALUES)
        parts[member] = json.dumps(document)
    else:
        array = np.atleast_1d(np.load(io.BytesIO(parts[member])))
        parts[member] = npy(random.choice(ARRAY_CHANGES)(array))
    try:
        model = load(zipped(parts))
    except ValueError:
        return
    # A parameter is checked when it is used, and may switch a method off.
    try:
        found = answers(model, name)
    except ValueError:
        return
    assert all(len(each) == 6 for each in found.values())
