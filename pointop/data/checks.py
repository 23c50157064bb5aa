"""What can be wrong with a data set. `inspect` lists it, and `train` stops for it."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pointop.data.assumptions import DRAG_COLUMNS, SHEARS, column, named, speed_unit_of, stagnation_ratio
from pointop.data.case import Problem, field_key
from pointop.data.sheet import bare_name, unit_of
from pointop.data.split import SAME_MESH, shape_groups
from pointop.data.store import StoredCase
from pointop.data.trajectory import same_periods
from pointop.errors import listing, suggest
from pointop.forces import gives_forces
from pointop.geometry.symmetry import LOPSIDED_ABOVE
from pointop.physics import Physics
from pointop.recipe import Recipe

SIZE_OUTLIER_RATIO = 20
DRAG_TOLERANCE = 0.05
RESULT_COLUMNS = (*DRAG_COLUMNS, "cl", "cs", "cm", "cdstd", "cells", "drag", "lift")


def check_cases(cases: Sequence[StoredCase], recipe: Recipe) -> Iterator[Problem]:
    """Faults of single cases, and targets or conditions that no case has."""
    fields = Counter(name for case in cases for name in case.summary.fields)
    keys = [field_key(target, fields) for target in recipe.targets]
    for key in keys:
        if key not in fields:
            yield Problem("", f"No case has the field '{key}'. {suggest(key, fields)}")
        elif keys.count(key) > 1:
            yield Problem("", f"The field '{key}' is a target twice.")
    headers = {header for case in cases for header in case.columns}
    conditions = [name for name in recipe.conditions if any(case.header(name) for case in cases)]
    for name in recipe.conditions:
        if name not in conditions:
            yield Problem("", f"The condition '{name}' is in neither cases.csv nor the files. {suggest(name, headers)}")
    size = float(np.median([case.summary.size for case in cases]))
    has_surface = 2 * sum(case.summary.faces > 0 for case in cases) > len(cases)
    widths = {key: Counter(f.components for c in cases if (f := c.summary.fields.get(key))) for key in keys}
    for case in cases:
        summary = case.summary
        yield from (Problem(case.where, note, fatal=False) for note in summary.notes)
        if has_surface != (summary.faces > 0):
            yield Problem(case.where, f"it has {'no' if has_surface else 'a'} surface, unlike most cases")
        if not size / SIZE_OUTLIER_RATIO <= summary.size <= size * SIZE_OUTLIER_RATIO:
            yield Problem(case.where, f"it is {summary.size:.4g} long and a typical case {size:.4g}: other units?")
        for key in filter(fields.__contains__, keys):
            if key not in summary.fields:
                yield Problem(case.where, f"the field '{key}' is missing; it has {listing(summary.fields)}")
            elif (own := summary.fields[key].components) != (usual := widths[key].most_common(1)[0][0]):
                yield Problem(case.where, f"'{key}' has {own} components, and {usual} in most cases")
        for key, field in summary.fields.items():
            if field.non_finite:
                yield Problem(case.where, f"'{key}' has {field.non_finite} NaN or infinite values", fatal=key in keys)
            if field.spikes and key in keys:
                message = f"'{key}' has a spike of {field.worst_spike:.4g} ({field.spikes} such values)"
                yield Problem(case.where, message, fatal=False)
        yield from _conditions(case, conditions, recipe.physics)


def _conditions(case: StoredCase, names: Sequence[str], physics: Physics) -> Iterator[Problem]:
    positive = {physics.speed, *physics.scaling_conditions}
    for name in names:
        header = case.header(name)
        value = case.columns[header] if header else "it has none"
        if isinstance(value, str):
            yield Problem(case.where, f"the condition '{name}': {value}")
        elif name in positive and value <= 0:
            yield Problem(case.where, f"the condition '{name}' is {value:g}, but a speed or scale must be positive")


def check_speed_unit(cases: Sequence[StoredCase], physics: Physics) -> Iterator[Problem]:
    """For data that a trained model reads."""
    header = cases[0].header(physics.speed) if isinstance(physics.speed, str) else None
    if header and header != physics.speed and unit_of(header) and speed_unit_of(header) != physics.speed_unit:
        yield Problem("", f"The column '{header}' is not in {physics.speed_unit}, which the model takes.")


def check_recipe(cases: Sequence[StoredCase], recipe: Recipe) -> Iterator[Problem]:
    """Where the recipe's physics does not fit its own targets or the data's dimension."""
    physics, summary = recipe.physics, cases[0].summary
    for target in physics.scaling.keys() - recipe.targets:
        yield Problem("", f"physics.scaling names '{target}', which is no target. {suggest(target, recipe.targets)}")
    for condition in {*physics.scale_only} - physics.scaling_conditions:
        yield Problem("", f"physics.scale_only names '{condition}', but no target scales with it.")
    for role, name, widths in (("pressure", physics.pressure, (1,)), ("shear", physics.shear, (summary.dim, 3))):
        field = summary.fields.get(name) if name in recipe.targets else None
        if name and not (field and field.integral and field.components in widths):
            kind = "scalar" if role == "pressure" else "vector"
            yield Problem("", f"physics.{role} names '{name}', which is no {kind} target on the surface.")
    if recipe.sampling.surface_points == 0:
        fields = summary.fields
        if names := [target for target in recipe.targets if fields[field_key(target, fields)].location != "volume"]:
            yield Problem("", f"sampling.surface_points is 0, but these targets lie on the surface: {listing(names)}.")
    if recipe.sampling.bare_share and (not summary.faces or physics.lines):
        yield Problem("", "sampling.bare_share needs cases with a surface, and without lines.")
    if physics.lines and recipe.targets:
        on_cells = any(summary.fields[field_key(each, summary.fields)].location == "cell" for each in recipe.targets)
        if on_cells or recipe.sampling.mode != "mesh":
            yield Problem("", "physics.lines needs sampling.mode=mesh, and targets on the mesh's points.")
    if summary.dim == 2 and "z" in (physics.flow[1], physics.up[1], physics.symmetry, *physics.periods):
        yield Problem("", "The data is 2D, so physics.flow, physics.up, the symmetry and the periods cannot use z.")
        return
    if physics.symmetry:
        yield from check_symmetry(cases, recipe)
    for axis, period in physics.periods.items():
        if (extent := max(np.ptp(c.summary.bounds, axis=0)["xyz".index(axis)] for c in cases)) > 1.001 * period:
            yield Problem("", f"physics.periods has {period:g} for {axis}, and the data spans {extent:g} along it.")
    if recipe.frames or (recipe.targets and any(case.source.trajectory for case in cases)):
        yield from check_frames(cases, recipe)


def check_frames(cases: Sequence[StoredCase], recipe: Recipe) -> Iterator[Problem]:
    if not recipe.frames or not all(case.source.trajectory for case in cases):
        yield Problem("", "A model with `frames` needs trajectories, and trajectories need such a model.")
        return
    if recipe.physics.symmetry or cases[0].summary.faces:
        yield Problem("", "Trajectories have volume points only, and no symmetry.")
    first, past = cases[0], recipe.frames.past
    for case in cases:
        own, usual = case.source.trajectory, first.source.trajectory
        assert own and usual
        if len(own.times) <= past:
            yield Problem(case.where, f"it has {len(own.times)} frames, and frames.past={past} needs {past + 1}")
        elif abs(own.time_step - usual.time_step) > 0.01 * usual.time_step:
            message = f"its time step is {own.time_step:g} and that of {first.name} {usual.time_step:g}"
            yield Problem(case.where, f"{message}; a model steps from frame to frame, whatever their times", False)
        if not same_periods(own.periods, usual.periods):
            yield Problem(case.where, f"its periods are {dict(own.periods)}, unlike those of {first.name}")


def check_symmetry(cases: Sequence[StoredCase], recipe: Recipe) -> Iterator[Problem]:
    physics, axis = recipe.physics, "xyz".index(str(recipe.physics.symmetry))
    option = f"--symmetry {physics.symmetry}"
    for target in recipe.targets:
        fields = cases[0].summary.fields
        if fields[field_key(target, fields)].components not in (1, cases[0].summary.dim, 3) or "vort" in target.lower():
            yield Problem("", f"{option} can mirror scalars and plain vectors, which '{target}' is not.")
    for case in cases:
        across = physics.wind_axes(case.values(physics.conditions))[0, axis]
        if abs(across) > 1e-6:
            angle = np.degrees(np.arcsin(min(1, abs(across))))
            yield Problem(case.where, f"its flow is yawed by {angle:.3g} degrees across the plane of {option}")
        if case.summary.unmatched_share > LOPSIDED_ABOVE:
            share = f"{case.summary.unmatched_share:.0%} of its area has no mirror image"
            yield Problem(case.where, f"it is lopsided, which {option} cannot model: {share}")
        elif physics.pressure and not case.summary.is_half(axis) and not case.summary.bare_points:
            field = case.summary.fields[physics.pressure]
            force = np.array(field.integral) - physics.reference_pressure * np.array(case.summary.vector_area)
            if abs(force[axis]) > max(
                0.2 * np.linalg.norm(force), 0.005 * (field.high - field.low) * case.summary.area
            ):
                yield Problem(case.where, f"its pressure pushes it sideways, as in a yawed flow, against {option}")


def check_repeats(cases: Sequence[StoredCase], recipe: Recipe) -> Iterator[Problem]:
    """One shape with different fields needs a condition that tells its runs apart."""
    keys = [field_key(target, cases[0].summary.fields) for target in recipe.targets]
    for group in shape_groups(cases, SAME_MESH):
        runs: dict[tuple[float, ...], list[StoredCase]] = {}
        for case in group:
            runs.setdefault(tuple(case.values(recipe.conditions).values()), []).append(case)
        for twins in runs.values():
            if key := next((key for key in keys if _differ(twins, key)), None):
                results = (name for name in twins[0].columns if bare_name(name) not in RESULT_COLUMNS)
                unused = [name for name in results if np.ptp(column(twins, name)) > 0]
                advice = f"add --condition for {listing(unused)}" if unused else "give it a column in cases.csv"
                message = f"{listing(case.name for case in twins)} have one shape but different '{key}'"
                yield Problem(twins[0].where, f"{message}, and no condition explains it; {advice}", fatal=bool(unused))


def _differ(cases: Sequence[StoredCase], key: str) -> bool:
    fields = [case.summary.fields[key] for case in cases]
    rms, scale = [field.rms for field in fields], max(field.high - field.low for field in fields)
    means = [np.array(field.integral or [0]) / (case.summary.area or 1) for case, field in zip(cases, fields)]
    return bool(np.ptp(rms) > 0.05 * min(max(rms), scale or np.inf) or np.ptp(means, axis=0).max() > 0.01 * scale > 0)


def check_forces(cases: Sequence[StoredCase], physics: Physics) -> tuple[list[Problem], list[str]]:
    """Whether the conventions give believable forces, and a line on how they compare with the solver's Cd."""
    if not gives_forces(physics):
        return [], []
    way_out = "To train without forces, set physics.pressure=null."
    if (peak := stagnation_ratio(cases, physics)) > 3:
        message = (
            f"'{physics.pressure}' peaks at {peak:.4g} times the dynamic pressure, where 1 is expected. Check "
            f"physics.reference_pressure (101325 for absolute values), pressure_kind, density and speed. {way_out}"
        )
        return [Problem("", message)], []
    if any(not case.force_frame(physics).reference_area > 0 for case in cases):
        return [Problem("", f"Some bodies have no area across the flow: set physics.reference_area. {way_out}")], []
    solver = column(cases, physics.drag_column)
    known = [case for case, cd in zip(cases, solver) if np.isfinite(cd) and cd and not case.summary.bare_points]
    if known:
        return _against_solver(known, physics)
    meshed = [case.forces(physics).pressure for case in cases if case.summary.dim == 3 and not case.summary.bare_points]
    drag, lift, side = np.median(meshed, axis=0) if meshed else (0, 0, 0)
    if drag < -0.1 * abs(lift) - 0.02 or abs(side) > 2 * abs(drag) + 0.05:
        message = (
            f"With the flow along {physics.flow} and {physics.up} up, pressure gives Cd {drag:.3f} and a side force "
            f"of {side:.3f}. Set physics.flow and physics.up, or --symmetry for half bodies. {way_out}"
        )
        return [Problem("", message, fatal=not (physics.yaw or physics.fluid == "inside"))], []
    return [], []


def _against_solver(cases: Sequence[StoredCase], physics: Physics) -> tuple[list[Problem], list[str]]:
    # The check may use shear that the files hold even where it is no target.
    held = set.intersection(
        *({n for n, f in c.summary.fields.items() if f.components > 1 and f.integral} for c in cases)
    )
    options = [physics]
    if not physics.shear and physics.pressure_kind != "coefficient" and (shear := named(sorted(held), SHEARS)):
        options = [physics.model_copy(update={"shear": shear, "shear_sign": sign}) for sign in (1, -1)]
    solver = column(cases, physics.drag_column)
    candidates = [np.array([case.forces(each).coefficients[0] for case in cases]) / solver for each in options]
    ratios = min(candidates, key=lambda each: float(np.median(np.abs(each - 1))))
    ratio, name = float(np.median(ratios)), f"the column '{physics.drag_column}'"
    if not options[0].shear and 0 < ratio < 1 + DRAG_TOLERANCE:
        return [], [f"pressure drag is {ratio:.0%} of {name}; with no shear in the files, the rest is not checked"]
    if np.median(np.abs(ratios - 1)) > DRAG_TOLERANCE:
        message = (
            f"The true fields give {ratio:.3g} times the Cd in {name}. {_likely_cause(cases, physics, ratios)} "
            "To skip this check, set physics.drag_column=null."
        )
        return [Problem("", message)], []
    problems = [
        Problem(case.where, f"its fields give Cd {own * cd:.4g}, but {name} has {cd:.4g}", fatal=False)
        for case, own, cd in zip(cases, ratios, solver)
        if abs(own - 1) > DRAG_TOLERANCE
    ]
    return problems, [f"checked: the true fields give {name} to within {np.abs(ratios - 1).max():.2%}"]


def _likely_cause(cases: Sequence[StoredCase], physics: Physics, ratios: np.ndarray) -> str:
    ratio = float(np.median(ratios))
    implied = ratios * [case.force_frame(physics).reference_area for case in cases]
    if abs(ratio / physics.density - 1) < 0.03 and physics.pressure_kind == "kinematic":
        return "The pressure seems to be in Pa: set physics.pressure_kind=absolute."
    if abs(ratio * physics.density - 1) < 0.03 and physics.pressure_kind == "absolute":
        return "The pressure seems to be divided by the density: set physics.pressure_kind=kinematic."
    if abs(2 * ratio - 1) < 0.03 and not physics.symmetry:
        return "These seem to be half bodies: give --symmetry."
    if ratio < 0.1:
        return "Check physics.flow."
    if np.ptp(implied) < 0.02 * abs(implied[0]):
        return f"They agree with physics.reference_area={np.median(implied):.4g}."
    return "Check physics.reference_area, shear_sign, speed and density."
