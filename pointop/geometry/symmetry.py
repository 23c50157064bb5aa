"""Bodies that are mirror images of themselves across the plane where one coordinate is zero."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from pointop.geometry.surface import Surface

ON_PLANE = 1e-3
"""How far, relative to its size, a half body may reach past the plane."""
LOPSIDED_ABOVE = 0.05
"""The share of a body's area that may lack a mirror image. An exhaust pipe or one wing mirror is less."""


def is_half(bounds: np.ndarray, axis: int | None) -> bool:
    """Whether there is a plane, and what lies in bounds [2, dim] is on one side of it."""
    if axis is None:
        return False
    return bool(min(-bounds[0, axis], bounds[1, axis]) <= ON_PLANE * np.ptp(bounds, axis=0).max())


def mirror(vectors: np.ndarray, axis: int, which: np.ndarray | bool = True) -> np.ndarray:
    """Positions or vectors [n, dim], reflected where `which` [n] holds."""
    mirrored = np.array(vectors)
    mirrored[:, axis] *= np.where(which, -1, 1).astype(mirrored.dtype)
    return mirrored


def fold(positions: np.ndarray, axis: int | None) -> np.ndarray:
    """Positions [n, dim] moved to the positive side of the plane, if there is one."""
    return positions if axis is None else mirror(positions, axis, positions[:, axis] < 0)


def fold_bounds(bounds: np.ndarray, axis: int | None) -> np.ndarray:
    """The bounds [2, dim] of what `fold` gives."""
    folded = np.array(bounds, float)
    if axis is not None:
        low, high = bounds[:, axis]
        folded[:, axis] = max(low, -high, 0), max(-low, high)
    return folded


def wetted(surface: Surface, axis: int | None) -> Surface:
    """The surface, less any cap that closes a half body on the plane. The cap's faces remain, with no area."""
    if axis is None or not is_half(surface.bounds, axis):
        return surface
    cap = (np.abs(surface.points[:, axis]) <= 1e-6 * surface.size)[surface.simplices].all(axis=1)
    if not cap.any() or cap.all():
        return surface
    simplices = np.where(cap[:, None], surface.simplices[:, :1], surface.simplices)
    return replace(surface, simplices=simplices)


def whole(surface: Surface, axis: int | None) -> Surface:
    """A half body with its mirror image; any other as it is."""
    if axis is None or not is_half(surface.bounds, axis):
        return surface
    return Surface.join([surface, surface.with_points(mirror(surface.points, axis)).flipped()])


def unmatched_share(surface: Surface, axis: int) -> float:
    """The share of a whole body's area whose mirror image is further from the body than 1% of its width."""
    samples = surface.sample(32768, np.random.default_rng(0))
    probes = mirror(samples.positions[::16], axis)
    distances, nearest = KDTree(samples.positions).query(probes, 3)
    # Measured along the normal, so that the gaps between samples do not count.
    heights = np.abs(np.einsum("pki,pki->pk", probes[:, None] - samples.positions[nearest], samples.normals[nearest]))
    tolerance = 0.01 * np.ptp(surface.bounds[:, axis]) + surface.splats * surface.spacing(surface.face_count)
    return float(
        np.mean((heights.min(axis=1) > tolerance) | (distances[:, 0] > tolerance + 3 * surface.spacing(32768)))
    )
