"""Runs the GPU's kernels in Triton's interpreter, for tensors of the CPU or the pretend device."""

import contextlib
import functools
import importlib.util
from unittest import mock

import numpy as np
import pytest
import torch

from qsweep_algos.nn import cuda
from qsweep_algos.nn.cuda import launching

triton = pytest.importorskip("triton")
interpreter = pytest.importorskip("triton.runtime.interpreter")
Builder, Handle, tl = interpreter.InterpreterBuilder, interpreter.TensorHandle, triton.language
_OPTIONS = interpreter.InterpreterOptions(sanitize_overflow=False)

# A launch is one operation of torch's, so that the pretend device captures and replays it.
_launches = []
_extents = []  # the first and last address of each tensor of the launch in hand
_library = torch.library.Library("interpreter", "DEF")
_library.define("launch(Tensor(a!)[] tensors, int number) -> ()")
_library.impl("launch", lambda tensors, number: _launches[number](tensors), "CPU")


@functools.cache
def _interpreted():
    spec = importlib.util.find_spec("qsweep_algos.nn.cuda.programs")
    programs = importlib.util.module_from_spec(spec)
    with mock.patch.object(triton, "jit", _jit):
        spec.loader.exec_module(programs)
    return programs


class _Function(interpreter.InterpretedFunction):
    def __call__(self, *arguments):
        """From a kernel, which has patched the language already. To do it again is slow."""
        return self.rewrite()(*arguments)


def _jit(function=None, **_):
    return _Function(function) if function else _jit


class Programs:
    """Stands for the module. `launched` has the name of each launch."""

    def __init__(self):
        self.launched = []

    def __getattr__(self, name):
        program = mock.MagicMock()
        program.__getitem__ = lambda _, grid: functools.partial(self._launch, name, grid)
        return program

    def _launch(self, name, grid, *arguments):
        def run(tensors):
            given = iter(tensors)
            _extents[:] = [_extent(tensor) for tensor in tensors if tensor.numel()]
            with np.errstate(all="ignore"):
                getattr(_interpreted(), name)[grid](*(next(given) if x is ... else x for x in rest))

        rest = [... if torch.is_tensor(x) else x for x in arguments]
        self.launched.append(name)
        _launches.append(run)
        tensors = [x.detach() for x in arguments if torch.is_tensor(x)]
        torch.ops.interpreter.launch(tensors, len(_launches) - 1)


def _extent(tensor):
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + last * tensor.element_size()


def _within(pointers, mask):
    """The interpreter would follow any address, and a stray one spoils some later test."""
    used = pointers.data[mask.data.astype(bool)]
    if used.size and not any(first <= used.min() <= used.max() <= last for first, last in _extents):
        raise IndexError("a kernel reaches outside its tensors")


def _load(builder, pointers, mask, *rest, load=Builder.create_masked_load):
    _within(pointers, mask)
    return load(builder, pointers, mask, *rest)


def _store(builder, pointers, value, mask, *rest, store=Builder.create_masked_store):
    _within(pointers, mask)
    return store(builder, pointers, value, mask, *rest)


def _widened(handle):
    """The interpreter keeps bf16 as its bits, and would reckon with those as with integers."""
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    return Handle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def _dot(builder, a, b, *rest, dot=Builder.create_dot):
    return dot(builder, _widened(a), _widened(b), *rest)


def _cast(builder, source, kind, cast=Builder.cast_impl):
    if kind.scalar != tl.bfloat16:
        return cast(builder, _widened(source), kind)
    rounded = torch.from_numpy(source.data.astype(np.float32)).bfloat16()
    return Handle(rounded.view(torch.uint16).numpy(), tl.bfloat16)


@contextlib.contextmanager
def interpreting(device_type):
    """Within it, that kind of device has kernels, of which none has been tried yet."""
    programs = Programs()
    gpu = {"get_device_capability": lambda _: (9, 0), "is_current_stream_capturing": lambda: False}
    with (
        mock.patch.object(cuda, "programs", programs, create=True),
        mock.patch.multiple(launching, DEVICE_TYPE=device_type, faults={}, _notes={}),
        mock.patch.multiple(torch.cuda, **gpu),
        mock.patch.multiple(Builder, create_dot=_dot, cast_impl=_cast),
        mock.patch.multiple(Builder, create_masked_load=_load, create_masked_store=_store),
        # Its checks for overflow take most of the time, and report only in Triton's debug mode.
        mock.patch.object(interpreter.interpreter_builder, "options", _OPTIONS),
    ):
        yield programs
