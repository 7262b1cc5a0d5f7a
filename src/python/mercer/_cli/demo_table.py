"""The demo's made-up table of used cars, with text, dates and gaps."""

import numpy as np
import pandas as pd

_NEW_PRICES = {"city": 15_000, "compact": 24_000, "estate": 33_000, "SUV": 41_000, "van": 30_000}
_POWERS = {"city": 55, "compact": 85, "estate": 115, "SUV": 135, "van": 100}
_CONDITIONS = {"worn": 0.8, "fair": 0.92, "good": 1.0, "mint": 1.08}


def used_cars(count: int) -> pd.DataFrame:
    """Return the same cars on every call. The last column is the price."""
    random = np.random.RandomState(0)  # Unlike a Generator's, its numbers never change.
    body = pd.Series(random.choice(list(_NEW_PRICES), count, p=[0.2, 0.3, 0.2, 0.2, 0.1]))
    fuel = pd.Series(random.choice(["petrol", "diesel", "hybrid"], count, p=[0.5, 0.35, 0.15]))
    condition = pd.Series(random.choice(list(_CONDITIONS), count, p=[0.1, 0.3, 0.45, 0.15]))
    years = random.uniform(0.5, 15, count)
    km = years * np.where(fuel == "diesel", 19_000, 12_000) * random.lognormal(0, 0.35, count)
    engine = random.lognormal(0, 0.2, count)

    price = body.map(_NEW_PRICES) * engine**0.7 * np.where(fuel == "hybrid", 1.15, 1)
    price *= 0.91**years * np.exp(-km / 400_000) * condition.map(_CONDITIONS)
    price *= np.where(years < 3, 1.08, 1)  # It is still under warranty.
    price *= np.where((fuel == "diesel") & (years > 9), 0.75, 1)  # Some towns ban it.
    price *= random.lognormal(0, 0.1, count)

    registered = np.datetime64("2025-01-01") - (365.25 * years).astype("timedelta64[D]")
    return pd.DataFrame(
        {
            "body": body,
            "fuel": fuel,
            "registered": registered.astype(str),
            "km": pd.Series(km.round(-2)).mask(random.rand(count) < 0.1),
            "power": (body.map(_POWERS) * engine).round(),
            "condition": condition.mask(random.rand(count) < 0.2),
            "colour": random.choice(["black", "white", "grey", "blue", "red"], count),
            "price": price.round(-1),
        }
    )
