"""How to build, feed and train each kind of component that works on tensors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from pointop.cloud import Batch, Cloud, Dims, Shapes
from pointop.interfaces import Layer
from pointop.nn import MLP
from pointop.options import build, resolve
from pointop.registry import registry
from pointop.settings import Spec
from pointop.testing import examples
from pointop.testing.findings import require

WIDTH = 48
"""For a component that does not set its own. Most numbers of heads divide it."""
OUTPUTS = 3


class Rig(nn.Module, ABC):
    """A component with whatever it needs around it."""

    component: Any
    loss_of_a_constant = torch.inf
    """Where that is known."""

    @abstractmethod
    def example(self, batch: int, points: int, seed: int) -> Any:
        """A `Batch`, on the CPU."""

    @abstractmethod
    def forward(self, example: Any) -> tuple[Tensor, Tensor]:
        """The component's own output, whose shape is checked, and a loss to train on."""

    @abstractmethod
    def shuffled(self, example: Any, output: Tensor) -> tuple[Batch, Tensor]:
        """The example with its points in another order, and the output that it should then give."""

    def prepare(self, example: Any) -> None:
        pass

    def layers(self) -> list[Layer]:
        return [module for module in self.modules() if isinstance(module, Layer)]


def _require_shape(what: str, value: Any, axes: str, *shape: int) -> Tensor:
    require(isinstance(value, Tensor), f"{what} is a {type(value).__name__}, not a tensor")
    require(value.shape == shape, f"{what} has the shape {list(value.shape)}, not {axes} = {list(shape)}")
    return value


class NetworkRig(Rig):
    """A processor between its own encoder and decoder, or another layer between plain ones."""

    loss_of_a_constant = 1.0

    def __init__(self, kind: str, spec: Spec, preset: str, dims: Dims) -> None:
        super().__init__()
        self.kind, self.component = kind, build(kind, spec, dims)
        self.dims = dims = self.component.dims
        self.before: nn.Module = nn.Identity()
        self.after: nn.Module = nn.Identity()
        if kind == "processor":
            self.before = build("encoder", resolve("encoder", self.component.encoder, preset), dims)
            self.after = build("decoder", resolve("decoder", self.component.decoder, preset), dims)
        if kind in ("operator", "decoder"):
            self.before = nn.Sequential(MLP(dims.inputs, dims.width, dims.width), nn.LayerNorm(dims.width))
        if kind in ("operator", "encoder"):
            self.after = MLP(dims.width, dims.width, dims.outputs)

    def example(self, batch: int, points: int, seed: int) -> Cloud:
        return examples.clouds(self.dims, batch, points, seed)

    def prepare(self, example: Cloud) -> None:
        for layer in self.layers():
            layer.prepare([select(example, case) for case in range(len(example.positions))])

    def forward(self, cloud: Cloud) -> tuple[Tensor, Tensor]:
        kind, sizes, dtype = self.kind, cloud.positions.shape[:2], cloud.positions.dtype
        full_precision = torch.autocast(cloud.positions.device.type, enabled=False)  # as in `Network`
        x = self.before(cloud if kind == "processor" else cloud.inputs())
        if kind == "decoder":
            with full_precision:
                output = _require_shape("the output", self.component(x.to(dtype), cloud), "[B, N, O]", *sizes, OUTPUTS)
            prediction = output
        else:
            output = self.component(cloud) if kind == "encoder" else self.component(x, cloud)
            _require_shape("the output", output, "[B, N, D]", *sizes, self.dims.width)
            last = (x + output if kind == "operator" else output).to(dtype)  # an operator is one term of a sum
            with full_precision:
                prediction = self.after(last, cloud) if kind == "processor" else self.after(last)
        return output, (prediction - examples.smooth_field(cloud.positions, OUTPUTS)).square().mean()

    def shuffled(self, cloud: Cloud, output: Tensor) -> tuple[Batch, Tensor]:
        surface, count = cloud.surface_count, cloud.positions.shape[1]
        order = torch.cat([torch.randperm(surface), surface + torch.randperm(count - surface)])
        moved = {name: getattr(cloud, name)[:, order] for name in ("positions", "features", "weights")}
        return replace(cloud, **moved, geometry=cloud.geometry.flip(1)), output[:, order]


class PretrainerRig(Rig):
    def __init__(self, spec: Spec, dim: int) -> None:
        super().__init__()
        self.component = build("pretrainer", spec, Dims(dim=dim))

    def example(self, batch: int, points: int, seed: int) -> Shapes:
        shapes = examples.shapes(self.component.proxy_field, self.component.dims.dim, batch, points, seed)
        found = list(shapes.uniform_values.shape[1:])
        require(len(found) == 2 and found[0] == points, f"proxy_field gives the shape {found}, not [Q, C]")
        return shapes

    def forward(self, shapes: Shapes) -> tuple[Tensor, Tensor]:
        own, batch = self.component, len(shapes.points)
        scores, tokens = own(shapes), own.encoder(shapes.points)
        require(isinstance(scores, dict) and "loss" in scores, 'it gives no dictionary with a "loss"')
        for name, score in scores.items():
            _require_shape(f"'{name}'", score, "[B]", batch)
        _require_shape("the encoder's output", tokens, "[B, M, C]", batch, own.token_count, own.token_width)
        return tokens, scores["loss"].mean()

    def shuffled(self, shapes: Shapes, output: Tensor) -> tuple[Batch, Tensor]:
        return replace(shapes, points=shapes.points[:, torch.randperm(shapes.points.shape[1])]), output


@dataclass
class Fields(Batch):
    guess: Tensor
    truth: Tensor


class LossRig(Rig):
    """A prediction that one weight moves from a guess to the truth."""

    def __init__(self, spec: Spec, dim: int) -> None:
        super().__init__()
        self.component, self.dim = build("loss", spec), dim
        self.progress = nn.Parameter(torch.zeros(()))

    def example(self, batch: int, points: int, seed: int) -> Fields:
        fields = Fields(*torch.randn(2, batch, points, self.dim, generator=torch.Generator().manual_seed(seed)))
        fields.truth[1:2] = 0  # as real fields sometimes are
        return fields

    def forward(self, fields: Fields) -> tuple[Tensor, Tensor]:
        losses = self.component(fields.guess.lerp(fields.truth, 4 * self.progress), fields.truth)
        mean = _require_shape("the loss", losses, "[B]", len(fields.truth)).mean()
        # It reads as the prediction's error, and has the gradient of the loss under test.
        return losses, (1 - 4 * self.progress.detach()).square() + (mean - mean.detach())

    def shuffled(self, fields: Fields, output: Tensor) -> tuple[Batch, Tensor]:
        order = torch.randperm(fields.truth.shape[1])
        return Fields(fields.guess[:, order], fields.truth[:, order]), output


def select(example: Any, case: int) -> Any:
    """One case of a `Batch`, as a batch of its own."""
    return replace(example).map(lambda tensor: tensor[case : case + 1])


@dataclass(frozen=True)
class Subject:
    kind: str
    spec: Spec
    preset: str
    device: torch.device

    @property
    def uses_tokens(self) -> bool:
        return getattr(registry().find(self.kind, self.spec.name).component, "uses_tokens", False)

    def rig(self, dim: int = 3, bare: bool = False, tokens: bool = False) -> Rig:
        """With new weights, on the CPU. A `bare` cloud has positions only."""
        if self.kind == "pretrainer":
            return PretrainerRig(self.spec, dim)
        if self.kind == "loss":
            return LossRig(self.spec, dim)
        dims = Dims(dim, 0 if bare else dim, 0 if bare else 2, OUTPUTS, WIDTH, 5 * tokens, 7 * tokens)
        return NetworkRig(self.kind, self.spec, self.preset, dims)
