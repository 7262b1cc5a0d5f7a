"""Every estimator is found by its export, and either agrees with its graph or states why not."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer as m
import saved_models
from estimator_list import WITH_ANY_KERNEL, small, target_for, with_kernel
from mercer import kernels as k
from onnx_runs import assert_same, check_export, expected_outputs, feed, run, session_of
from saved_models import CASES, ESTIMATORS, FORMS, QUERIES, TARGETS, X

pytestmark = pytest.mark.usefixtures("few_steps")

# By the start of a case's name, what its refusal says.
REFUSED = {
    "KernelLearner": "predicts nothing",
    "SVC-precomputed": "does not know its kernel",
    "SVR-foreign": "calls Python code",
    **dict.fromkeys(["NuSVC-strings", "NuSVR-sequences", "command-strings"], "(?i)string"),
}

ROWS = np.vstack([QUERIES, X[:6]])


@pytest.mark.parametrize("name", CASES)
def test_every_model_that_a_file_holds(name):
    model, form = saved_models.fitted(name), CASES[name][1]
    for reason in (reason for start, reason in REFUSED.items() if name.startswith(start)):
        with pytest.raises(ValueError, match=reason):
            m.to_onnx(model)
        return
    rows = FORMS[form](ROWS)
    session = check_export(model, rows.astype(np.float64) if form == "single" else rows)
    inputs = feed(session, rows)
    whole = session.run(None, inputs)
    for count in (0, 1):
        some = session.run(None, {key: each[:count] for key, each in inputs.items()})
        for part, full in zip(some, whole, strict=True):
            assert (part.shape, part.dtype) == (full[:count].shape, full.dtype)


@pytest.mark.parametrize("kind", [x for x in ESTIMATORS if x.__name__ not in REFUSED])
def test_every_estimator_far_from_the_origin(rng, kind):
    model, y = small(kind), target_for(small(kind))
    y = y + 0.1 * rng.normal(size=len(y)) if is_regressor(model) else y
    check_export(model.fit(X + 1e6, y), ROWS + 1e6)


def test_a_process_without_noise_is_as_accurate_as_predict():
    """Its terms cancel so much that rounding alone moves `predict` by about 1e-6."""
    model = m.GPRegressor(3e5 * k.RBF(length_scale=70), noise=2e-8, optimize=False)
    model.fit(X, TARGETS["values"])
    found = run(session_of(m.to_onnx(model)), ROWS)["prediction"]
    terms = model.kernel_(ROWS, model.X_train_) * model.alpha_ * model._scale
    rounding = np.finfo(np.float64).eps * np.abs(terms).sum(axis=1)
    assert (np.abs(found - model.predict(ROWS)) < 2 * rounding).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [x for x in WITH_ANY_KERNEL if x is not m.GPClassifier])
def test_linear_terms_far_from_the_origin(kind):
    """`GPClassifier` does not centre them, so rounding moves its own probabilities by 1e-4."""
    model = with_kernel(kind, k.Linear())
    check_export(model.fit(X + 1e6, target_for(model)), ROWS + 1e6)


@pytest.mark.parametrize("kind", WITH_ANY_KERNEL)
def test_a_python_kernel_is_refused(kind):
    model = with_kernel(kind, k.Custom(k.RBF().__call__)).fit(X, target_for(small(kind)))
    with pytest.raises(ValueError, match="calls Python code"):
        m.to_onnx(model)


@pytest.mark.parametrize(
    ("kernel", "offset"),
    [
        (k.Polynomial(degree=2), 1e6),
        (k.Polynomial(degree=16, gamma=1e-13), 1e6),
        (k.RBF(gamma=1e-12), 0),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "model",
    [
        m.KernelPCA(2),
        m.KernelKMeans(3, random_state=0),
        m.KernelNeighborsRegressor(weights="distance"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_kernels_that_are_centred_on_a_row(model, kernel, offset):
    fitted = clone(model).set_params(kernel=kernel).fit(X + offset, target_for(model))
    check_export(fitted, ROWS + offset)


@pytest.mark.parametrize(
    "options",
    [{"probability": True}, {"decision_function_shape": "ovo"}, {"break_ties": True}, {}],
    ids=repr,
)
def test_votes_of_many_classes(rng, options):
    rows, labels = rng.normal(size=(140, 5)), np.arange(140) % 7 * 10.0
    check_export(m.SVC(random_state=0, **options).fit(rows, labels), rng.normal(size=(300, 5)))


@pytest.mark.parametrize("probability", [False, True])
def test_ties_follow_the_order_of_a_libsvm_file(rng, tmp_path, probability):
    rows, path = rng.normal(size=(80, 4)), tmp_path / "model"
    m.io.write_libsvm_model(m.SVC(probability=probability).fit(rows, np.arange(80) % 4), path)
    path.write_text(path.read_text().replace("label 0 1 2 3", "label 5 2 9 1"))
    check_export(m.io.read_libsvm_model(path), rng.normal(size=(300, 4)))


def test_labels_keep_their_type():
    for labels in ([False, True], ["é", ""], [-(2**62), 2**62 + 1], np.array([3, 200], np.uint8)):
        check_export(m.SVC().fit(X, np.take(labels, TARGETS["two"])), ROWS)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_equally_far_neighbours(rng, kernel):
    """Each distance is exact, so the first of the tied rows must win on any processor."""
    rows = rng.integers(4, size=(200, 5)) / 4
    model = m.KernelNeighborsRegressor(kernel=kernel).fit(rows[:100], rng.normal(size=100))
    check_export(model, rows)


def test_neighbours_in_clusters_far_apart(rng):
    rows = rng.normal(size=(200, 5)) + 1e8 * rng.choice([-1, 0, 1], (200, 1))
    model = m.KernelNeighborsRegressor(weights="distance", kernel="linear")
    check_export(model.fit(rows[:100], rng.normal(size=100)), rows)


@pytest.mark.parametrize(
    "name",
    [
        *("SVC", "OneClassSVM", "KernelQuantileRegressor", "KernelLogisticRegression"),
        *("SVR-offset", "GPClassifier", "AutoRegressor", "command-classes", "command-auto"),
        *("Pipeline-table", "Pipeline-columns"),
    ],
)
def test_compressed_models(name):
    rows = FORMS[CASES[name][1]](X)
    compressed = m.compress(saved_models.fitted(name), rows, n_centres=4)
    assert compressed.n_centres_ == 4
    check_export(compressed, rows)


def test_weighted_neighbours(rng):
    weights = rng.choice([0, 0.3, 1, 2.5], len(X))
    for kernel in (k.RBF(), k.RBF() + k.Linear()):
        model = m.KernelNeighborsClassifier(weights="distance", kernel=kernel)
        check_export(model.fit(X, TARGETS["labels"], weights), ROWS)


@pytest.mark.parametrize("noise", [1e-2, 1e-8])
def test_a_factor_of_several_blocks(rng, noise):
    rows = rng.normal(size=(600, 2))
    model = m.GPRegressor(k.RBF(), noise=noise, optimize=False).fit(rows, np.sin(rows[:, 0]))
    check_export(model, np.vstack([rows[:20], 2 * rng.normal(size=(50, 2))]))


@pytest.mark.parametrize("solver", ["ridge", "vecchia"])
def test_a_process_that_conditions_on_neighbours(rng, solver):
    rows = rng.uniform(0, 20, (700, 2))
    model = m.GPRegressor(k.Matern(), noise=1e-4, optimize=False, solver=solver, random_state=0)
    check_export(model.fit(rows, np.sin(rows[:, 0])), rng.uniform(-1, 21, (8, 2)))
    assert 0 < model._posterior.neighbours < len(rows)


def test_levels_of_intervals():
    for model in (m.GPRegressor(optimize=False), m.KernelQuantileRegressor([0.25, 0.5, 0.75])):
        exported = m.to_onnx(model.fit(X, TARGETS["values"]), outputs="interval", level=0.5)
        expected = {"interval": model.predict_interval(ROWS, 0.5)}
        assert_same(run(session_of(exported), ROWS), expected)
    with pytest.raises(ValueError, match=r"needs the quantiles 0\.1 and 0\.9"):
        m.to_onnx(model, level=0.8)


def test_a_search_of_a_pipeline():
    search = GridSearchCV(make_pipeline(StandardScaler(), m.SVC()), {"svc__C": [1, 9]}, cv=2)
    check_export(search.fit(X, TARGETS["labels"]), ROWS)


def test_a_wide_linear_model_stays_sparse(rng):
    entries = rng.uniform(size=1200), (np.arange(1200) % 60, rng.integers(200_000, size=1200))
    rows = sparse.csr_array(entries, (60, 200_000))
    model = m.SVC(kernel="linear").fit(rows, np.arange(60) % 3)
    check_export(model, rows[:5])
    assert m.to_onnx(model).ByteSize() < 100_000


@pytest.mark.parametrize("scale", [1e-60, 1 + 2e-8])
def test_no_number_is_rounded_to_float32(scale):
    model = m.KernelRidge(kernel=scale * k.RBF(), alpha=scale, fit_intercept=True)
    model.fit(X, scale * TARGETS["values"])
    found = run(session_of(m.to_onnx(model)), ROWS)
    assert_same(found, expected_outputs(model, ROWS), 1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kernel", [k.ArcCosine(), k.Tanimoto()], ids=repr)
@pytest.mark.parametrize("kind", [x for x in WITH_ANY_KERNEL if not x.__name__.startswith("GP")])
def test_sums_that_cancel_far_from_the_origin(kind, kernel):
    """The kernel's values share 12 digits, so only the engine's order of operations agrees."""
    model = with_kernel(kind, kernel)
    check_export(model.fit(X + 1e6, target_for(model)), ROWS + 1e6)


def test_the_mean_of_a_process_whose_sum_cancels():
    model = m.GPRegressor(k.ArcCosine(), optimize=False, noise=1).fit(X + 1e6, TARGETS["values"])
    found = run(session_of(m.to_onnx(model, outputs="prediction")), ROWS + 1e6)
    assert_same(found, {"prediction": model.predict(ROWS + 1e6)})


def test_clusters_that_are_all_equally_near():
    model = m.KernelKMeans(3, kernel=k.Constant(), random_state=0).fit(np.tile(X, (3, 1))[:80])
    found = run(session_of(m.to_onnx(model, outputs="label")), ROWS)
    assert_same(found, {"label": model.predict(ROWS)})


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_file_does_not_hold_unread_columns(form):
    model = m.KernelRidge(kernel=2 * k.RBF().on(0) + k.Linear().on(2))
    check_export(model.fit(form(X), TARGETS["values"]), form(ROWS))
    content = m.to_onnx(model).SerializeToString()
    assert [each.tobytes() in content for each in X[0]] == [True, False, True]
