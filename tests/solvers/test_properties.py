"""Random SVM problems: the KKT conditions, the invariances, and LIBSVM's answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm

import mercer
import oracles
from mercer.kernels import RBF, Laplacian, Linear, Polynomial, Sigmoid
from oracles import Dual, assert_close, coefficients
from samples import thinned

pytestmark = pytest.mark.every_isa

TOL = 1 / 1009  # on whole rows, the gap can equal a round number


@st.composite
def problems(draw, sizes):
    """Rows that may be sparse or repeat, a noisy function of them, and weights."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count, features = draw(st.sampled_from(sizes)), draw(st.sampled_from([1, 2, 5, 30]))
    X = draw(st.sampled_from([np.asarray, np.round, lambda X: thinned(X, 0.25)]))(
        rng.normal(size=(count, features))
    )
    values = X[:, 0] + rng.normal(0, draw(st.sampled_from([0.1, 1])), count)
    return X, values, rng.choice(draw(st.sampled_from([[1.0], [0.3, 1, 4]])), count)


def by_rank(values, classes):
    return values.argsort().argsort() * classes // len(values)


@settings(max_examples=120)
@given(
    problems([2, 9, 100, 300, 700]),
    st.sampled_from(
        [Linear(), Polynomial(gamma=0.1), RBF(gamma=0.3), Laplacian(gamma=0.1), Sigmoid(gamma=0.05)]
    ),
    st.sampled_from([0.01, 1, 100, 1e4]),
    *[st.booleans()] * 3,
)
def test_any_problem_ends_feasible_and_within_tol(
    problem, kernel, C, is_regression, bias, shrinking
):
    X, values, weights = problem
    K, y = oracles.gram(kernel, X), values if is_regression else by_rank(values, 2)
    dual = (
        Dual.of_regression(K, y, C * weights, 0.1)
        if is_regression
        else Dual.of_classes(K, y, C * weights)
    )
    model = (mercer.SVR if is_regression else mercer.SVC)(
        kernel=kernel, C=C, tol=TOL, fit_intercept=bias, shrinking=shrinking
    )
    beta = coefficients(model.fit(X, y, weights), len(y))
    assert dual.kkt_gap(beta, bias) <= TOL
    assert model.objective_[0] == pytest.approx(dual.objective(beta), rel=2e-6, abs=1e-12)

    objective, order = model.objective_, np.random.default_rng(0).permutation(len(y))
    model.set_params(n_jobs=1, cache_size=0.05).fit(X[order], y[order], weights[order])
    assert model.objective_ == pytest.approx(objective, rel=1e-5, abs=1e-9)


@settings(max_examples=100)
@given(
    problems([40, 150, 400]),
    st.sampled_from(["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]),
    st.sampled_from(["rbf", "poly"]),
    st.sampled_from([0.3, 3]),
    st.integers(2, 4),
)
def test_libsvm_finds_the_same_function(problem, name, kernel, C, classes):
    X, values, _ = problem
    # In general position and with several features, the function and its intercept are unique.
    X = np.column_stack([X, np.random.default_rng(0).normal(size=(len(X), 4))])
    y = by_rank(values, classes) if name.endswith("C") else values
    options = {"kernel": kernel, "gamma": 1 / X.shape[1], "tol": 1e-7}
    options["coef0"] = int(kernel == "poly")
    # On classes that overlap this much, a smaller nu can leave no margin, and no unique function.
    options |= {"C": C, "nu": 0.83 if name == "NuSVC" else 0.43, "decision_function_shape": "ovo"}
    outputs = []
    for library in (mercer, svm):
        model = getattr(library, name)()
        model.set_params(
            **{key: options[key] for key in options.keys() & model.get_params().keys()}
        )
        outputs.append(getattr(model.fit(X, y), "decision_function", model.predict)(X + 0.1))
    ours, theirs = outputs
    scale = max(np.abs(theirs).max(), np.abs(model.intercept_).max())
    assert_close(ours / scale + 1, theirs / scale + 1, 1e-3)
