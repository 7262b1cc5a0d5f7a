"""What PCA, k-means, neighbours, the perceptron and linear products need as a job grows."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from mercer import KernelKMeans, KernelNeighborsClassifier, KernelPCA, KernelPerceptron
from mercer.kernels import Custom
from samples import peak


def run(code):
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.linux("needs a cap on the address space")
def test_nothing_allocates_by_the_width_of_sparse_rows():
    run("""
import resource
import numpy as np
from scipy import sparse
import mercer
from mercer.kernels import RBF, Cosine, Linear

def rows(width):
    parts = np.arange(1.0, 9), [0, 1, 1, 2, 0, width - 1, 2, width - 1], np.arange(0, 9, 2)
    return sparse.csr_array(parts, (4, width))

def answers(X, kernel):
    y, options = [0, 1, 0, 1], {"kernel": kernel, "n_jobs": 1}
    yield mercer.Gram(kernel, X, n_jobs=1) @ np.arange(4.0)
    yield mercer.KernelPCA(2, **options).fit(X).transform(X)
    yield mercer.KernelKMeans(2, init=[0, 1], **options).fit(X).transform(X)
    yield mercer.KernelPerceptron(**options).fit(X, y).partial_fit(X, y).decision_function(X)
    yield mercer.KernelNeighborsRegressor(2, **options).fit(X, y).kneighbors(X)[0]

kernels = Linear(), Cosine(), 2 * Linear() + Cosine() + 1, RBF(), Linear().on([0, 2, -1])
expected = [list(answers(rows(4), kernel)) for kernel in kernels]
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 10**9, used + 10**9))
for kernel, narrow in zip(kernels, expected):
    for found, wanted in zip(answers(rows(2**31 - 1), kernel), narrow):
        assert np.allclose(found, wanted), kernel
""")


def test_linear_methods_take_more_rows_than_any_matrix_could_hold(rng):
    X = rng.normal(size=(300_000, 3)) * [3, 2, 1]
    pca = KernelPCA(max_memory=50).fit(X)
    expected = np.linalg.eigvalsh(np.cov(X.T))[::-1]
    assert np.var(pca.transform(X), axis=0, ddof=1) == pytest.approx(expected)
    labels = KernelKMeans(2, kernel="cosine", init=[[1, 0, 0], [-1, 0, 0]], max_iter=2).fit_predict(
        X
    )
    assert np.mean(labels == (X[:, 0] < 0)) > 0.99
    model = KernelPerceptron(kernel="linear", max_iter=1, tol=None)
    assert model.fit(X, X[:, 0] + rng.normal(size=len(X)) > 0).score(X, X[:, 0] > 0) > 0.95


@pytest.mark.parametrize(
    "options", [{}, {"n_components": 2, "max_memory": 1}, {"n_components": 2, "tol": -1}]
)
def test_pca_refuses_before_it_evaluates_the_kernel(options):
    with pytest.raises(ValueError, match=r"needs|tol"):
        KernelPCA(kernel=Custom(lambda A, B: pytest.fail("too late")), **options).fit(
            np.zeros((10**6, 1))
        )


def test_pca_refuses_a_way_back_that_it_cannot_hold():
    X = sparse.eye_array(1000, 10**6, format="csr")
    model = KernelPCA(2, kernel="rbf", fit_inverse_transform=True, max_memory=100)
    with pytest.raises(ValueError, match="fit_inverse_transform on 1,000 rows"):
        model.fit(X)


@pytest.mark.parametrize(
    ("kernel", "shape", "count"),
    [
        ("rbf", (1500, 3), 5),
        ("rbf", (520, 3), None),
        ("linear", (4000, 20), None),
        ("linear", (1200, 150), 3),
    ],
)
def test_pca_stays_in_max_memory(kernel, shape, count, rng):
    X = rng.normal(size=shape)
    model = KernelPCA(count, kernel=kernel, max_memory=5)
    assert peak(lambda: model.fit(X)) < 5e6 + X.nbytes


@pytest.mark.parametrize("method", ["neighbours", "perceptron", "clusters", "score"])
def test_a_prediction_does_not_hold_every_row_against_every_class(method, rng):
    X, queries, y = rng.normal(size=(900, 2)), rng.normal(size=(80_000, 2)), np.arange(900) // 3
    model = {
        "neighbours": KernelNeighborsClassifier(),
        "perceptron": KernelPerceptron(kernel="linear", max_iter=1, tol=None),
    }.get(method, KernelKMeans(300, kernel="linear", init=np.arange(300), max_iter=1))
    call = getattr(model.fit(X, y), "score" if method == "score" else "predict")
    assert peak(lambda: call(queries)) < 0.4 * 8 * len(queries) * 300
