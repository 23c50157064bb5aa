"""Inside and distance queries on an outward-oriented surface, which may be open or non-manifold."""

import numpy as np

from pointop.errors import PointopError
from pointop.geometry.surface import Surface, lengths, unit

EXACT_WINDING_UP_TO_SIMPLICES = 64
MOST_TRIES_PER_POINT = 200


def _arrays(surface: Surface, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # libigl's fast winding number works in float32, which a far-away origin would defeat.
    centre = surface.bounds.mean(axis=0)
    return surface.points - centre, np.ascontiguousarray(surface.simplices, np.int64), points - centre


def winding_numbers(surface: Surface, points: np.ndarray) -> np.ndarray:
    """[Q, dim] -> [Q]: how many times the surface wraps each point. Near an opening it is a fraction."""
    if surface.dim == 2 and np.array_equal(*np.sort(surface.simplices.T)):
        return _crossings(surface, points)
    import igl

    exact = surface.dim == 2 or len(surface.simplices) <= EXACT_WINDING_UP_TO_SIMPLICES
    winding = igl.winding_number if exact else igl.fast_winding_number
    return winding(*_arrays(surface, points))


def _crossings(loops: Surface, points: np.ndarray) -> np.ndarray:
    """The winding numbers of closed loops, from the segments that pass to the left of each point."""
    order = np.argsort(points[:, 1])
    first, last = points[order, 1].searchsorted(np.sort(loops.points[loops.simplices, 1])).T
    segments = np.repeat(np.arange(len(first)), last - first)
    level = order[np.arange(len(segments)) + (last - (last - first).cumsum())[segments]]
    start, end = (loops.points[loops.simplices[segments]] - points[level, None]).transpose(1, 2, 0)
    downward = np.sign(start[1] - end[1])
    return np.bincount(level, downward * (downward * (start[0] * end[1] - start[1] * end[0]) > 0), len(points))


def is_inside(surface: Surface, points: np.ndarray) -> np.ndarray:
    """[Q, dim] -> bool [Q]."""
    return np.abs(winding_numbers(surface, points)) > 0.5


def points_inside(surface: Surface, count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, dim], spread uniformly."""
    found = np.empty((0, surface.dim))
    for _ in range(MOST_TRIES_PER_POINT):
        tried = rng.uniform(surface.bounds[0], surface.bounds[1], (count, surface.dim))
        if len(found := np.r_[found, tried[is_inside(surface, tried)]]) >= count:
            return found[:count]
    raise PointopError("A shape is too thin or too open to have points inside it. Set sampling.shape_from=surface.")


def shortest_vectors(surface: Surface, points: np.ndarray) -> np.ndarray:
    """From each point [Q, dim] to the nearest place on the surface: [Q, dim]."""
    import igl

    vertices, simplices, queries = _arrays(surface, points)
    return igl.point_mesh_squared_distance(queries, vertices, simplices)[2] - queries


def signed_distance(surface: Surface, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance [Q], negative inside, and its gradient [Q, dim], which continues the normals into space."""
    vectors, sign = shortest_vectors(surface, points), np.where(is_inside(surface, points), -1.0, 1.0)
    return sign * lengths(vectors), -sign[:, None] * unit(vectors)
