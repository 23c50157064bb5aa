"""Embeddings of position."""

import torch
from torch import Tensor, nn

from pointop.nn.dense import Linear
from pointop.nn.precision import full_precision


class FourierEmbedding(nn.Module):
    """An affine map of p and of the sines and cosines of pi 2^j p: [..., dim] -> [..., D]."""

    def __init__(self, dim: int, width: int, octaves: int = 8) -> None:
        super().__init__()
        self.octaves = octaves
        self.project = Linear(dim * (2 * octaves + 1), width)

    def forward(self, positions: Tensor) -> Tensor:
        with full_precision(positions) as (positions,):
            frequencies = torch.pi * 2 ** torch.arange(self.octaves, device=positions.device, dtype=positions.dtype)
            angles = (positions[..., None] * frequencies).flatten(-2)
            return self.project(torch.cat([angles.sin(), angles.cos(), positions], dim=-1))
