"""One solver run, in NumPy and physical units."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from pointop.data.sheet import bare_name
from pointop.data.trajectory import Trajectory
from pointop.geometry.surface import Surface

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
Location = Literal["cell", "point", "volume"]
VOLUME_PREFIX = "volume:"
STEP_MARK = "@"
"""`displacement@0.04` is one time step of the series `displacement`."""
VELOCITIES = ("umean", "umeantrim", "u", "velocity")


@dataclass(frozen=True)
class Field:
    values: np.ndarray
    """[n, C]"""
    location: Location
    """On the surface's faces, on its points, or on the volume points."""


@dataclass
class Case:
    surface: Surface | None = None
    """With any winding: the core orients it."""
    volume: np.ndarray | None = None
    """[V, dim]: points in the flow."""
    fields: dict[str, Field] = field(default_factory=dict)
    """A volume field's name starts with "volume:", so that it can share the rest with a surface field."""
    conditions: dict[str, float] = field(default_factory=dict)
    """Single numbers that the files hold."""
    notes: list[str] = field(default_factory=list)
    """What reading left out or had to decide."""


@dataclass(frozen=True)
class CaseSource:
    """A case that has not been read yet."""

    name: str
    load: Callable[[], Case]
    """May run in another process."""
    files: tuple[Path, ...] = ()
    """Their content and `settings` are the key of the cached case."""
    settings: str = ""
    """Whatever else decides what `load` gives."""
    split: Split | None = None
    columns: dict[str, float | str] = field(default_factory=dict)
    """The case's row of a table: conditions and anything else. A cell that is no number holds the reason."""
    origin: str = ""
    """The file or folder to name in messages."""
    family: str = ""
    """The kind of shape, where the data has several."""
    trajectory: Trajectory | None = None
    """The case's frames in time. `load` then gives the volume points, and any one frame as the fields."""


@dataclass(frozen=True)
class Problem:
    where: str
    message: str
    fatal: bool = True
    """Whether it stops training."""

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message


def field_key(target: str, available: Collection[str]) -> str:
    """The key in `Case.fields` that a target means. "surface:" or "volume:" before its name settles that.

    Otherwise the surface's field comes first, except for velocity, which solvers also write on walls, as zero.
    """
    in_volume = VOLUME_PREFIX + target in available and (target not in available or bare_name(target) in VELOCITIES)
    return VOLUME_PREFIX + target if in_volume else target.removeprefix("surface:")


def series_of(name: str) -> str:
    """The field's name without its time step, if it has one."""
    return name.rpartition(STEP_MARK)[0] or name


def with_steps(targets: Sequence[str], available: Collection[str]) -> list[str]:
    """The targets, with each series spelled out as its steps."""
    spelled = []
    for target in targets:
        key = field_key(target, {*available, *map(series_of, available)})
        steps = [target + name.removeprefix(key) for name in available if series_of(name) == key]
        spelled += steps if steps and key not in available else [target]
    return spelled
