"""Compiles the kernels as Atari's networks launch them, for an H100, and prints what came out."""

import json
import re
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from qsweep_algos.nn.cuda import adam, convolution, programs, stacks

# side, channels, outputs, kernel, stride, padding, and the types of the input and the weights
LAYERS = [
    (84, 4, 32, 8, 4, 2, torch.uint8, torch.bfloat16),
    (21, 32, 64, 4, 2, 2, torch.bfloat16, torch.bfloat16),
    (7, 70, 8, 3, 1, 0, torch.float32, torch.float32),
]
binaries = {}


def compile_only(program, grid, *arguments):
    binary = getattr(programs, program).run(*arguments, grid=grid, warmup=True)
    binaries[binary.hash] = binary


def convolve(members, batch, start, side, channels, outputs, kernel, stride, padding, kind, dtype):
    x = torch.empty(start + members * batch * side * side * channels, dtype=kind)[start:]
    x = x.view(members, batch, side, side, channels).requires_grad_(kind != torch.uint8)
    weight = torch.empty(members, outputs, kernel, kernel, channels, dtype=dtype).requires_grad_()
    bias = torch.empty(members, outputs, dtype=dtype)
    y = convolution.convolve_together(x, weight, bias, stride, padding, bool(start))
    y.backward(torch.empty_like(y))


def step(members, size, start, dtype):
    weight, first, second = torch.empty(3, members, 64 * size)[..., :size]
    gradient = torch.empty(members, size, dtype=dtype)
    moving = adam.Moving(weight, first, second, gradient if dtype != torch.float32 else None, start)
    adam.step_in_one_pass(moving, gradient, *[torch.empty(9)[start:]] * 3, 1)


def gather(members, batch, start):
    frames = torch.empty(9, 84, 84, dtype=torch.uint8)
    numbers = torch.empty(members, batch, 7, dtype=torch.int64)[..., start:]
    rows, factors = numbers[..., :4], torch.empty(members, batch, dtype=torch.bfloat16)
    stacks.gather_stacks(frames, rows)
    stacks.gather_stacks(frames, rows, numbers[..., 4:6], factors)


def launch_all(members, batch, start):
    for layer in LAYERS:
        convolve(members, batch, start, *layer)
    step(members, 8 * batch, start, torch.bfloat16)
    step(members, 2 * batch - 1, start, torch.float32)
    gather(members, batch, start)


def facts(binary):
    ptx = binary.asm["ptx"]
    copies = re.findall(r"cp\.async\.c\w\.shared\.global.*\], (0x\w+)", ptx)
    loads = re.findall(r"ld\.global[.\w:]*?(?:\.v(\d))?\.[bf](\d+) ", ptx)
    return {
        "name": binary.name,
        "bytes": len(binary.asm["cubin"]),
        "shared": binary.metadata.shared,
        "atomic": bool(re.search(r"\b(atom|red)\.", ptx)),
        "products": sorted(set(re.findall(r"mma\S*\.(bf16|tf32)\b", ptx))),
        "loads": sorted(
            {int(x, 16) for x in copies} | {int(v or 1) * int(b) // 8 for v, b in loads}
        ),
    }


if __name__ == "__main__":
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", int(sys.argv[1]), 32),
    )
    triton.runtime.driver.set_active(driver)
    convolution.trusted = stacks.trusted = lambda *_: True
    convolution.launch = adam.launch = stacks.launch = compile_only
    launch_all(3, 5, 0)
    first = [facts(binary) for binary in binaries.values()]
    launch_all(1, 1, 1)
    launch_all(2, 32, 0)
    print(json.dumps({"binaries": first, "later": len(binaries) - len(first)}))
