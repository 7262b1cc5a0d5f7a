"""Measure the figures of the manual again, and write them into its pages and pictures."""

from __future__ import annotations

import platform
import re
from collections.abc import Callable, Iterable
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import mercer
from bench import page
from bench.charts import CHARTS
from bench.pictures import DPI, painters
from bench.sections import SECTIONS
from bench.table import Table

Measure = Callable[[str], list[Table]]


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text("utf-8")) if info.exists() else None
    return found[1] if found else platform.machine()


def caption(machine: str, peers: Iterable[str]) -> str:
    build = mercer.build_info()
    text = f"{machine}, {build['isa']}, {build['threads']} cores."
    try:
        versions = ", ".join(f"{peer} {version(peer)}" for peer in peers)
    except PackageNotFoundError as error:
        raise ModuleNotFoundError(f"{error.name} is not installed") from None
    return f"{text} With {versions}." if versions else text


def update_section(docs: Path, name: str, measure: Measure, machine: str) -> None:
    setup = caption(machine, SECTIONS[name].peers)  # It comes first, to check the peers.
    tables, path = measure(name), docs / "performance.md"
    text = page.rewritten(path.read_text("utf-8"), name, tables, setup)
    if name in CHARTS:
        picture, draw = CHARTS[name]
        draw(tables[0].rows).savefig(docs / "pictures" / picture, dpi=DPI)
    path.write_text(text, "utf-8", newline="\n")


def steps(
    docs: Path, only: list[str] | None, measure: Measure, machine: str
) -> dict[str, Callable[[], object]]:
    """Return the work for each section and picture. Pictures come last, since one shows tables."""
    shown = page.sections_of((docs / "performance.md").read_text("utf-8"))
    only = only or [*(name for name in SECTIONS if name in shown), "pictures"]
    if others := set(only) - shown - {"pictures"}:
        raise SystemExit(f"The manual has no figure of {sorted(others)}. Use --real to print them.")
    found: dict[str, Callable[[], object]] = {
        name: partial(update_section, docs, name, measure, machine)
        for name in only
        if name in shown
    }
    for name, paint in painters(docs).items():
        if "pictures" in only or (name == "overview.png" and {"svm", "auto"} & set(only)):
            found[name] = partial(paint, docs / "pictures" / name)
    return found
