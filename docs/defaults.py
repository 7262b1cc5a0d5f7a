"""An extension of Griffe, which reads the source for the API reference."""

import griffe


class ShowDefaultValues(griffe.Extension):
    """Shows a default argument by its value where the source names a constant."""

    def on_function(self, *, func: griffe.Function, **_: object) -> None:
        for parameter in func.parameters:
            if isinstance(parameter.default, griffe.ExprName):
                path = parameter.default.canonical_path
                if path.startswith("mercer.") and func.modules_collection[path].is_attribute:
                    parameter.default = func.modules_collection[path].value
