"""Store a kernel as its parameters and their bounds, and a warp. Their constructors check them."""

from typing import Any

from mercer import kernels
from mercer._estimators.fields import State
from mercer.io._serializers import Serializer
from mercer.kernels._custom import Precomputed, RowByRow
from mercer.kernels._foreign import Foreign


class _KernelSerializer(Serializer):
    def describe(self, value: kernels.Kernel | kernels.Warp) -> State:
        return value._state()

    def rebuild(self, state: State) -> Any:
        return self.kind._from_state(state)


KERNELS: list[Serializer] = [
    *(_KernelSerializer(getattr(kernels, name)) for name in kernels.__all__ if name != "Kernel"),
    _KernelSerializer(Precomputed),
    # These two wrap a function and another library's kernel. Only a pickle can hold a function.
    Serializer(RowByRow),
    Serializer(Foreign),
]
