"""Any form of an array gives the same answer, and nothing malformed reaches native code."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.decomposition import KernelPCA

import mercer as m
from saved_models import CASES, OWN_CASES, TAKE_RAW_TABLES, TARGETS, X, answers, fitted, uses

ESTIMATORS = [name for name in OWN_CASES if "-" not in name]
# The others take no sparse matrix, and read booleans as categories.
FOR_NUMBERS = [name for name in ESTIMATORS if not isinstance(CASES[name][0], TAKE_RAW_TABLES)]
WHOLE = np.round(2 * X)


def locked(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def mapped(array, folder):
    np.save(path := folder / f"{len(list(folder.iterdir()))}.npy", array)
    return np.load(path, mmap_mode="r")


def unaligned(array):
    shifted = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1)
    return shifted.reshape(array.shape)


LAYOUTS = {
    "read-only": locked,
    "strided": lambda a: (
        np.repeat(a[::-1], 2, axis=-1)[::-1][..., ::2] if a.ndim > 1 else np.repeat(a, 2)[::2]
    ),
    "backwards": lambda a: a[::-1].copy()[::-1],
    "Fortran": np.asfortranarray,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "list": np.ndarray.tolist,
    "pandas": lambda a: (
        pd.DataFrame(a) if a.ndim > 1 else pd.Series(a, index=np.arange(len(a))[::-1])
    ),
}


def outputs(name, rows, y):
    model = clone(CASES[name][0]).fit(rows, y)
    return {name: use(rows) for name, use in uses(model).items()}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_form_gives_the_answer_of_the_clean_array(name, tmp_path):
    y = TARGETS[CASES[name][2]]
    expected = outputs(name, WHOLE, y)
    for form, convert in (LAYOUTS | {"mapped": lambda a: mapped(a, tmp_path)}).items():
        found = outputs(name, convert(WHOLE), None if y is None else convert(y))
        np.testing.assert_equal(found, expected, form)
    for dtype in (np.int8, np.int64, object):
        np.testing.assert_equal(outputs(name, WHOLE.astype(dtype), y), expected, str(dtype))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", FOR_NUMBERS)
def test_booleans_are_zeros_and_ones(name):
    y = TARGETS[CASES[name][2]]
    np.testing.assert_equal(outputs(name, X > 0, y), outputs(name, (X > 0) * 1.0, y))


def spoiled(kind, part, place, value):
    matrix = kind(WHOLE)
    getattr(matrix, part)[place] = value
    return matrix


def spoiled_lists(part, change):
    matrix = sparse.lil_array(WHOLE)
    getattr(matrix, part)[3] = change(getattr(matrix, part)[3])
    return matrix


def too_many_diagonals():
    matrix = sparse.dia_array(WHOLE)
    matrix.data = np.tile(matrix.data, (50, 1))
    return matrix


MALFORMED = [
    spoiled(lambda X: sparse.csr_array(X.shape), "indptr", 3, 10**8),
    spoiled(lambda X: sparse.csc_array(X.shape), "indptr", 2, 10**8),
    spoiled(sparse.csr_array, "indptr", -1, 0),
    spoiled(sparse.csr_array, "indptr", -1, -1),
    spoiled_lists("rows", lambda row: [*row[:-1], 10**8]),
    spoiled_lists("data", lambda row: row * 10_000),
    too_many_diagonals(),
    spoiled(sparse.csr_array, "indices", 5, 10**6),
    spoiled(sparse.csr_matrix, "indices", 5, -7),
    spoiled(sparse.csr_array, "indptr", 3, 10**6),
    spoiled(sparse.csr_array, "indptr", -1, 10**6),
    spoiled(sparse.csc_array, "indices", 5, 10**6),
    spoiled(sparse.coo_array, "row", 5, 10**7),
    spoiled(sparse.coo_array, "col", 5, -(10**7)),
    spoiled(sparse.bsr_array, "indices", 5, 10**6),
]


@pytest.mark.parametrize("name", FOR_NUMBERS)
def test_malformed_sparse_indices_are_refused(name):
    prototype, _, target, *_ = CASES[name]
    model = clone(prototype).fit(WHOLE, TARGETS[target])
    for matrix in MALFORMED:
        with pytest.raises(ValueError, match="malformed"):
            clone(prototype).fit(matrix, TARGETS[target])
        with pytest.raises(ValueError, match="malformed"):
            next(iter(uses(model, ["predict", "transform"]).values()))(matrix)


@pytest.mark.parametrize("kind", [m.KernelRidge, m.LowRankRidge, m.KernelNeighborsRegressor])
def test_malformed_sparse_targets_are_refused(kind):
    for matrix in MALFORMED:
        with pytest.raises(ValueError, match="malformed"):
            kind().fit(WHOLE, matrix)


def test_attributes_with_indices_out_of_range_are_refused():
    sketch = m.PolynomialCountSketch(random_state=0).fit(X)
    sketch.indexHash_ = sketch.indexHash_ + 100
    with pytest.raises(ValueError, match="exceeds"):
        sketch.transform(X)
    machine = m.SVC(kernel="linear").fit(sparse.csr_array(X), TARGETS["labels"])
    machine.support_vectors_ = machine.support_vectors_.copy()
    machine.support_vectors_.indices[3] = 10**8
    with pytest.raises(ValueError, match="malformed"):
        machine.predict(X)


def test_assigned_components_are_used_as_in_scikit_learn():
    scores = []
    for kind in (m.KernelPCA, KernelPCA):
        model = kind(4, kernel="rbf").fit(X)
        model.transform(X)
        model.eigenvalues_ = 4 * model.eigenvalues_[:2]
        model.eigenvectors_ = model.eigenvectors_[:, :2]
        scores.append(model.transform(X + 0.1))
    np.testing.assert_allclose(*scores, atol=1e-10)


@pytest.mark.parametrize("scale", [1e160, 1e-170])
def test_targets_whose_squares_leave_float64_are_refused(scale):
    with pytest.raises(ValueError, match="Scale the targets"):
        m.GPRegressor().fit(X, scale * TARGETS["values"])


def misshapen(array):
    grown = (
        sparse.vstack([array, array]).tocsr()
        if sparse.issparse(array)
        else np.concatenate([array, array])
    )
    yield from (array[:-1], grown)
    if array.ndim == 2:
        yield array[:, :-1]
    if not sparse.issparse(array):
        yield from (array[None], np.zeros((), array.dtype))


@pytest.mark.parametrize("name", OWN_CASES)
def test_an_attribute_of_the_wrong_shape_is_an_error_or_unused(name):
    model = fitted(name)
    expected = answers(model, name)
    for attribute, value in vars(model).items():
        is_array = isinstance(value, np.ndarray) or sparse.issparse(value)
        if not (attribute.endswith("_") and is_array and attribute != "feature_names_in_"):
            continue
        for wrong in misshapen(value):
            changed = copy.copy(model)
            setattr(changed, attribute, wrong)
            try:
                found = answers(changed, name)
            except (ValueError, IndexError, TypeError):
                continue
            np.testing.assert_equal(found, expected, f"{attribute} of shape {wrong.shape}")


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if is_classifier(CASES[name][0])])
def test_a_classifier_refuses_quantities_and_missing_labels(name):
    with pytest.raises(ValueError, match="continuous"):
        clone(CASES[name][0]).fit(X, TARGETS["values"])
    labels = [*TARGETS["labels"][:-1], None]
    for y in (labels, pd.Series(labels, dtype="string"), [*map(str, labels[:-1]), np.nan]):
        with pytest.raises(ValueError, match="position 35 is missing"):
            clone(CASES[name][0]).fit(X, y)
