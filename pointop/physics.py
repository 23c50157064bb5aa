"""What a recipe states about the flow: symmetry, scaling, and the conventions behind forces."""

from collections.abc import Mapping
from math import prod
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, PositiveFloat, model_validator

from pointop.errors import PointopError
from pointop.settings import Settings


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _signed(value: Any) -> Any:
    value = _lower(value)
    return f"+{value}" if value in ("x", "y", "z") else value


Axis = Annotated[Literal["x", "y", "z"], BeforeValidator(_lower)]
Direction = Annotated[Literal["+x", "-x", "+y", "-y", "+z", "-z"], BeforeValidator(_signed)]
SPEED_UNITS = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704, "kn": 1852 / 3600, "ft/s": 0.3048}


def direction_vector(direction: str) -> np.ndarray:
    """ "+x" -> [1, 0, 0]"""
    return np.eye(3)["xyz".index(direction[1])] * (1 if direction[0] == "+" else -1) + 0.0


class Physics(Settings):
    symmetry: Axis | None = None
    scaling: dict[str, dict[str, float]] = {}
    """For a target, the power of each condition that it grows with: {pMean: {velocity: 2}}."""
    scale_only: list[str] = []
    """Conditions that act through `scaling` alone, and that the network does not see."""
    fluid: Literal["outside", "inside"] = "outside"
    periods: dict[Axis, PositiveFloat] = {}
    """The domain's length along each axis on which it repeats."""
    lines: bool = False
    """Whether the lines in a 3D mesh are part of the body, as ropes are."""

    pressure: str | None = None
    shear: str | None = None
    pressure_kind: Literal["kinematic", "absolute", "coefficient"] = "kinematic"
    """Whether pressure and shear are divided by the density (m²/s²), by nothing (Pa), or by the dynamic pressure."""
    reference_pressure: float = 0.0
    density: PositiveFloat = 1.225
    shear_sign: Literal[1, -1] = -1
    """1 if the field is the stress on the body; -1, as in OpenFOAM, if it is the stress on the fluid."""
    speed: PositiveFloat | str | None = None
    """A number, or the condition that holds it."""
    speed_unit: Literal["m/s", "km/h", "mph", "kn", "ft/s"] = "m/s"
    flow: Direction = "+x"
    up: Direction = "+z"
    yaw: float | str = 0.0
    """Degrees, or the condition that holds them. It turns the flow about the up axis, right-handed."""
    angle_of_attack: float | str = 0.0
    """Likewise. It turns the flow upward."""
    reference_area: PositiveFloat | Literal["projected"] = "projected"
    area_column: str | None = None
    """The column with the solver's reference area."""
    drag_column: str | None = None
    """The column with the solver's Cd, to check all of the above against."""

    @model_validator(mode="after")
    def _axes_differ(self) -> Self:
        if self.flow[1] == self.up[1]:
            raise ValueError(f"flow and up both lie along {self.up[1]}; set physics.up to another axis")
        return self

    def of_shapes(self) -> dict[str, Any]:
        """The settings that bear on a shape without a solution."""
        return self.model_dump(include={"symmetry", "fluid", "lines", "flow", "up"})

    @property
    def symmetry_axis(self) -> int | None:
        return None if self.symmetry is None else "xyz".index(self.symmetry)

    @property
    def flow_axis(self) -> np.ndarray:
        """[3]: the flow's direction without yaw or angle of attack."""
        return direction_vector(self.flow)

    @property
    def scaling_conditions(self) -> set[str]:
        return {name for powers in self.scaling.values() for name in powers}

    @property
    def conditions(self) -> list[str]:
        """The conditions that any of the above names."""
        named = [value for value in (self.speed, self.yaw, self.angle_of_attack) if isinstance(value, str)]
        return list(dict.fromkeys([*named, *sorted(self.scaling_conditions)]))

    def speed_in(self, conditions: Mapping[str, float]) -> float | None:
        """In m/s."""
        return None if self.speed is None else _value(self.speed, conditions) * SPEED_UNITS[self.speed_unit]

    def wind_axes(self, conditions: Mapping[str, float]) -> np.ndarray:
        """[3, 3]: the directions of drag, lift and side force."""
        flow, up = self.flow_axis, direction_vector(self.up)
        yaw, attack = (np.radians(_value(angle, conditions)) for angle in (self.yaw, self.angle_of_attack))
        heading = np.cos(yaw) * flow + np.sin(yaw) * np.cross(up, flow)
        drag, lift = np.cos(attack) * heading + np.sin(attack) * up, np.cos(attack) * up - np.sin(attack) * heading
        return np.stack([drag, lift, np.cross(lift, drag)])

    def offset(self, target: str) -> float:
        """What a target reads where nothing happens."""
        return self.reference_pressure if self.pressure in (target, target.removeprefix("volume:")) else 0.0

    def factor(self, target: str, conditions: Mapping[str, float]) -> float:
        """What a target, less its offset, is divided by before the network sees it."""
        powers = self.scaling.get(target, {})
        for name in powers:
            if not conditions[name] > 0:
                raise PointopError(
                    f"'{name}' must be positive, since {target} scales with it, not {conditions[name]:g}."
                )
        return prod(conditions[name] ** power for name, power in powers.items())


def _value(number_or_name: float | str, conditions: Mapping[str, float]) -> float:
    return conditions[number_or_name] if isinstance(number_or_name, str) else number_or_name
