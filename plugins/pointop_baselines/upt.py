"""The Universal Physics Transformer (Alkin et al., arXiv 2402.12365), as used for steady flow around cars."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Dims, Encoder, Processor
from pointop.errors import UsageError
from pointop.nn import MLP, Linear, by_tiles, full_precision, with_sines
from pointop_baselines.layers import Box, ShapeReader, transformer_block


class SinCosEncoder(Encoder):
    """A transformer's sinusoids of position, plus an affine map of any other inputs."""

    presets = {"quick": {"octaves": 3}, "standard": {"octaves": 3}}
    replayable = True

    def __init__(self, dims: Dims, *, extent: PositiveFloat = 200.0, octaves: NonNegativeInt = 0) -> None:
        super().__init__(dims)
        self.box, self.extent, self.octaves = Box(dims), extent, octaves
        self.pairs = dims.width // dims.dim // 2
        if not self.pairs:
            raise UsageError(f"The encoder 'sincos' needs a width of at least {2 * dims.dim}.")
        others = dims.features * (2 * octaves + 1) + dims.conditions
        self.others = Linear(others, dims.width) if others else None

    def forward(self, cloud: Cloud) -> Tensor:
        with full_precision(cloud.inputs()) as (inputs,):
            return by_tiles(self._encode, inputs)

    def _encode(self, inputs: Tensor) -> Tensor:
        positions, others = inputs.tensor_split([self.dims.dim], dim=-1)
        frequencies = 10000 ** (-torch.arange(self.pairs, device=inputs.device, dtype=inputs.dtype) / self.pairs)
        angles = self.extent * self.box(positions)[..., None] * frequencies
        waves = torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(2)
        waves = F.pad(waves, (0, self.dims.width - waves.shape[-1]))
        return waves + self.others(with_sines(others, self.octaves, self.dims.features)) if self.others else waves


class UPT(Processor):
    """Learned tokens read the cloud, pass through a transformer, and are read back by each point."""

    width = 192
    encoder = "sincos"
    decoder = "linear"
    presets = {
        "quick": {"width": 64, "tokens": 32, "blocks": 2, "heads": 2, "ratio": 2, "octaves": 3},
        "standard": {"octaves": 3},
    }
    replayable = uses_tokens = True

    def __init__(
        self,
        dims: Dims,
        *,
        tokens: PositiveInt = 256,
        blocks: PositiveInt = 12,
        heads: PositiveInt = 3,
        ratio: PositiveInt = 4,
        drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        octaves: NonNegativeInt = 0,
    ) -> None:
        super().__init__(dims)
        width = dims.width
        self.context = ShapeReader(dims, 2, octaves) if dims.reads_shape else MLP(width, ratio * width, width)
        self.seeds = nn.Parameter(nn.init.trunc_normal_(torch.empty(tokens, width)))
        self.read, self.write = (transformer_block(width, heads, ratio, cross=True) for _ in range(2))
        inner = (transformer_block(width, heads, ratio, drop_path=drop_path) for _ in range(blocks))
        self.blocks = nn.Sequential(Linear(width, width), *inner, Linear(width, width))
        self.queries = MLP(width, width, width)

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        context = self.context(cloud) if self.dims.reads_shape else by_tiles(self.context, x)
        latents = self.blocks(self.read(self.seeds.expand(len(x), -1, -1), context))
        return self.write(by_tiles(self.queries, x), latents)
