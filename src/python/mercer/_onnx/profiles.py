"""The profiles of src/cpp/kernel/profiles/, as functions of a leaf and of its metric's values."""

import math
from collections.abc import Callable

from mercer._engine.program import Leaf
from mercer._onnx.control import repeat
from mercer._onnx.elementary import arcsin, log1p
from mercer._onnx.graph import Tensor

# Beyond this argument, a Matérn profile is 0. The cap keeps ∞ · 0 out of it.
_FAR = 1e6


def _affine(leaf: Leaf, m: Tensor) -> Tensor:
    return m * leaf.gamma + leaf.coef0


def _matern(leaf: Leaf, m: Tensor) -> Tensor:
    s = abs(m * leaf.gamma).sqrt()  # Rounding may leave a distance just below 0.
    if leaf.degree == 0:
        return (-s).exp()
    s = s.at_most(_FAR)
    return (-s).exp() * (s + 1 if leaf.degree == 1 else (s * (1 / 3) + 1) * s + 1)


def _periodic(leaf: Leaf, m: Tensor) -> Tensor:
    s = (m * leaf.gamma).sqrt()
    return (((s - s.op("Round")) * math.pi).op("Sin") ** 2 * -leaf.coef0).exp()


def _network(leaf: Leaf, angle: Tensor) -> list[Tensor]:
    """Return the arc-cosine and the neural tangent kernel of the angle θ / π."""

    def activate(angle: Tensor, sine: Tensor, haversine: Tensor, tangent: Tensor) -> list[Tensor]:
        gain = sine * (1 / math.pi) - angle * (1 - 2 * haversine)
        haversine = (haversine - 0.5 * gain).at_least(0)
        return [haversine, tangent * (1 - angle) + (1 - 2 * haversine)]

    def layer(_: Tensor, haversine: Tensor, tangent: Tensor) -> list[Tensor]:
        sine = 2 * (haversine - haversine * haversine).sqrt()
        return activate(arcsin(haversine.sqrt()) * (2 / math.pi), sine, haversine, tangent)

    first = (angle * (math.pi / 2)).op("Sin") ** 2
    state = activate(angle, (angle * math.pi).op("Sin"), first, 1 - 2 * first)
    if leaf.degree > 1:
        state = repeat(int(leaf.degree) - 1, state, layer)
    return [1 - 2 * state[0], state[1]]


PROFILES: dict[str, Callable[[Leaf, Tensor], Tensor]] = {
    "arc_cosine": lambda leaf, m: _network(leaf, m)[0],
    "decay": lambda leaf, m: (m * -leaf.gamma).exp(),
    "matern": _matern,
    "neural_tangent": lambda leaf, m: _network(leaf, m)[1],
    "periodic": _periodic,
    "power": lambda leaf, m: _affine(leaf, m) ** leaf.degree,
    "powered_exponential": lambda leaf, m: (-((m * leaf.gamma) ** leaf.degree)).exp(),
    "rational": lambda leaf, m: (log1p(m * leaf.gamma) * -leaf.degree).exp(),
    "root": lambda leaf, m: _affine(leaf, m).sqrt(),
    "tanh": lambda leaf, m: _affine(leaf, m).op("Tanh"),
}


def steepest_slope(leaf: Leaf) -> float:
    """Return a bound on the profile's slope by a squared distance. A rough profile has none."""
    if leaf.profile == "rational":
        return leaf.gamma * leaf.degree
    is_smooth = leaf.profile == "decay" or (leaf.profile == "matern" and leaf.degree > 0)
    return leaf.gamma if is_smooth else math.inf
