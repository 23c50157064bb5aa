"""The pretraining paper's Stress."""

import numpy as np

from pointop import Surface
from pointop_datasets.generated import Generated, Samples, with_shapes

PRIORS = {1: (0.3, 0.15, 2), 2: (0.15, 0.3, 2), 3: (0.3, 0.15, np.inf), 4: (0.15, 0.3, np.inf)}
"""The hole's half width and half height, and the norm whose unit ball it is: an ellipse's or a rectangle's."""
AMPLITUDE, CORRELATION_LENGTH, MODES = 0.05, 0.6, 10
THINNEST = 0.04
"""The least that a hole's radius, and the rubber beside it, may be."""
PULL, SPACING = 0.1, 0.03
ANGLES = np.linspace(0, 2 * np.pi, 721)


def random_field(rng: np.random.Generator) -> np.ndarray:
    """At ANGLES: Gaussian and periodic, with a squared-exponential covariance."""
    modes = np.arange(-MODES, MODES + 1)
    power = np.exp(-((modes * CORRELATION_LENGTH) ** 2) / 2)
    cosines, sines = AMPLITUDE * np.sqrt(power / power.sum()) * rng.normal(size=(2, len(modes)))
    return np.cos(ANGLES[:, None] * modes) @ cosines + np.sin(ANGLES[:, None] * modes) @ sines


class Stress(Generated):
    """The von Mises stress in a stretched rubber plate with a random hole. Solved on first use."""

    field, prior_count = "von_mises", len(PRIORS)
    recipes = with_shapes(5700)
    presets = {
        "quick": {"train": 400, "val": 50, "test": 100},
        "paper": {"train": 1900, "refinement": 2.0, "priors": [2, 3, 4]},
    }

    def design(self, prior: int, rng: np.random.Generator) -> np.ndarray:
        """The hole's outline, [len(ANGLES), 2]."""
        *halves, norm = PRIORS[prior]
        directions = np.c_[np.cos(ANGLES), np.sin(ANGLES)]
        while True:
            radii = 1 / np.linalg.norm(directions / halves, norm, axis=1) + random_field(rng)
            offsets = radii[:, None] * directions
            if radii.min() > THINNEST and np.abs(offsets).max() < 0.5 - THINNEST:
                return 0.5 + offsets

    def surface(self, design: np.ndarray) -> Surface:
        """Around the plate, and around its hole, where the mesh is finer."""
        from pointop_datasets.square import CORNERS, loop, sides, spaced

        spacing = SPACING / self.refinement
        border = sides(np.r_[CORNERS, CORNERS[:1]], spacing)
        return Surface.join([loop(border), loop(spaced(design[::-1], spacing / 2))])

    def solve(self, design: np.ndarray, rng: np.random.Generator) -> Samples:
        from pointop_datasets.solvers.hyperelastic import von_mises
        from pointop_datasets.square import SquareMesh

        mesh = SquareMesh.around(self.surface(design), SPACING / self.refinement, rng)
        nodes, triangles = mesh.part(mesh.inside)
        return mesh.samples(mesh.inside, von_mises(mesh.delaunay.points[nodes], triangles, PULL), rng)
