"""A stand-in for a GPU: tensors that say they are on `meta`, and keep their values on the CPU.

It raises where CUDA would, or would go wrong in silence: on mixed devices, on a read or a host
tensor during a capture, and on sums and writes in no fixed order. A graph is the captured
operations, run again on the same memory. It cannot show that CUDA's own kernels work, or how fast
they are.
"""

import contextlib
import functools
from collections import Counter
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from qsweep_algos.nn import device

META, CPU = torch.device("meta"), torch.device("cpu")
aten = torch.ops.aten
TRANSFERS = (aten.copy_.default, aten._to_copy.default)
READS = (aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=META
        )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise AssertionError(f"{operation} ran after the pretence had ended")

    def numpy(self, *, force=False):
        assert force, "a device's tensor is no array"
        return self.detach().cpu().numpy()


class Graph:
    def __init__(self, gpu):
        self.gpu, self.calls, self.overwritten = gpu, [], []

    def replay(self):
        self.gpu.counts.update(graphs=1, captured=len(self.calls))
        with _disable_current_modes():
            for operation, args, kwargs, outputs in self.calls:
                for output, new in zip(outputs, _tensors(operation(*args, **kwargs)), strict=True):
                    if output is not new:
                        output.copy_(new)


def _tensors(tree):
    if isinstance(tree, torch.Tensor):
        return [tree]
    found = []
    for each in tree if isinstance(tree, (list, tuple)) else ():
        if isinstance(each, torch.Tensor):
            found.append(each)
        elif isinstance(each, (list, tuple)):
            found += _tensors(each)
    return found


def _mapped(function, tree):
    """Over an operation's arguments or results. Torch's own `tree_map` is several times slower."""
    if type(tree) in (list, tuple):
        return type(tree)([_mapped(function, each) for each in tree])
    return function(tree)


def _lowered(x):
    return x.held if isinstance(x, OnDevice) else CPU if x is META else x


@functools.cache
def _writable(operation):
    """The places and names of the arguments that it writes to."""
    declared = enumerate(operation._schema.arguments)
    return [(i, a.name) for i, a in declared if a.alias_info and a.alias_info.is_write]


def _written(operation, args, kwargs):
    return _tensors([args[i] if i < len(args) else kwargs.get(n) for i, n in _writable(operation)])


def _check_order(operation, args):
    """CUDA adds or writes to a place that is named twice in no fixed order."""
    name = operation.overloadpacket.__name__.rstrip("_")
    if name in ("scatter_add", "index_add"):
        ordered = args[2].sort(args[1] if name == "scatter_add" else 0).values
        steps = ordered.diff(dim=args[1] if name == "scatter_add" else 0)
        assert steps.all(), f"{operation} would not repeat to the bit"
    elif name == "scatter" and isinstance(args[3], torch.Tensor):
        written = args[0].scatter(*args[1:4]).gather(*args[1:3])
        same = (written == args[3]) | written.isnan()
        assert same.all(), f"{operation} would not repeat to the bit"
    elif name == "index_put" and len(args[1]) == 1:
        places = args[1][0]
        assert len(places.unique()) == places.numel(), f"{operation} would not repeat to the bit"
    elif name == "cumsum":
        assert not args[0].is_floating_point(), f"{operation} would not repeat to the bit"


def _reads(operation, args):
    """Indexing by a mask has to count it first."""
    indexes = operation.overloadpacket in (aten.index, aten.index_put, aten.index_put_)
    return operation in READS or (indexes and any(x.dtype == torch.bool for x in _tensors(args[1])))


class Gpu(TorchDispatchMode):
    """`counts` has eager `operations`, `graphs`, the operations `captured` in them, and `syncs`."""

    def __init__(self):
        super().__init__()
        self.counts, self._capturing = Counter(), None

    @classmethod
    def _should_skip_dynamo(cls):
        """Nothing here is compiled, and hiding from Dynamo would take seconds to import it."""
        return False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = _tensors((*args, *kwargs.values()))
        here = [tensor for tensor in given if isinstance(tensor, OnDevice)]
        if not here and kwargs.get("device") != META:
            return operation(*args, **kwargs)
        hosted = [tensor for tensor in given if not isinstance(tensor, OnDevice)]
        mixed = any(tensor.ndim for tensor in hosted) and operation not in TRANSFERS
        assert not mixed, f"{operation} mixes devices"
        leaves = kwargs.get("device") == CPU or (operation in TRANSFERS and args[0].is_cpu and here)
        waits = bool(leaves) or _reads(operation, args)
        if operation in TRANSFERS and hosted:  # CUDA waits for a blocking copy to the device too.
            waits |= not (kwargs.get("non_blocking") or (len(args) > 2 and args[2]))
        if self._capturing:
            assert not waits, f"{operation} reads the device during a capture"
            assert not (hosted and operation in TRANSFERS), "a graph would read stale host memory"
        self.counts["syncs"] += waits

        real = _mapped(_lowered, args)
        options = {name: _mapped(_lowered, each) for name, each in kwargs.items()}
        options |= {"device": CPU} if options.get("device") else {}
        _check_order(operation, real)
        written = _written(operation, real, options)
        if self._capturing:
            self._capturing.overwritten += [(tensor, tensor.clone()) for tensor in written]
        result = operation(*real, **options)
        works = not operation.is_view and "empty" not in str(operation)
        works &= operation is not aten._unsafe_view.default
        if works and self._capturing:
            self._capturing.calls.append((operation, real, options, _tensors(result)))
        elif works:
            self.counts["operations"] += 1
        if leaves:
            return result
        same = {id(tensor.held): tensor for tensor in here} if written else {}

        def wrapped(x):
            if not isinstance(x, torch.Tensor):
                return x
            return same[id(x)] if id(x) in same else OnDevice(x)

        return _mapped(wrapped, result)

    @contextlib.contextmanager
    def capture(self, graph, stream):
        """The work is done, to learn its shapes, and then undone."""
        self._capturing = graph
        try:
            yield
        finally:
            self._capturing = None
        for *_, outputs in graph.calls:
            for output in outputs:
                if output.is_floating_point():
                    output.fill_(torch.nan)
        while graph.overwritten:
            tensor, before = graph.overwritten.pop()
            tensor.copy_(before)


@contextlib.contextmanager
def pretend_gpu(memory_bytes=80 * 2**30):
    """Within it, a task with a share of a GPU gets this one."""
    gpu = Gpu()
    cuda = {
        "Stream": mock.Mock(),
        "current_stream": mock.Mock(),
        "stream": lambda _: contextlib.nullcontext(),
        "CUDAGraph": lambda: Graph(gpu),
        "graph": gpu.capture,
        "mem_get_info": lambda _: (memory_bytes, memory_bytes),
    }
    chosen = mock.patch.object(device, "choose", lambda share: META if share else CPU)
    with mock.patch.multiple(torch.cuda, **cuda), chosen, gpu:
        yield gpu
