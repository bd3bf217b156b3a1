"""A convolution's patches as the rows of a matrix, and which of them repeat.

Patches of (B, H, W, C) images are numbered as the output's pixels are: by image, row and column.
A `geometry` is the kernel's side, the stride and the padding.
"""

from typing import Any

import numpy as np

from qsweep_algos.compiling import compiled, inlined

Geometry = tuple[int, int, int]


@inlined
def output_sides(x: Any, geometry: Geometry) -> tuple[int, int]:
    kernel, stride, padding = geometry
    spare = 2 * padding - kernel
    return (x.shape[1] + spare) // stride + 1, (x.shape[2] + spare) // stride + 1


@inlined
def _window(x: Any, geometry: Geometry, i: int, j: int) -> tuple[int, int, int, int]:
    """The part of patch (i, j) that is not padding.

    Gives its start in an image and in the patch, its number of lines, and the length of each.
    """
    (kernel, stride, padding), (height, width, channels) = geometry, x.shape[1:]
    top, left = i * stride - padding, j * stride - padding
    above, before = max(0, -top), max(0, -left)
    in_image = ((top + above) * width + left + before) * channels
    lines, length = min(kernel, height - top) - above, min(kernel, width - left) - before
    return in_image, (above * kernel + before) * channels, lines, max(0, length) * channels


@compiled
def distinct(x: Any, geometry: Geometry) -> tuple[Any, Any]:
    """Some patches' numbers, and for every patch the index among those of one that equals it.

    Most of a game's screen is the same in most frames. So each patch is compared with one other,
    the likeliest at its place so far by Boyer and Moore's majority vote.
    """
    rows, columns = output_sides(x, geometry)
    source, image, line = x.reshape(-1), x[0].size, x[0, 0].size
    kept, index = np.empty((2, len(x) * rows * columns), np.int64)
    leader, leader_image, votes = np.zeros((3, rows * columns), np.int64)
    count = 0
    for n in range(len(x)):
        for i in range(rows):
            for j in range(columns):
                start, _, lines, length = _window(x, geometry, i, j)
                place = i * columns + j
                number, differs = n * rows * columns + place, n == 0
                for at in range(start, start + lines * line, line):
                    if differs:
                        break
                    # Unsigned, so that Numba adds no test for negative indices.
                    a, b = np.uint64(n * image + at), np.uint64(leader_image[place] * image + at)
                    for k in range(np.uint64(length)):
                        differs |= source[a + k] != source[b + k]
                votes[place] += -1 if differs else 1
                if votes[place] < 0:
                    leader[place], leader_image[place], votes[place] = count, n, 0
                index[number], kept[count] = count if differs else leader[place], number
                count += differs
    return kept[:count], index


@compiled
def unfold(x: Any, geometry: Geometry, numbers: Any, matrix: Any, fold: bool) -> None:
    """Copies the numbered patches to the matrix's rows. With `fold`, adds the rows back into x."""
    rows, columns = output_sides(x, geometry)
    source, image, line = x.reshape(-1), x[0].size, x[0, 0].size
    target, run = matrix.reshape(-1), geometry[0] * x.shape[3]
    scale = np.float32(1 / 255 if x.itemsize == 1 else 1)
    if geometry[2] and not fold:
        target[:] = 0
    for row, number in enumerate(numbers):
        n, place = divmod(number, rows * columns)
        i, j = divmod(place, columns)
        in_image, in_patch, lines, length = _window(x, geometry, i, j)
        for each in range(lines):
            s = np.uint64(n * image + in_image + each * line)
            t = np.uint64(row * matrix.shape[1] + in_patch + each * run)
            if fold:
                for k in range(np.uint64(length)):
                    source[s + k] += target[t + k]
            else:
                for k in range(np.uint64(length)):
                    target[t + k] = np.float32(source[s + k]) * scale
