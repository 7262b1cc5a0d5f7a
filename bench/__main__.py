"""Measure mercer beside its peers. docs/performance.md describes the method and the data."""

from __future__ import annotations

import argparse
import json
import platform
import shutil
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

import mercer
from bench.sections import SECTIONS
from bench.table import Table
from bench.workloads import SVM_WORKLOADS

DOCS = Path(__file__).resolve().parents[1] / "docs"
USUAL = ["gram", "models", "svm", "cache"]
# These options go to every section whose function has a parameter of that name.
VARIATIONS = "workloads", "tables", "seed"


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("figures", nargs="?", choices=["figures"], help="write the tables and pictures of docs/")
    add("--real", action="store_true", help="use full sizes, and the data sets in $MERCER_DATA")
    add(
        "--only",
        nargs="+",
        choices=[*SECTIONS, "pictures"],
        metavar="SECTION",
        help=f"some of {', '.join(SECTIONS)}. The default is the first four, or all with --real. "
        "With figures, there is also 'pictures', for those that need no timing",
    )
    add("--json", type=Path, default=Path("bench-results.json"), help="the file for every result")
    add = parser.add_argument_group("with figures").add_argument
    add("--machine", help="the processor's name in the captions")
    add("--trial", type=Path, metavar="FOLDER", help="use quick sizes, in a new copy of docs/")
    add = parser.add_argument_group("without figures").add_argument
    add("--workloads", nargs="+", choices=SVM_WORKLOADS, help="other data for the SVM sections")
    add("--tables", type=lambda text: Path(text).resolve(), help="a folder for the auto sections")
    add("--seed", type=int, help="the shuffle of the auto sections")

    options = parser.parse_args(arguments)
    options.variations = {x: vars(options)[x] for x in VARIATIONS if vars(options)[x] is not None}
    if options.figures and (options.variations or options.real):
        parser.error("figures takes none of --real, --workloads, --tables and --seed")
    if not options.figures and (options.trial or "pictures" in (options.only or ())):
        parser.error("--trial and pictures need `python -m bench figures`")
    if options.trial and options.trial.exists():
        parser.error(f"{options.trial} exists already, and --trial needs a new folder")
    if options.figures:
        options.real = not options.trial
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse_arguments(arguments)
    peers = {peer for section in SECTIONS.values() for peer in section.peers}
    results: dict[str, Any] = {
        "mercer": mercer.build_info(),
        "machine": platform.platform(),
        "peers": {each.name: each.version for each in distributions() if each.name in peers},
    }
    for key, value in results.items():
        print(f"{key}: {value}")

    def measure(name: str) -> list[Table]:
        tables = SECTIONS[name].run(options.real, **options.variations)
        results.setdefault("sections", {})[name] = {table.title: table.rows for table in tables}
        options.json.write_text(json.dumps(results, indent=1) + "\n", "utf-8")
        return tables

    if options.figures:
        from bench import figures  # Only this needs matplotlib.

        docs = shutil.copytree(DOCS, options.trial) if options.trial else DOCS
        run(figures.steps(docs, options.only, measure, options.machine or figures.processor()))
    else:
        names = options.only or (SECTIONS if options.real else USUAL)
        run({name: partial(measure, name) for name in names})


def run(steps: dict[str, Callable[[], object]]) -> None:
    """Run every step that has its peers and its data, and end with the list of the others."""
    left = []
    for name, step in steps.items():
        print(f"\n# {name}", flush=True)
        try:
            step()
        except (
            FileNotFoundError,
            ModuleNotFoundError,
            BrokenExecutor,
            CalledProcessError,
        ) as error:
            reason = "its script failed" if isinstance(error, CalledProcessError) else error
            left.append(f"Left out {name}: {str(reason).rstrip('.')}.")
            print(left[-1], flush=True)
    if left:
        raise SystemExit(
            "\n".join(["", *left, "docs/performance.md lists the peers and the data."])
        )


if __name__ == "__main__":
    main()
