"""The area of a body's shadow."""

import numpy as np

from pointop.geometry.surface import Surface

ROWS = 512


def projected_area(surface: Surface, direction: np.ndarray) -> float:
    """The area seen along the unit vector `direction` [dim], overlaps counted once. In 2D it is a length."""
    if surface.dim == 2:
        across = (surface.points - surface.bounds[0]) @ [-direction[1], direction[0]]
        spans = across[surface.simplices]
        gap = 3 * surface.spacing(surface.face_count) * surface.splats
        return _length(*_union(spans.min(axis=1), spans.max(axis=1), gap))
    # Rows run along a coordinate axis where they can, which makes a box-like body exact.
    upward = np.eye(3)[np.argmin(np.abs(direction) - [0, 0, 1e-9])]
    sideways = np.cross(upward, direction) / np.linalg.norm(np.cross(upward, direction))
    flat = (surface.points - surface.bounds[0]) @ np.c_[sideways, np.cross(direction, sideways)]
    low, high = flat[surface.used_points].min(axis=0), flat[surface.used_points].max(axis=0)
    if not (high > low).all():
        return 0.0
    x, y = ((flat - low) / (high - low) * [1, ROWS]).T
    # The patches of a bare cloud leave holes between them that the body does not have.
    gap = min(0.5, 3 * surface.spacing(surface.face_count) / (high - low)[0]) * surface.splats
    starts, ends = np.empty(0), np.empty(0)
    for first in range(0, len(surface.simplices), 1 << 14):
        triangles = surface.simplices[first : first + (1 << 14)]
        left, right = _row_spans(x[triangles], y[triangles])
        starts, ends = _union(np.r_[starts, left], np.r_[ends, right], gap)
    return _length(starts, ends) * float(np.prod(high - low)) / ROWS


def _row_spans(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where triangles (x, y: [T, 3]) cross the middle of each row. Row r is laid out from 2 r to 2 r + 1."""
    order = np.argsort(y, axis=1)
    x, y = np.take_along_axis(x, order, 1).T, np.take_along_axis(y, order, 1).T
    first, last = np.ceil(y[0] - 0.5).astype(int), np.ceil(y[2] - 0.5).astype(int)
    triangle = np.repeat(np.arange(len(first)), last - first)
    row = np.arange(len(triangle)) + (last - np.cumsum(last - first))[triangle]
    (x0, x1, x2), (y0, y1, y2), height = x[:, triangle], y[:, triangle], row + 0.5
    long_edge = x0 + (x2 - x0) * (height - y0) / (y2 - y0)
    below = height < y1
    far_x, far_y = np.where(below, x0, x2), np.where(below, y0, y2)
    short_edge = x1 + (far_x - x1) * (height - y1) / (far_y - y1)
    return 2 * row + np.minimum(long_edge, short_edge), 2 * row + np.maximum(long_edge, short_edge)


def _union(starts: np.ndarray, ends: np.ndarray, gap: float) -> tuple[np.ndarray, np.ndarray]:
    """Intervals merged wherever they overlap or lie within `gap` of each other."""
    if not len(starts):
        return starts, ends
    starts, ends = np.sort(starts), np.sort(ends)
    breaks = starts[1:] > ends[:-1] + gap + 1e-12
    return starts[np.r_[True, breaks]], ends[np.r_[breaks, True]]


def _length(starts: np.ndarray, ends: np.ndarray) -> float:
    return float((ends - starts).sum())
