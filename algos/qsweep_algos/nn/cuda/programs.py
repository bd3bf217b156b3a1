"""The kernels' source. Only this module imports Triton, and only `launching` imports it.

No sum is atomic, and a program serves one member: so runs repeat, and a NaN stays where it is.
A member's place is reckoned in 64 bits. Nothing is autotuned, and no size of a batch or population
is compiled in: so the binary that was tried on a few samples is the one that trains.
"""

import triton
import triton.language as tl


@triton.jit
def _patches(
    x: tl.tensor, rows: tl.tensor, k: tl.tensor, count: tl.tensor, G: tl.constexpr
) -> tl.tensor:
    """Entries `k` of the patches under the output's pixels `rows`, with 0 beyond any edge."""
    image, place = rows // (G.out_height * G.out_width), rows % (G.out_height * G.out_width)
    top = place // G.out_width * G.stride - G.padding
    left = (place % G.out_width * G.stride - G.padding) * G.channels
    down, along = k // (G.kernel * G.channels), k % (G.kernel * G.channels)
    inside = (rows < count)[:, None] & (k < G.patch)[None, :]
    if G.padding > 0:
        line, entry = top[:, None] + down[None, :], left[:, None] + along[None, :]
        inside &= (line >= 0) & (line < G.height) & (entry >= 0) & (entry < G.width * G.channels)
    corner = (image * G.height + top) * (G.width * G.channels) + left
    within = down * (G.width * G.channels) + along
    return tl.load(x + (corner[:, None] + within[None, :]), inside, 0)


@triton.jit(do_not_specialize=["batch"])
def convolve(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    batch: tl.int32,
    scale: tl.float32,
    floor: tl.float32,
    G: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    count = batch * (G.out_height * G.out_width)
    blocks = (count + ROWS - 1) // ROWS
    member = (tl.program_id(0) // blocks).to(tl.int64)
    rows = tl.program_id(0) % blocks * ROWS + tl.arange(0, ROWS)
    o = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    x += member * batch * (G.height * G.width * G.channels)
    weight += member * (G.outputs * G.patch)
    total = tl.full((ROWS, COLUMNS), 0, tl.float32)
    for block in range((G.patch + DEPTH - 1) // DEPTH):
        k = block * DEPTH + tl.arange(0, DEPTH)
        taps = tl.load(
            weight + (o * G.patch + k[:, None]), (o < G.outputs) & (k[:, None] < G.patch), 0
        )
        patches = _patches(x, rows, k, count, G).to(taps.dtype)
        total = tl.dot(patches, taps, total, input_precision="ieee")
    total = total * scale + tl.load(bias + member * G.outputs + o, o < G.outputs, 0).to(tl.float32)
    total = tl.where(total < floor, floor, total)  # A GPU's maximum would turn NaN into 0.
    y += member * count * G.outputs
    tl.store(y + (rows[:, None] * G.outputs + o), total, (rows[:, None] < count) & (o < G.outputs))


@triton.jit(do_not_specialize=["batch", "parts"])
def weight_gradient(
    x: tl.tensor,
    arriving: tl.tensor,
    into: tl.tensor,
    batch: tl.int32,
    parts: tl.int32,
    scale: tl.float32,
    G: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Each of `parts` sums its own share of the output's pixels."""
    count, blocks = batch * (G.out_height * G.out_width), (G.patch + ROWS - 1) // ROWS
    share = tl.program_id(0) // blocks
    member = (share // parts).to(tl.int64)
    k = tl.program_id(0) % blocks * ROWS + tl.arange(0, ROWS)
    o = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    x += member * batch * (G.height * G.width * G.channels)
    arriving += member * count * G.outputs
    total = tl.full((ROWS, COLUMNS), 0, tl.float32)
    for block in range(share % parts, (count + DEPTH - 1) // DEPTH, parts):
        rows = block * DEPTH + tl.arange(0, DEPTH)
        g = tl.load(
            arriving + (rows[:, None] * G.outputs + o), (rows[:, None] < count) & (o < G.outputs), 0
        )
        patches = _patches(x, rows, k, count, G).to(g.dtype)
        total = tl.dot(tl.trans(patches), g, total, input_precision="ieee")
    into += share.to(tl.int64) * (G.outputs * G.patch)
    tl.store(
        into + (o * G.patch + k[:, None]), total * scale, (o < G.outputs) & (k[:, None] < G.patch)
    )


@triton.jit(do_not_specialize=["batch"])
def input_gradient(
    weight: tl.tensor,
    arriving: tl.tensor,
    into: tl.tensor,
    batch: tl.int32,
    G: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Pixels with the same remainders by the stride meet the same taps, so they gather together."""
    high: tl.constexpr = (G.height + G.stride - 1) // G.stride
    wide: tl.constexpr = (G.width + G.stride - 1) // G.stride
    reach: tl.constexpr = (G.kernel + G.stride - 1) // G.stride
    depths: tl.constexpr = (G.outputs + DEPTH - 1) // DEPTH
    blocks = (batch * high * wide + ROWS - 1) // ROWS
    member = (tl.program_id(0) // blocks).to(tl.int64)
    rows = (tl.program_id(0) % blocks * ROWS + tl.arange(0, ROWS))[:, None]
    c = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    down, across = tl.program_id(2) // G.stride + G.padding, tl.program_id(2) % G.stride + G.padding
    image, i, j = rows // (high * wide), rows // wide % high, rows % wide
    arriving += member * batch * (G.out_height * G.out_width * G.outputs)
    weight += member * (G.outputs * G.patch)
    total = tl.full((ROWS, COLUMNS), 0, tl.float32)
    for block in range(reach * reach * depths):
        a, b, o = (
            block // (depths * reach),
            block // depths % reach,
            block % depths * DEPTH + tl.arange(0, DEPTH),
        )
        u, v = i + down // G.stride - a, j + across // G.stride - b  # the output's pixel
        p, q = down % G.stride + a * G.stride, across % G.stride + b * G.stride  # the tap
        real = (p < G.kernel) & (q < G.kernel) & (o < G.outputs)
        inside = (image < batch) & (u >= 0) & (u < G.out_height) & (v >= 0) & (v < G.out_width)
        source = ((image * G.out_height + u) * G.out_width + v) * G.outputs
        g = tl.load(arriving + (source + o[None, :]), inside & real[None, :], 0)
        tap = o[:, None] * G.patch + (p * G.kernel + q) * G.channels + c
        taps = tl.load(weight + tap, real[:, None] & (c < G.channels), 0)
        total = tl.dot(g, taps, total, input_precision="ieee")
    line, column = i * G.stride + down - G.padding, j * G.stride + across - G.padding
    inside = (image < batch) & (line < G.height) & (column < G.width)
    into += member * batch * (G.height * G.width * G.channels)
    pixel = (image * G.height + line) * G.width + column
    tl.store(into + (pixel * G.channels + c), total, inside & (c < G.channels))


@triton.jit(
    do_not_specialize=["units", "row_units"],
    do_not_specialize_on_alignment=["counts", "step_sizes", "factors"],
)
def adamw(
    weight: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    gradient: tl.tensor,
    lowered: tl.tensor,
    counts: tl.tensor,
    step_sizes: tl.tensor,
    factors: tl.tensor,
    units: tl.int32,
    row_units: tl.int64,
    decay: tl.float32,
    epsilon: tl.float32,
    UNIT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Sizes come in `UNIT`s, which tells the compiler how wide a load may be."""
    size = units * UNIT
    blocks = (size + BLOCK - 1) // BLOCK
    member = (tl.program_id(0) // blocks).to(tl.int64)
    k = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    at, packed, inside = member * row_units * UNIT + k, member * size + k, k < size
    count, step_size = tl.load(counts + member), tl.load(step_sizes + member)
    g = tl.load(gradient + packed, inside).to(tl.float32) * tl.load(factors + member)
    mean = 0.9 * tl.load(first + at, inside) + 0.1 * g
    square = 0.999 * tl.load(second + at, inside) + 0.001 * g * g
    rate = step_size / (1 - tl.exp(count * -0.105360515657826))  # ln 0.9
    correction = 1 / (1 - tl.exp(count * -0.00100050033358353))  # ln 0.999
    new = tl.load(weight + at, inside) * (1 - step_size * decay)
    new -= rate * mean / (tl.sqrt(square * correction) + epsilon)
    tl.store(first + at, mean, inside)
    tl.store(second + at, square, inside)
    tl.store(weight + at, new, inside)
    if lowered is not None:
        tl.store(lowered + packed, new, inside)


@triton.jit
def gather_stacks(
    frames: tl.tensor,
    rows: tl.tensor,
    offsets: tl.tensor,
    factors: tl.tensor,
    into: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    STACK: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    blocks: tl.constexpr = (HEIGHT * WIDTH + BLOCK - 1) // BLOCK
    sample = (tl.program_id(0) // blocks).to(tl.int64)
    pixel = (tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK))[:, None]
    age, source, inside = tl.arange(0, STACK)[None, :], pixel, pixel < HEIGHT * WIDTH
    if offsets is not None:
        line = pixel // WIDTH + tl.load(offsets + 2 * sample).to(tl.int32)
        column = pixel % WIDTH + tl.load(offsets + 2 * sample + 1).to(tl.int32)
        line = tl.minimum(tl.maximum(line, 0), HEIGHT - 1)
        source = line * WIDTH + tl.minimum(tl.maximum(column, 0), WIDTH - 1)
    starts = tl.load(rows + sample * STACK + age).to(tl.int64) * (HEIGHT * WIDTH)
    values = tl.load(frames + starts + source, inside)
    if factors is not None:  # Rounded where torch would round.
        values = (values.to(tl.float32) * (1 / 255)).to(into.dtype.element_ty).to(tl.float32)
        values *= tl.load(factors + sample).to(tl.float32)
    tl.store(into + sample * (HEIGHT * WIDTH * STACK) + (pixel * STACK + age), values, inside)
