"""All that a stage needs to go on, in one safetensors file that is replaced atomically."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from pointop.errors import PointopError
from pointop.files import write_bytes


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """A copy on the CPU."""
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in module.state_dict().items()}


@dataclass
class Progress:
    """No random state is needed: each step's randomness follows from the seed and the step's number."""

    step: int = 0
    seconds: float = 0.0
    gigabytes: float = 0.0
    losses: list[float] = field(default_factory=list)
    """The training losses since the last row of `history`."""
    history: list[dict[str, Any]] = field(default_factory=list)
    best_row: dict[str, Any] | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def save_checkpoint(path: Path, module: nn.Module, optimizer: torch.optim.Optimizer, progress: Progress) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in weights_of(module).items()}
    tensors |= {f"best/{name}": tensor for name, tensor in progress.best_weights.items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor.cpu().contiguous() for name, tensor in state.items()}
    facts = {name: value for name, value in vars(progress).items() if name != "best_weights"}
    write_bytes(path, save(tensors, {"progress": json.dumps(facts)}))


def load_checkpoint(path: Path, module: nn.Module, optimizer: torch.optim.Optimizer) -> Progress:
    groups: dict[str, dict[str, Tensor]] = {"model": {}, "best": {}, "optimizer": {}}
    try:
        with safe_open(path, "pt") as file:
            facts = json.loads(file.metadata()["progress"])
            for key in file.keys():  # noqa: SIM118
                group, _, name = key.partition("/")
                groups[group][name] = file.get_tensor(key).clone()
        module.load_state_dict(groups["model"])
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise PointopError(f"{path} is damaged ({error}). Delete it to repeat this stage from its start.") from None
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in groups["optimizer"].items():
        index, _, name = key.partition("/")
        state.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})
    return Progress(**facts, best_weights=groups["best"])
