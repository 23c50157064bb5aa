"""Carrying values from sample points to the faces and points of a mesh."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial import KDTree

from pointop.geometry.surface import CHUNK, Surface, lengths, sum_by, unit, vector_areas

NEAREST = 4

Lookup = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Positions [Q, dim] and normals [Q, dim] -> values [Q, C]."""


def interpolator(positions: np.ndarray, normals: np.ndarray, values: np.ndarray, reach: float) -> Lookup:
    """Inverse-distance weighting of values [S, C].

    A unit of difference between two normals counts as the distance `reach`, so that a value neither wraps around an
    edge nor passes through a thin wall.
    """
    tree = KDTree(np.c_[positions, reach * normals], balanced_tree=False)
    floor = (1e-9 * (np.ptp(positions, axis=0).max() or 1)) ** 2

    def lookup(at: np.ndarray, facing: np.ndarray) -> np.ndarray:
        result = np.empty((len(at), values.shape[1]), values.dtype)
        for start in range(0, len(at), CHUNK):
            run = slice(start, start + CHUNK)
            queries = np.c_[at[run], reach * facing[run]]
            distances, nearest = tree.query(queries, range(1, min(NEAREST, tree.n) + 1), workers=-1)
            weights = 1 / (distances**2 + floor)
            result[run] = np.einsum("qk,qkc->qc", weights / weights.sum(axis=1, keepdims=True), values[nearest])
        return result

    return lookup


def face_means(surface: Surface, lookup: Lookup, panel: float) -> np.ndarray:
    """The mean of a field over each face [F, C]. A face larger than `panel` is divided first."""
    totals = None
    for run, corners in surface.chunks():
        faces = surface.faces[run]
        first, count = faces[0], faces[-1] - faces[0] + 1
        normals = unit(vector_areas(corners))
        for centres, parents, areas in _panels(corners, surface.areas[run], panel):
            weights = areas[:, None] + 1e-150  # a face without area still gets a value
            rows = np.c_[lookup(centres, normals[parents]) * weights, weights]
            totals = np.zeros((surface.face_count, rows.shape[1])) if totals is None else totals
            totals[first : first + count] += sum_by(faces[parents] - first, rows, count)
    assert totals is not None
    return totals[:, :-1] / totals[:, -1:]


def _panels(corners: np.ndarray, areas: np.ndarray, panel: float) -> Iterator[tuple[np.ndarray, ...]]:
    """Halves simplices [T, dim, dim] across their longest edge until small. Gives centres, parents and areas."""
    dim = corners.shape[-1]
    parents = np.arange(len(corners))
    smallest = panel ** (dim - 1) / 16  # bounds the work on slivers by the surface's area
    while len(corners):
        edges = lengths(np.roll(corners, -1, axis=1) - corners)
        large = (edges.max(axis=1) > panel) & (areas > smallest)
        if not large.all():
            yield corners[~large].mean(axis=1), parents[~large], areas[~large]
        start = edges[large].argmax(axis=1)
        corners = np.repeat(corners[large], 2, axis=0)
        rows, ends = np.arange(len(corners)), np.c_[start, (start + 1) % dim]
        corners[rows, ends.ravel()] = (corners[rows, ends.ravel()] + corners[rows, ends[:, ::-1].ravel()]) / 2
        parents, areas = np.repeat(parents[large], 2), np.repeat(areas[large] / 2, 2)
