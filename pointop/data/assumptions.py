"""What a recipe leaves unsaid about the data, filled in from names and from the training cases."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pointop.data.case import VELOCITIES, VOLUME_PREFIX, field_key, series_of, with_steps
from pointop.data.sheet import bare_name, unit_of
from pointop.data.store import StoredCase
from pointop.errors import PointopError
from pointop.forces import gives_forces
from pointop.geometry.symmetry import ON_PLANE
from pointop.layering import Layer
from pointop.physics import SPEED_UNITS, Physics
from pointop.recipe import Frames, Recipe
from pointop.settings import validate

PRESSURES = ("pmean", "pmeantrim", "p", "pressure", "staticpressure", "meanpressure", "meanofpressure")
PRESSURE_COEFFICIENTS = ("cp", "cpmean", "cpmeantrim", "cpavg", "pressurecoefficient")
SHEARS = ("wallshearstressmean", "wallshearstressmeantrim", "wallshearstress", "wallshear", "wss")
SHEAR_COEFFICIENTS = ("cf", "cfmean", "skinfrictioncoefficient")
SPEEDS = ("velocity", "speed", "uinf", "maguinf", "inletvelocity", "freestreamvelocity", "windspeed")
ANGLES = {"yaw": ("yaw", "yawangle", "yawdeg", "sideslip"), "angle_of_attack": ("aoa", "angleofattack", "aoadeg")}
AREAS = ("referencearea", "aref", "frontalarea")
DRAG_COLUMNS = ("cd", "averagecd", "dragcoefficient")
_UNIT_SPELLINGS = {"": "m/s", "ms-1": "m/s", "ms^-1": "m/s", "mps": "m/s", "kph": "km/h", "kmh": "km/h", "knots": "kn"}


def named(names: Iterable[str], meanings: Sequence[str]) -> str | None:
    """The name that spells the earliest of `meanings`."""
    matches = [name for name in names if bare_name(name) in meanings]
    return min(matches, key=lambda name: meanings.index(bare_name(name)), default=None)


def speed_unit_of(header: str) -> str:
    unit = _UNIT_SPELLINGS.get(unit_of(header), unit_of(header))
    if unit not in SPEED_UNITS:
        raise PointopError(f"The unit of '{header}' is not one of {', '.join(SPEED_UNITS)}; set physics.speed_unit.")
    return unit


def column(cases: Sequence[StoredCase], name: str | None) -> np.ndarray:
    """A column's values [n], NaN where a case has none."""
    return np.array([case.number(name) if name else None for case in cases], float)


def default_targets(cases: Sequence[StoredCase]) -> list[str]:
    """The surface's pressure and shear, the only field or series there is, or all fields of a trajectory."""
    fields = list(dict.fromkeys(series_of(name) for case in cases for name in case.summary.fields))
    if cases[0].source.trajectory:
        return [name.removeprefix(VOLUME_PREFIX) for name in fields]
    shears = SHEARS if named(fields, PRESSURES) else SHEAR_COEFFICIENTS
    known = [name for name in (named(fields, PRESSURES + PRESSURE_COEFFICIENTS), named(fields, shears)) if name]
    return known or ([fields[0].removeprefix(VOLUME_PREFIX)] if len(fields) == 1 else [])


def assume_names(recipe: Recipe, stated: Layer, cases: Sequence[StoredCase]) -> Recipe:
    """Fills in what names and geometry tell. `stated` is the layer behind `recipe`: what it says, stays."""
    fields = {name: summary for case in cases for name, summary in case.summary.fields.items()}
    targets = with_steps(recipe.targets or default_targets(cases), fields)
    plain = [field_key(target, ()) for target in targets]  # "surface:" stays only where the name alone would mislead
    targets = [name if field_key(name, fields) == name else target for name, target in zip(plain, targets)]
    on_surface = {name: fields[name] for name in targets if name in fields and fields[name].integral}
    columns = list(dict.fromkeys([*recipe.conditions, *(name for case in cases for name in case.columns)]))
    physics: dict[str, Any] = dict(stated.get("physics") or {})
    if trajectory := cases[0].source.trajectory:
        recipe = recipe.model_copy(update={"frames": recipe.frames or Frames()})
        physics = {"periods": dict(trajectory.periods), "speed": None} | physics
    scalars = [name for name, field in on_surface.items() if field.components == 1]
    physics.setdefault("pressure", named(scalars, PRESSURES + PRESSURE_COEFFICIENTS))
    is_coefficient = bare_name(physics["pressure"] or "") in PRESSURE_COEFFICIENTS
    vectors = on_surface.keys() - scalars
    physics.setdefault("shear", named(sorted(vectors), SHEAR_COEFFICIENTS if is_coefficient else SHEARS))
    if is_coefficient or unit_of(physics["pressure"] or "") == "pa":
        physics.setdefault("pressure_kind", "coefficient" if is_coefficient else "absolute")
    physics.setdefault("speed", named(columns, SPEEDS))
    if isinstance(physics["speed"], str) and "speed_unit" not in physics:
        physics["speed_unit"] = speed_unit_of(cases[0].header(physics["speed"]) or physics["speed"])
    for angle, meanings in ANGLES.items():
        physics.setdefault(angle, named(columns, meanings) or 0.0)
    physics.setdefault("area_column", named(columns, AREAS))
    physics.setdefault("drag_column", named(columns, DRAG_COLUMNS))
    physics.setdefault("symmetry", _open_side(cases, recipe.physics))
    if cases[0].summary.dim == 2:
        physics.setdefault("up", "+x" if recipe.physics.flow[1] == "y" else "+y")
    if isinstance(physics["speed"], str):
        powers = {target: _power(target, physics, field_key(target, fields)) for target in targets}
        physics.setdefault("scaling", {name: {physics["speed"]: power} for name, power in powers.items() if power})
    assumed = validate(Physics, physics, "physics")
    conditions = list(dict.fromkeys([*recipe.conditions, *assumed.conditions]))
    return recipe.model_copy(update={"targets": targets, "conditions": conditions, "physics": assumed})


def _power(target: str, physics: dict[str, Any], key: str) -> int:
    meaning = bare_name(key.removeprefix(VOLUME_PREFIX))
    if target in (physics["pressure"], physics["shear"]):
        return 0 if physics.get("pressure_kind") == "coefficient" else 2
    return 2 if meaning in PRESSURES + SHEARS else 1 if meaning in VELOCITIES else 0


def _open_side(cases: Sequence[StoredCase], physics: Physics) -> str | None:
    """The axis across the flow, if every body is cut open on its zero plane, as a half model is."""
    (axis,) = {0, 1, 2} - {"xyz".index(physics.flow[1]), "xyz".index(physics.up[1])}
    for summary in (case.summary for case in cases):
        if summary.dim == 2 or not summary.faces or summary.closed or summary.bare_points:
            return None
        on_plane = np.abs(summary.bounds)[:, axis].min() <= ON_PLANE * summary.size
        if not (on_plane and summary.is_half(axis) and abs(summary.vector_area[axis]) > 0.05 * summary.area):
            return None
    return "xyz"[axis]


def stagnation_ratio(cases: Sequence[StoredCase], physics: Physics) -> float:
    """The typical peak of the pressure coefficient, which is about 1 when the conventions are right."""
    peaks = []
    for case in cases:
        frame = case.force_frame(physics)
        unit = {"kinematic": physics.density, "absolute": 1.0, "coefficient": None}[physics.pressure_kind]
        peak = case.summary.fields[str(physics.pressure)].high - physics.reference_pressure
        peaks.append(peak * unit / frame.dynamic_pressure if unit and frame.dynamic_pressure else peak)
    return float(np.median(peaks))


def assume_conventions(recipe: Recipe, stated: Layer, cases: Sequence[StoredCase]) -> Recipe:
    """Fills in the conventions that only the values tell. `cases` are sound, and none is a test case."""
    physics, said = recipe.physics.model_copy(deep=True), stated.get("physics") or {}
    if "scaling" not in said:
        # A pressure that rides on the atmosphere's does not grow with speed.
        for target in [name for name in physics.scaling if name != physics.pressure]:
            field = cases[0].summary.fields[field_key(target, cases[0].summary.fields)]
            if field.components == 1 and field.low - physics.offset(target) > 5 * (field.high - field.low):
                del physics.scaling[target]
    if gives_forces(physics):
        if physics.pressure_kind == "kinematic" and "pressure_kind" not in said:
            like_pascals = abs(stagnation_ratio(cases, physics) / physics.density - 1) < 0.08
            physics.pressure_kind = "absolute" if like_pascals and physics.density > 1.15 else "kinematic"
        if physics.shear and "shear_sign" not in said:  # friction drags the body along with the flow
            drags = [friction[0] for case in cases if (friction := case.forces(physics).friction) is not None]
            physics.shear_sign = 1 if physics.shear_sign * np.median(drags) > 0 else -1
        if "reference_area" not in said:
            physics.reference_area = _area_rule(cases, physics)  # type: ignore[assignment]
    return recipe.model_copy(update={"physics": physics})


def _area_rule(cases: Sequence[StoredCase], physics: Physics) -> float | str:
    projected = np.array([case.force_frame(physics).reference_area for case in cases])
    header = physics.area_column
    areas = column(cases, header)
    if not np.isfinite(areas).all():
        return "projected"
    if len(cases) > 1 and np.ptp(areas) <= 1e-9 * areas[0]:
        return float(areas[0])
    if np.median(np.abs(areas / projected - 1)) < 0.03:
        return "projected"
    if len(cases) == 1:
        return float(areas[0])
    raise PointopError(
        f"The column '{header}' is neither constant nor the bodies' projected area ({cases[0].name}: {areas[0]:.4g} "
        f"against {projected[0]:.4g}), so a new body's cannot be known. Set physics.reference_area to a number or to "
        "'projected'."
    )


def describe(recipe: Recipe) -> list[str]:
    """The conventions in force, a line each."""
    physics = recipe.physics
    lines = [f"targets: {', '.join(recipe.targets) or 'none'}; conditions: {', '.join(recipe.conditions) or 'none'}"]
    if physics.symmetry:
        lines.append(f"symmetric about {physics.symmetry} = 0: it trains on half bodies and predicts whole ones")
    if recipe.frames:
        lines.append(f"it predicts the next frame from the last {recipe.frames.past}")
    if physics.periods:
        lines.append(f"periodic: {', '.join(f'{axis} every {length:g}' for axis, length in physics.periods.items())}")
    for target, powers in physics.scaling.items():
        lines.append(f"{target} scales with {' and '.join(f'{name}^{power:g}' for name, power in powers.items())}")
    if recipe.frames:
        return lines
    if not gives_forces(physics):
        return [*lines, "no forces: they need physics.pressure among the targets, and physics.speed"]
    angles = [f", {angle.replace('_', ' ')} {value}" for angle in ANGLES if (value := getattr(physics, angle))]
    area = physics.reference_area
    return [
        *lines,
        f"flow along {physics.flow}{''.join(angles)}, {physics.up} up, "
        f"speed {physics.speed or 'unknown'} ({physics.speed_unit}), density {physics.density:g} kg/m³",
        f"pressure: {physics.pressure}, {physics.pressure_kind}, reference {physics.reference_pressure:g}",
        f"shear: {physics.shear}, as the stress on the {'body' if physics.shear_sign > 0 else 'fluid'}"
        if physics.shear
        else "shear: not a target, so forces leave friction out",
        "reference area: " + ("each body's projected area" if area == "projected" else f"{area:g} for every body"),
    ]
