"""How kernels are stored: by their parameters, and the limits on those."""

from dataclasses import dataclass, fields
from typing import Any

from mercer import kernels
from mercer._estimators.fields import State
from mercer.io._records import Recipe
from mercer.kernels._custom import Precomputed, RowByRow
from mercer.kernels._foreign import Foreign


@dataclass(frozen=True)
class _KernelRecipe:
    kind: Any

    def describe(self, value: kernels.Kernel) -> State:
        return value._state()

    def check(self, state: State) -> None:
        """A kernel checks its own parameters and limits."""

    def rebuild(self, state: State) -> Any:
        return self.kind._from_state(state)


@dataclass(frozen=True)
class _WrapperRecipe:
    """Stores an object that wraps a function, or another library's kernel, by its fields."""

    kind: Any

    def describe(self, value: Any) -> State:
        return {each.name: getattr(value, each.name) for each in fields(value) if each.init}

    def check(self, state: State) -> None:
        """Only a pickle can hold a function, and the other wrapper checks its kernel."""

    def rebuild(self, state: State) -> Any:
        return self.kind(**state)


KERNELS: list[Recipe] = [
    *(_KernelRecipe(getattr(kernels, name)) for name in kernels.__all__ if name != "Kernel"),
    _KernelRecipe(Precomputed),
    _WrapperRecipe(RowByRow),
    _WrapperRecipe(Foreign),
]
