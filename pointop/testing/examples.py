"""Seeded inputs for the checks."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import ConvexHull
from torch import Tensor

from pointop.cloud import Cloud, Dims, Shapes
from pointop.geometry.surface import Surface, unit
from pointop.options import build
from pointop.recipe import Sampling


def clouds(dims: Dims, batch: int, points: int, seed: int) -> Cloud:
    """Ellipsoids of different proportions, with the last quarter of the points in the volume around them."""
    generator = torch.Generator().manual_seed(seed)

    def random(*shape: int) -> Tensor:
        return torch.randn(batch, *shape, generator=generator)

    radii, surface = 0.25 + 0.3 * random(1, dims.dim).sigmoid(), points - points // 4
    directions = F.normalize(random(points, dims.dim), dim=-1)
    positions = radii * directions * (1 + (torch.arange(points) >= surface)[:, None] * random(points, 1).sigmoid())
    weights = torch.cat([part.softmax(dim=1) for part in (0.2 * random(points)).tensor_split([surface], dim=1)], dim=1)
    geometry = radii * F.normalize(random(points // 2 + 1, dims.dim), dim=-1)
    tokens = random(dims.token_count, dims.token_width) if dims.token_width else None
    features, search = F.normalize(directions / radii, dim=-1)[..., : dims.features], build("search", Sampling().search)
    return Cloud(positions, features, random(dims.conditions), weights, surface, geometry, search, tokens)


def smooth_field(positions: Tensor, channels: int) -> Tensor:
    """[B, N, channels], with a mean near 0 and a spread near 1."""
    return 1.5 * torch.stack([(3 * positions[..., c % positions.shape[-1]]).sin() for c in range(channels)], dim=-1)


def ellipsoid(radii: np.ndarray, rng: np.random.Generator) -> Surface:
    """Closed and wound outward."""
    points = unit(rng.normal(size=(200, len(radii)))) * radii
    simplices = ConvexHull(points).simplices
    inward = np.linalg.det(points[simplices]) < 0
    simplices[inward] = simplices[inward, ::-1]
    return Surface.from_simplices(points, simplices)


def shapes(field: Callable[[Surface, np.ndarray], np.ndarray], dim: int, batch: int, points: int, seed: int) -> Shapes:
    rng, rows = np.random.default_rng(seed), []
    for _ in range(batch):
        shape = ellipsoid(rng.uniform(0.5, 0.9, dim), rng)
        surface = shape.sample(points, rng).positions
        uniform, near = rng.uniform(-1, 1, surface.shape), surface + rng.normal(0, 0.05, surface.shape)
        rows.append((surface, uniform, field(shape, uniform), near, field(shape, near)))
    return Shapes(*(torch.from_numpy(np.array(column, np.float32)) for column in zip(*rows)))
