"""The conda recipe repeats some facts of pyproject.toml, and must not fall behind it."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_conda_recipe_has_the_same_version_and_requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    recipe = (ROOT / "conda/recipe.yaml").read_text("utf-8")
    assert f"version: {project['version']}\n" in recipe
    listed = re.findall(r"- (\S+) (>=\S+)", recipe.partition("  run:")[2])
    assert {name.replace(".", "-") + bound for name, bound in listed} == {
        each.partition(";")[0] for each in project["dependencies"] if "win32" not in each
    }
