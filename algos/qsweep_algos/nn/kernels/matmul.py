"""A compiled fp32 matrix product for one CPU thread, callable from other compiled code.

The BLAS in torch leaves AVX-512 unused on AMD processors, is slow on narrow matrices, and adds the
bias and ReLU in passes of their own. Here, too, every sum runs in one fixed order, so a member's
result cannot depend on the size of its population. Under RL's losses a third of a ReLU layer's
units are often idle on a whole batch, and their terms are left out, which changes no finite sum.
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
_LISTED = _PANEL // 16  # the most lines of which those in use are listed

# Where to look for lines that are all zeros. Under the last, the addend must be `out`, unrectified.
DENSE, RIGHT_ROWS, LEFT_COLUMNS, LEFT_ROWS = range(4)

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
    elif source[1] == 1 and source[2] and min(rows, columns) >= _SQUARE:
        for i in range(0, rows, _SQUARE):
            for j in range(0, columns, _SQUARE):
                top, left = min(i, rows - _SQUARE), min(j, columns - _SQUARE)  # The last overlap.
                here, there = _at(source, top, left), _at(target, top, left)
                _transpose((here[0], here[2], there[0], there[1]))
    else:  # Strided or narrow: the long, contiguous direction is down the columns.
        for j in range(columns):
            for i in range(rows):
                write[i * target[1] + j] = read[i * source[1] + j * source[2]]


@compiled
def _in_use(matrix: Any, rows: int, columns: int, listed: int) -> int:
    """Lists the rows that are not all zeros, and returns their number."""
    read, write, count = floats(matrix[0]), _integers(listed), 0
    if matrix[2] == 1:
        for i in range(rows):
            is_used = False
            for j in range(columns):
                is_used |= read[i * matrix[1] + j] != 0
            write[count] = i
            count += is_used
        return count
    for i in range(rows):
        write[i] = 0
    for j in range(columns):
        for i in range(rows):
            write[i] |= read[j * matrix[2] + i] != 0
    for i in range(rows):
        is_used = write[i] != 0
        write[count] = i
        count += is_used
    return count


def _pointer_to(number: Any) -> Any:
    """An intrinsic that gives an address as a pointer, to be indexed."""
    pointer = types.CPointer(number)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return intrinsic(lambda typing_context, address: (pointer(address), generate))


floats, _integers = _pointer_to(types.float32), _pointer_to(types.int32)


@intrinsic(prefer_literal=True)
def _on_stack(typing_context: Any, numbers: Any) -> Any:
    """The address of room for so many, until the caller returns. The heap's would cost more."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.FloatType(), numbers.literal_value)
        room.align = 64
        return builder.ptrtoint(room, ir.IntType(64))

    return types.int64(numbers), generate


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
    in bytes, and strides in floats. The rows, and the terms of each sum, are those in two lists.
    """
    lanes = width.literal_value
    vector = ir.VectorType(ir.FloatType(), lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        rows, row_list, depth, depth_list, a, a_row, a_deep, b, b_deep = unpacked[:9]
        start, start_row, start_column, c, c_row, floor = unpacked[9:]
        kind = ir.FunctionType(vector, [vector] * 3)
        fma = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{lanes}f32")

        def at(address: Any, index: Any, stride: Any) -> Any:
            return builder.add(address, builder.mul(builder.mul(index, stride), index.type(_BYTES)))

        def load(address: Any, of: Any) -> Any:
            return builder.load(builder.inttoptr(address, of.as_pointer()), align=_BYTES)

        def entry(listed: Any, index: Any) -> Any:
            return builder.zext(load(at(listed, index, index.type(1)), ir.IntType(32)), index.type)

        def repeated(number: Any) -> Any:
            first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))

        # Past the last row, repeat it: the same numbers go to the same place.
        last, numbers = builder.sub(rows, rows.type(1)), map(rows.type, range(_ROWS))
        places = (builder.select(builder.icmp_signed("<", i, rows), i, last) for i in numbers)
        indices = [entry(row_list, place) for place in places]
        sums = [cgutils.alloca_once(builder, vector) for _ in indices]
        is_column = builder.icmp_signed("==", start_column, start_column.type(0))
        with builder.if_else(is_column) as (of_a_column, otherwise):
            with of_a_column:
                for i, total in zip(indices, sums, strict=True):
                    builder.store(repeated(load(at(start, i, start_row), vector.element)), total)
            with otherwise:
                for i, total in zip(indices, sums, strict=True):
                    builder.store(load(at(start, i, start_row), vector), total)
        with cgutils.for_range(builder, depth) as loop:
            k = entry(depth_list, loop.index)
            right = load(at(b, k, b_deep), vector)
            for i, total in zip(indices, sums, strict=True):
                left = repeated(load(at(at(a, i, a_row), k, a_deep), vector.element))
                builder.store(builder.call(fma, [left, right, builder.load(total)]), total)
        for i, total in zip(indices, sums, strict=True):
            value, least = builder.load(total), repeated(floor)
            value = builder.select(builder.fcmp_ordered("<", value, least), least, value)
            target = builder.inttoptr(at(c, i, c_row), vector.as_pointer())
            builder.store(value, target, align=_BYTES)
        return context.get_dummy_value()

    return types.none(width, arguments), generate


@compiled
def multiply(left: Any, right: Any, addend: Any, out: Any, relu: bool, idle: int = DENSE) -> None:
    """out = addend + left·right, rectified if `relu`.

    `addend` is one row, one column, no row at all, or `out` itself. `left` and `right` may have
    any strides. The rows of the other two must be contiguous.
    """
    (rows, depth), columns = left.shape, right.shape[1]
    a, b, start, c = _matrix(left), _matrix(right), _matrix(addend), _matrix(out)
    # What follows reads raw memory, so nothing else would catch a mismatch.
    assert len(right) == depth and out.shape == (rows, columns)
    assert addend.shape[1] in (1, columns) and len(addend) in (0, 1, rows)
    assert (columns == 1 or c[2] == 1) and (addend.shape[1] == 1 or start[2] == 1)
    assert left.itemsize == right.itemsize == addend.itemsize == out.itemsize == _BYTES
    assert idle != LEFT_ROWS or (start[0] == c[0] and addend.shape == out.shape and not relu)
    start = start[0], start[1] * (len(addend) > 1), np.int64(addend.shape[1] > 1)
    if not len(addend):
        start = _on_stack(1), 0, 0
        floats(start[0])[0] = 0
    # Looking pays only where each number is used many times, and lies next to its neighbours.
    uses, seen = (rows, b) if idle == RIGHT_ROWS else (columns, a)
    pays = uses >= 16 and (seen[1] == 1 or seen[2] == 1)
    width = min(_WIDEST, 64 if columns > 32 and columns != 48 else 32 if 16 < columns <= 32 else 16)
    most = _PANEL // width if columns % width or idle == LEFT_ROWS else max(1, rows)
    for i in range(0, rows, most):  # as many as there is room for on the stack
        matrices = _at(a, i, 0), b, _at(start, i, 0), _at(c, i, 0)
        sizes = min(most, rows - i), depth, columns, width
        _multiply(sizes, matrices, np.bool_(relu), np.int64(idle * pays))


@compiled
def _multiply(sizes: Any, matrices: Any, relu: bool, idle: int) -> None:
    """On addresses, so that it is compiled once and not for every mix of array layouts."""
    (rows, depth, columns, width), (a, b, start, c) = sizes, matrices
    # Acting reads each weight just once, and memory is faster in order than in strips.
    block = 8 if rows <= _ROWS and b[2] == 1 and depth * columns > _CACHED else _PANEL // width
    # Columns that do not fill a tile are worked in scratch space, whose spare lanes are ignored.
    panel, scratch = (_on_stack(_PANEL), width, 1), (_on_stack(_PANEL), width, 1)
    every, used = _on_stack(_LISTED), _on_stack(_LISTED)
    for i in range(max(_ROWS, min(block, depth))):
        _integers(every)[i] = i
    for k in range(0, depth, block):
        deep, a_block = min(block, depth - k), _at(a, 0, k)
        floor = np.float32(0.0 if relu and k + deep == depth else -np.inf)
        count = _in_use(a_block, rows, deep, used) if idle == LEFT_ROWS else rows
        terms = deep, every
        if idle == LEFT_COLUMNS:
            terms = _in_use((a_block[0], a_block[2], a_block[1]), deep, rows, used), used
        elif idle == RIGHT_ROWS:
            terms = _in_use(_at(b, k, 0), deep, columns, used), used
        for j in range(0, columns, width):
            wide = min(width, columns - j)
            b_block, before, after = _at(b, k, j), _at(c if k else start, 0, j), _at(c, 0, j)
            if b_block[2] != 1 or wide < width:
                _copy(deep, wide, b_block, panel)
                b_block = panel
            if wide < width:
                after = scratch
                _copy(rows if before[1] else 1, wide, before, after)
                before = (after[0], width if before[1] else 0, 1)
            for i in range((count - 1) // _ROWS * _ROWS, -1, -_ROWS):  # Row 0 may hold the start.
                top, listed = (0, used + _BYTES * i) if idle == LEFT_ROWS else (i, every)
                left, begin, end = _at(a_block, top, 0), _at(before, top, 0), _at(after, top, 0)
                factors = (count - i, listed, *terms, *left, *b_block[:2])
                arguments = (*factors, *begin, *end[:2], floor)
                if width == 64:
                    _tile(64, arguments)
                elif width == 32:
                    _tile(32, arguments)
                else:
                    _tile(16, arguments)
            if wide < width:
                _copy(rows, wide, after, _at(c, 0, j))
