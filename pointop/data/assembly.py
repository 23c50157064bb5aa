"""From the parts of some files to one case."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from shlex import quote

import numpy as np

from pointop.data.case import VOLUME_PREFIX, Case, Field
from pointop.data.formats import read_parts
from pointop.data.part import Part
from pointop.errors import PointopError, listing, suggest
from pointop.geometry.polygons import triangulate
from pointop.geometry.splats import fills_space, splat_surface
from pointop.geometry.surface import Surface


class PatchChoiceError(PointopError):
    """Several patches could be the body. `likely` names those that do not lie on the domain's outer box."""

    likely: list[str]

    @classmethod
    def among(cls, patches: Sequence[Part]) -> "PatchChoiceError":
        boxes = np.array([[part.points.min(axis=0), part.points.max(axis=0)] for part in patches])
        domain = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
        spans = np.ptp(domain, axis=0) > 0
        # A tunnel's wall reaches two opposite sides of the domain along some axis; a body inside it does not.
        walls = np.isclose(boxes, domain, rtol=0, atol=1e-4 * np.ptp(domain, axis=0).max()).all(axis=1)[:, spans]
        likely = [part.name for part, wall in zip(patches, walls.any(axis=1)) if not wall] or ["*"]
        options = " ".join(f"--patch {quote(name)}" for name in likely)
        error = cls(f"it has the patches {listing(part.name for part in patches)}; choose the body's: {options}")
        error.likely = likely
        return error


@dataclass(frozen=True)
class Selection:
    """Which files and blocks make up a case."""

    files: tuple[Path, ...]
    volume_files: tuple[Path, ...] = ()
    """Files whose bare points lie in the flow, however they look."""
    patches: tuple[str, ...] = ()
    chosen: bool = False
    """Whether the user named the files, so that several surfaces among them are meant as one body."""

    def __call__(self) -> Case:
        parts = [part for path in self.files if path not in self.volume_files for part in read_parts(path)]
        for path in self.volume_files:
            parts += [replace(part, kind="volume") for part in read_parts(path) if part.kind != "surface"]
        return assemble(*choose(parts, self.patches, self.chosen))


def choose(parts: list[Part], patches: Sequence[str], chosen: bool) -> tuple[list[Part], list[Part], list[str]]:
    """The parts that form the surface, those that form the volume, and notes on the rest."""
    for part in parts:
        if not np.isfinite(part.points).all():
            raise PointopError(f"'{part.name}' has coordinates that are NaN or infinite")
    meshed = any(part.kind == "surface" for part in parts)
    surfaces: list[Part] = []
    volumes: list[Part] = []
    for part in parts:
        in_flow = part.kind == "points" and fills_space(_in_plane([part])[0])
        (volumes if part.kind == "volume" or in_flow else surfaces).append(part)
    notes = [note for part in parts for note in part.notes]
    if patches:
        for pattern in patches:
            if not any(_matches(part, pattern) for part in surfaces):
                raise PointopError(f"no patch matches '{pattern}'. {suggest(pattern, (p.name for p in surfaces))}")
        surfaces = [part for part in surfaces if any(_matches(part, pattern) for pattern in patches)]
    if not chosen and any(part.fields for part in surfaces):
        # The STL that went into the solver lies beside its results, and is the same body a second time.
        surfaces = [part for part in surfaces if part.fields or part.block]
    if len(surfaces) > 1 and not patches:
        if any(part.block for part in surfaces) and (volumes or any(part.fields for part in surfaces)):
            raise PatchChoiceError.among(surfaces)
        if not chosen and (meshed or any(part.fields for part in surfaces)):
            names = listing(part.name for part in surfaces)
            raise PointopError(f"it has several surfaces ({names}); name one, or all parts of one body, with --files")
    return surfaces, volumes, notes


def _matches(part: Part, pattern: str) -> bool:
    return part.name == pattern or fnmatchcase(part.name.casefold(), pattern.casefold())


def _in_plane(parts: Sequence[Part]) -> list[np.ndarray]:
    """The parts' points [P, dim]. 2D data stored in 3D, at one value of z, loses that axis."""
    flat = [part.points.shape[1] == 2 or np.ptp(part.points[:, 2]) == 0 for part in parts]
    heights = {float(part.points[0, 2]) for part in parts if part.points.shape[1] == 3}
    if all(flat) and len(heights) <= 1:
        return [part.points[:, :2].astype(np.float64) for part in parts]
    if any(part.points.shape[1] == 2 or part.lines for part in parts):
        raise PointopError("it mixes 2D and 3D geometry; 2D data must lie in one plane of constant z")
    return [part.points.astype(np.float64) for part in parts]


def assemble(surfaces: Sequence[Part], volumes: Sequence[Part], notes: Sequence[str] = ()) -> Case:
    parts = [*surfaces, *volumes]
    points = _in_plane(parts)
    case = Case(conditions={k: v for part in parts for k, v in part.conditions.items()}, notes=list(notes))
    if surfaces:
        _refuse_copies(surfaces)
        if len({part.kind for part in surfaces}) > 1:
            names = listing(part.name for part in surfaces if part.kind == "points")
            raise PointopError(f"{names} has bare points beside a mesh; if they lie in the flow, set data.volume_files")
        case.surface = Surface.join([_surface(part, own) for part, own in zip(surfaces, points)])
        if not case.surface.area > 0:
            raise PointopError("its surface has no area")
        case.fields |= _joined_fields(surfaces, case.notes)
    if volumes:
        _refuse_copies(volumes)
        case.volume = np.concatenate(points[len(surfaces) :])
        for name, field in _joined_fields(volumes, case.notes).items():
            case.fields[VOLUME_PREFIX + name] = Field(field.values, "volume")
    return case


def _refuse_copies(parts: Sequence[Part]) -> None:
    seen: dict[tuple[object, ...], Part] = {}
    for part in parts if len(parts) > 1 else ():
        other = seen.setdefault((len(part.points), *part.points.min(axis=0), *part.points.max(axis=0)), part)
        if other is not part and np.array_equal(other.points, part.points):
            raise PointopError(f"'{other.name}' and '{part.name}' are the same mesh twice; name one with --files")


def _surface(part: Part, points: np.ndarray) -> Surface:
    if part.sizes is None or part.vertices is None:
        return splat_surface(points)
    if not part.lines and points.shape[1] == 2:
        raise PointopError(f"'{part.name}' is a flat sheet; in 2D a surface is made of lines")
    if part.sizes.min() < points.shape[1]:
        raise PointopError(f"cell {part.sizes.argmin()} of '{part.name}' has too few points to be a face")
    for cells in (part.vertices, part.segments):
        if cells is not None and (cells.min(initial=0) < 0 or cells.max(initial=0) >= len(points)):
            raise PointopError(f"'{part.name}' is damaged: its cells refer to points that it does not have")
    surface = triangulate(points, part.sizes, part.vertices)
    return surface if part.segments is None else replace(surface, lines=part.segments)


def _joined_fields(parts: Sequence[Part], notes: list[str]) -> dict[str, Field]:
    """The fields that all parts have alike. A bare cloud's points have become faces."""
    fields = {}
    for name in dict.fromkeys(name for part in parts for name in part.fields):
        own = [part.fields[name] for part in parts if name in part.fields]
        locations = {"cell" if part.sizes is None else field.location for part, field in zip(parts, own)}
        if len(own) == len(parts) and len(locations) == len({field.values.shape[1] for field in own}) == 1:
            values = own[0].values if len(own) == 1 else np.concatenate([field.values for field in own])
            fields[name] = Field(values, locations.pop())
        else:
            notes.append(f"'{name}' is left out, since the parts {listing(p.name for p in parts)} do not all have it")
    return fields
