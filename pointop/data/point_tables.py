"""Points and fields from npz archives and from CSV tables."""

import re
import zipfile
from itertools import islice
from pathlib import Path

import numpy as np

from pointop.data.limits import check_cells, check_unpacked
from pointop.data.part import Part, as_field
from pointop.data.sheet import Sheet, bare_name, numbers, open_sheet
from pointop.errors import PointopError, listing

POINT_ARRAYS = ("points", "pos", "positions", "coords", "coordinates", "xyz", "vertices", "nodes")
CELL_ARRAYS = ("faces", "triangles", "quads", "cells", "edges", "lines")
ROWS_AT_ONCE = 100_000
_AXIS = re.compile(r"(?:points?|pos|position|coords?|coordinates?|centroid)([xyz012])|([xyz])(?:coord|coordinate|pos)?")
_COMPONENT = re.compile(r"(.+?)(?:[:_ .-]([xyz012])|\[([ijkxyz012])\]|(?<=U)([xyz]))(\s*[\[(].*[\])])?", re.IGNORECASE)


def read_npz(path: Path) -> Part:
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked(sum(member.file_size for member in archive.infolist()), path.stat().st_size)
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (zipfile.BadZipFile, ValueError, EOFError, MemoryError) as error:
        raise PointopError(f"it is truncated, or no npz archive of plain arrays ({error})") from None
    names = {name.casefold(): name for name in arrays}
    if found := next((names[name] for name in POINT_ARRAYS if name in names), None):
        points = arrays.pop(found)
    elif "x" in names and "y" in names:
        points = np.stack([arrays.pop(names[axis]).ravel() for axis in "xyz" if axis in names], axis=1)
    else:
        raise PointopError(f"no array of coordinates, such as 'points'; it has {listing(arrays)}")
    if points.ndim != 2 or points.shape[1] not in (2, 3) or not len(points):
        raise PointopError(f"its coordinates have the shape {list(points.shape)}, not [N, 2] or [N, 3]")
    check_cells(len(points))
    part = Part(path.stem, points.astype(np.float64))
    if found := next((names[name] for name in CELL_ARRAYS if name in names), None):
        _set_cells(part, found, arrays.pop(found))
        if not part.lines and names.get("lines") in arrays:
            part.segments = _checked_cells(part, names["lines"], arrays.pop(names["lines"]), most_points=2)
    for name, values in arrays.items():
        numeric = values.dtype.kind in "biuf"
        if numeric and values.size == 1:
            part.conditions[name] = float(str(values.item() if values.dtype.kind != "f" else values.ravel()[0]))
        elif numeric and len(values) == len(points):
            part.fields[name] = as_field(values, "point")
        elif numeric and part.sizes is not None and len(values) == len(part.sizes):
            part.fields[name] = as_field(values, "cell")
        else:
            part.notes.append(f"the array '{name}' {list(values.shape)} is not a number for each point or cell")
    return part


def _checked_cells(part: Part, name: str, cells: np.ndarray, most_points: float = np.inf) -> np.ndarray:
    if cells.ndim != 2 or not 2 <= cells.shape[1] <= most_points or cells.dtype.kind not in "iu" or not cells.size:
        raise PointopError(f"'{name}' must be integers of the shape [cells, points a cell], not {list(cells.shape)}")
    if cells.min() < 0 or cells.max() >= len(part.points):
        raise PointopError(f"'{name}' refers to points {cells.min()} to {cells.max()}; count them from 0")
    return cells


def _set_cells(part: Part, name: str, cells: np.ndarray) -> None:
    part.kind, part.lines = "surface", _checked_cells(part, name, cells).shape[1] == 2
    if part.lines:  # a graph lists each edge in both directions
        cells = cells[np.sort(np.unique(np.sort(cells, axis=1), axis=0, return_index=True)[1])]
    part.sizes, part.vertices = np.full(len(cells), cells.shape[1]), cells.ravel()


def _axis_of(column: str) -> int | None:
    match = _AXIS.fullmatch(bare_name(column))
    return "xyz012".index(match[1] or match[2]) % 3 if match else None


def _has_coordinates(cells: list[str]) -> bool:
    return {0, 1} <= {_axis_of(cell) for cell in cells}


def is_point_table(path: Path) -> bool:
    try:
        with open_sheet(path, _has_coordinates, ""):
            return True
    except PointopError as error:
        return not str(error).startswith("no header")  # reading it will say what is wrong


def read_csv(path: Path) -> Part:
    with open_sheet(path, _has_coordinates, "columns x and y") as sheet:
        columns, notes = _numeric_columns(sheet)
    axes = [(axis, name) for name in sheet.header if (axis := _axis_of(name)) is not None]
    if len({axis for axis, _ in axes}) < len(axes):
        raise PointopError(f"it has two sets of coordinates: {listing(name for _, name in axes)}")
    part = Part(path.stem, np.stack([columns.pop(name) for _, name in sorted(axes)], axis=1), notes=notes)
    vectors: dict[str, dict[int, str]] = {}
    for name in columns:
        if match := _COMPONENT.fullmatch(name):
            index = "xyz012ijk".index((match[2] or match[3] or match[4]).lower()) % 3
            vectors.setdefault(match[1] + (match[5] or ""), {})[index] = name
    for name, components in vectors.items():
        if sorted(components) in ([0, 1, 2], list(range(len(axes)))) and name not in columns:
            columns[name] = np.stack([columns.pop(components[index]) for index in sorted(components)], axis=1)
    part.fields = {name: as_field(values, "point") for name, values in columns.items()}
    return part


def _numeric_columns(sheet: Sheet) -> tuple[dict[str, np.ndarray], list[str]]:
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in sheet.header if name}
    notes, count = [], 0
    while rows := list(islice(sheet.rows, ROWS_AT_ONCE)):
        check_cells(count := count + len(rows))
        for name, cells in zip(sheet.header, zip(*(cells for _, cells in rows))):
            if name not in pieces:
                continue
            try:
                pieces[name].append(np.array(cells, np.float64))
            except ValueError:
                values = numbers(list(cells), sheet.delimiter)
                wrong = [(line, value) for (line, _), value in zip(rows, values) if isinstance(value, str)]
                if len(wrong) == len(rows) and not pieces[name] and _axis_of(name) is None:
                    notes.append(f"the column '{name}' holds no numbers: {wrong[0][1]}")
                    del pieces[name]
                elif wrong:
                    raise PointopError(f"line {wrong[0][0]}, column '{name}': {wrong[0][1]}") from None
                else:
                    pieces[name].append(np.array(values))
    if not count:
        raise PointopError("it has a header but no rows")
    return {name: np.concatenate(arrays) for name, arrays in pieces.items()}, notes
