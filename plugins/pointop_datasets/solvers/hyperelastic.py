"""A thin sheet of incompressible Mooney-Rivlin rubber, with quadratic triangles.

The energy density is C1 (I1 - 3) + C2 (I2 - 3). The sheet's thickness shrinks by the ratio J of areas, so with the
in-plane deformation gradient F and c = |F|², the invariants are I1 = c + 1/J² and I2 = J² + c/J².
"""

from typing import Any

import numpy as np
from skfem import Basis, BilinearForm, ElementTriP2, ElementVector, LinearForm, MeshTri
from skfem.helpers import ddot, det, grad

from pointop_datasets.solvers.newton import minimise

C1, C2 = 1.863e5, 9.79e3
_IDENTITY = np.eye(2)[:, :, None, None]
_CORNERS = (np.array([[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]), np.full(3, 1 / 6))


def _energy_density(F: np.ndarray) -> np.ndarray:
    """[2, 2, T, Q] -> [T, Q]"""
    c, J = ddot(F, F), det(F)
    return np.where(J > 0, C1 * (c + J**-2 - 3) + C2 * (J**2 + c / J**2 - 3), np.inf)


def _piola(F: np.ndarray) -> np.ndarray:
    """The energy density's derivative, [2, 2, T, Q]."""
    c, J = ddot(F, F), det(F)
    cofactors = np.array([[F[1, 1], -F[1, 0]], [-F[0, 1], F[0, 0]]])
    return 2 * (C1 + C2 / J**2) * F + 2 * (C2 * J - (C1 + C2 * c) / J**3) * cofactors


def _tangent(F: np.ndarray) -> np.ndarray:
    """The second derivative [2, 2, 2, 2, T, Q], by a complex step, which is exact to rounding."""
    steps = 1e-20j * np.eye(4).reshape(4, 2, 2, 1, 1)
    return np.array([_piola(F + step).imag / 1e-20 for step in steps]).reshape(2, 2, *F.shape)


def von_mises(points: np.ndarray, triangles: np.ndarray, pull: float, clamped: bool = True) -> np.ndarray:
    """Of the Cauchy stress at the points [P, 2] -> [P], when the side y = 1 moves up by `pull` and y = 0 stays.

    Unless they are `clamped`, both sides may slide along x.
    """
    mesh, element = MeshTri(points.T.copy(), triangles.T.copy()), ElementVector(ElementTriP2())
    basis = Basis(mesh, element, intorder=2)
    along_x, along_y = basis.split_indices()
    held = basis.get_dofs(lambda x: (x[1] == 0) | (x[1] == 1)).all()
    fixed = held if clamped else np.r_[np.intersect1d(held, along_y), along_x[0]]

    def deformation(displacement: np.ndarray, at: Basis = basis) -> np.ndarray:
        return _IDENTITY + at.interpolate(displacement).grad

    def derivatives(displacement: np.ndarray) -> tuple[np.ndarray, Any]:
        F = deformation(displacement)
        stress, tangent = _piola(F), _tangent(F)
        # Each of the 12 trial functions meets the tangent once, and not once for each test function.
        acted = {id(u): np.einsum("klijtq,kltq->ijtq", tangent, grad(u)) for (u,) in basis.basis}
        force = LinearForm(lambda v, _: ddot(stress, grad(v))).assemble(basis)
        return force, BilinearForm(lambda u, v, _: ddot(acted[id(u)], grad(v))).assemble(basis)

    start = np.zeros(basis.N)
    start[along_y] = pull * basis.doflocs[1, along_y]
    displacement = minimise(
        lambda u: float((_energy_density(deformation(u)) * basis.dx).sum()),
        derivatives,
        start,
        basis.complement_dofs(fixed),
    )
    F = deformation(displacement, Basis(mesh, element, quadrature=_CORNERS))
    corners = mesh.t.T.ravel()
    cauchy = np.einsum("iktq,jktq->ijtq", _piola(F), F).reshape(4, -1)
    xx, xy, _, yy = (np.bincount(corners, each) / np.bincount(corners) for each in cauchy)
    return np.sqrt(xx**2 - xx * yy + yy**2 + 3 * xy**2)
