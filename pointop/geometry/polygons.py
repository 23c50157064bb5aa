"""Triangles for polygons that a fan from their first corner would fold over."""

import numpy as np

from pointop.geometry.surface import Surface, lengths, vector_areas


def triangulate(points: np.ndarray, sizes: np.ndarray, vertices: np.ndarray) -> Surface:
    """A surface from any polygons, as `Surface.from_polygons` takes them, convex or not."""
    surface = Surface.from_polygons(points, sizes, vertices)
    if surface.dim == 2 or sizes.max() == 3:
        return surface
    whole = surface.sites("cell").vector_areas
    first_vertex = np.cumsum(sizes) - sizes
    for run, corners in surface.chunks():
        faces = surface.faces[run]
        # Solvers' polygons are slightly warped; only a triangle that plainly faces backward marks a concave one.
        backward = np.einsum("ti,ti->t", vector_areas(corners), whole[faces]) < -0.01 * lengths(whole[faces]) ** 2
        for face in np.unique(faces[backward]):
            ring = vertices[first_vertex[face] :][: sizes[face]]
            first = first_vertex[face] - 2 * face
            surface.simplices[first : first + len(ring) - 2] = ring[_clip_ears(surface.points[ring], whole[face])]
    return Surface(surface.points, surface.simplices, surface.faces)  # afresh, without the fan's cached areas


def _clip_ears(corners: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The triangles [n - 2, 3] of one polygon with corners [n, 3]."""
    ring, triangles, misses = list(range(len(corners))), [], 0
    while len(ring) > 3:
        ear, others = corners[ring[:3]], corners[ring[3:]]
        sides = np.cross(np.roll(ear, -1, axis=0) - ear, others[:, None] - ear) @ normal
        is_ear = vector_areas(ear[None])[0] @ normal >= 0 and not (sides >= 0).all(axis=1).any()
        if is_ear or misses > len(ring):  # a polygon that crosses itself has no ear
            triangles.append(ring[:3])
            del ring[1]
            misses = 0
        else:
            ring.append(ring.pop(0))
            misses += 1
    return np.array([*triangles, ring])
