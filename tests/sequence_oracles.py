"""The kernels on strings and series, by listing everything that their definitions sum over."""

import functools
import itertools
from collections import Counter

import numpy as np

from mercer import kernels


def value(k, x, z):
    """Return a leaf's value. oracles.py has the algebra."""
    match k:
        case kernels.Spectrum(mismatches=0, reverse_complement=False):
            return _dot(*(Counter(_substrings(each, k.length)) for each in (x, z)))
        case kernels.Subsequence():
            return _dot(*(_patterns(each, k.length, k.decay) for each in (x, z)))
        case kernels.WeightedDegree():
            return sum(
                2 * (k.degree - size + 1) / (k.degree * (k.degree + 1)) * (a == b)
                for size in range(1, k.degree + 1)
                for a, b in zip(_substrings(x, size), _substrings(z, size), strict=False)
            )
        case kernels.GlobalAlignment():
            return np.exp(-alignment_distance(k, x, z, _over_all_alignments))
    raise TypeError(f"No oracle for {k!r}")


def _dot(a, b):
    return float(sum(a[key] * b[key] for key in a))


def _substrings(text, size):
    return [text[at : at + size] for at in range(len(text) - size + 1)]


@functools.lru_cache(maxsize=1000)
def _patterns(text, length, decay):
    weights = Counter()
    for places in itertools.combinations(range(len(text)), length):
        weights[tuple(text[at] for at in places)] += decay ** (places[-1] - places[0] + 1)
    return weights


def alignment_distance(k, x, z, total):
    """Return −log k(x, z). `total` gives the log of the sum, from the logs of the factors."""
    between, *own = (total(_log_factors(k, *pair)) for pair in [(x, z), (x, x), (z, z)])
    return sum(own) / 2 - between


def _log_factors(k, x, z):
    x, z = (np.reshape(each, (len(each), -1)) for each in (x, z))
    logs = -(((x[:, None] - z) / k.sigma) ** 2).sum(axis=2) / 2
    if k.band is not None:
        with np.errstate(divide="ignore"):
            logs += np.log(band_weights(len(x), len(z), k.band))
    return logs - np.log(2 - np.exp(logs))


@functools.cache
def band_weights(n, m, band):
    """Return the cosines between the points' windows, integrated between all of their edges."""
    centres = np.r_[(np.arange(n) + 0.5) / n, (np.arange(m) + 0.5) / m]
    steepness = np.repeat(
        [2 * np.clip(2 * (c - band - 1), 0, c) / (band + 1) for c in (n, m)], [n, m]
    )
    with np.errstate(divide="ignore"):
        edges = np.r_[0, 1, centres - 1 / steepness, centres + 1 / steepness]
    edges = np.unique(edges.clip(0, 1).round(15))
    nodes, shares = np.polynomial.legendre.leggauss(4)
    halves = np.diff(edges)[:, None] / 2
    times, shares = (edges[:-1, None] + halves * (1 + nodes)).ravel(), (halves * shares).ravel()
    windows = (
        np.maximum(1 - (steepness[:, None] * (times - centres[:, None])) ** 2, 0) * shares**0.5
    )
    windows /= np.linalg.norm(windows, axis=1, keepdims=True)
    return windows[:n] @ windows[n:].T


@functools.cache
def _alignments(n, m):
    """Return a row for each alignment, which marks its cells."""
    if min(n, m) == 1:
        return np.ones((1, n, m), bool)
    paths = np.concatenate(
        [
            np.pad(_alignments(n - down, m - across), [(0, 0), (0, down), (0, across)])
            for down, across in [(1, 0), (0, 1), (1, 1)]
        ]
    )
    paths[:, -1, -1] = True
    return paths


def _over_all_alignments(logs):
    return np.logaddexp.reduce(np.where(_alignments(*logs.shape), logs, 0).sum(axis=(1, 2)))


def by_recursion(logs):
    """Sum over the alignments of long series, one antidiagonal at a time."""
    n, m = logs.shape
    table = np.full((n + 1, m + 1), -np.inf)
    table[0, 0] = 0
    for diagonal in range(n + m - 1):
        i = np.arange(max(0, diagonal - m + 1), min(n, diagonal + 1))
        j = diagonal - i
        before = np.logaddexp(np.logaddexp(table[i, j + 1], table[i + 1, j]), table[i, j])
        table[i + 1, j + 1] = before + logs[i, j]
    return table[-1, -1]
