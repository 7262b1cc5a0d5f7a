"""The learnt parameters of a kernel, and the limits within which they are learnt."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mercer._support.parameters import check_bounds

Bounds: TypeAlias = tuple[float, float]

# One pair, a pair for each feature, or None for a fixed parameter.
Limit: TypeAlias = Bounds | tuple[Bounds, ...] | None

# A parameter without bounds may move by this factor.
FREE_RANGE = 1e10


class Parameter(NamedTuple):
    """One entry of a kernel's theta. A vector of scales has an entry for each feature."""

    name: str  # such as "k1__gamma"
    value: float
    bounds: Bounds | None


def check_limit(name: str, limit: Any, params: dict[str, Any]) -> Limit:
    if limit is None:
        return None
    widths = [len(value) for value in params.values() if isinstance(value, tuple)]
    if np.asarray(limit, object).ndim == 2 and len(limit) in widths:
        return tuple(check_bounds(name, pair) for pair in limit)
    return check_bounds(name, limit)


def bounds_at(limit: Any, feature: int | None) -> Bounds | None:
    if limit is None:
        return None
    is_shared = np.ndim(limit) == 1
    if not is_shared and (feature is None or feature >= len(limit)):
        raise ValueError(f"The kernel has {len(limit)} pairs of bounds, but not as many scales.")
    low, high = limit if is_shared else limit[feature]
    return low, high


def confined(limits: dict[str, Limit], name: str, usual: Bounds, valid: Bounds) -> dict[str, Limit]:
    """Keep the bounds of one number within its `valid` range. If it has none, it gets `usual`."""
    if (bounds := bounds_at(limits.get(name, usual), None)) is None:
        return limits
    low, high = (min(max(end, valid[0]), valid[1]) for end in bounds)
    return limits | {name: (low, high)}


def usable_bounds(pair: Any, value: float) -> Bounds:
    """Make scikit-learn's bounds finite and positive. There, 0 or infinity means no bound."""
    low, high = map(float, pair)
    middle = min(max(value, low), high) or min(high, 1)
    return low if low > 0 else middle / FREE_RANGE, high if high < np.inf else middle * FREE_RANGE
