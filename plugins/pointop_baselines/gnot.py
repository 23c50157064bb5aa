"""GNOT (Hao et al., arXiv 2302.14376)."""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Dims, Processor
from pointop.nn import MLP, Linear, by_tiles, full_precision, join_tiles, pool, split_tiles, spread, width_of_heads
from pointop_baselines.layers import ShapeReader


class LinearAttention(nn.Module):
    """Of x [B, N, D] to a context [B, M, D], or to itself, with queries and keys normalised over their channels."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = (heads, width_of_heads(width, heads))
        self.query, self.key, self.value, self.output = (Linear(width, width) for _ in range(4))

    def _normalised(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, self.heads).softmax(dim=-1, dtype=x.dtype)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        # The maps of the values and of the output are affine, so they act on the sums, not on the points.
        sums = totals = x.new_zeros(())
        for tile in split_tiles(x if context is None else context):
            keys = self._normalised(self.key(tile)).flatten(2)
            with full_precision(pool(keys, tile)) as (pooled,):
                sums, totals = sums + pooled, totals + keys.sum(dim=1, dtype=pooled.dtype)
        with full_precision(sums, totals) as (sums, totals):
            sums, totals = sums.unflatten(1, self.heads), totals.unflatten(1, self.heads)
            values = sums @ self.value.weight.unflatten(0, self.heads).mT
            values = values + totals[..., None] * self.value.bias.view(self.heads)[:, None]
            outputs = (values @ self.output.weight.T.unflatten(0, self.heads)).flatten(1, 2)

        def attend(tile: Tensor) -> Tensor:
            queries = self._normalised(self.query(tile))
            weights = queries / (queries * totals[:, None]).sum(dim=-1, keepdim=True)
            return self.output(queries.flatten(2)) + spread(weights.flatten(2), outputs)

        return by_tiles(attend, x)


class FeedForward(nn.Module):
    """One pre-norm MLP, or several whose gated sum is normalised: [B, N, D] -> [B, N, D]."""

    def __init__(self, width: int, ratio: int, experts: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.experts = nn.ModuleList(MLP(width, ratio * width, width) for _ in range(experts))

    def forward(self, x: Tensor, gates: Tensor | None) -> Tensor:
        if gates is None:
            return by_tiles(lambda tile: self.experts[0](self.norm(tile)), x)
        mixtures = (
            torch.stack([expert(tile) for expert in self.experts], dim=-1).mul(shares[:, :, None]).sum(dim=-1)
            for tile, shares in zip(split_tiles(x), split_tiles(gates))
        )
        return join_tiles(map(self.norm, mixtures), x.shape[1])


class Block(nn.Module):
    def __init__(self, dims: Dims, heads: int, ratio: int, experts: int) -> None:
        super().__init__()
        width = dims.width
        self.cross_norm, self.shape_norm, self.self_norm = (nn.LayerNorm(width) for _ in range(3))
        self.cross_attention, self.self_attention = LinearAttention(width, heads), LinearAttention(width, heads)
        self.first, self.second = FeedForward(width, ratio, experts), FeedForward(width, ratio, experts)
        self.gate = MLP(dims.dim, ratio * width, ratio * width, experts) if experts > 1 else None

    def forward(self, x: Tensor, shape: Tensor, positions: Tensor) -> Tensor:
        gates = by_tiles(self.gate, positions).softmax(dim=-1) if self.gate else None
        x = x + self.cross_attention(self.cross_norm(x), self.shape_norm(shape))
        x = x + self.first(x, gates)
        x = x + self.self_attention(self.self_norm(x))
        return x + self.second(x, gates)


class GNOT(Processor):
    """Linear attention, first to the shape and then among the points, with optional experts gated by position."""

    encoder = {"name": "mlp", "layers": 4, "residual": True}
    decoder = {"name": "mlp", "layers": 4, "residual": True, "norm": False}
    presets = {"quick": {"width": 64, "blocks": 2, "ratio": 2, "steps": 1, "octaves": 3}, "standard": {"octaves": 3}}
    replayable = uses_tokens = True

    def __init__(
        self,
        dims: Dims,
        *,
        blocks: PositiveInt = 4,
        heads: PositiveInt = 4,
        ratio: PositiveInt = 4,
        experts: PositiveInt = 1,
        steps: NonNegativeInt = 2,
        octaves: NonNegativeInt = 0,
    ) -> None:
        super().__init__(dims)
        self.shape = ShapeReader(dims, steps, octaves)
        self.blocks = nn.ModuleList(Block(dims, heads, ratio, experts) for _ in range(blocks))

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        shape = self.shape(cloud)
        for block in self.blocks:
            x = block(x, shape, cloud.positions)
        return x
