"""Checks that come before VTK sees a file.

VTK allocates whatever a header declares. It reads a cut-off STL as a smaller body, fills the rest of a cut-off legacy
text file with whatever was in memory, and crashes on a cut-off PLY.
"""

import mmap
import re
from itertools import islice
from pathlib import Path

from pointop.data.limits import check_cells
from pointop.errors import PointopError

_DECLARED_COUNT = re.compile(rb'(?:NumberOf(?:Points|Cells|Polys)="\s*|^POINTS |^element \w+ )(\d+)', re.MULTILINE)
_LEGACY_HEADING = re.compile(rb"\n((?!(?i:nan|inf)\s)[A-Za-z].*|\S+ \d+ \d+ [a-z].*)")
_PLY_BYTES = {b"char": 1, b"short": 2, b"int": 4, b"float": 4, b"double": 8}


def check_whole(path: Path, suffix: str) -> None:
    if not path.stat().st_size:
        raise PointopError("it is empty")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        head, tail = content[: 1 << 16], content[-1024:]
        for count in _DECLARED_COUNT.findall(head):
            check_cells(int(count))
        if suffix == ".stl":
            _check_stl(head, tail, len(content))
        elif suffix == ".ply" and not _ply_is_whole(content):
            raise PointopError("it is truncated, or no PLY file: it holds less than its header declares")
        elif suffix == ".vtk" and re.match(rb"(.*\n){2}\s*ASCII", head) and not _legacy_text_is_whole(content):
            raise PointopError("it is truncated: its last section holds fewer numbers than it declares")
        elif suffix in (".vtp", ".vtu", ".vtm") and b"</VTKFile>" not in tail:
            raise PointopError("it is truncated, or no VTK XML file: it does not end with '</VTKFile>'")


def check_block(path: Path) -> None:
    try:
        check_whole(path, path.suffix.lower())
    except (PointopError, OSError) as error:
        raise PointopError(f"its block {path.name}: {getattr(error, 'strerror', None) or error}") from None


def _check_stl(head: bytes, tail: bytes, size: int) -> None:
    if b"\0" not in head[:4096]:
        if b"endsolid" not in tail.lower().strip().rpartition(b"\n")[2]:
            raise PointopError("it is truncated, or no STL file: it does not end with 'endsolid'")
        return
    declared, held = int.from_bytes(head[80:84], "little"), (size - 84) // 50
    if held < declared:
        check_cells(declared)
        raise PointopError(f"it is truncated: it declares {declared:,} triangles and holds {max(0, held):,}")


def _legacy_text_is_whole(content: mmap.mmap) -> bool:
    needed = rows = start = 0
    for line in _LEGACY_HEADING.finditer(content):
        match line[1].split():
            case [b"POINTS", count, _]:
                needed = 3 * _integer(count)
            case [b"CELLS" | b"POLYGONS" | b"LINES" | b"VERTICES" | b"TRIANGLE_STRIPS", _, count] | [
                b"CELL_TYPES",
                count,
            ]:
                needed = _integer(count)
            case [b"POINT_DATA" | b"CELL_DATA", count]:
                needed, rows = 0, _integer(count)
            case [b"SCALARS", _, _, *components]:
                needed = rows * _integer(components[0] if components else b"1")
            case [b"VECTORS" | b"NORMALS", _, _]:
                needed = 3 * rows
            case [b"TENSORS", _, _]:
                needed = 9 * rows
            case [b"OFFSETS" | b"CONNECTIVITY" | b"LOOKUP_TABLE", _]:
                pass  # the line before declared the count
            case [_, components, count, kind] if kind != b"string":
                needed = _integer(components) * _integer(count)
            case _:
                needed = 0
        start = line.end()
    return sum(1 for _ in islice(re.finditer(rb"\S+", content[start:]), needed)) == needed


def _integer(text: bytes) -> int:
    return int(text) if text.isdigit() else 0


def _ply_is_whole(content: mmap.mmap) -> bool:
    if not (end := re.search(rb"end_header\r?\n", content[: 1 << 16])):
        return False
    header = content[: end.start()]
    elements = [
        (int(count), [line.split()[1:-1] for line in rest.splitlines() if line.startswith(b"property")])
        for count, rest in re.findall(rb"^element \w+ (\d+)(.*?)(?=^element|\Z)", header, re.MULTILINE | re.DOTALL)
    ]
    if b"format ascii" in header:
        lines = content[end.end() :].rstrip()
        last = lines.rpartition(b"\n")[2].split()
        is_list = any(types[0] == b"list" for count, properties in elements[-1:] for types in properties[:1] if count)
        whole_last = not is_list or (bool(last) and last[0].isdigit() and len(last) > int(last[0]))
        return lines.count(b"\n") + 1 >= sum(count for count, _ in elements) and whole_last

    def width(name: bytes) -> int:
        bits = re.search(rb"\d+", name)
        return int(bits[0]) // 8 if bits else _PLY_BYTES.get(name.removeprefix(b"u"), 0)

    def skip(at: int, properties: list[list[bytes]]) -> int:
        for types in properties:
            length = 1
            if types[0] == b"list":
                length = int.from_bytes(
                    content[at : at + width(types[1])], "big" if b"big_endian" in header else "little"
                )
                at += width(types[1])
            at += length * width(types[-1])
        return at

    at = end.end()
    for count, properties in elements:
        # Nearly always every record is as long as the first, and only then does the sum meet the file's end.
        alike = at + count * (skip(at, properties) - at)
        if alike == len(content) or all(types[0] != b"list" for types in properties):
            at = alike
            continue
        for _ in range(count):
            if (at := skip(at, properties)) > len(content):
                return False
    return at <= len(content)
