"""The processor's prefetch instruction, which numba does not offer."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core.cgutils import int32_t, voidptr_t
from numba.extending import intrinsic

from nvhcf.arrays import Array

_FOR_READING, _INTO_EVERY_CACHE, _DATA = int32_t(0), int32_t(3), int32_t(1)


def _typed(_: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [voidptr_t, int32_t, int32_t, int32_t])
        instruction = builder.module.declare_intrinsic("llvm.prefetch", [voidptr_t], kind)
        builder.call(instruction, [address, _FOR_READING, _INTO_EVERY_CACHE, _DATA])

    return types.void(array, position), generate


# In a kernel, `prefetch(array, position)` starts to load that entry of a flat array, and does not wait for it.
prefetch = cast(Callable[[Array, int], None], intrinsic(_typed))
