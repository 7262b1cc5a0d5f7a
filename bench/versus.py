"""A table that sets each of mercer's cases beside its peers, with one row for each peer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from bench.measure import Cost, in_own_process
from bench.table import Table


class Versus(Table):
    def __init__(self, title: str, result: str) -> None:
        """`result` is the column that shows how good each entrant's answer is."""
        ours = "Case:<36", "Seconds", "MB:,.0f", result
        super().__init__(title, *ours, "Peer:<12", "×", "Its MB:,.0f", f"Its {result}")

    def compare(
        self,
        case: str,
        run: Callable[..., tuple[Cost, Any]],
        entrants: Mapping[str, Any],
        *arguments: Any,
    ) -> None:
        """Call `run(entrant, *arguments)` for mercer's entrant, and then for each of the others."""
        ours, result = in_own_process(run, entrants["mercer"], *arguments)
        cells = case, ours.seconds, ours.megabytes, result
        peers = [name for name in entrants if name != "mercer"]
        for name in peers:
            cost, theirs = in_own_process(run, entrants[name], *arguments)
            self.add(*cells, name, cost.seconds / ours.seconds, cost.megabytes, theirs)
        if not peers:
            self.add(*cells, None, None, None, None)
