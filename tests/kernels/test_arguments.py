"""An estimator uses each argument of its kernel, or says that it does not."""

import numpy as np
import pytest
from sklearn import kernel_approximation
from sklearn.gaussian_process import kernels as sk

import mercer as m
from oracles import assert_close
from samples import rbf_block, wave


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_params": {"gamma": 0.05}},
        {"kernel": "poly", "degree": 2, "kernel_params": {"gamma": 0.05, "coef0": 3}},
        {"kernel": "laplacian", "gamma": 0.2, "kernel_params": {"gamma": 0.2}},
    ],
)
def test_nystroem_takes_a_named_kernels_parameters_from_kernel_params(options):
    X, _ = wave(30)
    ours, reference = (
        kind(n_components=8, random_state=0, **options).fit_transform(X)
        for kind in (m.Nystroem, kernel_approximation.Nystroem)
    )
    assert_close(ours, reference, 1e-7)


@pytest.mark.parametrize(
    ("kind", "used", "unused"),
    [
        (m.SVR, {}, {"degree": 2}),
        (m.SVR, {"kernel": rbf_block}, {"gamma": 0.3}),
        (m.SVR, {"kernel": "precomputed"}, {"coef0": 2}),
        (m.KernelRidge, {}, {"gamma": 0.3}),
        (m.KernelRidge, {"kernel": "rbf"}, {"kernel_params": {"gamma": 5}}),
        (m.KernelRidge, {"kernel": sk.RBF()}, {"gamma": 0.3}),
        (m.KernelRidge, {"kernel": m.kernels.RBF()}, {"kernel_params": {"gamma": 5}}),
        (m.KernelPCA, {"kernel": "poly"}, {"kernel_params": {"degree": 2}}),
        (m.Nystroem, {"n_components": 30, "gamma": 0.3}, {"kernel_params": {"gamma": 5}}),
        (m.Nystroem, {"n_components": 30}, {"kernel_params": {"gama": 5}}),
        (m.GPRegressor, {}, {"degree": 2}),
        (m.GPRegressor, {"optimize": False}, {"n_restarts": 2}),
        (m.GPRegressor, {"optimize": False}, {"noise_bounds": (1, 2)}),
    ],
)
def test_an_argument_without_effect_is_reported(kind, used, unused):
    X, y = wave(30)
    X = rbf_block(X, X) if used.get("kernel") == "precomputed" else X
    seed = {"random_state": 0} if kind is m.Nystroem else {}
    with pytest.warns(UserWarning, match=f"^{next(iter(unused))}.* has no effect") as caught:
        model = kind(**used, **unused, **seed).fit(X, y)
    assert len(caught) == 1
    method = "transform" if hasattr(model, "transform") else "predict"
    expected = getattr(kind(**used, **seed).fit(X, y), method)(X)
    np.testing.assert_array_equal(getattr(model, method)(X), expected)


@pytest.mark.parametrize(
    ("model", "name"),
    [(m.KernelKMeans(2, init=[0, 1], n_init=5), "n_init"), (m.KernelPCA(alpha=0.1), "alpha")],
)
def test_an_argument_that_another_makes_idle_is_reported(model, name):
    with pytest.warns(UserWarning, match=f"{name}.* has no effect"):
        model.fit(wave(30)[0])
