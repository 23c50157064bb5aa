"""Point-wise work, a tile of points at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

# Points in a tile, over the whole batch: few enough that a CPU keeps a layer's output in its cache for the next, and
# on a GPU so many that only memory gains.
TILE_POINTS = {"cpu": 4096, "cuda": 1 << 19}


def tile_rows(x: Tensor) -> int:
    """The length along N of a tile of x [B, N, ...]."""
    batch, count = x.shape[:2]
    if torch.compiler.is_compiling():  # the compiler would unroll the loop
        return count
    tiles = -(-batch * count // TILE_POINTS.get(x.device.type, TILE_POINTS["cuda"]))
    return max(-(-count // tiles), min(count, 256))


def by_tiles(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`function` of tensors [B, N, ...] -> [B, N, ...], where it treats each point on its own. Tiles go in order."""
    rows, count = tile_rows(tensors[0]), tensors[0].shape[1]
    if rows >= count:
        return function(*tensors)
    results = map(function, *(tensor.split(rows, dim=1) for tensor in tensors))
    if torch.is_grad_enabled():
        return torch.cat(list(results), dim=1)
    first = next(results)
    output = first.new_empty(len(first), count, *first.shape[2:])
    for index, place in enumerate(output.split(rows, dim=1)):
        place.copy_(next(results) if index else first)
    return output
