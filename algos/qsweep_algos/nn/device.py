"""Chooses the device, and holds what is particular to CUDA and to the CPU."""

import contextlib
import ctypes
import platform
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from qsweep_algos.errors import InputError

CPU = torch.device("cpu")
_CUDA_CONTEXT_BYTES = 2**30  # What a process takes on a GPU before its first tensor, with cuDNN.
_EAGER_CALLS = 3
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h

Update = Callable[..., None]


def choose(gpu: float) -> torch.device:
    """Under Ray, CUDA shows a trial only the GPU that it was given."""
    if not gpu:
        return CPU
    if not torch.cuda.is_available():
        raise InputError(
            f"a GPU was asked for, but torch {torch.__version__} finds no CUDA device here. "
            "Install a CUDA build of torch on a machine that has one, or set resources.gpu to 0",
            ("resources", "gpu"),
        )
    return torch.device("cuda", torch.cuda.current_device())


def for_replay(device: torch.device, share: float, needed_bytes: int) -> torch.device:
    """The GPU if learners and replays fit the trial's share and what is free; else the host."""
    if device.type != "cuda":
        return CPU
    torch.cuda.empty_cache()  # A reused worker may still hold the last trial's replay.
    free, total = torch.cuda.mem_get_info(device)
    return device if needed_bytes + _CUDA_CONTEXT_BYTES <= min(free, share * total) else CPU


def keep_freed_memory() -> None:
    """Stops glibc giving each update's buffers back to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


@contextlib.contextmanager
def computing(threads: int) -> Iterator[None]:
    """Flushes denormals, which Adam's decaying moments reach and a CPU handles slowly."""
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(False)


class Graphed:
    """Runs an update on CUDA as a captured graph. Every call makes exactly one update.

    The first few run as they are, on a side stream, so that cuBLAS and cuDNN set themselves up
    outside the capture. Inputs, from host or device, are copied to where the graph reads them.
    """

    def __init__(self, update: Update, device: torch.device) -> None:
        self._update, self._device = update, device
        self._inputs: list[Tensor] = []
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0

    def __call__(self, *tensors: Tensor) -> None:
        if not self._inputs:
            self._inputs = [torch.empty_like(tensor, device=self._device) for tensor in tensors]
        for fixed, tensor in zip(self._inputs, tensors, strict=True):
            fixed.copy_(tensor, non_blocking=True)
        self._calls += 1
        if self._calls <= _EAGER_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._update(*self._inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if self._calls == _EAGER_CALLS + 1:  # Capturing records the work, and does not do it.
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._update(*self._inputs)
        self._graph.replay()
