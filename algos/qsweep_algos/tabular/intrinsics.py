"""What Numba's Python cannot say, in LLVM's portable instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from qsweep_algos.numba_private import cgutils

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
def on_stack(typing_context: Any, length: Any) -> Any:
    """Room for a constant number of int64, which the compiler knows to overlap no array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, ir.IntType(64), size=length.literal_value)

    return types.CPointer(types.int64)(length), generate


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
