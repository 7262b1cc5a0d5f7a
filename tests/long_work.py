"""For each estimator, a call that takes seconds. `prepare` is outside that time."""

import numpy as np

import mercer as m
from mercer.kernels import RBF, Custom, GlobalAlignment, Subsequence


def rows(count, features=20):
    X = np.random.default_rng(0).normal(size=(count, features))
    return X, (X[:, 0] * X[:, 1] > X[:, 2]).astype(int)


def landmarks(count=1000, **options):
    return m.Nystroem(n_components=count, random_state=0, **options)


def fit(model, count):
    X, y = rows(count)
    return lambda: model.fit(X, y)


def fit_classes(model, count, classes):
    X = rows(count)[0]
    return lambda: model.fit(X, np.arange(count) % classes)


def use(model, method, count, queries):
    X, call = rows(queries)[0], getattr(model.fit(*rows(count)), method)
    return lambda: call(X)


def of_samples(test, count):
    X = rows(count, 3)[0]
    return lambda: test(X, X[::-1])


def of_gram(read, count):
    gram = m.Gram(RBF(), rows(count, 100)[0])
    return lambda: read(gram)


LONG_WORK = {
    "SVC": lambda: fit(m.SVC(C=100), 200_000),
    "SVC, linear": lambda: fit(m.SVC(kernel="linear", C=1e4), 200_000),
    "SVC, Newton": lambda: fit(m.SVC(kernel="poly", C=1e6, degree=2, coef0=1, gamma=1e-3), 150_000),
    "SVC, in Python": lambda: fit(m.SVC(kernel=Custom(lambda A, B: A @ B.T)), 50_000),
    "SVC, many classes": lambda: fit_classes(m.SVC(), 8000, 500),
    "NuSVC": lambda: fit(m.NuSVC(probability=True), 200_000),
    "SVR": lambda: fit(m.SVR(), 200_000),
    "NuSVR": lambda: fit(m.NuSVR(), 200_000),
    "OneClassSVM": lambda: fit(m.OneClassSVM(), 200_000),
    "SVCCV": lambda: fit(m.SVCCV(), 30_000),
    "MKLClassifier": lambda: fit(m.MKLClassifier(), 100_000),
    "KernelRidge": lambda: fit(m.KernelRidge(kernel="rbf", solver="cg"), 50_000),
    "KernelRidge, Cholesky": lambda: fit(m.KernelRidge(kernel="rbf", solver="cholesky"), 12_000),
    "KernelRidgeCV": lambda: fit(m.KernelRidgeCV(), 6000),
    "LowRankRidgeCV": lambda: fit(m.LowRankRidgeCV(landmarks()), 200_000),
    "LowRankRidge": lambda: fit(m.LowRankRidge(landmarks()), 500_000),
    "LowRankSVC": lambda: fit(m.LowRankSVC(landmarks(300)), 500_000),
    "KernelLogisticRegression": lambda: fit(m.KernelLogisticRegression(100), 50_000),
    "KernelLogisticRegression, classes": lambda: fit_classes(
        m.KernelLogisticRegression(), 50_000, 5
    ),
    "LowRankLogisticRegression": lambda: fit(m.LowRankLogisticRegression(landmarks(300)), 500_000),
    "KernelQuantileRegressor": lambda: fit(m.KernelQuantileRegressor([0.1, 0.9]), 200_000),
    "Nystroem": lambda: fit(landmarks(3000, landmarks="kmeans"), 100_000),
    "KernelPCA": lambda: fit(m.KernelPCA(5, kernel="rbf"), 100_000),
    "KernelKMeans": lambda: fit(m.KernelKMeans(), 100_000),
    "KernelPerceptron": lambda: fit(m.KernelPerceptron(), 200_000),
    "GPRegressor": lambda: fit(m.GPRegressor(n_inducing=200), 50_000),
    "GPRegressor, exact": lambda: fit(m.GPRegressor(solver="cholesky"), 6000),
    "GPRegressor, many rows": lambda: fit(m.GPRegressor(optimize=False), 150_000),
    "GPClassifier": lambda: fit(m.GPClassifier(), 3000),
    "GPClassifier, batches": lambda: fit(m.GPClassifier(), 30_000),
    "KernelLearner": lambda: fit(m.KernelLearner(max_iter=10_000), 100_000),
    "KernelLearner, rfm": lambda: fit(m.KernelLearner("rfm", n_jobs=1), 10_000),
    "AutoClassifier": lambda: fit(m.AutoClassifier(n_jobs=1), 30_000),
    "AutoRegressor": lambda: fit(m.AutoRegressor(n_jobs=1), 3000),
    "SVC.predict": lambda: use(m.SVC(C=0.01), "predict", 10_000, 500_000),
    "neighbours": lambda: use(m.KernelNeighborsClassifier(), "predict", 100_000, 100_000),
    "Gram @ v": lambda: of_gram(lambda gram: gram @ np.ones(100_000), 100_000),
    "mmd_test": lambda: of_samples(m.stats.mmd_test, 100_000),
    "hsic_test": lambda: of_samples(m.stats.hsic_test, 100_000),
    "one long series": lambda: lambda: GlobalAlignment()(rows(1, 100_000)[0]),
    "one long string": lambda: lambda: Subsequence()(["ab" * 50_000]),
}
