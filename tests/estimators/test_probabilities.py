import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from scipy.special import expit
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from mercer import SVC, NuSVC
from mercer._engine.native import core
from mercer.kernels import RBF
from oracles import assert_close
from samples import CountingRBF, blobs

every_classifier = pytest.mark.parametrize("machine", [SVC, NuSVC])

# scikit-learn is retiring its own probabilities.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@every_classifier
@pytest.mark.parametrize("classes", [2, 4])
def test_as_good_as_libsvms_and_the_model_is_unchanged(machine, classes):
    X, y = blobs(4000, classes, features=8, distance=2)
    keep = (y != 0) | (np.arange(4000) % 3 > 0)  # uneven classes give the offsets a sign
    (X, X_test), (y, y_test) = np.split(X[keep], [900]), np.split(y[keep], [900])
    ours = machine(probability=True).fit(X, y)
    theirs = getattr(svm, machine.__name__)(probability=True, random_state=0).fit(X, y)
    losses = [log_loss(y_test, model.predict_proba(X_test)) for model in (ours, theirs)]
    assert losses[0] <= 1.02 * losses[1]
    assert_close(ours.probA_, theirs.probA_, 0.15)
    assert np.array_equal(ours.decision_function(X), machine().fit(X, y).decision_function(X))
    assert np.array_equal(ours.predict_log_proba(X), np.log(ours.predict_proba(X)))


def categories(rng, count):
    levels = rng.integers(count, size=4000)
    return np.eye(count)[levels], (levels % 2 == 1) ^ (rng.random(4000) < 0.1)


def rare(share, seed):
    return make_classification(4000, 10, weights=[1 - share], class_sep=0.7, random_state=seed)


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (lambda rng: categories(rng, 4), {}),
        (lambda rng: categories(rng, 60), {}),
        (lambda rng: rare(0.03, 2), {"C": 0.1}),
        (lambda rng: rare(0.03, 0), {"C": 0.01}),
    ],
    ids=["4 rows", "60 rows", "small C", "tiny C"],
)
def test_repeated_rows_and_small_decision_values(make, arguments, rng):
    X, y = make(rng)
    ours, theirs = (
        np.mean(
            [
                log_loss(y[800:], model.fit(X[:800], y[:800]).predict_proba(X[800:]))
                for model in (
                    machine(probability=True, random_state=seed, **arguments) for seed in range(4)
                )
            ]
        )
        for machine in (SVC, svm.SVC)
    )
    assert ours <= 1.02 * theirs


def test_a_flat_decision_function():
    """Where w = 0, both solvers calibrate what `tol` leaves over, so one data set is a lottery."""
    losses = []
    for seed in range(40):
        X, y = rare(0.1, seed)
        models = [
            machine(kernel="linear", probability=True, random_state=0).fit(X[:800], y[:800])
            for machine in (SVC, svm.SVC)
        ]
        if models[1].decision_function(X).std() < 1e-3:
            losses.append([log_loss(y[800:], model.predict_proba(X[800:])) for model in models])
    ours, theirs = np.mean(losses, axis=0)
    assert len(losses) >= 8
    assert ours <= 1.02 * theirs


@pytest.mark.parametrize("classes", [2, 5])
def test_libsvms_sigmoids_give_libsvms_probabilities(classes):
    X, y = blobs(300, classes, features=4, distance=2)
    theirs = svm.SVC(probability=True, tol=1e-9, random_state=0).fit(X, y)
    ours = SVC(probability=True, tol=1e-9).fit(X, y)
    ours.probA_, ours.probB_ = theirs.probA_, theirs.probB_
    # For two classes scikit-learn iterates, and stops short of the sigmoid's own value.
    assert_close(ours.predict_proba(X), theirs.predict_proba(X), 1e-5 if classes > 2 else 5e-3)


def test_the_sigmoid_is_the_likeliest(rng):
    signs = rng.choice([-1, 1], 200, p=[0.7, 0.3])
    decisions, weights = signs + rng.normal(3, 1, 200), rng.integers(1, 4, 200)
    positive, negative = weights[signs > 0].sum(), weights[signs < 0].sum()
    targets = np.where(signs > 0, (positive + 1) / (positive + 2), 1 / (negative + 2))

    def loss(sigmoid):
        chance = expit(-sigmoid[0] * decisions - sigmoid[1])
        return -weights @ (targets * np.log(chance) + (1 - targets) * np.log1p(-chance))

    expected = minimize(loss, [0, 0], method="Nelder-Mead", tol=1e-12).x
    assert_close(core.fit_sigmoid(decisions, signs * weights), expected, 1e-5)
    assert core.fit_sigmoid(-decisions, signs * weights)[0] == 0


@every_classifier
@pytest.mark.parametrize("weight", [1, 6, 0.3])
def test_the_sigmoid_sees_held_out_decisions(machine, weight, rng):
    X, y = rng.normal(size=(400, 10)), np.arange(400) % 2
    model = machine(gamma=1, probability=True).fit(
        X, y, weight + 3 * (weight < 1) * rng.random(400)
    )
    assert model.score(X, y) == 1
    assert np.abs(model.predict_proba(rng.normal(size=(200, 10))) - 0.5).mean() < 0.08


@pytest.mark.parametrize("form", ["dense", "sparse bits", "precomputed"])
def test_whole_weights_do_not_leak_into_the_folds(form, rng):
    X, y = make_classification(1300, 40, flip_y=0.3, random_state=0)
    forms = {"sparse bits": csr_matrix(1.0 * (X > 0)), "precomputed": RBF(gamma=0.03)(X, X[:300])}
    X, kernel = forms.get(form, X), form if form == "precomputed" else "rbf"

    def loss(machine, weights):
        model = machine(kernel=kernel, C=10, probability=True, random_state=0)
        return log_loss(y[300:], model.fit(X[:300], y[:300], weights).predict_proba(X[300:]))

    weights = rng.integers(1, 10, 300)
    assert loss(SVC, weights) <= 1.05 * loss(svm.SVC, weights)
    assert loss(SVC, weights) == pytest.approx(loss(SVC, weights + 1e-9), rel=1e-3)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_rows_that_really_recur_are_learnt_by_heart(noise, rng):
    """Without noise they are categories. With it, only their labels show that they recur."""
    kinds = rng.normal(size=(100, 20)) if noise else np.eye(100)
    drawn = rng.integers(100, size=1500)
    y = (drawn % 2 == 1) ^ (rng.random(1500) < noise)
    model = SVC(C=10, probability=True).fit(kinds[drawn], y)
    assert model.predict_proba(kinds)[range(100), np.arange(100) % 2].mean() > 0.8


@every_classifier
@pytest.mark.parametrize("rows", [2, 3, 4, 9, 10, 14])
def test_a_few_well_separated_rows_favour_their_own_class(machine, rows):
    X, y = blobs(rows, distance=30)
    assert (machine(probability=True).fit(X, y).predict_proba(X)[range(rows), y] > 0.5).all()


@every_classifier
def test_weights_are_repetition_and_only_a_seed_changes_the_folds(machine, rng):
    X, y = blobs(150, classes=3, distance=3)
    weights = rng.integers(0, 4, 150)
    copies = rng.permutation(np.repeat(np.arange(150), weights))
    results = []
    for seed in (None, 1):
        model = machine(probability=True, random_state=seed)
        results.append(model.fit(X, y, weights).predict_proba(X))
        assert_close(model.fit(X[copies], y[copies]).predict_proba(X), results[-1], 1e-10)
    assert not np.array_equal(*results)


def test_the_folds_share_the_cache():
    (X, y), kernel = blobs(600, distance=2), CountingRBF()
    SVC(kernel=kernel, probability=True).fit(X, y)
    assert kernel.entries <= 1.1 * 600**2


def test_probabilities_have_to_be_asked_for():
    X, y = blobs()
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=True"):
        model.set_params(probability=True).predict_proba(X)


@every_classifier
@pytest.mark.parametrize("classes", [2, 5])
def test_predict_gives_the_most_probable_class(machine, classes):
    X, y = blobs(200, classes, features=4, distance=1.5)
    queries = blobs(2000, classes, features=4, distance=1.5, seed=1)[0]
    model = machine(probability=True).fit(X, y)
    assert np.array_equal(model.predict(queries), model.predict_proba(queries).argmax(axis=1))
    assert not np.array_equal(model.predict(queries), machine().fit(X, y).predict(queries))


@every_classifier
def test_tied_votes_follow_the_decision_function(machine):
    X, y = blobs(200, 5, features=4, distance=1.5)
    queries = blobs(2000, 5, features=4, distance=1.5, seed=1)[0]
    model = machine().fit(X, y)
    expected = model.decision_function(queries).argmax(axis=1)
    assert np.array_equal(model.predict(queries), expected)
    assert np.array_equal(
        model.set_params(decision_function_shape="ovo").predict(queries), expected
    )
    assert not np.array_equal(model.set_params(break_ties=False).predict(queries), expected)
