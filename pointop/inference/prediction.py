"""What `predict` gives."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pointop.data.part import Part, join_parts
from pointop.errors import UsageError
from pointop.inference.fields import Solution
from pointop.inference.outputs import MESH_SUFFIXES, STAMP, require_replaceable, volume_path
from pointop.physics import Physics


@dataclass(frozen=True)
class Prediction:
    fields: dict[str, np.ndarray]
    """By target: [n] or [n, C], in physical units and the file's own axes."""
    conditions: dict[str, float]
    figures: dict[str, Any]
    """Forces and coefficients. Each is None where the model cannot give it."""
    warnings: list[str]
    solution: Solution = field(repr=False)
    physics: Physics = field(repr=False)
    surfaces: list[Part] = field(repr=False)
    volumes: list[Part] = field(repr=False)
    on_points: bool = field(repr=False)
    """Whether the surface values lie on the points. Otherwise they lie on the faces."""

    def as_dict(self) -> dict[str, Any]:
        """Every figure, as `predict --json` prints it."""
        return {**self.figures, "conditions": self.conditions, "warnings": self.warnings}

    @property
    def cd(self) -> float | None:
        return self.figures["cd"]

    @property
    def cd_band(self) -> float | None:
        """Half the width of a 95% interval around `cd`."""
        return self.figures["cd_band"]

    @property
    def cl(self) -> float | None:
        return self.figures["cl"]

    @property
    def drag(self) -> float | None:
        """In N."""
        return self.figures["drag"]

    @property
    def lift(self) -> float | None:
        return self.figures["lift"]

    def _mesh(self, in_volume: bool) -> Any:
        from pointop.data.meshes import mesh_of

        names = [target.name for target in self.solution.targets if (target.location == "volume") == in_volume]
        if not names:
            return None
        part = join_parts(self.volumes if in_volume else self.surfaces)
        mesh = mesh_of(part)
        on_cells = part.at_cell_centres if in_volume else part.sizes is not None and not self.on_points
        for name in names:
            (mesh.cell_data if on_cells else mesh.point_data)[name] = self.fields[name]
        return mesh

    @property
    def mesh(self) -> Any:
        """The input's surface as a PyVista mesh with the predicted arrays, or None without surface targets."""
        return self._mesh(in_volume=False)

    @property
    def volume_mesh(self) -> Any:
        """Likewise for the volume targets."""
        return self._mesh(in_volume=True)

    @property
    def suffix(self) -> str:
        """The kind of file that suits the main output."""
        only_volume = all(target.location == "volume" for target in self.solution.targets)
        return ".vtu" if only_volume and join_parts(self.volumes).grid is not None else ".vtp"

    def save(self, path: str | PathLike[str], stamp: str = STAMP) -> list[Path]:
        """Writes a .vtp or .vtu, and a second file if there are both surface and volume targets.

        It replaces an earlier prediction and no other file.
        """
        from pointop.data.meshes import write_mesh

        path = Path(path)
        if path.suffix not in MESH_SUFFIXES:
            raise UsageError(f"{path}: a prediction is written as {' or '.join(MESH_SUFFIXES)}.")
        meshes = [mesh for mesh in (self.mesh, self.volume_mesh) if mesh is not None]
        paths = [path, volume_path(path)][: len(meshes)]
        for each in paths:
            require_replaceable(each)
        for mesh, each in zip(meshes, paths):
            write_mesh(mesh, each, {stamp: " ".join(self.warnings) or "no warnings"})
        return paths

    def draw(self, path: str | PathLike[str], title: str = "") -> None:
        """Writes a PNG, under the same rule as `save`."""
        from pointop.inference.pictures import draw_prediction

        require_replaceable(Path(path))
        figures = [f"{name} = {value:g}" for name, value in self.conditions.items()]
        if self.cd is not None:
            band = "" if self.cd_band is None else f" ± {self.cd_band:.3f}"
            figures.append(
                f"{'Cd' if self.figures['cd_friction'] is not None else 'pressure Cd'} = {self.cd:.3f}{band}"
            )
        draw_prediction(self.solution, self.physics, "    ".join(filter(None, [title, *figures])), Path(path))
