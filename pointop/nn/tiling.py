"""Point-wise work, a tile of points at a time."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

# Points in a tile, over the whole batch: few enough that a CPU keeps a layer's output in its cache for the next, and
# on a GPU so many that only memory gains.
TILE_POINTS = {"cpu": 4096, "cuda": 1 << 19}


def split_tiles(x: Tensor) -> tuple[Tensor, ...]:
    """x [B, N, ...] cut along N. Tensors that agree in B, N and device are cut alike."""
    batch, count = x.shape[:2]
    tiles = -(-batch * count // TILE_POINTS.get(x.device.type, TILE_POINTS["cuda"]))
    rows = max(-(-count // tiles), 256)
    return (x,) if rows >= count or torch.compiler.is_compiling() else x.split(rows, dim=1)  # it would unroll the loop


def join_tiles(tiles: Iterable[Tensor], count: int, out: Tensor | None = None) -> Tensor:
    """The tiles [B, T, ...] of `count` points as one tensor. Without gradients, each is freed as the next is made."""
    if torch.is_grad_enabled() or torch.compiler.is_compiling():
        parts = list(tiles)
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]
    start = 0
    for tile in tiles:
        if tile.shape[1] == count:
            return tile
        out = tile.new_empty(len(tile), count, *tile.shape[2:]) if out is None else out
        out[:, start : (start := start + tile.shape[1])] = tile
    assert out is not None
    return out


def by_tiles(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function` of x [B, N, ...] -> [B, N, ...], where it treats each point on its own."""
    return join_tiles((function(tile) for tile in split_tiles(x)), x.shape[1])
