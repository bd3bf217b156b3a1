"""What Numba's Python cannot say, in LLVM's portable instructions."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from qsweep_algos.numba_private import NO_REFERENCE_COUNTS, cgutils

# Nothing in the kernels allocates, so reference counts would only cost time.
OPTIONS: dict[str, Any] = NO_REFERENCE_COUNTS | {"error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
part: Any = numba.njit(**_INLINED, **OPTIONS)

# Typed as Any, since callers do not pass the `typing_context` that these functions take first.
_instruction: Any = intrinsic(prefer_literal=True)


@_instruction
def at(typing_context: Any, array: Any, index: Any) -> Any:
    """A pointer to element `index` of a contiguous array, counted flat."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.gep(data, [arguments[1]])

    return types.CPointer(array.dtype)(array, types.intp), generate


@_instruction
def distance(typing_context: Any, array: Any, other: Any) -> Any:
    """The index at which `at(array, index)` is the start of `other`. Their entries are 8 bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        starts = (context.make_array(array)(context, builder, each).data for each in arguments)
        here, there = (builder.ptrtoint(start, ir.IntType(64)) for start in starts)
        return builder.ashr(builder.sub(there, here), here.type(3))

    return types.int64(array, array), generate


def _room(kind: Any, length: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(kind), size=length.literal_value)

    return types.CPointer(kind)(length), generate


@_instruction
def on_stack(typing_context: Any, length: Any) -> Any:
    """Room for a constant number of int64, which the compiler knows to overlap no array."""
    return _room(types.int64, length)


@_instruction
def floats_on_stack(typing_context: Any, length: Any) -> Any:
    return _room(types.float64, length)


@_instruction
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once on every processor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


@_instruction
def largest_mask(typing_context: Any, values: Any, length: Any) -> Any:
    """Bit k is set if values[k] is the largest of a constant number of float64. Never 0."""
    size = length.literal_value

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, index = ir.VectorType(ir.DoubleType(), size), ir.IntType(32)
        row = builder.load(builder.bitcast(arguments[0], vector.as_pointer()), align=8)
        reduce = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(ir.DoubleType(), [vector]),
            f"llvm.vector.reduce.fmax.v{size}f64",
        )
        largest = builder.call(reduce, [row], fastmath=("nnan", "nsz"))
        first = builder.insert_element(vector(None), largest, index(0))
        copies = builder.shuffle_vector(first, first, ir.VectorType(index, size)(None))
        bits = builder.bitcast(builder.fcmp_unordered(">=", row, copies), ir.IntType(size))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(values, length), generate
