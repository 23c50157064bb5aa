"""Encoders and decoders."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Decoder, Dims, Encoder
from pointop.nn import (
    MLP,
    Attention,
    AttentionBlock,
    FourierEmbedding,
    Linear,
    ResidualMLP,
    by_tiles,
    full_precision,
    with_sines,
)

Activation = Literal["gelu", "relu"]


def _mlp(first: int, hidden: int, last: int, layers: int, activation: Activation, residual: bool) -> nn.Module:
    function = {"gelu": nn.GELU, "relu": nn.ReLU}[activation]
    if residual and layers > 2:
        return ResidualMLP(first, hidden, last, layers - 2, function)
    return MLP(first, *[hidden] * (layers - 1), last, activation=function)


class MLPEncoder(Encoder):
    """An MLP of each point's position, features and conditions."""

    presets = {"quick": {"layers": 2, "octaves": 3}, "standard": {"octaves": 3}}
    replayable = True

    def __init__(
        self,
        dims: Dims,
        *,
        layers: PositiveInt = 4,
        octaves: NonNegativeInt = 0,
        expansion: PositiveInt = 1,
        activation: Activation = "gelu",
        residual: bool = False,
    ) -> None:
        super().__init__(dims)
        self.octaves = octaves
        inputs = dims.inputs + 2 * octaves * (dims.dim + dims.features)
        self.mlp = _mlp(inputs, expansion * dims.width, dims.width, layers, activation, residual)

    def forward(self, cloud: Cloud) -> Tensor:
        per_point = self.dims.dim + self.dims.features
        with full_precision(cloud.inputs()) as (inputs,):  # bf16 would round a position to 1 part in 256
            return by_tiles(lambda tile: self.mlp(with_sines(tile, self.octaves, per_point)), inputs)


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
    replayable = True

    def __init__(
        self,
        dims: Dims,
        *,
        layers: PositiveInt = 4,
        norm: bool = True,
        expansion: PositiveInt = 1,
        activation: Activation = "gelu",
        residual: bool = False,
    ) -> None:
        super().__init__(dims)
        self.norm = nn.LayerNorm(dims.width) if norm else nn.Identity()
        self.mlp = _mlp(dims.width, expansion * dims.width, dims.outputs, layers, activation, residual)

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        return by_tiles(lambda tile: self.mlp(self.norm(tile)), x)


class LinearDecoder(Decoder):
    """A layer norm, then one affine map."""

    replayable = True

    def __init__(self, dims: Dims) -> None:
        super().__init__(dims)
        self.head = nn.Sequential(nn.LayerNorm(dims.width), Linear(dims.width, dims.outputs))

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        return self.head(x)
