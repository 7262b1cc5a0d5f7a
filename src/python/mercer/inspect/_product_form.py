"""Write a kernel as a sum of terms whose Shapley values have a closed form.

A *player* is an input column, and owns the features that come from it. A term is a dot product, or
a product with one factor for each player.
"""

import math
from functools import reduce
from typing import NamedTuple

from mercer._engine.compiled import constant_diagonal
from mercer._engine.program import Leaf, Steps
from mercer._engine.transforms import Chain, PiecewiseLinear, Projection, Selection
from mercer._support.arrays import Indices

# Multiplying out sums could make any number of terms.
_MAX_TERMS = 256
_SUMMED_METRICS = ("squared_l2", "l1", "chi2")


class Term(NamedTuple):
    """The product of a number and some kernels. A term with a `dot` has no other kernel."""

    factor: float = 1.0
    decays: tuple[Leaf, ...] = ()  # each is exp(−gamma · a sum over the features)
    singles: tuple[tuple[int, Steps], ...] = ()  # any kernels that each read a single player
    dot: Leaf | None = None

    @property
    def is_constant(self) -> bool:
        return not (self.decays or self.singles or self.dot)


class _Operand(NamedTuple):
    steps: Steps
    players: frozenset[int]
    terms: list[Term] | None  # None if it has no such form


def follow(chain: Chain, players: Indices) -> tuple[int, Indices]:
    """Return how many of the transforms keep the players apart, and who owns their results."""
    for count, transform in enumerate(chain):
        if isinstance(transform, Selection):
            players = players[transform.columns]
        elif isinstance(transform, Projection):
            is_read = transform.matrix != 0
            owners = players[is_read.argmax(axis=0)]
            if (is_read & (players[:, None] != owners)).any():
                return count, players
            players = owners
        elif not isinstance(transform, PiecewiseLinear):
            return count, players
    return len(chain), players


def terms_of(steps: Steps, players: Indices) -> list[Term] | None:
    """Return the terms of a kernel whose features belong to these players, if it has that form."""
    stack: list[_Operand] = []
    for step in steps:
        if isinstance(step, Leaf):
            found = _of_leaf(step, players)
        else:
            count = {"+": 2, "*": 2, "normalize": 3}.get(str(step), 1)
            found, stack = _combined(step, stack[-count:]), stack[:-count]
        if not found.players:
            found = found._replace(terms=[Term(constant_diagonal(found.steps) or 0.0)])
        elif len(found.players) == 1:
            found = found._replace(terms=[Term(singles=((min(found.players), found.steps),))])
        stack.append(found)
    return stack[0].terms


def _of_leaf(leaf: Leaf, players: Indices) -> _Operand:
    if leaf.metric == "none":
        return _Operand([leaf], frozenset(), None)
    count, owners = follow(chain := leaf.space.transforms, players)
    rest, terms = chain[count:], None
    if leaf.profile == "decay" and leaf.metric in _SUMMED_METRICS and not rest:
        terms = [Term(decays=(leaf,))]
    is_dot = leaf.metric in ("dot", "centred_dot")
    is_affine = is_dot and leaf.profile == "power" and leaf.degree == 1
    if is_affine and all(isinstance(each, Selection | Projection) for each in rest):
        terms = [Term(dot=leaf), Term(leaf.coef0)][: 1 + bool(leaf.coef0)]
    return _Operand([leaf], frozenset(owners.tolist()), None if leaf.space.unit_rows else terms)


def _combined(operation: str | float, operands: list[_Operand]) -> _Operand:
    steps = [*(step for each in operands for step in each.steps), operation]
    players = frozenset().union(*(each.players for each in operands))
    first, last, terms = operands[0].terms, operands[-1].terms, None
    if first is not None and last is not None and operation != "normalize":
        if isinstance(operation, float):
            terms = _power(first, operation)
        else:
            terms = first + last if operation == "+" else _product(first, last)
    return _Operand(steps, players, terms)


def _product(first: list[Term] | None, second: list[Term] | None) -> list[Term] | None:
    if first is None or second is None:
        return None
    if len(first) * len(second) > max(len(first), len(second), _MAX_TERMS):
        return None
    pairs = [(a, b) for a in first for b in second]
    if any((a.dot or b.dot) and not (a.is_constant or b.is_constant) for a, b in pairs):
        return None
    return [
        Term(a.factor * b.factor, a.decays + b.decays, a.singles + b.singles, a.dot or b.dot)
        for a, b in pairs
    ]


def _power(terms: list[Term], exponent: float) -> list[Term] | None:
    [term, *others] = terms
    if not (others or term.singles or term.dot) and term.factor > 0:
        decays = (leaf._replace(gamma=exponent * leaf.gamma) for leaf in term.decays)
        return [Term(math.pow(term.factor, exponent), tuple(decays))]
    if exponent % 1 or exponent > math.log2(_MAX_TERMS):
        return None
    start: list[Term] | None = [Term()]
    return reduce(_product, [terms] * int(exponent), start)
