"""Tying each token to a place, which the paper does not do. Stage 1 then needs a fraction of the steps."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pointop import Cloud
from pointop.nn import full_precision, with_sines

OCTAVES = 3
SHAPES_TO_PLACE_BY = 64


class Anchors(nn.Module):
    """A learned place and reach for each token, within which it reads a shape and explains the field."""

    def __init__(self, dim: int, tokens: int) -> None:
        super().__init__()
        self.width = dim * (2 * OCTAVES + 1)
        self.places = nn.Parameter(torch.rand(tokens, dim) * 2 - 1)
        self.log_sharpness = nn.Parameter(torch.full((tokens,), tokens ** (2 / dim) / 2).log())

    def spread_over(self, clouds: Sequence[Cloud]) -> None:
        """Evenly, wherever the training shapes have points, and each reaching to its neighbours."""
        chosen = clouds[:: 1 + len(clouds) // SHAPES_TO_PLACE_BY]
        points = torch.cat([cloud.positions for cloud in chosen], dim=1)
        if 1 < len(self.places) <= points.shape[1]:
            places = points[0, chosen[0].search.farthest(points, len(self.places))[0]]
            gaps = torch.cdist(places, places).kthvalue(2).values
            self.places.copy_(places)
            self.log_sharpness.fill_(-2 * gaps.mean().clamp_min(1e-3).log())

    def forward(self, points: Tensor) -> Tensor:
        """[B, P, dim] -> [B, 1, P, M]: -sharpness |point - place|², to add to the logits of attention."""
        with full_precision(points) as (points,):
            squares = points.square().sum(dim=-1, keepdim=True) + self.places.square().sum(dim=-1)
            return ((2 * points @ self.places.T - squares) * self.log_sharpness.exp())[:, None]

    def labelled(self, latents: Tensor) -> Tensor:
        """[B, M, C] -> [B, M, C + width]: with its place, since a latent need not say where it belongs."""
        return torch.cat([latents, with_sines(self.places, OCTAVES).expand(len(latents), -1, -1)], dim=-1)
