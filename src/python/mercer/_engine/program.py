"""A native kernel as plain data: a postfix program, and the spaces in which it sees the rows."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from mercer._engine.native import core
from mercer._support.arrays import Rows
from mercer._support.columns import require_columns, take_columns

_MAX_STEPS = 10_000


class Space(NamedTuple):
    """Some columns of the rows, perhaps scaled. Leaves that share a space share its distances."""

    columns: tuple[int, ...] | None = None
    scales: tuple[float, ...] = ()
    unit_rows: bool = False

    def select(self, X: Rows) -> Rows:
        self.require_width(X.shape[1])
        return X if self.columns is None else take_columns(X, self.columns)

    def require_width(self, width: int) -> None:
        if self.columns is not None:
            require_columns(self.columns, width)
            width = len(self.columns)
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


def on_columns(steps: Steps, columns: tuple[int, ...]) -> Steps:
    def restricted(space: Space) -> Space:
        if space.columns is None:
            return space._replace(columns=columns)
        require_columns(space.columns, len(columns))
        return space._replace(columns=tuple(columns[inner] for inner in space.columns))

    return [
        step._replace(space=restricted(step.space)) if isinstance(step, Leaf) else step
        for step in steps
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
    # A point's distance from itself is zero.
    return [
        step._replace(metric=dot if step.metric.endswith("dot") else "none")
        if isinstance(step, Leaf)
        else step
        for step in steps
    ]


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
