"""The network: an encoder, a processor and a decoder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from pointop.allocator import keep_freed_memory
from pointop.cloud import Cloud, Derivation, Dims, outside_compiled_graphs
from pointop.errors import UsageError, suggest
from pointop.geometry.order import spatial_order
from pointop.interfaces import Layer
from pointop.options import SpecLike, build, over, resolve
from pointop.recipe import PRESETS, Recipe, Sampling
from pointop.registry import registry

ORDERED_FROM_POINTS = 8192


class Network(nn.Module):
    def __init__(self, dims: Dims, encoder: SpecLike, processor: SpecLike, decoder: SpecLike, search: SpecLike) -> None:
        super().__init__()
        keep_freed_memory()
        core = build("processor", processor, dims)
        self.dims: Dims = core.dims
        self.encoder = build("encoder", encoder, self.dims)
        self.processor = core
        self.decoder = build("decoder", decoder, self.dims)
        self.search = build("search", search)
        self.derivations: dict[Derivation, None] = {}
        """What the components derived from the last cloud, in order, so that a loader can do it ahead of time."""

    @classmethod
    def of(cls, recipe: Recipe, dims: Dims) -> "Network":
        """For a resolved recipe."""
        assert recipe.encoder and recipe.processor and recipe.decoder
        dims = replace(dims, raw_shape=recipe.read_shape and not dims.token_width)
        return cls(dims, recipe.encoder, recipe.processor, recipe.decoder, recipe.sampling.search)

    def prepare(self, clouds: Sequence[Cloud]) -> None:
        """Shows training clouds to every component, nested operators included."""
        with torch.no_grad():
            for module in self.modules():
                if isinstance(module, Layer):
                    module.prepare(clouds)

    def forward(self, points: Tensor | Cloud, features: Tensor | None = None) -> Tensor:
        """A cloud, or positions [B, N, dim] and features [B, N, F] -> [B, N, O]."""
        if not isinstance(points, Cloud):
            return self._forward_in_spatial_order(points, self._checked_features(points, features))
        cloud = points
        x = self.processor(self.encoder(cloud), cloud)
        if not torch.compiler.is_compiling():
            self.derivations = dict.fromkeys(cloud.derived)
        with torch.autocast(x.device.type, enabled=False):  # the output head never drops to bf16
            return self.decoder(x.to(cloud.positions.dtype), cloud)

    def _forward_in_spatial_order(self, positions: Tensor, features: Tensor) -> Tensor:
        """Neighbours that lie close in memory make a CPU's search and gathers faster. A pool's clouds come that way."""
        if positions.shape[1] < ORDERED_FROM_POINTS or not positions.is_cpu:
            return self.forward(Cloud.of(positions, features, self.search))
        clouds, order = torch.arange(len(positions))[:, None], _spatial_orders(positions)
        output = self.forward(Cloud.of(positions[clouds, order], features[clouds, order], self.search))
        return output[clouds, order.argsort(dim=1)]

    def _checked_features(self, positions: Tensor, features: Tensor | None) -> Tensor:
        if positions.ndim != 3 or positions.shape[-1] != self.dims.dim or 0 in positions.shape:
            raise UsageError(f"Positions must have the shape [B, N, {self.dims.dim}], not {list(positions.shape)}.")
        batch, count, _ = positions.shape
        features = positions.new_zeros(batch, count, 0) if features is None else features
        if features.shape != (expected := (batch, count, self.dims.features)):
            raise UsageError(f"Features must have the shape {list(expected)}, not {list(features.shape)}.")
        return features


@outside_compiled_graphs
def _spatial_orders(positions: Tensor) -> Tensor:
    return torch.stack([torch.from_numpy(spatial_order(cloud)) for cloud in positions.detach().double().numpy()])


def create_model(
    name: str,
    *,
    in_channels: int = 0,
    out_channels: int = 1,
    dim: int = 3,
    preset: str = "paper",
    encoder: SpecLike | None = None,
    decoder: SpecLike | None = None,
    search: SpecLike | None = None,
    **options: Any,
) -> Network:
    """An untrained network around the processor `name`, at its published size unless `options` say otherwise.

    `in_channels` counts the features beside the `dim` coordinates.
    """
    processor = registry().find("processor", name).component
    if preset not in (known := [*PRESETS, *processor.presets]):
        raise UsageError(f"There is no preset '{preset}'. {suggest(preset, known)}")
    return Network(
        Dims(dim=dim, features=in_channels, outputs=out_channels),
        resolve("encoder", over(processor.encoder, encoder), preset),
        resolve("processor", {"name": name, **options}, preset),
        resolve("decoder", over(processor.decoder, decoder), preset),
        search or Sampling().search,
    )
