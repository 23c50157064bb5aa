"""Embeddings of position."""

import torch
from torch import Tensor, nn

from pointop.nn.dense import Linear
from pointop.nn.precision import full_precision


def sines(x: Tensor, octaves: int) -> Tensor:
    """The sines and cosines of pi 2^j x for j below `octaves`: [..., C] -> [..., 2 octaves C]."""
    angles = (x[..., None] * (torch.pi * 2 ** torch.arange(octaves, device=x.device, dtype=x.dtype))).flatten(-2)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def with_sines(x: Tensor, octaves: int, channels: int | None = None) -> Tensor:
    """x [..., C], then the `sines` of its first `channels`, or of all."""
    return torch.cat([x, sines(x[..., :channels], octaves)], dim=-1) if octaves else x


class FourierEmbedding(nn.Module):
    """An affine map of a position and its `sines`: [..., dim] -> [..., D]."""

    def __init__(self, dim: int, width: int, octaves: int = 8) -> None:
        super().__init__()
        self.octaves = octaves
        self.project = Linear(dim * (2 * octaves + 1), width)

    def forward(self, positions: Tensor) -> Tensor:
        with full_precision(positions) as (positions,):
            return self.project(torch.cat([sines(positions, self.octaves), positions], dim=-1))
