"""`KernelLearner` finds what matters, and its kernel is like any other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import mercer
from mercer import SVC, KernelLearner, KernelRidge, KernelRidgeCV
from mercer.kernels import RBF, Custom, Linear, Matern, Sigmoid
from oracles import assert_close
from samples import peak, rbf_block, wave
from saved_models import reloaded

each_method = pytest.mark.parametrize("method", ["leave_one_out", "likelihood", "rfm"])


def score(X, y, rows, method="leave_one_out", **options):
    """Learn and fit on the first rows, and return R² on the others."""
    learner = KernelLearner(method, random_state=0, **options).fit(X[:rows], y[:rows])
    model = KernelRidge(learner.alpha_, kernel=learner.kernel_, fit_intercept=True)
    return model.fit(X[:rows], y[:rows]).score(X[rows:], y[rows:])


@each_method
@pytest.mark.filterwarnings("ignore:The best")
def test_irrelevant_columns_are_dropped(method):
    X, y = wave(900, features=10)
    assert KernelRidgeCV().fit(X[:400], y[:400]).score(X[400:], y[400:]) < 0.6
    assert score(X, y, 400, method) > 0.85


def test_the_feature_machine_finds_hidden_directions(rng):
    X = rng.normal(size=(1500, 30))
    directions = np.linalg.qr(rng.normal(size=(30, 2)))[0]
    y = np.prod(X @ directions, axis=1)
    assert score(X, y, 800, "rfm") > 0.95
    matrix = np.asarray(KernelLearner("rfm", random_state=0).fit(X, y).kernel_.transform)
    found = np.linalg.svd(matrix)[0][:, :2]
    assert np.linalg.svd(found.T @ directions)[1].min() > 0.99


def test_each_option_helps_with_the_target_that_needs_it(rng):
    X = rng.normal(size=(700, 6))
    for option, y, base in [
        ("warp", (X[:, 0] > 0.3) + 2.0 * (X[:, 1] > -0.5), Matern(nu=2.5)),
        ("mix", np.sin(X[:, :4].sum(axis=1)), Matern(nu=2.5)),
        ("additive", np.sin(3 * X).sum(axis=1), Matern(nu=2.5)),
    ]:
        errors = [1 - score(X, y, 200, base=base, **{option: flag}) for flag in (False, True)]
        assert errors[1] < 0.8 * errors[0], option


@each_method
def test_units_and_offsets_change_nothing(method):
    X, y = wave(100)

    def matrix(X, y):
        return KernelLearner(method, max_iter=5, random_state=0).fit(X, y).kernel_(X)

    expected = matrix(X, y)
    for scales, unit in (([1e6, 1, 1e-6], 1e300), (1e-200, 1e-300), (1e200, 1)):
        assert_close(matrix(X * scales, y * unit), expected, 1e-3)
    assert_close(matrix(X + 1e6, y + 1e6), expected, 1e-3)


@each_method
def test_a_wild_cell_does_not_cost_its_column(method):
    X, y = wave(500)
    expected, X[3, 0] = score(X, y, 200, method), 1e30
    assert score(X, y, 200, method) > expected - 0.03


@each_method
def test_rows_without_weight_and_the_weights_unit_change_nothing(method, rng):
    (X, y), weights = wave(90), rng.integers(0, 3, 90)
    learner, kept = KernelLearner(method, max_iter=5, random_state=0), weights > 0
    expected = learner.fit(X[kept], y[kept], weights[kept]).kernel_(X)
    assert_array_equal(
        learner.fit(X, np.where(kept, y, 1e9), weights * 2.0**900).kernel_(X), expected
    )


@each_method
@pytest.mark.parametrize("rows", [2, 3, 5])
def test_the_smallest_problems_give_a_sound_kernel(method, rows):
    X, y = wave(rows)
    for each, target in ((X, y), (0 * X, y), (X[:, :1], 0 * y + 0.5)):
        learner = KernelLearner(method, max_iter=10).fit(each, target)
        K = learner.kernel_(each)
        assert K.diagonal() == pytest.approx(1)
        assert np.linalg.eigvalsh(K).min() > -1e-12 < 0 < learner.alpha_


@pytest.mark.parametrize("options", [{"mix": True, "additive": True}, {"method": "rfm"}], ids=str)
def test_the_kernel_serves_other_estimators_and_files(options):
    X, y = wave(600, features=6)
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [-0.5, 0.5])]
    learner = KernelLearner(random_state=0, **options).fit(X[:200], labels[:200])
    kernel, alpha = learner.kernel_, learner.alpha_
    assert reloaded(kernel) == kernel
    assert mercer.check_mercer(kernel, X[:100])
    landmarks = mercer.Nystroem(kernel=kernel, n_components=100, random_state=0)
    for model, fixed, target in [
        (SVC(kernel=kernel, C=1 / alpha), SVC(), labels),
        (KernelRidge(alpha, kernel=kernel + 0.1 * Linear()), mercer.SVR(), y),
        (mercer.LowRankRidge(landmarks, alpha=alpha), mercer.SVR(), y),
        (mercer.GPRegressor(kernel), mercer.SVR(), y),
    ]:
        found, plain = (
            each.fit(X[:200], target[:200]).score(X[200:], target[200:]) for each in (model, fixed)
        )
        assert found > plain + 0.05
        assert_array_equal(reloaded(model).predict(X), model.predict(X))


@each_method
def test_threads_change_no_bit_and_progress_is_shown(method, capsys):
    one, two = (
        KernelLearner(method, max_iter=4, random_state=0, n_jobs=jobs, verbose=jobs > 1)
        .fit(*wave(600))
        .kernel_
        for jobs in (1, 2)
    )
    assert one == two
    assert "KernelLearner: 100%" in capsys.readouterr().err


def test_a_base_may_name_columns():
    X, y = wave(40)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    named, numbered = (
        KernelLearner(base=RBF().on(columns), max_iter=3, random_state=0).fit(frame, y).kernel_
        for columns in (["c"], [2])
    )
    assert_array_equal(named(X), numbered(X))


@pytest.mark.parametrize(
    "base", [Sigmoid(), Custom(rbf_block), "rbf"], ids=lambda x: type(x).__name__
)
def test_a_base_that_cannot_be_learnt_is_refused(base):
    with pytest.raises(ValueError, match="base must be one of mercer's own positive definite"):
        KernelLearner(base=base).fit(*wave())


def test_the_feature_machine_refuses_a_base_on_some_columns():
    with pytest.raises(ValueError, match="must treat them all alike"):
        KernelLearner("rfm", base=Matern().on([0, 2])).fit(*wave())


@each_method
def test_too_many_columns_are_refused_before_they_are_made_dense(method):
    with pytest.raises(ValueError, match="X has 10,000,000 columns"):
        KernelLearner(method).fit(sparse.eye_array(100, 10**7, format="csr"), np.arange(100.0))


def test_memory_does_not_grow_with_the_square_of_the_rows():
    X, y = wave(100_000)
    assert peak(lambda: KernelLearner(max_iter=5).fit(X, y)) < 10 * X.nbytes
