"""pointop sample"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointop.data.limits import MAX_CASES
from pointop.errors import PointopError, UsageError
from pointop_cli import options as o
from pointop_cli.output import console, print_json, working

FIRST_SEED = 1 << 32
"""Stage 1 counts its shapes from 0, so these are new to every model."""


def sample(
    data: Annotated[str, Argument(metavar="DATA", help="A data set with a generator of shapes.")] = o.DEFAULT_DATA,
    out: Annotated[
        Path | None, Option(metavar="FILE|DIR", help="An .stl, .ply, .obj or .vtp, or with --count a folder.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Each gives another shape.")] = 0,
    count: Annotated[
        int | None, Option(min=1, max=MAX_CASES, help="Fill a folder with so many, from --seed on.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Write unsolved shapes from a data set's generator, to try predict or pretrain on."""
    with working():
        from pointop.data.meshes import mesh_of, write_mesh
        from pointop.data.part import Part
        from pointop.inference.outputs import free_name
        from pointop.layering import FOLDER_DATASET, as_layer
        from pointop.options import build
        from pointop.progress import track

        spec = as_layer({"data": data})["data"]
        dataset = None if spec["name"] == FOLDER_DATASET else build("dataset", spec)
        if dataset is None or (shape := dataset.unsolved_shape(FIRST_SEED + seed)) is None:
            raise UsageError(f"The data '{data}' has no generator of shapes.")
        suffixes = (".stl", ".ply", ".obj", ".vtp") if shape.dim == 3 else (".vtp",)
        path = out or free_name(Path(f"{data}-shapes" if count else f"{data}{suffixes[0]}"))
        if count and (path.suffix.lower() in suffixes or path.is_file()):
            raise UsageError(f"With --count, --out names a folder, unlike '{path}'.")
        if not count and path.suffix.lower() not in suffixes:
            raise UsageError(f"--out must end in {' or '.join(suffixes)}, unlike '{path}'.")
        files = [path / f"shape-{seed + turn:05}{suffixes[0]}" for turn in range(count)] if count else [path]
        if taken := next((file for file in files if file.exists()), None):
            raise PointopError(f"{taken} exists, and is not overwritten. Choose another --out.")
        files[0].parent.mkdir(parents=True, exist_ok=True)
        for turn, file in enumerate(track(files, "Writing shapes", len(files))):
            write_mesh(mesh_of(Part.of(dataset.unsolved_shape(FIRST_SEED + seed + turn))), file)
    facts = {"shapes": count} if count else {"faces": shape.face_count, "bounds": shape.bounds.tolist()}
    if as_json:
        return print_json({"output": str(path), **facts})
    console.print(f"Wrote {path}: {f'{count} shapes' if count else f'{shape.face_count} faces'}")
