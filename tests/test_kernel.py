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
from pointop_mno import dispatch, edges

pytest.importorskip("triton", reason="Triton comes with torch on Linux only")

SIZES = [(37, 16, 128, 3), (50, 4, 24, 2), (33, 32, 64, 3), (21, 12, 100, 3), (11, 5, 8, 3)]
# The most that one block may use.
SHARED_BYTES = {80: 163 << 10, 90: 227 << 10}
SPILLED_BYTES = {80: 320, 90: 64}


def errors(device, dtype, count, k, width, dim, kernel="triton"):
    """Relative to equation 5 in float64: that of the output, and the largest among the gradients."""
    torch.manual_seed(0)
    local = pointop.build("operator", {"name": "local", "neighbors": k, "kernel": kernel}, Dims(dim=dim, width=width))
    x, positions, direction = torch.randn(2, count, width), torch.rand(2, count, dim), torch.randn(2, count, width)

    def results(forward, x, positions):
        output = forward(x.requires_grad_(), positions)
        gradients = torch.autograd.grad((output * direction.to(output.device)).sum(), [x, *local.parameters()])
        return [tensor.detach().cpu().double() for tensor in (output, *gradients)]

    def ours(x, positions):
        with torch.autocast(device, dtype, enabled=dtype != torch.float32):
            return local(x, Cloud.of(positions, x, pointop.build("search", "kdtree")))

    local.to(device)
    got = results(ours, x.to(device).clone(), positions.to(device))
    local.to("cpu", torch.float64)
    graph = plain_mno.nearest(positions.double(), k)
    wanted = results(lambda *given: plain_mno.local_operator(local, *given, graph), x.double(), positions.double())
    output, *gradients = ((a - b).norm() / b.norm() for a, b in zip(got, wanted))
    return float(output), float(torch.stack(gradients).max())  # which, unlike Python's max, keeps a NaN


@pytest.fixture
def launches(monkeypatch):
    """For each launch, whether it was of the forward kernel."""
    from pointop_mno import fused

    seen, plan = [], fused._plan
    monkeypatch.setattr(
        fused, "_plan", lambda kernel, inputs: seen.append(kernel is fused.forward_kernel) or plan(kernel, inputs)
    )
    return seen


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setattr(dispatch, "kernel_applies", lambda inputs: True)
    monkeypatch.setattr(dispatch, "TRIAL_POINTS", 21)
    dispatch._passes_trial.cache_clear()


@pytest.mark.parametrize(("count", "k", "width", "dim"), SIZES)
@pytest.mark.parametrize(("dtype", "limits"), [(torch.float32, (1e-5, 1e-4)), (torch.float16, (2e-3, 0.15))])
def test_in_the_interpreter(monkeypatch, interpreted, launches, dtype, limits, count, k, width, dim):
    # Not bf16, whose arithmetic the interpreter gets wrong. In half precision a few ReLUs switch, as they do on the
    # tiled path, so float32 is the sharp test of the gradients.
    monkeypatch.setitem(edges.TILE_VALUES, "cpu", 13 * k * width)
    output, gradient = errors("cpu", dtype, count, k, width, dim)
    assert output < limits[0] and gradient < limits[1]
    assert launches.count(True) == 1 < launches.count(False)


@pytest.mark.parametrize("fault", [None, "wrong", "raises"])
def test_by_default_the_kernel_runs_only_after_it_has_passed_a_trial(monkeypatch, interpreted, launches, capsys, fault):
    from pointop_mno import fused

    def faulty(inputs, output, grad, gradients):
        if fault == "raises":
            raise RuntimeError("Failed to find C compiler")
        gradients.key.fill_(torch.nan)

    if fault:
        monkeypatch.setattr(fused, "differentiate", faulty)
    assert max(errors("cpu", torch.float32, 11, 5, 8, 3, kernel="auto")) < 1e-4
    assert launches.count(False) == (0 if fault else 2)
    assert ("the slower tiled path" in capsys.readouterr().err) == bool(fault)


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("count", "k", "width", "dim"), [*SIZES, (3001, 16, 128, 3), (2000, 8, 64, 3), (300, 16, 192, 3)]
)
def test_on_a_gpu_it_is_the_default_and_as_exact_as_the_tiled_path(launches, capsys, count, k, width, dim):
    output, gradient = errors("cuda", torch.bfloat16, count, k, width, dim, kernel="auto")
    assert set(launches) == ({True, False} if width <= 128 else set())
    assert "tiled path" not in capsys.readouterr().err
    tiled_output, tiled_gradient = errors("cuda", torch.bfloat16, count, k, width, dim, kernel="tiled")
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
        assert kernel["spilled"] <= SPILLED_BYTES[capability]
        assert kernel["tensor_cores"]
