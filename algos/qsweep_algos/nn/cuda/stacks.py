"""Reads stacks of frames out of a replay, shifted and brightened on the way."""

import math

import torch
from torch import Tensor

from qsweep_algos.nn.cuda.launching import aligned, blocks, launch, trusted

_BLOCK = 512  # pixels


def gather_stacks(
    frames: Tensor, rows: Tensor, offsets: Tensor | None = None, factors: Tensor | None = None
) -> Tensor:
    """Of (N, H, W) bytes, those of `rows` (M, B, stack), as images (M, B, H, W, stack).

    `offsets` (M, B, 2) move each down and across, repeating its edge. With `factors` (M, B) the
    pixels are read as x/255, multiplied by those, and given in their type.
    """
    name = f"stacks of {rows.shape[2]} from {'×'.join(map(str, frames.shape))} frames"
    name += "" if offsets is None else ", shifted"
    name += "" if factors is None else f", brightened in {factors.dtype}".replace("torch.", "")
    given = frames, rows, offsets, factors
    return (_in_one_pass if trusted(frames.device, name, lambda: _attempt(*given)) else _by_torch)(
        *given
    )


def _by_torch(
    frames: Tensor, rows: Tensor, offsets: Tensor | None, factors: Tensor | None
) -> Tensor:
    if offsets is None:
        images = frames[rows].movedim(2, 4).contiguous()
    else:
        lines, columns = (
            (torch.arange(side, device=rows.device) + offset[..., None]).clamp(0, side - 1)
            for side, offset in zip(frames.shape[1:], offsets.unbind(2), strict=True)
        )
        images = frames[
            rows[:, :, None, None], lines[..., None, None], columns[:, :, None, :, None]
        ]
    if factors is None:
        return images
    return images.to(factors.dtype).mul_(1 / 255).mul_(factors[..., None, None, None])


def _in_one_pass(
    frames: Tensor, rows: Tensor, offsets: Tensor | None, factors: Tensor | None
) -> Tensor:
    sizes = *frames.shape[1:], rows.shape[2]
    into = (frames if factors is None else factors).new_empty(*rows.shape[:2], *sizes)
    grid = (math.prod(rows.shape[:2]) * blocks(math.prod(sizes[:2]), _BLOCK),)
    small = (None if each is None else aligned(each) for each in (rows, offsets, factors))
    launch("gather_stacks", grid, frames, *small, into, *sizes, _BLOCK)
    return into


def _attempt(frames: Tensor, rows: Tensor, offsets: Tensor | None, factors: Tensor | None) -> None:
    """It borrows the first and last of the real frames, so that the farthest address is tried."""
    random, device = torch.Generator().manual_seed(0), frames.device
    places = torch.tensor([0, *range(len(frames) - 3, len(frames))]).to(device)
    made_up = torch.randint(256, (len(places), *frames.shape[1:]), generator=random).byte()
    chosen = torch.randint(len(places), (2, 2, rows.shape[2]), generator=random)
    offsets = None if offsets is None else torch.tensor([[[3, -4], [-2, 1]], [[0, 4], [-1, 0]]])
    factors = (
        None if factors is None else (torch.rand(2, 2, generator=random) + 0.5).to(factors.dtype)
    )
    there, kept = [x if x is None else x.to(device) for x in (offsets, factors)], frames[places]
    try:
        frames[places] = made_up.to(device)
        got = _in_one_pass(frames, places[chosen.to(device)], *there).cpu()
    finally:
        frames[places] = kept
    wanted = _by_torch(made_up, chosen, offsets, factors)
    rounding = 0 if factors is None else 2 * torch.finfo(factors.dtype).eps
    if not torch.allclose(got.double(), wanted.double(), rtol=rounding, atol=0):
        raise ArithmeticError("it disagrees with torch")
