"""Writes api.md from the docstrings. Run `python docs/make_api.py` after changing one."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import mercer
import mercer.dask
import mercer.plot

MODULES = [mercer, mercer.kernels, mercer.io, mercer.dask, mercer.plot, mercer.testing]
HEADER = """# API reference

`docs/make_api.py` writes this page from the docstrings. Estimators also have scikit-learn's usual
methods, such as `get_params`, `score` and `fit_transform`. A name that starts with `_` is private.
"""


def call(name: str, function: Any) -> str:
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def markdown(docstring: str) -> str:
    """A section of `names : meaning` lines becomes a list."""
    text = re.sub(r"^(\w+)\n-+$", r"**\1**\n", docstring, flags=re.MULTILINE)
    text = re.sub(r"^((?:\w+,\s)*\w+) : ", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"^ +", "  ", text, flags=re.MULTILINE)


def own_members(owner: type) -> Iterator[tuple[str, Any]]:
    """Those that mercer documents. `Kernel` stands for all kernels."""
    bases = [each for each in owner.__mro__ if each.__module__.startswith("mercer")]
    if issubclass(owner, mercer.kernels.Kernel):
        bases = [owner] if owner is mercer.kernels.Kernel else []
    members = {name: member for base in reversed(bases) for name, member in vars(base).items()}
    for name, member in sorted(members.items()):
        member = getattr(member, "fn", member)  # scikit-learn's `available_if`
        is_code = inspect.isfunction(member) or isinstance(member, property | cached_property)
        is_public = name == "__call__" or not re.match(r"_|set_\w+_request$|set_params$", name)
        if is_public and is_code and member.__doc__:
            yield name, member


def describe(name: str, thing: Any) -> str:
    parts = [f"### {name}", call(name, thing), markdown(inspect.cleandoc(thing.__doc__))]
    members = own_members(thing) if inspect.isclass(thing) else ()
    lines = [
        f"- {call(name, member) if callable(member) else f'`{name}`'}: "
        + " ".join(member.__doc__.split())
        for name, member in members
    ]
    return "\n\n".join([*parts, "**Members**", "\n".join(lines)] if lines else parts)


def reference() -> str:
    parts = [HEADER.strip()]
    for module in MODULES:
        things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
        things = {name: each for name, each in things.items() if not inspect.ismodule(each)}
        parts += [f"## {module.__name__}", *map(describe, things, things.values())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
