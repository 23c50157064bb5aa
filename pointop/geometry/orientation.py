"""One rule for the normals of any surface: they point to the side that is seen from far away.

The winding in a file decides nothing. Simplices that meet in pairs are first made to agree, which gives patches;
then each patch turns its more visible side outward. That also holds for half bodies, open shells and loose parts.
In 2D, a loop inside another is a hole in it.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pointop.geometry.queries import winding_numbers
from pointop.geometry.surface import Samples, Surface, unit, vector_areas

VIEWS = 24
PROBES = 32


def orient(surface: Surface) -> tuple[Surface, bool]:
    """The surface with outward winding, and whether it is closed."""
    patches, flips, closed, paired = _patches(surface)
    surface = surface.flipped(flips) if flips.any() else surface
    patch_count = int(patches.max()) + 1
    if paired and (patch_count == 1 or surface.dim == 2):
        return _by_content(surface, patches, patch_count), closed
    samples = surface.sample(int(np.clip(8 * patch_count, 4096, 131072)), np.random.default_rng(0))
    # One could see through the gaps between the patches of a bare cloud, unless pixels are wider than those.
    resolved = min(len(samples.positions), surface.face_count) if surface.splats else len(samples.positions)
    seen = _visibility(samples, surface.spacing(resolved))
    votes = np.bincount(patches[samples.simplices], seen, patch_count)
    inward = votes < 0
    sure = np.abs(votes) >= 1
    guides = sure[patches[samples.simplices]]
    if guides.any() and not sure.all():
        # A patch too small or too hidden to be seen well follows the nearest ones that were.
        normals = np.where(inward[patches[samples.simplices], None], -samples.normals, samples.normals)[guides]
        unsure = np.flatnonzero(~sure[patches])
        corners = surface.points[surface.simplices[unsure]]
        _, nearest = KDTree(samples.positions[guides]).query(corners.mean(axis=1), min(4, len(normals)), workers=-1)
        around = normals[nearest.reshape(len(unsure), -1)].mean(axis=1)
        agreement = np.bincount(patches[unsure], np.einsum("ti,ti->t", around, vector_areas(corners)), patch_count)
        areas = np.bincount(patches[unsure], surface.areas[unsure], patch_count)
        inward = np.where(sure, inward, votes * areas + agreement < 0)
    return (surface.flipped(inward[patches]) if inward.any() else surface), closed


def _by_content(surface: Surface, patches: np.ndarray, count: int) -> Surface:
    """For patches [T] that are each closed, so that the sign of what they enclose tells their outside."""
    centre, enclosed = surface.bounds.mean(axis=0), np.zeros(count)
    for run, corners in surface.chunks():
        enclosed += np.bincount(
            patches[run], np.einsum("ti,ti->t", corners[:, 0] - centre, vector_areas(corners)), count
        )
    surface = surface.flipped(enclosed[patches] < 0) if (enclosed < 0).any() else surface
    if count == 1:
        return surface
    # Loops that merely overlap are no holes, so the shallowest of a loop's probes decides.
    order, sizes = np.argsort(patches, kind="stable"), np.bincount(patches)
    probed = order[(sizes.cumsum() - sizes)[:, None] + np.arange(PROBES) * sizes[:, None] // PROBES]
    corners = surface.points[surface.simplices[probed.ravel()]]
    depths = winding_numbers(surface, corners.mean(axis=1) + 1e-6 * vector_areas(corners)).round()
    return surface.flipped((np.abs(depths).reshape(count, -1).min(axis=1) % 2 == 1)[patches])


def _welded(surface: Surface) -> np.ndarray:
    """Simplices [T, dim] in which points at the same place share an index."""
    keys = np.zeros(len(surface.points), np.uint64)
    for column in (surface.points + 0.0).T:  # adding zero turns -0.0 into 0.0
        keys = (keys ^ np.ascontiguousarray(column).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return np.unique(keys, return_inverse=True)[1].astype(np.int32)[surface.simplices]


def _patches(surface: Surface) -> tuple[np.ndarray, np.ndarray, bool, bool]:
    """Each simplex's patch [T] and the flips [T] that make every patch consistent.

    Then whether no border is free, and whether each joins exactly two simplices.
    """
    if surface.splats:
        return np.arange(surface.face_count), np.zeros(surface.face_count, bool), False, False
    simplices = _welded(surface)
    count, dim = simplices.shape
    if dim == 2:
        borders, forward = simplices.astype(np.int64), np.tile([True, False], count)
        collapsed = simplices[:, 0] == simplices[:, 1]
    else:
        following = np.roll(simplices, -1, axis=1)
        borders = np.minimum(simplices, following).astype(np.int64) << 32
        borders |= np.maximum(simplices, following)
        forward, collapsed = (simplices < following).ravel(), (simplices == following).any(axis=1)
        del following
    borders[collapsed] = -1
    order = np.argsort(borders.ravel())
    borders = borders.ravel()[order]
    starts = np.r_[True, borders[1:] != borders[:-1], True, True]
    real = borders >= 0
    closed = not (starts[:-2] & starts[1:-1] & real).any()
    pairs = np.flatnonzero(starts[:-2] & ~starts[1:-1] & starts[2:] & real)
    paired = 2 * len(pairs) == len(borders)
    del simplices, borders
    first, second = order[pairs].astype(np.int32), order[pairs + 1].astype(np.int32)
    del order, pairs
    clash = forward[first] == forward[second]
    # Regions that already agree come first, which leaves a small graph for the choice of sides.
    regions = _components(first[~clash] // dim, second[~clash] // dim, count)
    total = int(regions.max()) + 1
    one, other = regions[first[clash] // dim], regions[second[clash] // dim]
    sides = _components(np.r_[one, one + total], np.r_[other + total, other], 2 * total).reshape(2, total)
    # A twisted patch, such as a Moebius strip, has no two sides: its regions then decide one by one.
    labels = np.where(sides[0] == sides[1], 2 * total + np.arange(total), sides.min(axis=0))
    return np.unique(labels, return_inverse=True)[1][regions], (sides[0] > sides[1])[regions], closed, paired


def _components(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    links = coo_array((np.ones(len(first), np.int8), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _visibility(samples: Samples, spacing: float) -> np.ndarray:
    """How much more of each sample's front than of its back is seen from all around: [S]."""
    dim = samples.positions.shape[1]
    turns = np.arange(VIEWS) + 0.5
    if dim == 2:
        directions = np.c_[np.cos(np.pi * turns / VIEWS), np.sin(np.pi * turns / VIEWS)]
    else:
        height, angle = turns / VIEWS, np.pi * (3 - 5**0.5) * turns
        directions = np.c_[np.sqrt(1 - height**2) * np.cos(angle), np.sqrt(1 - height**2) * np.sin(angle), height]
    pixel = 3 * spacing  # wide enough that the nearest layer leaves no pixel empty
    positions = np.ascontiguousarray((samples.positions - samples.positions.mean(axis=0)).T) / pixel
    seen = np.zeros(len(samples.positions))
    for direction in unit(directions):
        cells = np.floor(np.linalg.svd(direction[None])[2][1:] @ positions).astype(np.int64)
        cells -= cells.min(axis=1, keepdims=True)
        pixels = np.ravel_multi_index(tuple(cells), cells.max(axis=1) + 1)
        if pixels.max() > 16 * len(pixels):  # parts that lie far apart
            pixels = np.unique(pixels, return_inverse=True)[1]
        depth, facing = direction @ positions, samples.normals @ direction
        for sign in (1, -1):
            nearest = np.full(pixels.max() + 1, -np.inf)
            np.maximum.at(nearest, pixels, sign * depth)
            seen += sign * facing * np.exp(2 * (sign * depth - nearest[pixels]))
    return seen
