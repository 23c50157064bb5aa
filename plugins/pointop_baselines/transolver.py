"""Transolver (Wu et al., arXiv 2402.02366)."""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Dims, Processor
from pointop.nn import MLP, AttentionBlock, width_of_heads
from pointop_baselines.gnot import LinearAttention
from pointop_baselines.layers import ShapeReader
from pointop_baselines.slices import SliceAttention, start_small


class Transolver(Processor):
    """A transformer whose attention runs among learned soft slices of the cloud."""

    width = 256
    encoder = {"name": "mlp", "layers": 2, "expansion": 2}
    decoder = "linear"
    presets = {
        "quick": {"width": 64, "blocks": 3, "heads": 4, "slices": 16, "octaves": 3},
        "standard": {"octaves": 3},
    }
    replayable = uses_tokens = True

    def __init__(
        self,
        dims: Dims,
        *,
        blocks: PositiveInt = 8,
        heads: PositiveInt = 8,
        slices: PositiveInt = 32,
        ratio: PositiveInt = 2,
        octaves: NonNegativeInt = 0,
    ) -> None:
        super().__init__(dims)
        width, head_width = dims.width, width_of_heads(dims.width, heads)
        self.shift = nn.Parameter(torch.rand(width) / width)
        attentions = (SliceAttention(width, heads, head_width, slices) for _ in range(blocks))
        self.blocks = nn.Sequential(*(AttentionBlock(width, a, MLP(width, ratio * width, width)) for a in attentions))
        self.blocks.apply(start_small)
        self.shape = ShapeReader(dims, 2, octaves) if dims.reads_shape else None
        if self.shape:  # the pretraining paper's form: one block of GNOT's cross-attention comes first
            self.read = AttentionBlock(
                width, LinearAttention(width, heads), MLP(width, ratio * width, width), cross=True
            )

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        x = x + self.shift
        return self.blocks(self.read(x, self.shape(cloud)) if self.shape else x)
