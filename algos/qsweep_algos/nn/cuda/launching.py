"""Launches kernels, and only those that have first agreed with torch on this very GPU."""

import importlib.util
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

DEVICE_TYPE = "cuda"
SWITCH = "QSWEEP_KERNELS"
_OLDEST_CAPABILITY = (8, 0)  # that Triton supports

faults: dict[str, str | None] = {}  # of each kernel that this process has tried; None if it passed
_notes: dict[str, None] = {}


def why_no_kernels(device: torch.device) -> str | None:
    if os.environ.get(SWITCH) == "0":
        return f"{SWITCH} is 0"
    if not importlib.util.find_spec("triton"):
        return "Triton is not installed"
    if torch.cuda.get_device_capability(device) < _OLDEST_CAPABILITY:
        return "Triton needs a GPU of compute capability 8.0 or more"
    return None


def trusted(device: torch.device, kernel: str, attempt: Callable[[], None]) -> bool:
    """Whether to use it. The first time, `attempt` runs it on made-up numbers, and may raise.

    `kernel` names all that its binary depends on. So this is also where each one is compiled.
    """
    if device.type != DEVICE_TYPE:
        return False
    if why := why_no_kernels(device):
        _notes[f"qsweep's GPU kernels are off, so torch does their work, more slowly: {why}"] = None
        return False
    if kernel not in faults:
        assert not torch.cuda.is_current_stream_capturing(), f"{kernel} is new in a capture"
        try:
            attempt()
            faults[kernel] = None
        except torch.OutOfMemoryError:
            raise  # It says nothing of the kernel, and a run's rounding must not turn on it.
        except Exception as error:  # Triton's compilers raise many kinds.
            faults[kernel] = f"{type(error).__name__}: {' '.join(str(error).split())[-200:]}"
    if fault := faults[kernel]:
        _notes[
            f"a kernel failed its check on this GPU, so torch does its work, more slowly: {fault}"
        ] = None
    return not fault


def take_notes(told: set[str]) -> list[str]:
    """On the kernels that were wanted and refused since the last call. Each is `told` once."""
    notes = [note for note in _notes if note not in told]
    told.update(notes)
    _notes.clear()
    return notes


def hold(kernel: Callable[[], Sequence[Tensor]], exact: Sequence[Tensor]) -> None:
    """Raises unless two runs both give `exact`, to rounding. Of three members the middle is NaN."""
    for got, again, wanted in zip(kernel(), kernel(), exact, strict=True):
        rounding = torch.finfo(got.dtype).eps
        got, again, wanted = got.cpu().double(), again.cpu().double(), wanted[::2]
        allowed = rounding * wanted.abs() + 5e-5 * wanted.abs().max()
        if not (((got[::2] - wanted).abs() <= allowed).all() and got[1].isnan().any()):
            raise ArithmeticError("it disagrees with torch")
        if not torch.equal(got[::2], again[::2]):
            raise ArithmeticError("it does not repeat to the bit")


def launch(program: str, grid: tuple[int, ...], *arguments: Any) -> None:
    from qsweep_algos.nn.cuda import programs

    getattr(programs, program)[grid](*arguments)


def aligned(tensor: Tensor) -> Tensor:
    """Contiguous, from a multiple of 16 bytes. Triton would compile anew for any other start."""
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.storage_offset() * tensor.element_size() % 16 else tensor


def blocks(size: int, block: int) -> int:
    return -(-size // block)
