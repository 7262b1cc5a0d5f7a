"""A native kernel as plain data: a postfix program, and the spaces in which it sees the rows."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from mercer._engine.native import core
from mercer._engine.transforms import Chain, Transform, prepended

_MAX_STEPS = 10_000


class Comparison(NamedTuple):
    """A formula for two strings or series, as src/cpp/kernel/sequences/comparison.h defines it."""

    method: str
    size: int
    scale: float | None = 1.0  # None until it is chosen from the training rows


class Space(NamedTuple):
    """The rows after some transforms, perhaps scaled. Leaves in one space share its distances."""

    transforms: Chain = ()
    scales: tuple[float, ...] = ()
    unit_rows: bool = False
    comparison: Comparison | None = None  # if this is set, the rows are strings or series

    def require_width(self, width: int) -> None:
        for transform in self.transforms:
            width = transform._output_width(width)
        if self.scales and len(self.scales) != width:
            raise ValueError(
                f"The kernel has {len(self.scales)} per-feature scales, but sees {width} features."
            )


class Leaf(NamedTuple):
    """A metric and a profile, as src/cpp/kernel/leaf.h and profiles/ define them."""

    metric: str
    profile: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: float = 1.0
    space: Space = Space()

    @property
    def falls(self) -> bool:
        """Say whether the value falls as the metric grows."""
        return core.profile_falls(self.profile)


# A step is a leaf, an operation ("+", "*" or "normalize"), or a float, which is the exponent of a
# power.
Steps: TypeAlias = Sequence[Leaf | str | float]


def leaves_of(steps: Steps | None) -> list[Leaf]:
    return [step for step in steps or () if isinstance(step, Leaf)]


def after(steps: Steps, transform: Transform) -> Steps:
    """Return the program that applies the transform to the rows before anything else."""

    def moved(space: Space) -> Space:
        return space._replace(transforms=prepended(transform, space.transforms))

    return [
        step._replace(space=moved(step.space)) if isinstance(step, Leaf) else step for step in steps
    ]


def centred(steps: Steps) -> Steps:
    """Return the program with each dot product taken around the centre of the points' frame."""
    return [
        step._replace(metric="centred_dot")
        if isinstance(step, Leaf) and step.metric == "dot" and not step.space.unit_rows
        else step
        for step in steps
    ]


def diagonal_steps(steps: Steps, dot: str) -> Steps:
    """Return the program of k(x, x) for "row_dot", or of k(z, z) for "column_dot"."""

    def with_itself(leaf: Leaf) -> Leaf:
        if leaf.metric == "tanimoto":  # the metric is 1, and its profile is affine
            return leaf._replace(metric="none", coef0=leaf.gamma + leaf.coef0)
        # A point's distance from itself is zero.
        return leaf._replace(metric=dot if leaf.metric.endswith("dot") else "none")

    return [with_itself(step) if isinstance(step, Leaf) else step for step in steps]


def normalized(steps: Steps) -> Steps:
    """Return the program of k(x, z) / √(k(x, x) · k(z, z))."""
    if 3 * len(steps) > _MAX_STEPS:  # each level of nesting triples the program
        raise ValueError(
            f"The normalised kernel would take {3 * len(steps):,} operations for each value; the "
            f"limit is {_MAX_STEPS:,}."
        )
    return [
        *steps,
        *diagonal_steps(steps, "row_dot"),
        *diagonal_steps(steps, "column_dot"),
        "normalize",
    ]
