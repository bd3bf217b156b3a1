"""Chooses the device, and holds what is particular to CUDA and to the CPU."""

import contextlib
import ctypes
import functools
import gc
import platform
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from qsweep_algos.errors import InputError

CPU = torch.device("cpu")
CUDA_CONTEXT_BYTES = 2**30  # What a process takes on a GPU before its first tensor, with cuDNN.
_OLDER_BUILD = "install the same version of torch from PyTorch's cu126 index"
_EAGER_CALLS = 3
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h


def choose(gpu: float) -> torch.device:
    """Under Ray, CUDA shows a trial only the GPU that it was given."""
    if not gpu:
        return CPU
    if why := why_no_gpu():
        raise InputError(f"a GPU was asked for, but {why}", ("resources", "gpu"))
    gc.collect()  # An earlier agent's graphs hold memory, and must not be freed during a capture.
    # By default cuDNN rounds fp32 to TF32's 10 bits, and may add in any order.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
    return torch.device("cuda", torch.cuda.current_device())


def why_no_gpu() -> str | None:
    """With the cure. None if torch can run on one."""
    ours, build = f"torch {torch.__version__}", torch.version.cuda
    if not torch.cuda.is_available():
        cure = "It is built for the CPU alone: install a CUDA build on a machine that has a GPU"
        if build:
            cure = f"It is built for CUDA {build}. See that `nvidia-smi` shows a GPU"
        if build and int(build.partition(".")[0]) >= 13:
            cure += f" and driver 580 or later. With an older driver, {_OLDER_BUILD}"
        return f"{ours} finds no CUDA device here. {cure}. Or set resources.gpu to 0"
    built = [int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list()] if build else []
    if built and (capability := torch.cuda.get_device_capability()) < divmod(min(built), 10):
        gpu = f"{torch.cuda.get_device_name()} (compute capability {capability[0]}.{capability[1]})"
        return f"{ours} is not built for the {gpu}. For a V100 or a P100, {_OLDER_BUILD}"
    return None


def smallest_gpu_bytes() -> int:
    """The memory of the smallest of this machine's GPUs."""
    gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return min(gpu.total_memory for gpu in gpus)


def lack_of_room(device: torch.device, share: float, needed_bytes: int) -> str | None:
    """In words, unless these tensors fit both the share of the GPU and what is free."""
    torch.cuda.empty_cache()  # A reused worker may still hold the last trial's replay.
    free, total = torch.cuda.mem_get_info(device)
    needed_bytes += CUDA_CONTEXT_BYTES
    if needed_bytes <= min(free, share * total):
        return None
    return (
        f"on the GPU it would need {needed_bytes / 2**30:.1f} GiB, or resources.gpu: "
        f"{needed_bytes / total + 5e-4:.3f}. It has a share of {share:g}, and "
        f"{free / 2**30:.1f} GiB are free"
    )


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
    """Runs a function on CUDA as a captured graph, one for each set of its arguments' shapes.

    Every call runs it exactly once. The first few run as they are, on a side stream, so that
    cuBLAS and cuDNN set themselves up outside the capture. Inputs, from host or device, are copied
    to where the graph reads them. A result holds until the next call.
    """

    def __init__(self, function: Callable[..., Any], device: torch.device) -> None:
        self._function, self._device = function, device
        self._stream = _side_stream(device)
        self._captures: dict[tuple[torch.Size | None, ...], _Capture] = {}

    def __call__(self, *tensors: Tensor | None) -> Any:
        shapes = tuple(None if tensor is None else tensor.shape for tensor in tensors)
        if shapes not in self._captures:
            # A tensor that is given twice stays one, so that the function can tell.
            given = {id(tensor): tensor for tensor in tensors if tensor is not None}
            room = {
                key: torch.empty(t.shape, dtype=t.dtype, device=self._device)
                for key, t in given.items()
            }
            self._captures[shapes] = _Capture([room.get(id(tensor)) for tensor in tensors])
        capture = self._captures[shapes]
        for fixed, tensor in dict(zip(capture.inputs, tensors, strict=True)).items():
            if fixed is not None and tensor is not None and tensor.numel():
                fixed.copy_(tensor, non_blocking=True)
        capture.calls += 1
        if capture.calls <= _EAGER_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                capture.result = self._function(*capture.inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return capture.result
        if capture.graph is None:  # Capturing records the work, and does not do it.
            capture.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(capture.graph, stream=self._stream):
                capture.result = self._function(*capture.inputs)
        capture.graph.replay()
        return capture.result


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all graphs: autograd may wait for the stream on which it last saw a weight."""
    return torch.cuda.Stream(device)


@dataclass
class _Capture:
    inputs: list[Tensor | None]
    calls: int = 0
    graph: torch.cuda.CUDAGraph | None = None
    result: Any = None


def graphed(
    function: Callable[..., Any], device: torch.device, *, eager: bool = False
) -> Callable[..., Any]:
    """Either way, it takes tensors from the host too."""
    if device == CPU:
        return function
    if eager:
        return lambda *tensors: function(*(x if x is None else x.to(device) for x in tensors))
    return Graphed(function, device)
