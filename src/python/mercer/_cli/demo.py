"""`mercer demo` fits the main models on the digits that come with scikit-learn."""

import time
from argparse import Namespace

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from mercer._engine.info import build_info
from mercer._estimators.features.fourier import RandomFourierFeatures
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.kernel_ridge.exact import KernelRidge
from mercer._estimators.svm.classifiers import SVC
from mercer.kernels import RBF


def run(options: Namespace) -> None:
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X / 16, y, stratify=y, random_state=0)
    kernel, one_hot = RBF(gamma=0.2), np.eye(10)[y_train]
    landmarks = Nystroem(kernel, n_components=400, random_state=0)
    fourier = RandomFourierFeatures(kernel, n_components=800, random_state=0)
    models = [
        ("SVC", SVC(kernel=kernel, C=10), y_train),
        ("KernelRidge", KernelRidge(0.01, kernel=kernel), one_hot),
        ("Nystroem + linear", make_pipeline(landmarks, RidgeClassifier(0.01)), y_train),
        ("Fourier features + linear", make_pipeline(fourier, RidgeClassifier(0.1)), y_train),
    ]

    info = build_info()
    print(f"mercer {info['version']}, instruction set: {info['isa']}, threads: {info['threads']}")
    print(f"Handwritten digits: {len(y_train):,} to train, {len(y_test):,} to test, {kernel}\n")
    print(f"{'model':<26}{'accuracy':>9}{'fit':>11}{'predict':>11}")
    for name, model, targets in models:
        start = time.perf_counter()
        model.fit(X_train, targets)
        fitted = time.perf_counter()
        predicted = model.predict(X_test)
        done = time.perf_counter()
        labels = predicted.argmax(axis=1) if predicted.ndim == 2 else predicted
        print(
            f"{name:<26}{np.mean(labels == y_test):>9.1%}"
            f"{1000 * (fitted - start):>8.1f} ms{1000 * (done - fitted):>8.1f} ms"
        )
