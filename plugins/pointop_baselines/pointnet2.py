"""PointNet++ (Qi et al., arXiv 1706.02413), with single-scale grouping."""

from itertools import pairwise
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Dims, Processor
from pointop.nn import Linear
from pointop_baselines.graphs import gather, interpolate, interpolation
from pointop_baselines.layers import PointNorm

Norm = Literal["batch", "layer"]


def _stack(norm: Norm, *widths: int) -> nn.Sequential:
    """Affine layers, each followed by a norm and ReLU. The norm's own shift stands for the layer's bias."""
    kind = PointNorm if norm == "batch" else nn.LayerNorm
    return nn.Sequential(*(m for i, o in pairwise(widths) for m in (Linear(i, o, bias=False), kind(o), nn.ReLU())))


def hierarchy(cloud: Cloud, centres: tuple[int, ...], radius: float, group: int) -> tuple[Tensor, ...]:
    """For each level: its groups [B, n, K] and their offsets, then the `interpolation` back to the level before."""
    fine, search = cloud.positions, cloud.search
    # The first n points of a farthest-point sample are the sample of n points.
    sample = gather(fine, search.farthest(fine, min(max(centres), fine.shape[1])))
    tensors: list[Tensor] = []
    for level, count in enumerate(centres):
        coarse = sample[:, : min(count, fine.shape[1])]
        members = search.within(fine, coarse, radius * 2**level, min(group, fine.shape[1]))
        tensors += [members, gather(fine, members) - coarse[:, :, None], *interpolation(search, coarse, fine)]
        fine = coarse
    return tuple(tensors)


class SetAbstraction(nn.Module):
    """The maximum over each group of an MLP of [offset, features]: [B, N, C] -> [B, n, 2 width]."""

    def __init__(self, dim: int, channels: int, width: int, norm: Norm) -> None:
        super().__init__()
        self.of_offset = Linear(dim, width, bias=False)
        self.layers = _stack(norm, channels, width, width, 2 * width)

    def forward(self, x: Tensor, members: Tensor, offsets: Tensor) -> Tensor:
        first, *rest = self.layers
        x = gather(first(x), members) + self.of_offset(offsets)  # before the gather, a point's product is taken once
        for layer in rest:
            x = layer(x)
        return x.max(dim=2).values


class PointNet2(Processor):
    """PointNets on ever larger balls around ever fewer points, then interpolation back with skips."""

    encoder = {"name": "mlp", "layers": 1}
    decoder = {"name": "mlp", "layers": 1, "norm": False}
    presets = {
        "quick": {"width": 64, "centres": [128, 32, 8], "radius": 0.15, "group": 16, "norm": "layer"},
        "standard": {"norm": "layer"},
    }
    replayable = True

    def __init__(
        self,
        dims: Dims,
        *,
        centres: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (1024, 256, 64, 16),
        radius: PositiveFloat = 0.1,
        group: PositiveInt = 32,
        norm: Norm = "batch",
    ) -> None:
        super().__init__(dims)
        self.sizes, width = (centres, radius, group), dims.width
        inner = [max(4, width // 4) * 2**level for level in range(len(centres))]
        skips = [width, *(2 * each for each in inner)]
        self.down = nn.ModuleList(SetAbstraction(dims.dim, skip, each, norm) for skip, each in zip(skips, inner))
        # From the finest level, whose last layer is the head's hidden one.
        plans = [[width] * 4, [2 * width, width], *[[2 * width] * 2] * len(centres)][: len(centres)]
        coarser = [*(plan[-1] for plan in plans[1:]), skips[-1]]
        self.up = nn.ModuleList(_stack(norm, a + b, *plan) for a, b, plan in zip(coarser, skips, plans))

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        levels = cloud.derive(hierarchy, *self.sizes)
        skips = []
        for down, members, offsets in zip(self.down, levels[::4], levels[1::4]):
            skips.append(x)
            x = down(x, members, offsets)
        for up, skip, nearest, weights in reversed(list(zip(self.up, skips, levels[2::4], levels[3::4]))):
            x = up(torch.cat([interpolate(x, nearest, weights), skip], dim=-1))
        return x
