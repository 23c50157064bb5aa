"""The pretraining paper's Electrostatics."""

import numpy as np

from pointop import Surface
from pointop_datasets.generated import Generated, Samples, with_shapes

KNOTS, SCATTER = 10, 0.2
ENDS = {1: (0.7, 0.3), 2: (0.3, 0.7)}
"""For each prior, where the unperturbed interface meets the bottom and the top."""
PERMITTIVITY, SPACING = 15.0, 0.02


class Electrostatics(Generated):
    """The potential in a grounded square, whose charged dielectric ends at a random spline. Solved on first use."""

    field, prior_count = "potential", len(ENDS)
    recipes = with_shapes(5800)
    presets = {
        "quick": {"train": 400, "val": 50, "test": 100},
        "paper": {"train": 1800, "refinement": 1.4, "priors": [1, 2, 2]},
    }

    def design(self, prior: int, rng: np.random.Generator) -> np.ndarray:
        """The interface's x at equal steps in y, [KNOTS]."""
        return np.linspace(*ENDS[prior], KNOTS) + rng.uniform(-SCATTER, SCATTER, KNOTS)

    def surface(self, design: np.ndarray) -> Surface:
        """Around the dielectric, which lies to the left of the interface."""
        from scipy.interpolate import CubicSpline

        from pointop_datasets.square import loop, sides, spaced

        y, spacing = np.linspace(0, 1, 600), SPACING / self.refinement
        x = CubicSpline(np.linspace(0, 1, KNOTS), design)(y).clip(0.03, 0.97)  # a spline can overshoot the square
        border = np.array([[x[-1], 1], [0, 1], [0, 0], [x[0], 0]])
        return loop(np.r_[spaced(np.c_[x, y], spacing), sides(border, spacing)])

    def solve(self, design: np.ndarray, rng: np.random.Generator) -> Samples:
        from pointop_datasets.solvers.poisson import potential
        from pointop_datasets.square import SquareMesh

        mesh = SquareMesh.around(self.surface(design), SPACING / self.refinement, rng)
        everywhere, charged = np.ones_like(mesh.inside), mesh.inside
        nodes, triangles = mesh.part(everywhere)
        values = potential(mesh.delaunay.points[nodes], triangles, np.where(charged, PERMITTIVITY, 1), charged * 1.0)
        return mesh.samples(everywhere, values, rng)
