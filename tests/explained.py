"""Slow formulas for gradients and Shapley values, which use only a model's public methods."""

import itertools
import math

import numpy as np
import pandas as pd

METHODS = {"prediction": "predict", "decision": "decision_function", "probability": "predict_proba"}


def default_output(model):
    if hasattr(model, "decision_function"):
        return "decision"
    return "probability" if hasattr(model, "predict_proba") else "prediction"


def method_of(model, output="auto"):
    return getattr(model, METHODS[default_output(model) if output == "auto" else output])


def differences(function, X, step=1e-5):
    """Return the central differences by each column of an array."""
    steps = step * np.eye(X.shape[1])
    return np.stack([(function(X + h) - function(X - h)) / (2 * step) for h in steps], axis=1)


def shapley_values(function, X, background):
    """Return the values by their definition: each player's mean gain over the others' subsets."""
    (count, width), size = X.shape, len(background)
    subsets = np.array(list(itertools.product([False, True], repeat=width)))
    joined = pd.concat([pd.DataFrame(X), pd.DataFrame(background)], ignore_index=True)
    rows, others = np.arange(count)[:, None, None], count + np.arange(size)[:, None]
    picks = np.where(subsets[:, None, None], rows, others).reshape(-1, width)
    columns = [joined.iloc[own, at].reset_index(drop=True) for at, own in enumerate(picks.T)]
    mixed = pd.concat(columns, axis=1)
    outputs = function(mixed if isinstance(X, pd.DataFrame) else mixed.to_numpy())
    means = outputs.reshape(len(subsets), count, size, *outputs.shape[1:]).mean(axis=2)
    worth = dict(zip(map(tuple, subsets), means, strict=True))

    def value(at):
        return sum(
            (worth[(*each[:at], True, *each[at + 1 :])] - worth[each])
            / (width * math.comb(width - 1, sum(each)))
            for each in worth
            if not each[at]
        )

    return np.stack([value(at) for at in range(width)], axis=1)


def numbers(count=60, width=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, width))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * X[:, -1] + 0.1 * random.normal(size=count)


def classes_of(y, count):
    edges = np.quantile(y, np.linspace(0, 1, count + 1)[1:-1])
    return np.array(list("abcde"))[np.digitize(y, edges)]


def table(count=80, seed=0):
    """Return a raw table with a long tail, gaps, categories, dates and an identifier."""
    random = np.random.default_rng(seed)
    hours = random.integers(0, 20_000, count)
    frame = pd.DataFrame({
        "price": random.lognormal(0, 1.3, count),
        "age": np.where(random.random(count) < 0.15, np.nan, random.normal(40, 10, count)),
        "city": random.choice(["Oslo", "Rome", "Lima"], count),
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(hours, "h"),
        "id": [f"K{at:05}" for at in range(count)],
    })  # fmt: skip
    y = np.log(frame.price) * np.where(frame.city == "Oslo", 2, 1) + frame.age.fillna(30) / 10
    return frame, np.array(y + np.sin(hours * 2 * np.pi / 24))
