"""Small data sets and helpers that several test files use."""

import os
import subprocess
import sys
import textwrap
import tracemalloc

import numpy as np


def blobs(rows=60, classes=2, features=2, distance=3.0, seed=0):
    """Unit Gaussians with alternating labels, the nearest ones `distance` apart."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    centres = rng.normal(size=(classes, features))
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2)
    centres *= distance / gaps[gaps > 0].min()
    return rng.normal(size=(rows, features)) + centres[y] - centres.mean(axis=0), y


def wave(rows=80, features=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] / 2 + rng.normal(0, 0.2, rows)


def thinned(X, density, seed=0):
    """X with all but a share of its values set to zero."""
    return X * (np.random.default_rng(seed).random(X.shape) < density)


def rbf_block(A, B, gamma=0.5):
    return np.exp(-gamma * ((A[:, None] - B[None]) ** 2).sum(axis=2))


class CountingRBF:
    def __init__(self, gamma=0.5):
        self.gamma, self.entries = gamma, 0

    def __call__(self, A, B):
        self.entries += len(A) * len(B)
        return rbf_block(A, B, self.gamma)


def peak(call):
    """Return the most bytes that Python and NumPy held at once during the call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(code, **environment):
    """Runs a script in a new interpreter. The time-out only turns a hang into a failure."""
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def output_of(code, **environment):
    result = run_python(code, **environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
