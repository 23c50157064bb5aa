"""Encoders and decoders."""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Decoder, Dims, Encoder
from pointop.nn import MLP, Attention, AttentionBlock, FourierEmbedding, Linear, by_tiles, full_precision, sines


class MLPEncoder(Encoder):
    """An MLP of each point's position, features and conditions."""

    presets = {"quick": {"layers": 2, "octaves": 3}, "standard": {"octaves": 3}}

    def __init__(self, dims: Dims, *, layers: PositiveInt = 4, octaves: NonNegativeInt = 0) -> None:
        super().__init__(dims)
        self.octaves = octaves
        self.mlp = MLP(dims.inputs + 2 * octaves * (dims.dim + dims.features), *[dims.width] * layers)

    def forward(self, cloud: Cloud) -> Tensor:
        with full_precision(cloud.inputs()) as (inputs,):  # bf16 would round a position to 1 part in 256
            return by_tiles(self._encode, inputs)

    def _encode(self, inputs: Tensor) -> Tensor:
        waves = sines(inputs[..., : self.dims.dim + self.dims.features], self.octaves)
        return self.mlp(torch.cat([inputs, waves], dim=-1))


class CrossAttentionEncoder(MLPEncoder):
    """An MLP of each point, which then attends to the shape tokens, or without any to the shape's own points."""

    uses_tokens = True
    presets = MLPEncoder.presets | {"quick": MLPEncoder.presets["quick"] | {"heads": 2, "ratio": 1}}

    def __init__(
        self,
        dims: Dims,
        *,
        layers: PositiveInt = 4,
        octaves: NonNegativeInt = 0,
        heads: PositiveInt = 4,
        ratio: PositiveInt = 4,
    ) -> None:
        super().__init__(dims, layers=layers, octaves=octaves)
        width = dims.width
        self.context = MLP(dims.token_width, width, width) if dims.token_width else FourierEmbedding(dims.dim, width)
        self.block = AttentionBlock(width, Attention(width, heads), MLP(width, ratio * width, width), cross=True)

    def forward(self, cloud: Cloud) -> Tensor:
        shape = self.context(cloud.geometry if cloud.tokens is None else cloud.tokens)
        return by_tiles(lambda tile: self.block(tile, shape), super().forward(cloud))


class MLPDecoder(Decoder):
    """A layer norm, then an MLP of each point."""

    presets = {"quick": {"layers": 2}}

    def __init__(self, dims: Dims, *, layers: PositiveInt = 4) -> None:
        super().__init__(dims)
        self.norm = nn.LayerNorm(dims.width)
        self.mlp = MLP(*[dims.width] * layers, dims.outputs)

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        return by_tiles(lambda tile: self.mlp(self.norm(tile)), x)


class LinearDecoder(Decoder):
    """A layer norm, then one affine map."""

    def __init__(self, dims: Dims) -> None:
        super().__init__(dims)
        self.head = nn.Sequential(nn.LayerNorm(dims.width), Linear(dims.width, dims.outputs))

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        return self.head(x)
