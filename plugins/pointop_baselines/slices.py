"""Slice attention, which Transolver, Transolver++ and AMG share.

The maps that lead to and from the slices are affine, so they are applied to the few tokens in place of the many points.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointop.nn import Linear, affine, full_precision, in_product_type, join_tiles, pool, split_tiles, spread


class SliceMixer(nn.Module):
    """Pools x [B, N, D] into soft slices, lets each head's slices attend to one another, and spreads them back."""

    def __init__(self, width: int, heads: int, head_width: int, slices: int) -> None:
        super().__init__()
        self.heads = heads
        self.value = Linear(width, heads * head_width)
        self.to_slices = Linear(head_width, slices)
        self.query_key_value = Linear(head_width, 3 * head_width, bias=False)
        self.output = Linear(heads * head_width, width)

    def weights(self, tiles: tuple[Tensor, ...]) -> list[Tensor]:
        """For each tile [B, T, D], each point's shares [B, T, H G] of each head's slices."""
        raise NotImplementedError

    def shares(self, logits: Tensor) -> Tensor:
        """[B, T, H, G] -> [B, T, H G]"""
        return logits.softmax(dim=-1, dtype=logits.dtype).flatten(2)

    def forward(self, x: Tensor) -> Tensor:
        tiles = split_tiles(in_product_type(x))
        weights = self.weights(tiles)
        with full_precision(*(pool(w.to(tile.dtype), tile) for w, tile in zip(weights, tiles))) as pooled:
            sums = sum(pooled[1:], start=pooled[0])
            totals = torch.stack([w.sum(dim=1, dtype=sums.dtype) for w in weights]).sum(dim=0)[..., None]
            sums, totals = (each.unflatten(1, (self.heads, -1)) for each in (sums, totals))
            matrix, bias = (each.unflatten(0, (self.heads, -1)) for each in (self.value.weight, self.value.bias))
            tokens = torch.addcmul(sums @ matrix.mT, totals, bias[:, None]) / (totals + 1e-5)
            tokens = F.scaled_dot_product_attention(*self.query_key_value(tokens).chunk(3, dim=-1))
            # A point's shares sum to 1 in each head, so the tokens can carry the bias too.
            tokens = tokens @ self.output.weight.T.unflatten(0, (self.heads, -1)) + self.output.bias / self.heads
        return join_tiles((spread(w, tokens.flatten(1, 2)) for w in weights), x.shape[1])


class SliceAttention(SliceMixer):
    """Transolver's: the slices' logits are an affine map of x, over a temperature for each head."""

    def __init__(self, width: int, heads: int, head_width: int, slices: int) -> None:
        super().__init__(width, heads, head_width, slices)
        self.key = Linear(width, heads * head_width)
        self.temperature = nn.Parameter(torch.full((heads,), 0.5))

    def weights(self, tiles: tuple[Tensor, ...]) -> list[Tensor]:
        with full_precision(self.to_slices.weight / self.temperature[:, None, None]) as (to_slices,):
            matrix = (to_slices @ self.key.weight.unflatten(0, (self.heads, -1))).flatten(0, 1)
            bias = (self.to_slices(self.key.bias.view(self.heads, -1)) / self.temperature[:, None]).flatten()
        return [self.shares(affine(tile, matrix, bias).unflatten(-1, (self.heads, -1))) for tile in tiles]


def start_small(module: nn.Module) -> None:
    """Transolver's initial values."""
    if isinstance(module, nn.Linear):
        nn.init.normal_(module.weight, std=0.02)
        if module.bias is not None:
            nn.init.zeros_(module.bias)
