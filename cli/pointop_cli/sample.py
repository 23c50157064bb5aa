"""pointop sample"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointop.errors import PointopError, UsageError
from pointop_cli import options as o
from pointop_cli.output import console, print_json, working

FIRST_SEED = 1 << 32
"""Stage 1 counts its shapes from 0, so these are new to every model."""


def sample(
    data: Annotated[str, Argument(metavar="DATA", help="A data set with a generator of shapes.")] = o.DEFAULT_DATA,
    out: Annotated[Path | None, Option(metavar="FILE", help="An .stl, .ply, .obj or .vtp. Default: DATA.stl.")] = None,
    seed: Annotated[int, Option(min=0, help="Each gives another shape.")] = 0,
    as_json: o.Json = False,
) -> None:
    """Write an unsolved shape from a data set's generator, to try predict on."""
    with working():
        from pointop.data.meshes import mesh_of, write_mesh
        from pointop.data.part import Part
        from pointop.inference.outputs import free_name
        from pointop.layering import FOLDER_DATASET, as_layer
        from pointop.options import build

        spec = as_layer({"data": data})["data"]
        shape = None if spec["name"] == FOLDER_DATASET else build("dataset", spec).unsolved_shape(FIRST_SEED + seed)
        if shape is None:
            raise UsageError(f"The data '{data}' has no generator of shapes.")
        suffixes = (".stl", ".ply", ".obj", ".vtp") if shape.dim == 3 else (".vtp",)
        path = out or free_name(Path(f"{data}{suffixes[0]}"))
        if path.suffix.lower() not in suffixes:
            raise UsageError(f"--out must end in {' or '.join(suffixes)}, unlike '{path}'.")
        if path.exists():
            raise PointopError(f"{path} exists, and is not overwritten. Choose another --out.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_mesh(mesh_of(Part.of(shape)), path)
    if as_json:
        return print_json({"output": str(path), "faces": shape.face_count, "bounds": shape.bounds.tolist()})
    console.print(f"Wrote {path}: {shape.face_count} faces")
