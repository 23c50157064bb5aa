"""Gathering, sampling and interpolating between sets of points."""

import torch
from torch import Tensor

from pointop import NeighborSearch
from pointop.nn import full_precision, spread

SCORES_AT_ONCE = {"cpu": 1 << 22, "cuda": 1 << 27}


def gather(x: Tensor, indices: Tensor) -> Tensor:
    """Rows of x [B, N, D] at indices [B, ...] -> [B, ..., D]."""
    starts = x.shape[1] * torch.arange(len(x), device=x.device)
    rows = indices.flatten(1) + starts[:, None]
    return x.flatten(0, 1).index_select(0, rows.flatten()).view(*indices.shape, x.shape[-1])


def interpolation(search: NeighborSearch, coarse: Tensor, fine: Tensor) -> tuple[Tensor, Tensor]:
    """The 3 nearest of coarse [B, M, dim] to each of fine [B, N, dim], with weights by inverse squared distance."""
    indices = search.nearest(coarse, fine, min(3, coarse.shape[1]))
    weights = 1 / (gather(coarse, indices) - fine[:, :, None]).square().sum(dim=-1).clamp_min(1e-10)
    return indices, weights / weights.sum(dim=-1, keepdim=True)


def interpolate(x: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Coarse values [B, M, D] at the fine points of an `interpolation` -> [B, N, D]."""
    first, *rest = zip(indices.unbind(-1), weights.to(x.dtype).split(1, dim=-1))
    total = gather(x, first[0]) * first[1]
    for nearest, weight in rest:
        total = torch.addcmul(total, gather(x, nearest), weight)
    return total


@torch.no_grad()
def closest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """The k nearest of points [B, N, C] to each of queries [B, Q, C], by brute force on their device: [B, Q, k]."""
    rows = max(1, SCORES_AT_ONCE.get(points.device.type, SCORES_AT_ONCE["cuda"]) // points[..., 0].numel())
    with full_precision(points, queries) as (points, queries):
        half_squares = points.square().sum(dim=-1)[:, None] / 2
        scores = (spread(tile, points.mT).sub_(half_squares) for tile in queries.split(rows, dim=1))
        return torch.cat([tile.topk(min(k, points.shape[1])).indices for tile in scores], dim=1)
