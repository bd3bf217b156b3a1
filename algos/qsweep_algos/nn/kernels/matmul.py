"""A compiled fp32 matrix product for one CPU thread, callable from other compiled code.

The BLAS in torch leaves AVX-512 unused on AMD processors, is slow on narrow matrices, and adds the
bias and ReLU in passes of their own. Here, too, every sum runs in one fixed order, so a member's
result cannot depend on the size of its population.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types

from qsweep_algos.compiling import compiled, inlined
from qsweep_algos.numba_private import cgutils

# A tile of the result stays in registers, and only AVX-512 has enough of them for the wider ones.
_ROWS, _WIDEST = (4, 64) if binding.get_host_cpu_features().get("avx512f") else (6, 16)
_PANEL = 8192  # floats of the right matrix that stay in cache while the rows go by
_CACHED = 2**17  # floats: a larger right matrix comes from memory
_BYTES = 4
_SQUARE = 8  # the side of the blocks that are transposed in registers

intrinsic: Any = extending.intrinsic  # Its stubs count the typing context as an argument.


@inlined
def _matrix(array: Any) -> tuple[Any, int, int]:
    """Its address in bytes, and its strides in floats."""
    return np.int64(array.ctypes.data), array.strides[0] // _BYTES, array.strides[1] // _BYTES


@inlined
def _at(matrix: tuple[int, int, int], row: int, column: int) -> tuple[int, int, int]:
    return matrix[0] + _BYTES * (row * matrix[1] + column * matrix[2]), matrix[1], matrix[2]


@compiled
def _copy(rows: int, columns: int, source: Any, target: Any) -> None:
    read, write = floats(source[0]), floats(target[0])
    if source[2] == 1 and columns >= 8:
        for i in range(rows):
            for j in range(columns):
                write[i * target[1] + j] = read[i * source[1] + j]
    elif source[1] == 1 and min(rows, columns) >= _SQUARE:
        for i in range(0, rows, _SQUARE):
            for j in range(0, columns, _SQUARE):
                top, left = min(i, rows - _SQUARE), min(j, columns - _SQUARE)  # The last overlap.
                here, there = _at(source, top, left), _at(target, top, left)
                _transpose((here[0], here[2], there[0], there[1]))
    else:  # Strided or narrow: the long, contiguous direction is down the columns.
        for j in range(columns):
            for i in range(rows):
                write[i * target[1] + j] = read[i * source[1] + j * source[2]]


@intrinsic
def floats(typing_context: Any, address: Any) -> Any:
    """The address as a pointer, to be indexed."""
    pointer = types.CPointer(types.float32)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(address), generate


@intrinsic
def _transpose(typing_context: Any, arguments: Any) -> Any:
    """Of one block, from an address and its stride to another. Each round interleaves halves."""
    vector, half = ir.VectorType(ir.FloatType(), _SQUARE), _SQUARE // 2
    woven = [k + side for k in range(_SQUARE) for side in (0, _SQUARE)]
    orders = [ir.VectorType(ir.IntType(32), _SQUARE)(woven[k : k + _SQUARE]) for k in (0, _SQUARE)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, source_stride, target, target_stride = cgutils.unpack_tuple(builder, values[0])

        def line(address: Any, stride: Any, i: int) -> Any:
            address = builder.add(address, builder.mul(stride, stride.type(i * _BYTES)))
            return builder.inttoptr(address, vector.as_pointer())

        lines = [builder.load(line(source, source_stride, i), align=_BYTES) for i in range(_SQUARE)]
        for _ in range(half.bit_length()):
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [builder.shuffle_vector(a, b, order) for a, b in pairs for order in orders]
        for i, value in enumerate(lines):
            builder.store(value, line(target, target_stride, i), align=_BYTES)
        return context.get_dummy_value()

    return types.none(arguments), generate


@intrinsic(prefer_literal=True)
def _tile(typing_context: Any, width: Any, arguments: Any) -> Any:
    """c = max(floor, start + a·b) for up to `_ROWS` rows and exactly `width` columns.

    Numba has no vector type, so this innermost loop is written in LLVM's own terms. Addresses are
    in bytes, and strides in floats.
    """
    lanes = width.literal_value
    vector = ir.VectorType(ir.FloatType(), lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        rows, depth, a, a_row, a_deep, b, b_deep, start, start_row, c, c_row, floor = unpacked
        kind = ir.FunctionType(vector, [vector] * 3)
        fma = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{lanes}f32")

        def at(address: Any, index: Any, stride: Any) -> Any:
            return builder.add(address, builder.mul(builder.mul(index, stride), index.type(_BYTES)))

        def load(address: Any, of: Any) -> Any:
            return builder.load(builder.inttoptr(address, of.as_pointer()), align=_BYTES)

        def repeated(number: Any) -> Any:
            first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))

        # Past the last row, repeat it: the same numbers go to the same place.
        last, numbers = builder.sub(rows, rows.type(1)), map(rows.type, range(_ROWS))
        indices = [builder.select(builder.icmp_signed("<", i, rows), i, last) for i in numbers]
        starts = [load(at(start, i, start_row), vector) for i in indices]
        sums = [cgutils.alloca_once_value(builder, value) for value in starts]
        with cgutils.for_range(builder, depth) as loop:
            right = load(at(b, loop.index, b_deep), vector)
            for i, total in zip(indices, sums, strict=True):
                left = repeated(load(at(at(a, i, a_row), loop.index, a_deep), vector.element))
                builder.store(builder.call(fma, [left, right, builder.load(total)]), total)
        for i, total in zip(indices, sums, strict=True):
            value, least = builder.load(total), repeated(floor)
            value = builder.select(builder.fcmp_ordered("<", value, least), least, value)
            target = builder.inttoptr(at(c, i, c_row), vector.as_pointer())
            builder.store(value, target, align=_BYTES)
        return context.get_dummy_value()

    return types.none(width, arguments), generate


@compiled
def multiply(left: Any, right: Any, addend: Any, out: Any, relu: bool) -> None:
    """out = addend + left·right, rectified if `relu`. `addend` is one row, or `out` itself.

    `left` and `right` may have any strides. The rows of the other two must be contiguous.
    """
    (rows, depth), columns = left.shape, right.shape[1]
    # What follows reads raw memory, so nothing else would catch a mismatch.
    assert len(right) == depth and out.shape == (rows, columns)
    assert addend.shape[1] == columns and len(addend) in (1, rows)
    assert columns == 1 or addend.strides[1] == out.strides[1] == _BYTES
    assert left.itemsize == right.itemsize == addend.itemsize == out.itemsize == _BYTES
    start = _matrix(addend) if len(addend) > 1 else (_matrix(addend)[0], 0, 1)
    _multiply(rows, depth, columns, _matrix(left), _matrix(right), start, _matrix(out), relu)


@compiled
def _multiply(
    rows: int, depth: int, columns: int, a: Any, b: Any, start: Any, c: Any, relu: bool
) -> None:
    """On addresses, so that it is compiled once and not for every mix of array layouts."""
    width = min(_WIDEST, 64 if columns > 32 else 32 if columns > 16 else 16)
    # Acting reads each weight just once, and memory is faster in order than in strips.
    block = 8 if rows <= _ROWS and b[2] == 1 and depth * columns > _CACHED else _PANEL // width
    # Columns that do not fill a tile are worked in scratch space, whose spare lanes are ignored.
    scratch = np.empty((block + (rows if columns % width else 0), width), np.float32)
    panel = _matrix(scratch)
    for k in range(0, depth, block):
        deep = min(block, depth - k)
        floor = np.float32(0.0 if relu and k + deep == depth else -np.inf)
        for j in range(0, columns, width):
            wide = min(width, columns - j)
            b_block, before, after = _at(b, k, j), _at(c if k else start, 0, j), _at(c, 0, j)
            if b_block[2] != 1 or wide < width:
                _copy(deep, wide, b_block, panel)
                b_block = panel
            if wide < width:
                after = _at(panel, block, 0)
                _copy(rows if before[1] else 1, wide, before, after)
                before = (after[0], width if before[1] else 0, 1)
            for i in range((rows - 1) // _ROWS * _ROWS, -1, -_ROWS):  # Row 0 may hold the start.
                a_block, begin, end = _at(a, i, k), _at(before, i, 0), _at(after, i, 0)
                arguments = (rows - i, deep, *a_block, *b_block[:2], *begin[:2], *end[:2], floor)
                if width == 64:
                    _tile(64, arguments)
                elif width == 32:
                    _tile(32, arguments)
                else:
                    _tile(16, arguments)
            if wide < width:
                _copy(rows, wide, after, _at(c, 0, j))
    scratch[0, 0] = 0  # Numba frees an array after its last use by name, not by address.
