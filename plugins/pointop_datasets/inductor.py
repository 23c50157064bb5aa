"""The pretraining paper's Inductor, as a static problem. Lengths are in metres."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import TYPE_CHECKING

import numpy as np

from pointop import Surface
from pointop_datasets.generated import Generated, Samples, with_shapes

if TYPE_CHECKING:
    from pointop_datasets.solvers.magnetostatic import Octant

BOX, CLEARANCE, CURRENT_DENSITY = 0.07, 0.002, 1e6
SPACING, GROWTH = 0.004, 0.35
"""The bricks' size, and how it grows with distance from the core and the coil."""
UNIFORM_POINTS = 8192
RANGES = {  # in millimetres
    "centre": (7, 13),
    "window": (14, 22),
    "leg": (6, 13),
    "depth": (10, 22),
    "height": (16, 30),
    "yoke": (6, 13),
    "gap": (1, 2.5),
}
OCTANTS = np.array(list(product((1, -1), repeat=3)))


@dataclass(frozen=True)
class Core:
    """One octant of an EE core with its legs along z, so `centre`, `depth`, `height` and `gap` are halves."""

    centre: float
    window: float
    leg: float
    depth: float
    height: float
    """Of the window."""
    yoke: float
    gap: float
    """In the centre leg."""

    @property
    def planes(self) -> list[np.ndarray]:
        """Along each axis, where the iron can begin or end."""
        along_z = [0, self.gap, self.height, self.height + self.yoke]
        return [np.cumsum([0, self.centre, self.window, self.leg]), np.array([0, self.depth]), np.array(along_z)]

    def iron(self, lines: list[np.ndarray]) -> np.ndarray:
        """[X, Y, Z]: which bricks of a grid are iron."""
        x, y, z = np.abs(np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in lines), indexing="ij"))
        within = (x < self.planes[0][-1]) & (y < self.depth) & (z < self.planes[2][-1])
        return within & np.where(x < self.centre, z > self.gap, (x > self.centre + self.window) | (z > self.height))


def _graded(planes: np.ndarray, spacing: float) -> np.ndarray:
    """Grid lines from 0 to BOX, through the planes."""
    planes = np.unique(planes.round(12))
    inner = [np.linspace(a, b, int(np.ceil((b - a) / spacing - 1e-9)), endpoint=False) for a, b in pairwise(planes)]
    rest = BOX - planes[-1]
    count = int(np.ceil(np.log1p(GROWTH * rest / SPACING) / GROWTH * SPACING / spacing))
    outer = np.expm1(np.linspace(0, np.log1p(GROWTH * rest / SPACING), count + 1)) * SPACING / GROWTH
    return np.r_[np.concatenate(inner), planes[-1] + outer[:-1], BOX]


def octant_of(core: Core, spacing: float) -> "Octant":
    """With a rectangular coil that fills the window, but for a clearance."""
    from pointop_datasets.solvers.magnetostatic import Octant

    thickness, height = core.window - 2 * CLEARANCE, core.height - CLEARANCE
    inner = np.array([core.centre, core.depth]) + CLEARANCE
    coil = [*np.c_[inner, inner + thickness], [height]]
    lines = [_graded(np.r_[own, others], spacing) for own, others in zip(core.planes, coil)]
    outward = np.maximum.outer(lines[0] - inner[0], lines[1] - inner[1]).clip(0, thickness)
    return Octant(lines, core.iron(lines), CURRENT_DENSITY * (thickness - outward), height)


def boundary_of(lines: list[np.ndarray], filled: np.ndarray) -> Surface:
    """The faces around the filled bricks [X, Y, Z] of a grid, wound outward."""
    quads = []
    for axis in range(3):
        change = np.diff(filled.astype(int), axis=axis, prepend=0, append=0)
        first, second = np.eye(3, dtype=int)[[(axis + 1) % 3, (axis + 2) % 3]]
        around = np.array([0 * first, first, first + second, second])
        quads += [np.argwhere(change == sign)[:, None] + around[::-sign] for sign in (1, -1)]
    nodes, corners = np.unique(np.concatenate(quads).reshape(-1, 3), axis=0, return_inverse=True)
    points = np.stack([each[index] for each, index in zip(lines, nodes.T)], axis=1)
    return Surface.from_simplices(points, corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


class Inductor(Generated):
    """The norm of B in a random EE core with a coil, static and saturating. Solved on first use."""

    field = "flux_density"
    recipes = with_shapes(2700)
    presets = {"quick": {"train": 200, "val": 25, "test": 50}, "paper": {"train": 900, "test": 300, "refinement": 1.5}}

    def design(self, prior: int, rng: np.random.Generator) -> Core:
        return Core(**{name: rng.uniform(*limits) / 1000 for name, limits in RANGES.items()})

    def surface(self, design: Core) -> Surface:
        lines = [np.r_[-planes[:0:-1], planes[1:]] for planes in design.planes]
        return boundary_of(lines, design.iron(lines))

    def solve(self, design: Core, rng: np.random.Generator) -> Samples:
        from pointop_datasets.solvers.magnetostatic import flux_density

        octant = octant_of(design, SPACING / self.refinement)
        middles = [(lines[1:] + lines[:-1]) / 2 for lines in octant.lines]
        centres = np.stack(np.meshgrid(*middles, indexing="ij"), axis=-1)[octant.iron]
        uniform = rng.uniform(-BOX, BOX, (UNIFORM_POINTS, 3))
        norms = np.linalg.norm(flux_density(octant, np.r_[centres, np.abs(uniform)]), axis=1)
        mirrored = np.c_[(OCTANTS[:, None] * centres).reshape(-1, 3), np.tile(norms[: len(centres)], len(OCTANTS))]
        return {"mesh": mirrored, "uniform": np.c_[uniform, norms[len(centres) :]]}
