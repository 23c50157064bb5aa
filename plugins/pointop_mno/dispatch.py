"""Choosing between the Triton kernel and torch's operations for the local operator's edges."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Literal

import torch
from torch import Tensor

from pointop import PointopError
from pointop.progress import warn
from pointop_mno import tiled
from pointop_mno.tiled import Gradients, Inputs

Kernel = Literal["auto", "tiled", "triton"]

MAX_WIDTH, MAX_NEIGHBORS = 128, 32
TRIAL_POINTS = 2001
# In half precision the two ways switch a few ReLUs differently, which moves a gradient by about 5%.
OUTPUT_TOLERANCE, GRADIENT_TOLERANCE = 0.02, 0.15


def kernel_applies(inputs: Inputs) -> bool:
    key, (count, k) = inputs.key, inputs.indices.shape
    addressable = max(len(key), count) * max(key.shape[1], 3 * k) < 1 << 30
    small = key.shape[1] <= MAX_WIDTH and k <= MAX_NEIGHBORS and addressable
    return key.is_cuda and key.dtype in (torch.bfloat16, torch.float16) and small


def worker(kernel: str, inputs: Inputs, backward: bool) -> ModuleType:
    """`fused` or `tiled`."""
    if kernel == "tiled" or not kernel_applies(inputs):
        return tiled
    if not find_spec("triton"):
        if kernel == "triton":
            raise PointopError("kernel=triton needs Triton, which torch brings on Linux only. Use kernel=tiled.")
        return tiled
    sizes = (inputs.key.shape[1], *inputs.offsets.shape[1:])
    trusted = kernel == "triton" or _passes_trial(inputs.key.device, inputs.key.dtype, *sizes, backward)
    return import_module("pointop_mno.fused") if trusted else tiled


@cache
def _passes_trial(device: torch.device, dtype: torch.dtype, width: int, k: int, dim: int, backward: bool) -> bool:
    """Triton compiles anew for each chip and size, and has built kernels that ran and were wrong."""
    generator = torch.Generator(device).manual_seed(0)

    def random(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device=device)

    centre, key, value = random(3, TRIAL_POINTS, width).to(dtype)
    indices = torch.randint(TRIAL_POINTS, (TRIAL_POINTS, k), generator=generator, device=device)
    maps = (random(3, width, width) / width**0.5).to(dtype)
    inputs = Inputs(centre, key, value, indices, random(TRIAL_POINTS, k, dim), random(width, dim + 1), *maps)
    grad = random(TRIAL_POINTS, width)

    def results(module: ModuleType) -> list[Tensor]:
        output, gradients = torch.empty_like(grad), Gradients.zeros(inputs, for_offsets=False)
        module.attend(inputs, output)
        if backward:
            module.differentiate(inputs, output, grad, gradients)
        return [each for each in gradients if each.numel()] if backward else [output]

    wanted, tolerance = results(tiled), GRADIENT_TOLERANCE if backward else OUTPUT_TOLERANCE
    try:
        got = results(import_module("pointop_mno.fused"))
    except Exception as error:  # no C compiler, too little shared memory, a chip that Triton does not know
        reason = f"does not run here ({type(error).__name__}: {' '.join(str(error).split())[-200:]})"
    else:
        # With one neighbour some gradients are zero, and hold only rounding.
        floor = 0.01 * max(each.norm() for each in wanted) * (k == 1)
        if all((a - b).norm() <= tolerance * b.norm() + floor for a, b in zip(got, wanted)):
            return True
        reason = "gives wrong values on this GPU"
    warn(f"MNO's Triton kernel {reason}, so the slower tiled path takes its place.")
    return False
