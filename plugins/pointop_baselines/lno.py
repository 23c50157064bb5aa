"""The Latent Neural Operator (Wang and Wang, arXiv 2406.03923)."""

from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Dims, Processor
from pointop.nn import ResidualMLP, join_tiles, softmax_pool, split_tiles, spread
from pointop_baselines.layers import ShapeReader, SineMLP, transformer_block


class LNO(Processor):
    """A transformer on a few latent tokens, which learned scores of position fill and read back."""

    encoder = {"name": "mlp", "layers": 4, "residual": True}  # the branch
    decoder = {"name": "mlp", "layers": 4, "residual": True, "norm": False}
    presets = {
        "quick": {"width": 64, "tokens": 64, "blocks": 2, "heads": 4, "steps": 1, "trunk": "inputs", "octaves": 3},
        "standard": {"trunk": "inputs", "octaves": 3},
    }
    replayable = uses_tokens = True

    def __init__(
        self,
        dims: Dims,
        *,
        tokens: PositiveInt = 256,
        blocks: PositiveInt = 4,
        heads: PositiveInt = 8,
        ratio: PositiveInt = 2,
        steps: NonNegativeInt = 2,
        trunk: Literal["positions", "inputs"] = "positions",
        octaves: NonNegativeInt = 0,
    ) -> None:
        super().__init__(dims)
        width = dims.width
        self.scores = ResidualMLP(width, width, tokens, steps)
        self.blocks = nn.Sequential(*(transformer_block(width, heads, ratio) for _ in range(blocks)))
        if dims.reads_shape:  # the pretraining paper's form: the latents come from the shape, and x only reads them
            self.shape_values, self.shape_trunk = ShapeReader(dims, steps, octaves), ShapeReader(dims, steps, octaves)
            self.shape_scores = ResidualMLP(width, width, tokens, steps)
        else:
            self.channels = dims.dim + dims.features * (trunk == "inputs")
            self.trunk = SineMLP(self.channels, width, steps, octaves)

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        if self.dims.reads_shape:
            scores = [self.scores(tile) for tile in split_tiles(x)]
            filling = map(self.shape_scores, split_tiles(self.shape_trunk(cloud)))
            latents = softmax_pool(filling, split_tiles(self.shape_values(cloud)))
        else:
            inputs = torch.cat([cloud.positions, cloud.features], dim=-1)[..., : self.channels]
            scores = [self.scores(self.trunk(tile)) for tile in split_tiles(inputs)]
            latents = softmax_pool(scores, split_tiles(x))
        latents = self.blocks(latents)
        return join_tiles((spread(tile.softmax(dim=2, dtype=tile.dtype), latents) for tile in scores), x.shape[1])
