"""DrQ's augmentation (Kostrikov et al. 2021): each image is shifted, and its brightness scaled."""

import torch
from torch import Tensor

from qsweep_algos.nn.cuda.stacks import gather_stacks


def shift(images: Tensor, uniforms: Tensor, most_pixels: int) -> Tensor:
    """Moves each of (M, B, H, W, C) by its own offset, repeating the edge, as in DrQ.

    `uniforms` (M, B, 2) in [0, 1) choose the offsets down and across.
    """
    offsets = _offsets(uniforms, most_pixels)
    whole_pixels = images.shape[-1] * images.element_size() == 4
    moved = images.view(torch.int32) if whole_pixels else images  # A quarter as much to gather.
    height, width = images.shape[2:4]
    rows = (torch.arange(height, device=images.device) + offsets[..., :1]).clamp(0, height - 1)
    columns = (torch.arange(width, device=images.device) + offsets[..., 1:]).clamp(0, width - 1)
    moved = moved.gather(2, rows[..., None, None].expand_as(moved))
    moved = moved.gather(3, columns[:, :, None, :, None].expand_as(moved))
    return moved.view(images.dtype)


def brighten(images: Tensor, uniforms: Tensor, deviation: float) -> Tensor:
    """Multiplies each of (M, B, H, W, C) floats by 1 + deviation·z, z normal and clipped to ±2."""
    return images * _factors(uniforms, deviation).to(images.dtype)[..., None, None, None]


def gather_augmented(
    frames: Tensor,
    rows: Tensor,
    shifts: Tensor,
    brightness: Tensor,
    most_pixels: int,
    deviation: float,
    dtype: torch.dtype,
) -> Tensor:
    """Both of those, from their uniforms, while stacks are read out of a replay's frames."""
    offsets = _offsets(shifts, most_pixels) if most_pixels else None
    factors = _factors(brightness, deviation).to(dtype) if deviation else None
    return gather_stacks(frames, rows, offsets, factors)


def _offsets(uniforms: Tensor, most_pixels: int) -> Tensor:
    return (uniforms * (2 * most_pixels + 1)).long() - most_pixels


def _factors(uniforms: Tensor, deviation: float) -> Tensor:
    return 1 + deviation * torch.special.ndtri(uniforms).clamp(-2, 2)
