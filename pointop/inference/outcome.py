"""A solution with its forces, and with its pressure brought into line with the coefficient head."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pointop.data.case import Location
from pointop.data.summary import integral
from pointop.forces import COEFFICIENTS, FORCES, ForceFrame, Forces
from pointop.geometry.surface import unit
from pointop.inference.fields import Solution


@dataclass(frozen=True)
class Outcome:
    solution: Solution
    on_faces: dict[str, np.ndarray] | None = None
    forces: Forces | None = None
    """The integral of `on_faces`."""
    of_fields: np.ndarray | None = None
    """Cd and Cl [2] of the fields as the network gave them."""
    head: tuple[np.ndarray, np.ndarray] | None = None
    """The head's Cd and Cl [2], and its shares [2] in those of `forces`."""

    def at(self, location: Location) -> dict[str, np.ndarray]:
        return self.on_faces if location == "cell" and self.on_faces else self.solution.at(location)

    def figures(self, band: float | None = None, reference_area: float | None = None) -> dict[str, Any]:
        """`band` is for the model's own reference area; `reference_area` takes that one's place."""
        forces = self.forces
        if forces is None or self.of_fields is None:
            return dict.fromkeys((*COEFFICIENTS, *FORCES, "cd_band"))
        ratio = forces.reference_area / (area := reference_area or forces.reference_area)
        friction = None if forces.friction is None else forces.friction * ratio
        figures = Forces(forces.pressure * ratio, friction, area, forces.dynamic_pressure).as_dict()
        for index, name in enumerate(("cd", "cl")):
            figures[f"{name}_fields"] = float(self.of_fields[index] * ratio)
            figures[f"{name}_head"] = float(self.head[0][index] * ratio) if self.head else None
            figures[f"{name}_head_share"] = float(self.head[1][index]) if self.head else 0.0
        return figures | {"cd_band": None if band is None else band * ratio}


def with_forces(solution: Solution, frame: ForceFrame, head: tuple[np.ndarray, np.ndarray] | None) -> Outcome:
    surface, lookup = solution.case.surface, solution.on_surface
    assert surface is not None and lookup is not None
    faces, on_faces = surface.sites("cell"), solution.at("cell")
    pressure, shear = str(frame.physics.pressure), frame.physics.shear

    def integrate() -> Forces:
        friction = integral(faces, on_faces[shear]) if shear else None
        return frame.forces(integral(faces, on_faces[pressure]), friction, faces.vector_areas.sum(axis=0))

    forces = integrate()
    of_fields = forces.coefficients[:2]
    if head is None:
        return Outcome(solution, on_faces, forces, of_fields)
    values, shares = head
    tilt = frame.tilt(shares * (values - of_fields), faces.vector_areas)
    on_faces[pressure][:, 0] += unit(faces.vector_areas) @ tilt

    def tilted(positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
        looked_up = lookup(positions, normals)
        solution.split(looked_up)[pressure][:, 0] += normals @ tilt  # a view of `looked_up`
        return looked_up

    return Outcome(replace(solution, on_surface=tilted), on_faces, integrate(), of_fields, head)
