"""Redraw the manual's pictures that need no timing, each by the code that readers see."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import charts, page
from bench.workloads import data_folder

ROOT = Path(__file__).resolve().parents[1]
DPI = 110
_PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_EXAMPLE_DATA = {"co2_forecast": "co2_mm_mlo.txt", "solubility": "domain/esol.csv.gz"}


def painters(docs: Path) -> dict[str, Callable[[Path], None]]:
    """Return a function for each picture, by its file's name. It saves the picture at a path."""
    found: dict[str, Callable[[Path], None]] = {"overview.png": partial(_draw_overview, docs)}
    for script in sorted(ROOT.glob("examples/*.py")):
        if '"--picture"' in script.read_text("utf-8"):
            found[script.stem.replace("_", "-") + ".png"] = partial(_run_example, script)
    for path in sorted(docs.rglob("*.md")):
        text, code = path.read_text("utf-8"), ""
        for block in _PYTHON_BLOCK.findall(text):
            code += block
            for name in re.findall(r'savefig\("(.+?)"', block):
                if f"pictures/{name})" in text:
                    found[name] = partial(_run_python, ["-c", code])
    return found


def _draw_overview(docs: Path, picture: Path) -> None:
    text = (docs / "performance.md").read_text("utf-8")
    charts.overview(page.rows_of(text, "svm"), page.rows_of(text, "auto")).savefig(picture, dpi=DPI)


def _run_example(script: Path, picture: Path) -> None:
    name = _EXAMPLE_DATA.get(script.stem)
    data = [str((data_folder() / name).resolve(strict=True))] if name else []
    _run_python([str(script), *data, "--picture", picture.name], picture)


def _run_python(arguments: list[str], picture: Path) -> None:
    """Run Python in an empty folder, where it saves a file that has the picture's name."""
    with TemporaryDirectory() as folder:
        command, settings = [sys.executable, *arguments], os.environ | {"MPLBACKEND": "Agg"}
        subprocess.run(command, cwd=folder, env=settings, check=True)
        shutil.copyfile(Path(folder, picture.name), picture)
