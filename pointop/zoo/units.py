"""The units of a model's inputs and outputs."""

import re

from pointop.data.assumptions import PRESSURES, SHEARS
from pointop.data.case import VELOCITIES, series_of
from pointop.data.sheet import bare_name
from pointop.forces import gives_forces
from pointop.recipe import Recipe

PRESSURE_UNITS = {"kinematic": "m²/s²", "absolute": "Pa", "coefficient": "1"}


def units_of(recipe: Recipe) -> dict[str, str]:
    """For those of its conditions and targets whose unit the recipe, their name or the physics tells."""
    physics = recipe.physics
    roles = {physics.speed: physics.speed_unit, physics.yaw: "degrees", physics.angle_of_attack: "degrees"}

    def unit(name: str) -> str | None:
        stated, in_name = recipe.units.get(name) or recipe.units.get(series_of(name)), re.search(r"\[(.+)\]\s*$", name)
        meaning = bare_name(name.rpartition(":")[2])
        if stated or in_name:
            return stated or (in_name[1] if in_name else None)
        if name in recipe.conditions:
            return roles.get(name)
        if gives_forces(physics) and (name in (physics.pressure, physics.shear) or meaning in PRESSURES + SHEARS):
            return PRESSURE_UNITS[physics.pressure_kind]
        return "m/s" if physics.speed and meaning in VELOCITIES else None

    return {name: found for name in (*recipe.conditions, *recipe.targets) if (found := unit(name))}
