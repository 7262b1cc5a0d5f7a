"""How kernels are stored: by their parameters, and the limits on those."""

from dataclasses import dataclass
from typing import Any

from mercer import kernels
from mercer._parameters import check_bounds
from mercer.io._fields import State
from mercer.io._records import Recipe
from mercer.kernels._custom import Precomputed, RowByRow


@dataclass(frozen=True)
class _KernelRecipe:
    kind: Any

    def describe(self, value: kernels.Kernel) -> State:
        return {"params": value.get_params(deep=False), "limits": dict(value._limits)}

    def check(self, state: State) -> None:
        """A kernel checks its own parameters."""
        for name, pair in state["limits"].items():
            if pair is not None:
                check_bounds(name, pair)

    def rebuild(self, state: State) -> Any:
        return self.kind(**state["params"])._limited(state["limits"])


class _RowByRowRecipe:
    kind = RowByRow

    def describe(self, value: RowByRow) -> State:
        return {"function": value.function, "params": value.params}

    def check(self, state: State) -> None:
        """Only a pickle can hold the function."""

    def rebuild(self, state: State) -> RowByRow:
        return RowByRow(**state)


KERNELS: list[Recipe] = [
    *(_KernelRecipe(getattr(kernels, name)) for name in kernels.__all__ if name != "Kernel"),
    _KernelRecipe(Precomputed),
    _RowByRowRecipe(),
]
