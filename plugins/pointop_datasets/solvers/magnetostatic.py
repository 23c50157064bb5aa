"""The static field of a coil around saturating iron, on one octant of a box, with trilinear bricks.

The field is H = T e_z - grad(potential), where the curl of T e_z is the coil's current density, and div B = 0 decides
the potential. That is zero on the plane z = 0, which the flux crosses squarely. No flux crosses the other sides.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from skfem import Basis, BilinearForm, ElementHex1, LinearForm, MeshHex
from skfem.helpers import dot, grad

from pointop_datasets.solvers.newton import minimise, solve_free

MU_0 = 4e-7 * np.pi
SATURATION, INITIAL_PERMEABILITY = 0.45, 2000.0
"""In tesla, and relative: those of a power ferrite."""
KNEE = SATURATION / (MU_0 * (INITIAL_PERMEABILITY - 1))


def permeability(strength: np.ndarray, iron: np.ndarray) -> np.ndarray:
    """B / H at |H|, by Fröhlich's law."""
    return MU_0 + iron * SATURATION / (strength + KNEE)


@dataclass(frozen=True)
class Octant:
    """Values on a grid of X by Y by Z bricks."""

    lines: Sequence[np.ndarray]
    """[X + 1], [Y + 1] and [Z + 1] coordinates, from 0."""
    iron: np.ndarray
    """[X, Y, Z], bool."""
    source: np.ndarray
    """[X + 1, Y + 1]: T in A/m, at the heights that the coil covers."""
    coil_height: float
    """One of the lines along z."""

    def bricks(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """The three indices, each [...], of the bricks that hold points [3, ...]."""
        return tuple(np.searchsorted(lines[1:-1], column) for lines, column in zip(self.lines, points))

    def driving_field(self, points: np.ndarray) -> np.ndarray:
        """T e_z at points [3, ...] -> [3, ...]. Bilinear like the potential's slope, which cancels it in iron."""
        field = np.zeros(points.shape)
        across = RegularGridInterpolator(self.lines[:2], self.source)(np.moveaxis(points[:2], 0, -1))
        field[2] = across * (points[2] < self.coil_height)
        return field


def _potential(octant: Octant) -> np.ndarray:
    """On the grid's nodes, [X + 1, Y + 1, Z + 1]."""
    mesh = MeshHex.init_tensor(*octant.lines)
    basis = Basis(mesh, ElementHex1(), intorder=3)
    places = np.asarray(basis.global_coordinates())
    iron, driving, free = octant.iron[octant.bricks(places)], octant.driving_field(places), np.flatnonzero(mesh.p[2])

    def field(potential: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        H = driving - basis.interpolate(potential).grad
        return H, np.sqrt(dot(H, H))

    def coenergy(potential: np.ndarray) -> float:
        strength = field(potential)[1]
        of_iron = SATURATION * (strength - KNEE * np.log1p(strength / KNEE))
        return float(((MU_0 * strength**2 / 2 + iron * of_iron) * basis.dx).sum())

    def linearised(H: np.ndarray, secant: np.ndarray, softening: np.ndarray | float) -> tuple[np.ndarray, Any]:
        acted = {id(u): secant * grad(u) - softening * dot(H, grad(u)) * H for (u,) in basis.basis}
        divergence = LinearForm(lambda v, _: -secant * dot(H, grad(v))).assemble(basis)
        return divergence, BilinearForm(lambda u, v, _: dot(acted[id(u)], grad(v))).assemble(basis)

    def derivatives(potential: np.ndarray) -> tuple[np.ndarray, Any]:
        H, strength = field(potential)
        softening = iron * SATURATION / ((strength + KNEE) ** 2 * (strength + 1e-30))
        return linearised(H, permeability(strength, iron), softening)

    # From unsaturated iron Newton's steps fall short, which is safe; from saturated iron they overshoot.
    divergence, stiffness = linearised(driving, permeability(np.zeros(iron.shape), iron), 0.0)
    potential = minimise(coenergy, derivatives, solve_free(stiffness, -divergence, free), free)
    return potential[np.lexsort(mesh.p[::-1])].reshape([len(lines) for lines in octant.lines])


def flux_density(octant: Octant, points: np.ndarray) -> np.ndarray:
    """B in tesla at points [Q, 3] of the octant -> [Q, 3]."""
    potential = RegularGridInterpolator(octant.lines, _potential(octant))
    bricks, H = octant.bricks(points.T), octant.driving_field(points.T)
    for axis, (lines, brick) in enumerate(zip(octant.lines, bricks)):
        low, high = (potential(np.where(np.arange(3) == axis, lines[brick + side, None], points)) for side in (0, 1))
        H[axis] -= (high - low) / np.diff(lines)[brick]
    return (permeability(np.linalg.norm(H, axis=0), octant.iron[bricks]) * H).T
