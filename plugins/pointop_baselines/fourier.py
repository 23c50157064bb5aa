"""Fourier sums between scattered points and a few modes, in real arithmetic.

Coefficients are [B, 2, K, D]: the sums against the cosines, then those against the sines.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from pointop.nn import affine, full_precision, join_tiles, pool, split_tiles, spread

KEPT_VALUES = 1 << 26
"""Without gradients, a larger basis is computed a tile at a time, whenever it is needed."""


class Basis:
    """The waves exp(2 pi i k.p), at positions [B, N, dim] in periods and for the integer modes [K, dim]."""

    def __init__(self, positions: Tensor, modes: Tensor) -> None:
        self.positions, self.modes = positions, modes
        small = 2 * len(modes) * positions[..., 0].numel() <= KEPT_VALUES
        self.kept: list[Tensor] = []
        self.kept = list(self._tiles()) if small or torch.is_grad_enabled() else []

    def _tiles(self) -> Iterator[Tensor]:
        yield from self.kept or map(self._waves, split_tiles(self.positions))

    def _waves(self, positions: Tensor) -> Tensor:
        with full_precision(positions, self.modes) as (positions, modes):
            angles = affine(2 * torch.pi * positions, modes.to(positions.dtype))
            return torch.cat([angles.cos(), angles.sin()], dim=-1)

    def analyse(self, values: Tensor) -> Tensor:
        """Of values [B, N, D]: sum_n v_n exp(-2 pi i k.p_n), which is the cosines' sum less i times the sines'."""
        sums = [pool(waves, tile).to(waves.dtype) for waves, tile in zip(self._tiles(), split_tiles(values))]
        return sum(sums[1:], start=sums[0]).unflatten(1, (2, -1))

    def synthesise(self, coefficients: Tensor) -> Tensor:
        """Re sum_k c_k exp(2 pi i k.p): [B, N, D]."""
        return join_tiles(
            (spread(waves, coefficients.flatten(1, 2)) for waves in self._tiles()), self.positions.shape[1]
        )


class ModeMap(nn.Module):
    """A complex D x D matrix for each of K modes, on coefficients."""

    def __init__(self, modes: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(modes, width, 2 * width) / width**2)  # real parts, then imaginary

    def forward(self, coefficients: Tensor) -> Tensor:
        with full_precision(coefficients) as (coefficients,):
            products = coefficients.flatten(0, 1).transpose(0, 1) @ self.weight
        cosines, sines = products.transpose(0, 1).unflatten(0, (-1, 2)).unbind(1)
        (cos_real, cos_imaginary), (sin_real, sin_imaginary) = cosines.chunk(2, dim=-1), sines.chunk(2, dim=-1)
        return torch.stack([cos_real + sin_imaginary, sin_real - cos_imaginary], dim=1)  # of (C - iS)(R + iI)
