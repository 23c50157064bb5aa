"""AMG, the multi-graph neural operator (Li et al., arXiv 2411.15178)."""

import math
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Dims, Processor
from pointop.nn import MLP, Linear, affine, by_tiles, full_precision
from pointop_baselines.graphs import closest, gather, interpolate, interpolation
from pointop_baselines.layers import PointNorm
from pointop_baselines.slices import SliceAttention


def coarsening(cloud: Cloud, share: float) -> tuple[Tensor, ...]:
    """A farthest-point sample [B, n], and the `interpolation` from it to all points."""
    sample = cloud.search.farthest(cloud.positions, math.ceil(share * cloud.positions.shape[1]))
    return sample, *interpolation(cloud.search, gather(cloud.positions, sample), cloud.positions)


class GraphAttention(nn.Module):
    """GATv2 with heads of full width, averaged. A point outside the graph has only the edge to itself."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.source, self.target = Linear(width, heads * width), Linear(width, heads * width)
        self.score = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width)))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, members: Tensor, edges: Tensor) -> Tensor:
        """x [B, N, D]; the graph's points [B, n]; for each, the places [B, n, k] of its sources among them."""
        heads, inside = self.score.shape, gather(x, members)
        sources = gather(self.source(inside), edges).unflatten(-1, heads)  # [B, n, k, H, D]
        relation = F.leaky_relu(sources + self.target(inside).unflatten(-1, heads)[:, :, None], 0.2)
        weights = (relation * self.score).sum(dim=-1, keepdim=True).softmax(dim=2) / len(self.score)
        # With one edge there is nothing to weigh, and the mean over heads is a single affine map.
        matrix, bias = (each.unflatten(0, heads).mean(dim=0) for each in (self.source.weight, self.source.bias))
        alone = affine(x, matrix, bias)
        attended = (weights * sources).sum(dim=(2, 3)).to(alone.dtype)
        return alone.scatter(1, members[..., None].expand_as(attended), attended) + self.bias


class PostNormLayer(nn.Module):
    def __init__(self, width: int, attention: nn.Module, batch_norm: bool) -> None:
        super().__init__()
        self.attention, self.first_norm, self.last_norm = attention, nn.LayerNorm(width), nn.LayerNorm(width)
        norm = PointNorm(width) if batch_norm else nn.Identity()
        self.feed_forward = nn.Sequential(Linear(width, width), nn.ReLU(), norm, MLP(*[width] * 3, activation=nn.ReLU))

    def forward(self, x: Tensor, *graph: Tensor) -> Tensor:
        x = self.first_norm(x + self.attention(x, *graph))
        return self.last_norm(x + self.feed_forward(x))


class AMG(Processor):
    """Slice attention, then graph attention where the features are roughest, then among points of like features."""

    encoder = {"name": "mlp", "layers": 2, "expansion": 2, "activation": "relu"}
    decoder = {"name": "mlp", "layers": 2, "activation": "relu"}
    presets = {
        "quick": {"width": 64, "blocks": 1, "heads": 2, "rough_points": 128, "batch_norm": False},
        "standard": {"batch_norm": False},
    }
    replayable = True

    def __init__(
        self,
        dims: Dims,
        *,
        blocks: PositiveInt = 3,
        heads: PositiveInt = 4,
        slices: PositiveInt = 32,
        share: Annotated[float, Field(gt=0, le=1)] = 0.25,
        rough_points: PositiveInt = 512,
        local_neighbors: PositiveInt = 6,
        global_neighbors: PositiveInt = 4,
        batch_norm: bool = True,
    ) -> None:
        super().__init__(dims)
        width = dims.width
        self.share, self.rough_points = share, rough_points
        self.local_neighbors, self.global_neighbors = local_neighbors, global_neighbors

        def layers(make: type[nn.Module], *sizes: int, norm: bool) -> nn.ModuleList:
            return nn.ModuleList(PostNormLayer(width, make(width, heads, *sizes), norm) for _ in range(blocks))

        self.physics = layers(SliceAttention, width, slices, norm=False)
        self.local, self.distant = layers(GraphAttention, norm=batch_norm), layers(GraphAttention, norm=batch_norm)
        fusions = (nn.Sequential(nn.LayerNorm(width), MLP(*[width] * 3, activation=nn.ReLU)) for _ in range(blocks))
        self.fusions = nn.ModuleList(fusions)

    @torch.no_grad()
    def local_graph(self, x: Tensor, cloud: Cloud) -> tuple[Tensor, Tensor]:
        """The points that lose most when the features pass through the sample, linked in space."""
        sample, *back = cloud.derive(coarsening, self.share)
        with full_precision(x) as (x,):
            roughness = (x - interpolate(gather(x, sample), *back)).abs().sum(dim=-1)
        # The sample's own points lose nothing but rounding, which must not decide among them.
        roughness.scatter_(1, sample, -torch.ones_like(sample, dtype=x.dtype).cumsum(dim=1))
        members = roughness.topk(min(self.rough_points, x.shape[1])).indices
        positions = gather(cloud.positions, members)
        return members, closest(positions, positions, self.local_neighbors + 1)  # each point is among its own

    @torch.no_grad()
    def global_graph(self, x: Tensor, cloud: Cloud) -> tuple[Tensor, Tensor]:
        """The sample, linked by the cosine similarity of its features."""
        sample = cloud.derive(coarsening, self.share)[0]
        directions = F.normalize(gather(x, sample), dim=-1)
        return sample, closest(directions, directions, self.global_neighbors + 1)

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        first = x
        for physics, local, distant, fuse in zip(self.physics, self.local, self.distant, self.fusions):
            y = physics(x)
            y = local(y, *self.local_graph(y, cloud))
            x = by_tiles(fuse, x + distant(y, *self.global_graph(y, cloud)))
        return x + first
