"""Find the rule that exports an object, or say why there is none."""

from collections.abc import Mapping
from typing import TypeVar

from mercer._model import foreign_method
from mercer._onnx.graph import ExportError

Rule = TypeVar("Rule")


def rule_for(rules: Mapping[type, Rule | str], value: object) -> Rule:
    """Return the rule for the value's class or nearest base class. A text is a reason to refuse."""
    kind = type(value)
    found = next((rules[each] for each in kind.__mro__ if each in rules), "it has no ONNX form.")
    if method := foreign_method(value):
        found = f"its {method} is its own Python code, which an ONNX file cannot hold."
    if isinstance(found, str):
        raise ExportError(f"{kind.__name__} cannot be exported, because {found}")
    return found
