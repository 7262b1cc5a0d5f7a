"""Every code block of the manual runs, every link resolves, and the API reference is complete.

`mkdocs build --strict` checks the links again as the site has them, and parses the docstrings.
"""

import io
import json
import os
import pkgutil
import re
import subprocess
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

import pytest

import mercer

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
PUBLIC_MODULES = ["mercer"] + [
    f"mercer.{module.name}"
    for module in pkgutil.iter_modules(mercer.__path__)
    if not module.name.startswith("_")
]
every_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix().removeprefix("docs/")
)


def run_shell(commands):
    if sys.platform == "win32":
        pytest.skip("the page has commands for a POSIX shell")
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", commands], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def run_python(code, names):
    with redirect_stdout(io.StringIO()) as output:
        exec(code, names)
    return output.getvalue()


def assert_shows(shown, printed):
    """The words are equal. On another CPU, a number may be off by 2% or by 1 in its last place."""
    assert NUMBER.sub("0", shown).split() == NUMBER.sub("0", printed).split(), printed
    for ours, theirs in zip(NUMBER.findall(shown), NUMBER.findall(printed), strict=True):
        decimals = len(ours.partition(".")[2])
        last_place = 1.5 * 10**-decimals if decimals else 0
        assert float(theirs) == pytest.approx(float(ours), rel=0.02, abs=last_place), printed


@every_page
def test_code_blocks_run(page, tmp_path, monkeypatch):
    """A `text` block is all that the Python before it prints, or a part of what the shell does."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names, printed, printer = {}, "", None
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            printed, printer = run_python(code, names), language
        elif language == "sh":
            printed, printer = run_shell(code), language
        elif language == "text" and printer == "python":
            assert_shows(code, printed)
        elif language == "text":
            assert code in printed
        elif language == "json":
            json.loads(code)
        else:
            assert language == "console"  # commands that install or build, and so cannot run here


@every_page
def test_no_block_escapes_by_being_indented(page):
    """Only the README's two set-up commands may be indented, because they install mercer."""
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    indented = re.findall(r"\n\n {4}(.*)", prose)
    assert [line for line in indented if not line.startswith("python3 -m venv")] == []


@every_page
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w-]", "", each.replace(" ", "-")) for each in headings}


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(([^)#]+\.md)", (ROOT / "README.md").read_text("utf-8"))
    assert {ROOT / path for path in listed} | {ROOT / "README.md"} == set(PAGES)


def test_the_api_reference_lists_every_public_module():
    listed = re.findall(r"^::: (.*)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(PUBLIC_MODULES)


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_every_public_name_has_a_docstring(name):
    """The API reference silently leaves out a name that has none."""
    module = import_module(name)
    assert [each for each in module.__all__ if not getattr(module, each).__doc__] == []
