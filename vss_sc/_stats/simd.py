"""A cache line of floats as one value in a kernel: 16 of float32 or 8 of float64.

numba does not vectorize a loop this short. LLVM lowers its own vector type to whatever the processor has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .._utils.types import Array

LINE_BYTES = 64


class _Line(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, LINE_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Line({dtype})")


class _LineModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, line: _Line) -> None:
        element = manager.lookup(line.dtype).get_value_type()
        super().__init__(manager, line, ir.VectorType(element, line.lanes))


register_model(_Line)(_LineModel)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    pointer = context.get_value_type(_Line(array_type.dtype)).as_pointer()
    return builder.gep(builder.bitcast(data, pointer), [index])


def _load(_: Any, array: Any, index: Any) -> Any:
    """``load(array, i)``: line ``i`` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=array.dtype.bitwidth // 8)

    return _Line(array.dtype)(array, types.intp), generate


def _store(_: Any, array: Any, index: Any, line: Any) -> Any:
    """``store(array, i, line)``: overwrite line ``i`` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments[:2])
        builder.store(arguments[2], address, align=array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.void(array, types.intp, line), generate


def _add_scaled(_: Any, total: Any, factor: Any, line: Any) -> Any:
    """``add_scaled(total, factor, line)``: total + factor × line."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = ir.Constant(arguments[0].type, ir.Undefined)
        first = builder.insert_element(empty, arguments[1], cgutils.int32_t(0))
        spread = builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(cgutils.int32_t, line.lanes), None))
        product = builder.fmul(spread, arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return line(line, line.dtype, line), generate


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """``prefetch(array, k)``: start to bring element ``k`` into the cache. It is harmless past the array's end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address, number = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])  # to read, into the nearest cache, as data
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


prefetch: Any = intrinsic(_prefetch)
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
add_scaled: Any = intrinsic(_add_scaled)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no line straddles two."""
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + LINE_BYTES, np.uint8)
    start = -raw.ctypes.data % LINE_BYTES
    return np.ndarray(shape, dtype, raw, start)
