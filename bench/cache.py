"""Measure the time that the SVM's row cache saves. mercer's internals force it on or off."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from bench.measure import Cost, Stopwatch, in_own_process
from bench.table import Table
from bench.workloads import CACHE_MB, SVM_WORKLOADS, Split
from mercer import SVC
from mercer._engine.dual import DualSolutions, SolverSettings


class ObservedSVC(SVC):
    caching = "auto"

    def _settings(self, row_count: int) -> SolverSettings:
        return replace(super()._settings(row_count), caching=self.caching)

    def _solve(self, *arguments: Any) -> list[DualSolutions]:
        [solutions] = super()._solve(*arguments)
        self.computed = sum(solution.entries_computed for solution in solutions)
        self.from_cache = sum(solution.entries_from_cache for solution in solutions)
        return [solutions]


def run_case(
    name: str, caching: str, data: Split, stopwatch: Stopwatch
) -> tuple[Cost, int, int, float]:
    workload = SVM_WORKLOADS[name]
    model = ObservedSVC(**workload.options, cache_size=CACHE_MB)
    model.caching = caching
    _, cost = stopwatch(lambda: model.fit(data.X, data.y))
    return cost, model.computed, model.from_cache, float(model.objective_.sum())


def compare_caching(
    stopwatch: Stopwatch, workloads: Iterable[str] = ("fashion20k", "a9a-hard")
) -> Iterator[Table]:
    table = Table(
        f"The row cache (cache_size={CACHE_MB}; users get 'auto')",
        *("Workload:<12", "Cache:<", "Fit s", "Fit MB:,.0f"),
        *("Computed, millions", "Hit rate:.1%", "Objective:.6f"),
    )
    for name in workloads:
        data = SVM_WORKLOADS[name].load()
        for caching in ("auto", "always", "never"):
            cost, computed, hits, objective = in_own_process(
                run_case, name, caching, data, stopwatch
            )
            rate = hits / (hits + computed)
            table.add(name, caching, cost.seconds, cost.megabytes, computed / 1e6, rate, objective)
    yield table
