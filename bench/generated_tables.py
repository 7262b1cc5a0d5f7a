"""Generated raw tables, each of which is hard for a kernel in one way."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

# A table's maker returns the features, and the signal from which the target is drawn.
Maker = Callable[[int, np.random.Generator], tuple[Any, Any]]


def _frame(values: Any) -> Any:
    return pd.DataFrame(values).add_prefix("x")


def thresholds(rows: int, random: np.random.Generator) -> tuple[Any, Any]:
    """Rules of the kind that a tree learns exactly."""
    x = random.uniform(size=(10, rows))
    rules = [(x[0] > 0.3) & (x[1] < 0.6), x[2] > 0.8, (x[3] > 0.45) & (x[4] > 0.2) & (x[0] < 0.7)]
    return _frame(x.T), np.dot([2, -1.5, 2], rules)


def interactions(rows: int, random: np.random.Generator) -> tuple[Any, Any]:
    x = random.normal(size=(12, rows))
    return _frame(x.T), x[0] * x[1] + np.sin(2 * x[2]) * np.sign(x[3]) + np.abs(x[4] - x[5])


def irrelevant(rows: int, random: np.random.Generator) -> tuple[Any, Any]:
    """Friedman's first function, beside 75 columns of noise."""
    x = random.uniform(size=(80, rows))
    signal = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return _frame(x.T), signal


def heavy_tails(rows: int, random: np.random.Generator) -> tuple[Any, Any]:
    x = np.exp(2 * random.normal(size=(10, rows))) * (random.uniform(size=(10, rows)) < 0.7)
    logs = np.log1p(x)
    return _frame(x.T), logs[0] - logs[1] * (x[2] > 0) + np.tanh(x[3] / (1 + x[4]))


def large_categories(rows: int, random: np.random.Generator) -> tuple[Any, Any]:
    table, signal = _frame(random.normal(size=(rows, 4))), np.zeros(rows)
    for levels in (8, 60, 1500):
        shares = 1 / np.arange(2, levels + 2)
        codes = random.choice(levels, rows, p=shares / shares.sum())
        table[f"of_{levels}"] = np.char.add("level ", codes.astype(str))
        signal += random.normal(size=levels)[codes] * (1 + 0.5 * table["x0"])
    return table, signal + table["x1"]


def mixed(rows: int, random: np.random.Generator) -> tuple[Any, Any]:
    """Twenty columns of numbers, categories, flags and dates, with gaps."""
    x = random.normal(size=(14, rows))
    table = _frame(np.vstack([x[:11], np.exp(x[11:])]).T)
    signal = np.sin(3 * x[0] + x[1] * x[2]) + (x[3] > 0.5) * x[11] + 0.5 * np.abs(x[4])
    for levels in (3, 6, 12, 300):
        codes = random.integers(levels, size=rows)
        table[f"of_{levels}"] = pd.Categorical.from_codes(codes, [f"c{n}" for n in range(levels)])
        signal += 0.4 * np.sin(1.7 * codes) * (1 + (levels == 6) * x[5])
    days = random.integers(2000, size=rows)
    table["day"] = np.datetime64("2020-01-01") + days.astype("timedelta64[D]")
    table["flag"] = x[6] + random.normal(size=rows) > 0
    table.loc[random.uniform(size=rows) < 0.1, "x4"] = np.nan
    return table, signal + 0.5 * np.sin(2 * np.pi * days / 365.25)


def hidden_directions(rows: int, random: np.random.Generator) -> tuple[Any, Any]:
    """A product of two directions among 100 columns."""
    X = random.normal(size=(rows, 100))
    directions, _ = np.linalg.qr(random.normal(size=(100, 2)))
    return _frame(X), (X @ directions).prod(axis=1)


MAKERS: dict[str, Maker] = {
    each.__name__: each
    for each in (thresholds, interactions, irrelevant, heavy_tails, large_categories, mixed)
}


def generated(maker: Maker, rows: int, has_classes: bool, seed: int = 0) -> Any:
    """Return a table with a noisy target as its last column."""
    random = np.random.default_rng(seed)
    table, signal = maker(rows, random)
    signal = np.asarray((signal - signal.mean()) / signal.std())
    if has_classes:
        return table.assign(target=random.uniform(size=rows) < expit(3 * signal))
    return table.assign(target=signal + 0.25 * random.normal(size=rows))
