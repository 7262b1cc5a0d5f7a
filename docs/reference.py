"""Corrections to how Griffe reads the source for the API reference."""

import ast
import re

import griffe

CHOICES = re.compile(r"^(\w+ : )\{(.*?)\}", re.MULTILINE)


class Corrections(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        """Spell out `{a, b}`: Griffe takes `a` for the default, and drops the rest of the line."""
        if obj.docstring:
            obj.docstring.value = CHOICES.sub(r"\1one of (\2)", obj.docstring.value)

    def on_class_members(self, *, node: object, cls: griffe.Class, **_: object) -> None:
        """Read `__doc__ = f"..."`, by which classes share the text in a module's constants."""
        for line in getattr(node, "body", []):
            match line:
                case ast.Assign(targets=[ast.Name("__doc__")], value=ast.JoinedStr(parts)):
                    texts = (
                        str(cls.module[ast.unparse(part.value)].value)
                        if isinstance(part, ast.FormattedValue)
                        else ast.unparse(part)
                        for part in parts
                    )
                    text = "".join(map(ast.literal_eval, texts))
                    cls.docstring = griffe.Docstring(text, parent=cls, parser="numpy")

    def on_function(self, *, func: griffe.Function, **_: object) -> None:
        """Show each signature as `inspect.signature` would."""
        for parameter in list(func.parameters):
            if parameter.name.startswith("_"):  # a bare ClassVar, taken for a dataclass's field
                del func.parameters[parameter.name]
            elif isinstance(parameter.default, griffe.ExprName):  # a constant: show its value
                path = parameter.default.canonical_path
                if path.startswith("mercer.") and func.modules_collection[path].is_attribute:
                    parameter.default = func.modules_collection[path].value
