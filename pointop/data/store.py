"""Reading each case once: oriented, summarised and kept in the cache."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from pointop.data.cache import Built, Entry, cache_root, cached, digest, in_parallel, remembered_digest
from pointop.data.case import VOLUME_PREFIX, Case, CaseSource, Field, Problem, field_key, series_of
from pointop.data.sheet import bare_name
from pointop.data.summary import Summary, summarise
from pointop.errors import PointopError
from pointop.forces import ForceFrame, Forces
from pointop.geometry.orientation import orient
from pointop.geometry.surface import Surface
from pointop.geometry.symmetry import wetted
from pointop.physics import Physics


@dataclass(frozen=True)
class StoredCase:
    source: CaseSource
    summary: Summary
    entry: Entry | None
    """None where only the summary was asked for."""

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def where(self) -> str:
        return self.source.origin or self.name

    @cached_property
    def columns(self) -> dict[str, float | str]:
        return {**self.summary.conditions, **self.source.columns}

    def header(self, name: str) -> str | None:
        """The column that `name` means: itself, or the only one that differs just in letter case or by a unit."""
        alike = [header for header in self.columns if bare_name(header) == bare_name(name)]
        return name if name in self.columns else alike[0] if len(alike) == 1 else None

    def number(self, name: str) -> float | None:
        value = self.columns.get(self.header(name) or name)
        return None if isinstance(value, str) else value

    @property
    def content(self) -> str:
        """A digest of what was read."""
        assert self.entry is not None
        return self.entry.facts["content"]

    def values(self, names: Sequence[str]) -> dict[str, float]:
        return {name: float(self.columns[self.header(name) or name]) for name in names}

    def identity(self, conditions: Sequence[str]) -> str:
        """The same for one shape under the same conditions, whatever it is called."""
        subject = self.content if self.source.trajectory else self.summary.shape_id
        return digest(subject, list(self.values(conditions).values()))[:16]

    def renamed(self, keys: Mapping[str, str]) -> "StoredCase":
        """With only those fields, each under the key that is mapped to its own."""
        assert self.entry is not None
        fields = {new: self.summary.fields[old] for new, old in keys.items() if old in self.summary.fields}
        kept = {new: self.entry.facts["kept"][old] for new, old in keys.items() if new in fields}
        entry = replace(self.entry, facts=self.entry.facts | {"kept": kept})
        return replace(self, summary=self.summary.model_copy(update={"fields": fields}), entry=entry)

    def force_frame(self, physics: Physics) -> ForceFrame:
        summary, half = self.summary, self.summary.is_half(physics.symmetry_axis)
        # The solver's figure for the projected area is that of the CAD body, which its mesh only approaches.
        area, stated = summary.frontal_area, self.number(physics.area_column or "") or 0.0
        area = stated / (1 + half) if abs(stated - area * (1 + half)) < 0.03 * stated else area
        return ForceFrame.of(physics, self.values(physics.conditions), summary.dim, area, half)

    def forces(self, physics: Physics) -> Forces:
        """Of the solver's own fields."""
        fields = self.summary.fields
        pressure = np.array(fields[str(physics.pressure)].integral)
        shear = np.array(fields[physics.shear].integral) if physics.shear else None
        return self.force_frame(physics).forces(pressure, shear, np.array(self.summary.vector_area))

    def open(self) -> Case:
        """The case on memory maps, with its surface oriented."""
        entry = self.entry
        assert entry is not None
        case = Case(volume=entry.array("volume") if self.summary.volume_points else None)
        if self.summary.faces:
            points, simplices, faces = map(entry.array, ("points", "simplices", "faces"))
            lines = [entry.array("lines")] if "lines" in entry.layouts else []
            case.surface = Surface(points, simplices, faces, self.summary.bare_points, *lines)
        for name, array in entry.facts["kept"].items():
            case.fields[name] = Field(entry.array(array), self.summary.fields[name].location)
        return case


def oriented(surface: Surface, physics: Physics) -> tuple[Surface, bool]:
    """The wetted surface with its normals into the fluid, and whether it is closed: for training and prediction."""
    surface, closed = orient(surface if physics.lines else surface.without_lines())
    axis = physics.symmetry_axis
    surface = wetted(surface, axis if axis is not None and axis < surface.dim else None)
    return (surface.flipped() if physics.fluid == "inside" else surface), closed


def read_cases(
    sources: Sequence[CaseSource], physics: Physics, targets: Sequence[str] | None, keep: bool = True
) -> tuple[list[StoredCase], list[tuple[Problem, PointopError]]]:
    """Reads in parallel. `targets` are the fields to cache, None for all; without `keep` nothing is cached."""
    read = partial(_read, root=cache_root() if keep else None, physics=physics, targets=targets)
    cases: list[StoredCase] = []
    failures = []
    for source, result in zip(sources, in_parallel(read, sources, "Reading cases")):
        if isinstance(result, PointopError):
            where, message = source.origin or source.name, str(result)
            failures.append((Problem("", message) if message.startswith(where) else Problem(where, message), result))
        else:
            cases.append(StoredCase(source, *result))
    return cases, failures


def _read(
    source: CaseSource, root: Path | None, physics: Physics, targets: Sequence[str] | None
) -> tuple[Summary, Entry | None] | PointopError:
    try:
        if root is None:
            return Summary(**_build(source.load, "", physics, targets)[1]["summary"]), None
        if source.files or source.settings:
            load, content = source.load, digest([_content(root, path) for path in source.files], source.settings)
        else:  # nothing names the content but the content itself
            load = cache(source.load)
            content = _case_digest(load())
        conventions = physics.symmetry, physics.flow, physics.fluid, physics.lines
        key = digest("case", content, *conventions, targets and sorted(targets))
        entry = cached(root, key, partial(_build, load, content, physics, targets))
        return Summary(**entry.facts["summary"]), entry
    except PointopError as error:
        return error


def _content(root: Path, path: Path) -> str:
    try:
        return remembered_digest(root, path)
    except OSError as error:
        raise PointopError(f"{path}: {error.strerror}") from None


def _case_digest(case: Case) -> str:
    surface = case.surface
    geometry = (surface.points, surface.simplices, surface.faces, surface.lines) if surface else ()
    fields = [digest(name, field.location, field.values) for name, field in case.fields.items()]
    return digest(*geometry, case.volume, fields, case.conditions)


def _build(load: Callable[[], Case], content: str, physics: Physics, targets: Sequence[str] | None) -> Built:
    case, closed = _checked(load()), True
    arrays = {} if case.volume is None else {"volume": np.asarray(case.volume, np.float64)}
    if case.surface:
        surface, closed = oriented(case.surface, physics)
        dropped = len(case.surface.lines) - len(surface.lines)
        notes = [f"its {dropped:,} lines are not part of its surface, unless physics.lines is set"] * bool(dropped)
        case = replace(case, surface=surface, notes=[*case.notes, *notes])
        arrays |= {"points": surface.points, "simplices": surface.simplices, "faces": surface.faces}
        arrays |= {"lines": surface.lines} if len(surface.lines) else {}
    summary = summarise(case, closed, physics.flow_axis, physics.symmetry_axis)
    wanted = (name for name in case.fields if targets is None or {name, series_of(name)} & _keys(targets))
    kept = {name: f"field{index}" for index, name in enumerate(wanted)}
    arrays |= {array: case.fields[name].values for name, array in kept.items()}
    return arrays, {"summary": summary.model_dump(), "kept": kept, "content": content}


def _keys(targets: Sequence[str]) -> set[str]:
    """Every field that the targets could mean."""
    return {key for target in targets for key in (field_key(target, ()), VOLUME_PREFIX + target)}


def _checked(case: Case) -> Case:
    """Holds a plugin's case to the contract."""
    surface = case.surface
    if surface is None and case.volume is None:
        raise PointopError("it has neither a surface nor volume points")
    counts = {"cell": surface.face_count, "point": len(surface.points)} if surface else {}
    counts["volume"] = 0 if case.volume is None else len(case.volume)
    fields = {}
    for name, field in case.fields.items():
        if len(field.values) != (count := counts.get(field.location, 0)):
            raise PointopError(f"'{name}' has {len(field.values)} values for {count} places ({field.location})")
        name = VOLUME_PREFIX + name.removeprefix(VOLUME_PREFIX) if field.location == "volume" else name
        fields[name] = Field(np.asarray(field.values, np.float32).reshape(count, -1), field.location)
    return replace(case, fields=fields)
