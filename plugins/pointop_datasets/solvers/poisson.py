"""-div(permittivity grad potential) = charge, with quadratic triangles."""

import numpy as np
from skfem import Basis, BilinearForm, ElementTriP2, LinearForm, MeshTri
from skfem.helpers import dot, grad

from pointop_datasets.solvers.newton import solve_free


def potential(points: np.ndarray, triangles: np.ndarray, permittivity: np.ndarray, charge: np.ndarray) -> np.ndarray:
    """At the points [P, 2] -> [P], with a grounded boundary. Permittivity and charge [T] are constant on a triangle."""
    basis = Basis(MeshTri(points.T.copy(), triangles.T.copy()), ElementTriP2(), intorder=2)
    stiffness = BilinearForm(lambda u, v, _: permittivity[:, None] * dot(grad(u), grad(v))).assemble(basis)
    load = LinearForm(lambda v, _: charge[:, None] * v).assemble(basis)
    return solve_free(stiffness, load, basis.complement_dofs(basis.get_dofs()))[basis.nodal_dofs[0]]
