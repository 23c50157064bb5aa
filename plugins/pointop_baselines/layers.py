"""Small layers that several baselines share."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointop import Cloud, Dims
from pointop.interfaces import Layer
from pointop.nn import MLP, Attention, AttentionBlock, ResidualMLP, by_tiles, full_precision, with_sines


class Box(Layer):
    """Maps the training clouds' bounding box onto [0, 1] along each axis. Before training the box is [-1, 1]."""

    replayable = True
    low: Tensor
    sides: Tensor

    def __init__(self, dims: Dims) -> None:
        super().__init__(dims)
        self.register_buffer("low", -torch.ones(dims.dim))
        self.register_buffer("sides", torch.full((dims.dim,), 2.0))

    def prepare(self, clouds: Sequence[Cloud]) -> None:
        corners = torch.cat([torch.stack(cloud.positions.flatten(0, 1).aminmax(dim=0)) for cloud in clouds])
        low, high = corners.aminmax(dim=0)
        self.sides.copy_((high - low).clamp_min(0.02 * float((high - low).max()) or 1.0))  # a flat body has no depth
        self.low.copy_((low + high - self.sides) / 2)

    def forward(self, positions: Tensor) -> Tensor:
        return (positions - self.low) / self.sides


class PointNorm(nn.BatchNorm1d):
    """Batch normalisation of the last axis, over all the others."""

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        learning = self.training and len(rows) > 1  # a single row has no variance
        return F.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias, learning).view_as(x)


class SineMLP(nn.Module):
    """A residual MLP of inputs [B, N, C] and their sines -> [B, N, D], in float32."""

    def __init__(self, channels: int, width: int, steps: int, octaves: int) -> None:
        super().__init__()
        self.octaves = octaves
        self.mlp = ResidualMLP(channels * (2 * octaves + 1), width, width, steps)

    def forward(self, inputs: Tensor) -> Tensor:
        with full_precision(inputs) as (inputs,):
            return by_tiles(lambda tile: self.mlp(with_sines(tile, self.octaves)), inputs)


class ShapeReader(SineMLP):
    """Embeds the pretrainer's tokens or, without any, the shape's own points: -> [B, M, D]."""

    def __init__(self, dims: Dims, steps: int, octaves: int) -> None:
        super().__init__(dims.token_width or dims.dim, dims.width, steps, 0 if dims.token_width else octaves)

    def forward(self, cloud: Cloud) -> Tensor:  # type: ignore[override]
        return super().forward(cloud.geometry if cloud.tokens is None else cloud.tokens)


def transformer_block(width: int, heads: int, ratio: int, cross: bool = False, drop_path: float = 0) -> AttentionBlock:
    return AttentionBlock(width, Attention(width, heads), MLP(width, ratio * width, width), cross, drop_path)
