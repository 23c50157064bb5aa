"""The Triton kernel: in the interpreter and the compiler anywhere, and for real on a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import plain_mno
import pointop
from pointop import Cloud, Dims
from pointop_mno import edges

pytest.importorskip("triton", reason="Triton comes with torch on Linux only")

SIZES = [(37, 16, 128, 3), (50, 4, 24, 2), (33, 32, 64, 3), (21, 12, 100, 3), (11, 5, 8, 3)]
# The most that one block may use.
SHARED_BYTES = {80: 163 << 10, 90: 227 << 10}


def errors(device, dtype, count, k, width, dim):
    """Relative to equation 5 in float64: that of the output, and the largest among the gradients."""
    torch.manual_seed(0)
    local = pointop.build("operator", {"name": "local", "neighbors": k, "kernel": "triton"}, Dims(dim=dim, width=width))
    x, positions, direction = torch.randn(2, count, width), torch.rand(2, count, dim), torch.randn(2, count, width)

    def results(forward, x, positions):
        tensors = [x.requires_grad_(), positions.requires_grad_(), *local.parameters()]
        output = forward(x, positions)
        gradients = torch.autograd.grad((output * direction.to(output.device)).sum(), tensors)
        return [tensor.detach().cpu().double() for tensor in (output, *gradients)]

    def ours(x, positions):
        with torch.autocast(device, dtype, enabled=dtype != torch.float32):
            return local(x, Cloud.of(positions, x, pointop.build("search", "kdtree")))

    local.to(device)
    got = results(ours, x.to(device).clone(), positions.to(device).clone())
    local.to("cpu", torch.float64)
    graph = plain_mno.nearest(positions.double(), k)
    wanted = results(lambda *given: plain_mno.local_operator(local, *given, graph), x.double(), positions.double())
    output, *gradients = (float((a - b).norm() / b.norm()) for a, b in zip(got, wanted))
    return output, max(gradients)


@pytest.fixture
def launches(monkeypatch):
    from pointop_mno import fused

    seen, launch = [], fused._launch
    monkeypatch.setattr(
        fused, "_launch", lambda *arguments: seen.append(arguments[0] is fused.forward_kernel) or launch(*arguments)
    )
    return seen


@pytest.mark.parametrize(("count", "k", "width", "dim"), SIZES)
@pytest.mark.parametrize(("dtype", "limits"), [(torch.float32, (1e-5, 1e-4)), (torch.float16, (2e-3, 0.15))])
def test_in_the_interpreter(monkeypatch, launches, dtype, limits, count, k, width, dim):
    # Not bf16, whose arithmetic the interpreter gets wrong. In half precision a few ReLUs switch, as they do on the
    # tiled path, so float32 is the sharp test of the gradients.
    monkeypatch.setattr(edges, "kernel_applies", lambda key, k: True)
    monkeypatch.setitem(edges.TILE_VALUES, "cpu", 7 * k * width)
    output, gradient = errors("cpu", dtype, count, k, width, dim)
    assert output < limits[0] and gradient < limits[1]
    assert launches.count(True) == 1 < launches.count(False)


@pytest.mark.cuda
@pytest.mark.parametrize(("count", "k", "width", "dim"), [*SIZES, (3001, 16, 128, 3), (300, 16, 192, 3)])
def test_on_a_gpu_it_is_as_exact_as_the_tiled_path(monkeypatch, launches, count, k, width, dim):
    output, gradient = errors("cuda", torch.bfloat16, count, k, width, dim)
    assert bool(launches) == (width <= 128)
    monkeypatch.setattr(edges, "kernel_applies", lambda key, k: False)
    tiled_output, tiled_gradient = errors("cuda", torch.bfloat16, count, k, width, dim)
    assert output < min(0.01, 1.5 * tiled_output)
    assert gradient < (1.5 * tiled_gradient if count > 1000 else 0.25)  # in a small cloud, one switched ReLU shows


@pytest.mark.parametrize("capability", SHARED_BYTES)
@pytest.mark.parametrize(("k", "width"), [(16, 128), (32, 128), (4, 128), (12, 96)])
def test_it_compiles_within_shared_memory_and_registers(tmp_path, capability, k, width):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), *map(str, (capability, k, width))]
    printed = subprocess.check_output(command, env=environment | {"TRITON_CACHE_DIR": str(tmp_path)})
    for kernel in json.loads(printed).values():
        assert kernel["shared"] <= SHARED_BYTES[capability]
        assert kernel["spilled"] <= 64
        assert kernel["tensor_cores"]
