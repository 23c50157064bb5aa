"""A whole shape as a few numbers that do not depend on its tessellation."""

from itertools import product

import numpy as np
from scipy.spatial.distance import cdist

from pointop.geometry.surface import Surface, vector_areas
from pointop.geometry.symmetry import fold, fold_bounds

OUTLINE_POINTS = 8192
INCLINATIONS = 13
SCATTERED_SENSORS = 16
_EVEN_STEPS = {2: [0.7548776662, 0.5698402910], 3: [0.8191725134, 0.6710436067, 0.5497004779]}


def outline(points: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """A shape without its size or place: the distances [4^dim] from a grid around its box to its points [P, dim]."""
    sensors = np.array(list(product(np.linspace(-0.2, 1.2, 4), repeat=points.shape[1])))
    sides = np.ptp(bounds, axis=0)
    relative = (points - bounds[0]) / np.maximum(sides, 0.01 * sides.max() or 1)
    return np.sqrt(cdist(sensors, relative, "sqeuclidean").min(axis=1))


def landmark_count(dim: int) -> int:
    return 2 * dim + 2**dim + SCATTERED_SENSORS


def landmarks(surface: Surface, symmetry: int | None) -> np.ndarray:
    """Lengths [landmark_count] that tell a shape from one a little different: its bounds, and distances to it."""
    dim, bounds = surface.dim, fold_bounds(surface.bounds, symmetry)
    scattered = (0.5 + np.arange(SCATTERED_SENSORS)[:, None] * _EVEN_STEPS[dim]) % 1
    sensors = bounds[0] + np.r_[list(product((0, 1), repeat=dim)), scattered] * np.ptp(bounds, axis=0)
    points = fold(surface.sample(2048 if dim == 2 else 16384, np.random.default_rng(0)).positions, symmetry)
    # The softening keeps the gaps between samples from showing at a sensor that touches the surface.
    softening = (0.04 * np.ptp(bounds, axis=0).max()) ** 2
    return np.r_[bounds.ravel(), np.sqrt(cdist(sensors, points, "sqeuclidean").min(axis=1) + softening)]


def inclinations(surface: Surface, flow: np.ndarray) -> np.ndarray:
    """How the area that faces along `flow` [dim] divides among slopes, from head-on to the base: [13], summing to 2.

    Drag depends on slopes far more than on sizes: a slant's angle decides whether the flow stays attached to it.
    """
    totals = np.zeros(INCLINATIONS + 1)
    for run, corners in surface.chunks():
        facing = vector_areas(corners) @ flow
        place = (np.arcsin((facing / (surface.areas[run] + 1e-300)).clip(-1, 1)) / np.pi + 0.5) * (INCLINATIONS - 1)
        below, share = np.divmod(place, 1)
        for bins, weights in ((below, 1 - share), (below + 1, share)):
            totals += np.bincount(bins.astype(int), np.abs(facing) * weights, INCLINATIONS + 1)
    return 2 * totals[:-1] / (totals.sum() or 1)
