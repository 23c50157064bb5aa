"""Drag, lift and side force from the integrals of pressure and shear over a surface."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pointop.geometry.silhouette import projected_area
from pointop.geometry.surface import Surface, unit
from pointop.geometry.symmetry import is_half
from pointop.physics import Physics

COEFFICIENTS = ("cd", "cl", "cs")
FORCES = ("drag", "lift", "side")


@dataclass(frozen=True)
class Forces:
    """On the whole body. Each vector holds drag, lift and side force, in that order."""

    pressure: np.ndarray
    """[3], as coefficients."""
    friction: np.ndarray | None
    """[3], as coefficients; None where the shear is not known."""
    reference_area: float
    dynamic_pressure: float | None
    """In Pa; None where the speed is not known."""

    @property
    def coefficients(self) -> np.ndarray:
        return self.pressure if self.friction is None else self.pressure + self.friction

    def as_dict(self) -> dict[str, Any]:
        result: dict[str, Any] = {"reference_area": self.reference_area}
        for index, (coefficient, force) in enumerate(zip(COEFFICIENTS, FORCES)):
            total = float(self.coefficients[index])
            result[coefficient] = total
            result[f"{coefficient}_pressure"] = float(self.pressure[index])
            result[f"{coefficient}_friction"] = None if self.friction is None else float(self.friction[index])
            result[force] = self.dynamic_pressure and total * self.dynamic_pressure * self.reference_area
        return result


def gives_forces(physics: Physics) -> bool:
    return physics.pressure is not None and (physics.speed is not None or physics.pressure_kind == "coefficient")


@dataclass(frozen=True)
class ForceFrame:
    """One case's conventions, reduced to a linear map from integrals over its meshed surface to coefficients."""

    physics: Physics
    matrix: np.ndarray
    """[3, dim]"""
    reference_area: float
    dynamic_pressure: float | None

    @classmethod
    def of(
        cls, physics: Physics, conditions: Mapping[str, float], dim: int, frontal_area: float, half: bool
    ) -> "ForceFrame":
        """`frontal_area` is that of the meshed surface, which `half` says is one side of a symmetric body."""
        area = frontal_area * (1 + half) if physics.reference_area == "projected" else physics.reference_area
        speed = physics.speed_in(conditions)
        kinematic = None if speed is None else 0.5 * speed**2
        dynamic = None if kinematic is None else physics.density * kinematic
        divisor = {"kinematic": kinematic, "absolute": dynamic, "coefficient": 1.0}[physics.pressure_kind]
        matrix = physics.wind_axes(conditions)[:, :dim] * (1 + half) / ((divisor or 0) * area or np.nan)
        if physics.symmetry_axis is not None:  # the two sides cancel
            matrix[:, physics.symmetry_axis] = 0
        return cls(physics, matrix, area, dynamic)

    @classmethod
    def around(cls, surface: Surface, physics: Physics, conditions: Mapping[str, float]) -> "ForceFrame":
        looked_at = physics.reference_area == "projected"
        frontal_area = projected_area(surface, physics.flow_axis[: surface.dim]) if looked_at else 0.0
        half = is_half(surface.bounds, physics.symmetry_axis)
        return cls.of(physics, conditions, surface.dim, frontal_area, half)

    def tilt(self, change: np.ndarray, vector_areas: np.ndarray) -> np.ndarray:
        """The vector a [dim] for which the pressure a . n adds `change` [2] to Cd and Cl, on faces [F, dim].

        Of all pressure fields that do so, this one is the smallest.
        """
        matrix, moment = self.matrix[:2], unit(vector_areas).T @ vector_areas
        return matrix.T @ np.linalg.lstsq(-matrix @ moment @ matrix.T, change, rcond=1e-6)[0]

    def forces(self, pressure: np.ndarray, shear: np.ndarray | None, vector_area: np.ndarray) -> Forces:
        """From the integrals [dim] of pressure times the outward normal, of shear, and of the normal alone."""
        gauge = pressure - self.physics.reference_pressure * vector_area
        friction = None if shear is None else self.physics.shear_sign * self.matrix @ shear
        return Forces(-self.matrix @ gauge, friction, self.reference_area, self.dynamic_pressure)
