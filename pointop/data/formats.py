"""Which files pointop reads, and what else each depends on."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from pointop.data import well
from pointop.data.integrity import check_block, check_whole
from pointop.data.limits import check_unpacked
from pointop.data.part import Part
from pointop.data.point_tables import read_csv, read_npz
from pointop.errors import PointopError, listing

SUFFIXES = (".vtp", ".vtu", ".vtk", ".vtm", ".case", ".encas", ".foam", ".npz", ".csv", ".stl", ".obj", ".ply")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem_of(path: Path) -> str:
    """The name without a format's suffix. Any other dot belongs to the name."""
    if path.is_dir() or suffix_of(path) not in SUFFIXES + well.SUFFIXES:
        return path.resolve().name
    return path.name[: path.name.lower().rindex(suffix_of(path))]


def is_foam_case(path: Path) -> bool:
    return (path / "system/controlDict").is_file() and (path / "constant").is_dir()


def is_readable(path: Path) -> bool:
    return is_foam_case(path) if path.is_dir() else suffix_of(path) in SUFFIXES


def latest_foam_time(case: Path) -> Path | None:
    times = [path for path in case.iterdir() if path.is_dir() and re.fullmatch(r"[\d.]+(e[+-]?\d+)?", path.name)]
    return max(times, key=lambda path: float(path.name), default=None)


def files_behind(path: Path) -> list[Path]:
    """Every file whose content decides what reading `path` gives."""
    suffix = suffix_of(path)
    if path.is_dir() or suffix == ".foam":
        case = path if path.is_dir() else path.parent
        folders = [case / "constant/polyMesh", *filter(None, [latest_foam_time(case)])]
        return sorted(file for folder in folders for file in folder.rglob("*") if file.is_file())
    if suffix == ".vtm":
        try:
            names = [element.attrib["file"] for element in ElementTree.parse(path).iterfind(".//*[@file]")]
        except (ElementTree.ParseError, OSError):
            return [path]  # reading it will say what is wrong
        return [path, *(path.parent / name for name in names)]
    if suffix in (".case", ".encas"):
        entries = re.findall(
            r'^\s*(?:model|[\w ]+ per \w+):.*?"?([^\s"]+)"?\s*$', path.read_text(errors="replace"), re.M
        )
        patterns = [re.sub(r"\*+", "*", entry) for entry in entries if not Path(entry).is_absolute()]
        return [path, *sorted(file for pattern in patterns for file in path.parent.glob(pattern) if file.is_file())]
    return [path]


def read_parts(path: Path) -> list[Part]:
    """Everything in a file or an OpenFOAM case. Errors start with the path."""
    try:
        if not path.exists():
            raise PointopError("there is no such file")
        if path.suffix.lower() == well.SUFFIXES[0]:
            raise PointopError("it may hold trajectories, which only a model that trained on some can take")
        if not is_readable(path):
            raise PointopError(f"it is neither an OpenFOAM case nor a file of a known type ({listing(SUFFIXES)})")
        with _unpacked(path) as plain:
            if suffix_of(plain) in (".npz", ".csv"):
                return [read_npz(plain) if suffix_of(plain) == ".npz" else read_csv(plain)]
            if plain.is_file() and suffix_of(plain) != ".foam":
                check_whole(plain, suffix_of(plain))
                for block in files_behind(plain)[1:] if suffix_of(plain) == ".vtm" else ():
                    check_block(block)
            from pointop.data.meshes import read_mesh_file

            return read_mesh_file(plain)
    except (PointopError, OSError, ValueError) as error:
        raise PointopError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    if path.suffix.lower() != ".gz":
        yield path
        return
    with TemporaryDirectory() as scratch:
        plain = Path(scratch, path.stem)
        try:
            with gzip.open(path) as source, plain.open("wb") as target:
                while block := source.read(1 << 24):
                    check_unpacked(target.tell() + len(block), path.stat().st_size)
                    target.write(block)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise PointopError(f"it is truncated, or no gzip file ({error})") from None
        yield plain
