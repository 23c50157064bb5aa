"""A surface for a bare point cloud: each point becomes a small face with an estimated normal and area."""

import numpy as np
from scipy.spatial import KDTree

from pointop.errors import PointopError
from pointop.geometry.surface import CHUNK, Surface

NEIGHBORS = {2: 5, 3: 13}


def _neighborhoods(tree: KDTree, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distances to the nearest points [n, k], their variances [n, dim], ascending, and the axes [n, dim, dim]."""
    distances, nearest = tree.query(points, min(NEIGHBORS[tree.m], tree.n), workers=-1)
    around = tree.data[nearest]
    around -= around.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(around.mT @ around)
    return distances, variances, axes


def fills_space(points: np.ndarray) -> bool:
    """Whether points [P, dim] fill a volume, as opposed to lying on a surface."""
    if len(points) <= points.shape[1]:
        return True
    _, variances, _ = _neighborhoods(KDTree(points), points[:: max(1, len(points) // 2000)])
    return bool(np.median(variances[:, 0] / (variances[:, 1] + 1e-300)) > 0.2)


def splat_surface(points: np.ndarray) -> Surface:
    """One face for each of the points [P, dim], centred on it. The faces are not yet oriented."""
    dim = points.shape[1]
    distinct, copy_of, copies = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    if len(distinct) <= dim:
        raise PointopError(f"{len(distinct)} distinct points are too few to estimate a surface from")
    tree, reaches = KDTree(distinct), []
    for start in range(0, len(distinct), CHUNK):
        distances, _, axes = _neighborhoods(tree, distinct[start : start + CHUNK])
        others = distances.shape[1] - 1
        if dim == 2:
            half_length = distances[:, -1] / others
            reaches.append(half_length[:, None, None] * axes[:, None, :, 1] * [[-1], [1]])
        else:
            # The disc that reaches the k-th neighbour holds k points' worth of area.
            radius = np.sqrt(np.pi * distances[:, -1] ** 2 / others * 4 / 27**0.5)
            angles = np.arange(3) * 2 * np.pi / 3
            reaches.append(radius[:, None, None] * (np.c_[np.cos(angles), np.sin(angles)] @ axes[:, :, 1:].mT))
    reach = np.concatenate(reaches) / copies[:, None, None] ** (1 / (dim - 1))
    corners = points[:, None] + reach[copy_of.ravel()]
    indices = np.arange(len(points) * dim).reshape(-1, dim)
    return Surface(corners.reshape(-1, dim), indices, np.arange(len(points)), splats=True)
