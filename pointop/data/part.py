"""What one file, or one block of a file, holds."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from pointop.data.case import Field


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
    fields: dict[str, Field] = field(default_factory=dict)
    conditions: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    grid: Any = None
    """A volume's PyVista mesh, to write predictions on."""
    block: bool = False
    """Whether it is one of several blocks in its file."""


def as_field(values: np.ndarray, location: Literal["cell", "point"]) -> Field:
    with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, which the checks report
        return Field(np.asarray(values, np.float32).reshape(len(values), -1), location)
