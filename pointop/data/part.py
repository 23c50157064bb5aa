"""What one file, or one block of a file, holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from pointop.data.case import Field
from pointop.geometry.surface import Surface


@dataclass
class Part:
    name: str
    points: np.ndarray
    """[P, 2 or 3]. For a volume, the places where its fields have their values."""
    kind: Literal["surface", "volume", "points"] = "points"
    sizes: np.ndarray | None = None
    """[F]: how many points each polygon has, or in 2D each polyline."""
    vertices: np.ndarray | None = None
    """The points of each polygon in turn."""
    lines: bool = False
    segments: np.ndarray | None = None
    """[L, 2]: the lines beside a 3D surface's polygons."""
    fields: dict[str, Field] = field(default_factory=dict)
    conditions: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    grid: Any = None
    """A volume's PyVista mesh, to write predictions on."""
    at_cell_centres: bool = False
    """Whether `points` are the centres of that mesh's cells."""
    block: bool = False
    """Whether it is one of several blocks in its file."""

    @classmethod
    def of(cls, surface: Surface) -> "Part":
        sizes = np.full(len(surface.simplices), surface.dim)
        vertices, segments = surface.simplices.ravel(), surface.lines if len(surface.lines) else None
        return cls("surface", surface.points, "surface", sizes, vertices, surface.dim == 2, segments)


def join_parts(parts: Sequence[Part]) -> Part:
    """One part with the geometry of all, in their order. Unless all are meshed surfaces, it has only points."""
    if len(parts) == 1:
        return parts[0]
    joined = Part(parts[0].name, np.concatenate([part.points for part in parts]))
    if all(part.sizes is not None for part in parts):
        firsts = np.cumsum([0, *(len(part.points) for part in parts)])
        joined.kind, joined.lines = "surface", parts[0].lines
        joined.sizes = np.concatenate([part.sizes for part in parts])
        joined.vertices = np.concatenate([part.vertices + first for part, first in zip(parts, firsts)])
        if segments := [part.segments + first for part, first in zip(parts, firsts) if part.segments is not None]:
            joined.segments = np.concatenate(segments)
    return joined


def as_field(values: np.ndarray, location: Literal["cell", "point"]) -> Field:
    with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, which the checks report
        return Field(np.asarray(values, np.float32).reshape(len(values), -1), location)
