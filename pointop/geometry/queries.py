"""Inside and distance queries on an outward-oriented surface, which may be open or non-manifold."""

import numpy as np

from pointop.geometry.surface import Surface, unit

EXACT_WINDING_UP_TO_SIMPLICES = 64


def _arrays(surface: Surface, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # libigl's fast winding number works in float32, which a far-away origin would defeat.
    centre = surface.bounds.mean(axis=0)
    return surface.points - centre, np.ascontiguousarray(surface.simplices, np.int64), points - centre


def is_inside(surface: Surface, points: np.ndarray) -> np.ndarray:
    """[Q, dim] -> bool [Q], by the generalised winding number."""
    import igl

    exact = surface.dim == 2 or len(surface.simplices) <= EXACT_WINDING_UP_TO_SIMPLICES
    winding = igl.winding_number if exact else igl.fast_winding_number
    return np.abs(winding(*_arrays(surface, points))) > 0.5


def signed_distance(surface: Surface, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance [Q], negative inside, and its gradient [Q, dim], which continues the normals into space."""
    import igl

    vertices, simplices, queries = _arrays(surface, points)
    squared, _, closest = igl.point_mesh_squared_distance(queries, vertices, simplices)
    sign = np.where(is_inside(surface, points), -1.0, 1.0)
    return sign * np.sqrt(squared), sign[:, None] * unit(queries - closest)
