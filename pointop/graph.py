"""The graph of a cloud's nearest neighbours, on any domain."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from pointop.errors import PointopError

if TYPE_CHECKING:
    from pointop.interfaces import NeighborSearch

MAX_EDGES = 1 << 28

Periods = tuple[float, ...]
"""The domain's length along each axis on which it repeats, and 0 on the others. Empty if it repeats on none."""


class Neighbors(NamedTuple):
    indices: Tensor
    """[B, N, k], nearest first; a point is its own nearest neighbour."""
    offsets: Tensor
    """[B, N, k, dim]: the point's position minus its neighbour's, by the shortest way on a periodic domain."""


def with_offsets(positions: Tensor, indices: Tensor, periods: Periods) -> Neighbors:
    clouds = torch.arange(len(indices), device=indices.device)[:, None, None]
    offsets = positions[:, :, None] - positions[clouds, indices]
    if periods:
        axes = (
            each - period * (each / period).round() if period else each
            for each, period in zip(offsets.unbind(-1), periods)
        )
        offsets = torch.stack(list(axes), dim=-1)
    return Neighbors(indices, offsets)


def search_graph(search: "NeighborSearch", positions: Tensor, k: int, periods: Periods) -> Neighbors:
    """For positions [B, N, dim] and k <= N."""
    if positions.shape[1] * k > MAX_EDGES:
        raise PointopError(
            f"{k:,} neighbours of {positions.shape[1]:,} points exceed the limit of {MAX_EDGES:,} edges."
        )
    indices = search.nearest(positions, positions, k)
    if periods:
        indices = torch.stack([_across_borders(search, *cloud, periods) for cloud in zip(positions, indices)])
    return with_offsets(positions, indices, periods)


def _across_borders(search: "NeighborSearch", points: Tensor, indices: Tensor, periods: Periods) -> Tensor:
    """Corrects the neighbours [N, k] of points [N, dim], by searching among images of those near a border."""
    # Images can only bring a point's k-th neighbour closer, so none is needed from further away than this.
    reach = (points - points[indices[:, -1]]).norm(dim=1).max()
    images, originals = points, torch.arange(len(points), device=points.device)
    at_border = torch.zeros_like(originals, dtype=torch.bool)
    for axis, period in enumerate(periods):
        if period:
            low, high = points[:, axis].aminmax()
            step = period * torch.eye(len(periods), device=points.device, dtype=points.dtype)[axis]
            above, below = images[:, axis] + period <= high + reach, images[:, axis] - period >= low - reach
            at_border |= (above | below)[: len(points)]
            images = torch.cat([images, images[above] + step, images[below] - step])
            originals = torch.cat([originals, originals[above], originals[below]])
    if at_border.any():
        indices[at_border] = originals[search.nearest(images[None], points[None, at_border], indices.shape[1])[0]]
    return indices


class SharedGraphs:
    """Searches once for all clouds that lie on the same points, as the frames of a fixed grid do."""

    def __init__(self) -> None:
        self.latest: dict[tuple[int, torch.device], tuple[Tensor, Neighbors]] = {}

    def graph(self, search: "NeighborSearch", positions: Tensor, k: int, periods: Periods) -> Neighbors:
        graphs = [self._of_one(search, cloud, k, periods) for cloud in positions.split(1)]
        return graphs[0] if len(graphs) == 1 else Neighbors(*map(torch.cat, zip(*graphs)))

    def _of_one(self, search: "NeighborSearch", positions: Tensor, k: int, periods: Periods) -> Neighbors:
        known = self.latest.get(key := (k, positions.device))
        if known is None or not torch.equal(known[0], positions):
            with torch.inference_mode(False):  # training may come to use what a prediction found
                known = self.latest[key] = positions.clone(), search_graph(search, positions, k, periods)
        return known[1]
