"""Transolver++ (Luo et al., arXiv 2502.02414)."""

from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Dims, Processor
from pointop.nn import MLP, AttentionBlock, Linear, width_of_heads
from pointop_baselines.slices import SliceMixer, start_small

Noise = Literal["never", "training", "always"]


class EideticAttention(SliceMixer):
    """Slice attention with Gumbel noise on the logits, and a temperature for each point and head."""

    def __init__(self, width: int, heads: int, slices: int, noise: Noise, dropout: float) -> None:
        head_width = width_of_heads(width, heads)
        super().__init__(width, heads, head_width, slices)
        self.noise, self.dropout = noise, nn.Dropout(dropout)
        self.warmth = nn.Sequential(MLP(head_width, slices, 1), nn.GELU())
        self.temperature = nn.Parameter(torch.full((heads, 1), 0.5))

    def weights(self, tiles: tuple[Tensor, ...]) -> list[Tensor]:
        noisy = self.noise == "always" or (self.noise == "training" and self.training)
        generator = torch.Generator(tiles[0].device).manual_seed(0) if noisy and not self.training else None
        weights = []
        for tile in tiles:
            u = self.value(tile).unflatten(-1, (self.heads, -1))
            logits = self.to_slices(u)
            if noisy:  # when predicting, every cloud of a batch gets the same seeded noise
                uniform = torch.rand(logits.shape[0 if self.training else 1 :], generator=generator, device=u.device)
                logits = logits - uniform.add_(1e-8).log_().neg_().add_(1e-8).log_()
            weights.append(self.shares(logits / (self.temperature + self.warmth(u)).clamp_min(0.01)))
        return weights

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(super().forward(x))


class TransolverPlus(Processor):
    """Transolver with sharper slices: noisy logits, and a temperature that each point sets."""

    width = 256
    encoder = {"name": "mlp", "layers": 2, "expansion": 2}
    decoder = "linear"
    presets = {"quick": {"width": 64, "blocks": 3, "heads": 4, "slices": 16, "dropout": 0.0}}
    replayable = True

    def __init__(
        self,
        dims: Dims,
        *,
        blocks: PositiveInt = 4,
        heads: PositiveInt = 8,
        slices: PositiveInt = 32,
        ratio: PositiveInt = 2,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1,
        noise: Noise = "training",
    ) -> None:
        super().__init__(dims)
        width = dims.width
        self.order_dependent = noise == "always"
        self.shift = nn.Parameter(torch.rand(width) / width)
        self.conditions = Linear(dims.conditions, width) if dims.conditions else None
        attentions = (EideticAttention(width, heads, slices, noise, dropout) for _ in range(blocks))
        self.blocks = nn.Sequential(*(AttentionBlock(width, a, MLP(width, ratio * width, width)) for a in attentions))
        self.apply(start_small)

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        shift = self.shift + self.conditions(cloud.conditions)[:, None] if self.conditions else self.shift
        return self.blocks(x + shift)
