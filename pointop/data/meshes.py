"""Mesh files, through PyVista. This is the only module that needs VTK."""

import html
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pointop.data.formats import latest_foam_time, stem_of, suffix_of
from pointop.data.limits import check_cells
from pointop.data.part import Part, as_field
from pointop.errors import PointopError
from pointop.files import replacing
from pointop.geometry.surface import Surface

try:
    import pyvista as pv
except ImportError as error:
    raise PointopError(f"Mesh files need PyVista and VTK, which failed to load ({error}).") from None

_LINEAR_POLYGONS = (pv.CellType.TRIANGLE, pv.CellType.QUAD, pv.CellType.POLYGON)
# What VTK and exporters attach that is no result of a solver.
_BOOKKEEPING = re.compile(r"vtk[A-Z].*|Normals|TCoords|GroupIds|MaterialIds|STLSolidLabeling|TimeValue|(cell|patch)ID")


def read_mesh_file(path: Path) -> list[Part]:
    failure = None
    with pv.vtk_verbosity("off"), pv.VtkErrorCatcher(send_to_logging=False) as caught:
        try:
            mesh = _read(path)
        except (ValueError, RuntimeError, TypeError, IndexError) as error:
            failure = str(error)
    complaints = [event.alert for event in caught.events if event.kind == "ERROR" or _means_damage(event.alert)]
    if complaints or failure:
        raise PointopError(f"it is truncated or damaged: {' '.join((complaints or [failure])[0].split())}")
    return parts_of(mesh, stem_of(path))


def _means_damage(warning: str) -> bool:
    return bool(re.search(r"error|premature|unexpected|cannot|could not|unable", warning, re.IGNORECASE))


def _read(path: Path) -> Any:
    suffix = suffix_of(path)
    if path.is_dir() or suffix == ".foam":
        case = path if path.is_dir() else path.parent
        latest = latest_foam_time(case)
        if (case / "processor0").is_dir() and (latest is None or float(latest.name) == 0):
            raise PointopError("the case is still decomposed; run reconstructPar -latestTime in it")
        if not (case / "constant/polyMesh").is_dir():
            raise PointopError("the case has no constant/polyMesh")
        reader = pv.OpenFOAMReader(case / "system/controlDict")
        reader.cell_to_point_creation = False
        reader.skip_zero_time = True  # the initial guess is no result
    elif suffix in (".case", ".encas"):
        reader = pv.EnSightReader(path)
    else:
        return pv.read(path, force_ext=suffix)
    if len(reader.time_values):
        reader.set_active_time_value(reader.time_values[-1])
    return reader.read()


def parts_of(mesh: Any, name: str) -> list[Part]:
    """The parts of a PyVista or VTK mesh, one for each block that is not empty."""
    try:
        mesh = pv.wrap(mesh)
    except NotImplementedError:
        raise PointopError(f"a {type(mesh).__name__} is neither a path nor a mesh") from None
    parts = [_part(block, block_name) for block_name, block in _blocks(mesh, name) if block.n_points]
    if not parts:
        raise PointopError("it holds no points")
    for part in parts:
        part.block = len(parts) > 1
    return parts


def _blocks(mesh: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(mesh, pv.MultiBlock):
        yield name, mesh
        return
    for index, block in enumerate(mesh):
        if block is not None:
            yield from _blocks(block, (mesh.get_block_name(index) or f"{name}-{index}").strip())


def _part(mesh: Any, name: str) -> Part:
    check_cells(max(mesh.n_cells, mesh.n_points))
    points = np.asarray(mesh.points)
    flat = np.ptp(points[:, 2]) == 0
    part = Part(name, points)
    for key in mesh.field_data:
        value = np.asarray(mesh.field_data[key])
        if value.size == 1 and value.dtype.kind in "iuf" and not _BOOKKEEPING.fullmatch(key):
            part.conditions[key] = float(str(value.ravel()[0]))
    cell_dimension = mesh.GetMaxSpatialDimension() if mesh.n_cells else 0
    cells = slice(0, 0)
    if cell_dimension == (2 if flat else 3):
        part.kind, part.grid = "volume", mesh
        if _arrays(mesh.point_data) and not _arrays(mesh.cell_data):
            part.fields = {key: as_field(values, "point") for key, values in _arrays(mesh.point_data).items()}
            return part
        only_on_points = _arrays(mesh.point_data).keys() - _arrays(mesh.cell_data).keys()
        arrays = (_arrays(mesh.point_data_to_cell_data().cell_data) if only_on_points else {}) | _arrays(mesh.cell_data)
        part.at_cell_centres = True
        part.points = np.asarray(mesh.cell_centers(vertex=False, pass_cell_data=False).points)
        part.fields = {key: as_field(values, "point") for key, values in arrays.items()}
        return part
    if cell_dimension == (1 if flat else 2):
        mesh, cells = _set_faces(part, mesh, lines=flat)
    elif cell_dimension:
        part.notes.append("its lines in 3D bound no surface, so only its points are read")
    part.fields = {key: as_field(values, "point") for key, values in _arrays(mesh.point_data).items()}
    if part.kind == "surface" or (not cell_dimension and mesh.n_cells == mesh.n_points):
        # A solver's own values are those on the cells; an exporter interpolates the others from them.
        on_cells = _arrays(mesh.cell_data).items()
        surface = part.kind == "surface"
        part.fields |= {k: as_field(v[cells], "cell") if surface else as_field(v, "point") for k, v in on_cells}
    return part


def _set_faces(part: Part, mesh: Any, lines: bool) -> tuple[Any, slice]:
    """Gives the mesh that the faces were taken from, and which of its cells they are."""
    if isinstance(mesh, pv.UnstructuredGrid) and np.isin(mesh.celltypes, _LINEAR_POLYGONS).all():
        array, first = mesh.GetCells(), 0
    else:
        if not isinstance(mesh, pv.PolyData):
            mesh = mesh.extract_surface(pass_pointid=False, pass_cellid=False, algorithm="dataset_surface")
        if mesh.n_strips:
            mesh = mesh.triangulate(pass_verts=True, pass_lines=True)
        array, first = (mesh.GetLines(), mesh.n_verts) if lines else (mesh.GetPolys(), mesh.n_verts + mesh.n_lines)
        if mesh.n_verts:
            part.notes.append(f"{mesh.n_verts} cells that are loose points are not part of its surface")
        if mesh.n_lines and not lines:
            part.segments = Surface.from_polygons(np.empty((0, 2)), *_cells(mesh.GetLines())).simplices
    part.kind, part.lines, part.points = "surface", lines, np.asarray(mesh.points)
    part.sizes, part.vertices = _cells(array)
    return mesh, slice(first, first + len(part.sizes))


def _cells(array: Any) -> tuple[np.ndarray, np.ndarray]:
    """How many points each cell has, and the points of each in turn."""
    sizes = np.diff(pv.convert_array(array.GetOffsetsArray())).astype(np.int32)
    return sizes, pv.convert_array(array.GetConnectivityArray()).astype(np.int32)


def _arrays(data: Any) -> dict[str, np.ndarray]:
    arrays = {key: np.asarray(data[key]) for key in data.keys() if not _BOOKKEEPING.fullmatch(key)}  # noqa: SIM118
    return {key: values for key, values in arrays.items() if values.dtype.kind in "biuf"}


def mesh_of(part: Part) -> Any:
    """A PyVista mesh with the part's geometry and no arrays."""
    if part.grid is not None:
        grid = part.grid.copy(deep=False).cast_to_unstructured_grid()
        grid.clear_data()
        return grid
    points = np.pad(part.points, [(0, 0), (0, 3 - part.points.shape[1])])
    if part.sizes is None:
        return pv.PolyData(points)
    cells = pv.CellArray.from_arrays(np.r_[0, np.cumsum(part.sizes)], part.vertices, deep=True)
    ropes = {} if part.segments is None else {"lines": pv.CellArray.from_regular_cells(part.segments, deep=True)}
    return pv.PolyData(points, **{"lines" if part.lines else "faces": cells}, **ropes)


def write_mesh(mesh: Any, path: Path, stamp: Mapping[str, str] | None = None) -> None:
    """`stamp` goes into the file's field data. The mesh is used up."""
    suffix = path.suffix.lower()
    if suffix == ".vtu":
        mesh = mesh.cast_to_unstructured_grid()
    elif not isinstance(mesh, pv.PolyData):
        raise PointopError(f"{path}: a volume mesh must be written as .vtu")
    for data in (mesh.GetPointData(), mesh.GetCellData()):
        for array in map(data.GetAbstractArray, range(data.GetNumberOfArrays())):
            array.SetName(html.escape(array.GetName()))  # VTK puts a name into its XML as it is
    for key, text in (stamp or {}).items():
        mesh.field_data[key] = [text.encode("ascii", "backslashreplace").decode()]
    with replacing(path) as scratch:
        scratch.touch()  # VTK does not say why it cannot open a file
        with pv.vtk_verbosity("off"), pv.VtkErrorCatcher(send_to_logging=False) as caught:
            mesh.save(scratch, **({"compression": "lz4"} if suffix in (".vtp", ".vtu") else {}))
        if caught.events:
            raise PointopError(f"{path} could not be written: {caught.events[0].alert}")
