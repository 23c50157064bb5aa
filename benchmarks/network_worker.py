"""One measurement for `network`, printed as JSON."""

import json
import platform
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

import pointop
from pointop.devices import autocast, choose_device
from pointop.nn import affine
from pointop.registry import registry
from pointop.replay import PLAIN_CALLS, Replayed
from pointop_datasets.ahmed import ahmed_body

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import plain_mno

K = 16


def timed(work: Callable[[], object], device: torch.device, budget: float = 3.0) -> float:
    """The median of at least three runs, after one to warm up. Work of over 8 s a run is timed once after it."""
    times: list[float] = []
    while len(times) < 2 or (times[-1] < 8 and len(times) < 4) or (sum(times[1:]) < budget and len(times) < 50):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize() if device.type == "cuda" else None
        times.append(time.perf_counter() - start)
    return median(times[1:])


def surface_cloud(count: int, device: torch.device) -> Tensor:
    """[1, N, 3], in no particular order."""
    rng = np.random.default_rng(0)
    points = ahmed_body(2.0, 0.8, 0.6, 0.2, 0.4, 0.2, 0.1).sample(count, rng).positions
    return torch.from_numpy(rng.permutation(points)).float()[None].to(device)


def machine(device: torch.device) -> dict[str, Any]:
    gpu = device.type == "cuda"
    with torch.no_grad(), autocast(device, "auto"):
        x, weight = torch.randn(2, *[8192 if gpu else 1536] * 2, device=device, dtype=torch.bfloat16 if gpu else None)
        seconds = min(timed(lambda f=f: f(x, weight), device, 1) for f in (affine, torch.mm))
    forms = ["pointop", "pointop-low-memory"]
    forms += ["pointop-replayed", "pointop-compiled", "pointop-compiled-replayed", "pointop-tiled"] * gpu
    forms += ["plain", "plain-compiled", *["plain-compiled-replayed"] * gpu]
    peers = ["physicsnemo-transolver"] * bool(find_spec("physicsnemo"))
    cpu = f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} threads"
    return {
        "device": device.type,
        "name": f"{torch.cuda.get_device_name() if gpu else cpu}, torch {torch.__version__}",
        "precision": "bf16" if gpu else "float32",
        "rate": 2 * len(x) ** 3 / seconds,
        "gigabytes": (torch.cuda.mem_get_info()[0] if gpu else psutil.virtual_memory().available) / 1e9,
        "forms": forms + peers,
        "processors": ["transolver", *peers, *(name for name in registry().names("processor") if name != "transolver")],
    }


def operations(network: Any, count: int) -> int:
    """In the matrix products of one forward pass of the plain form: two for each multiply-add."""
    total = 0
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.Linear):
            rows = 256 if ".mix." in name else count * K if ".position_" in name or ".weight_" in name else count
            total += rows * layer.weight.numel()
    return 2 * (total + len(network.processor.blocks) * 2 * 256 * 128 * (count + 256))


def model(form: str) -> Any:
    if form == "physicsnemo-transolver":  # at its size for the ShapeNet car, as ours is
        from physicsnemo.models.transolver import Transolver

        sizes = {"n_layers": 8, "n_hidden": 256, "n_head": 8, "mlp_ratio": 2, "slice_num": 32}
        return Transolver(4, 4, embedding_dim=3, use_te=False, **sizes)
    if form in registry().names("processor"):
        return pointop.create_model(form, in_channels=4, out_channels=4)
    options = {"low_memory": "low-memory" in form, "kernel": "tiled" if "tiled" in form else "auto"}
    return pointop.create_model("mno", in_channels=4, out_channels=4, **options)


def workload(task: str, form: str, network: Any, cloud: pointop.Cloud) -> Callable[[], object]:
    """On a CPU, pointop runs as users call it, ordering and search included. Otherwise the graph is given."""
    device, plain = cloud.positions.device, form.startswith("plain")
    forward = plain_mno.network if plain else network
    forward = torch.compile(forward) if "compiled" in form else forward
    if plain or (form.startswith("pointop") and device.type == "cuda"):
        cloud.neighbors(K)
    training = task == "training"
    optimizer = torch.optim.AdamW(network.parameters(), fused=True, capturable="replayed" in form) if training else None

    def step(cloud: Any) -> Tensor:
        with torch.set_grad_enabled(training), autocast(device, "auto"):
            if plain:
                output = forward(network, cloud.positions, cloud.features, cloud.neighbors(K).indices)
            elif form.startswith("physicsnemo"):
                output = forward(cloud.features, embedding=cloud.positions)
            else:
                output = forward(cloud) if device.type == "cuda" else forward(cloud.positions, cloud.features)
        if optimizer:
            ((output - cloud.features).norm() / cloud.features.norm()).backward()
            optimizer.step()
            optimizer.zero_grad()
        return output.detach()

    work = partial(Replayed(step, device) if "replayed" in form else step, cloud)
    for _ in range((PLAIN_CALLS + 1) * (device.type == "cuda")):
        work()
    return work


def measure(task: str, device: torch.device, form: str, count: int) -> dict[str, Any]:
    torch.manual_seed(0)
    positions, features = surface_cloud(count, device), torch.randn(1, count, 4, device=device)
    network, search = model(form).to(device), pointop.build("search", "kdtree")
    gpu, is_mno = device.type == "cuda", form.startswith(("pointop", "plain"))
    searching = timed(lambda: search.nearest(positions, positions, K), device, 0.3) if is_mno else 0.0
    before = torch.cuda.memory_allocated() if gpu else psutil.Process().memory_info().rss
    seconds = timed(workload(task, form, network, pointop.Cloud.of(positions, features, search)), device)
    given = seconds - searching if form.startswith("pointop") and not gpu else seconds
    return {
        "seconds": given + searching,
        "graph_given": given,
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "operations": is_mno and operations(network, count) * (3 if task == "training" else 1),
        "gigabytes_before": before / 1e9,
        "gpu_gigabytes": torch.cuda.max_memory_allocated() / 1e9 if gpu else None,
    }


def searches(device: torch.device, counts: list[int]) -> dict[str, list[float]]:
    names = ["kdtree", *["torch-cluster"] * bool(find_spec("torch_cluster"))]
    clouds = [surface_cloud(count, device) for count in counts]
    built = {name: pointop.build("search", name) for name in names}
    return {n: [timed(lambda c=c, s=s: s.nearest(c, c, K), device, 0.5) for c in clouds] for n, s in built.items()}


if __name__ == "__main__":
    task, place, *rest = sys.argv[1:]
    chosen = choose_device(place)
    if task == "machine":
        print(json.dumps(machine(chosen)))
    elif task == "search":
        print(json.dumps(searches(chosen, list(map(int, rest)))))
    else:
        print(json.dumps(measure(task, chosen, rest[0], int(rest[1]))))
