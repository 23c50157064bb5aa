"""Where predictions go. A stamp in each file tells pointop's own earlier output from anything else."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path

from pointop.data.cache import digest
from pointop.data.formats import stem_of
from pointop.errors import PointopError

STAMP = "pointop_prediction"
MESH_SUFFIXES = (".vtp", ".vtu")


def stamp_for(source: Path) -> str:
    """Names the input without giving its path away."""
    return f"{STAMP}_{digest(str(source.resolve()))[:12]}"


def volume_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}_volume.vtu")


def _replaceable(path: Path, stamp: str) -> bool:
    if not (path.exists() or path.is_symlink()):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return stamp.encode() in file.read(4096)


def require_replaceable(path: Path, inputs: Sequence[Path] = ()) -> None:
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise PointopError(f"{path} is an input, and is never overwritten. Choose another --out.")
    if not _replaceable(path, STAMP):
        raise PointopError(f"{path} exists and is not an earlier prediction, so it stays. Choose another --out.")


def short_names(inputs: Sequence[Path]) -> list[str]:
    """Each input's name, with as many of its folders as it takes to tell it from the others."""
    pieces = [(*path.absolute().parts[1:-1], stem_of(path)) for path in inputs]
    copies, depths = Counter(pieces), [1] * len(inputs)
    for _ in range(max(map(len, pieces))):
        uses = Counter(own[-depth:] for own, depth in zip(pieces, depths))
        depths = [depth + (uses[own[-depth:]] > copies[own]) for own, depth in zip(pieces, depths)]
    return ["_".join(own[-depth:]) for own, depth in zip(pieces, depths)]


def free_name(path: Path) -> Path:
    """`path`, or the first of name-2, name-3 and so on that does not exist."""
    names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in names if not name.exists())


def free_path(folder: Path, name: str, suffix: str, source: Path, taken: Collection[Path]) -> Path:
    """A path in `folder`, not in `taken` (resolved paths), that holds nothing or the earlier output for `source`."""
    for number in count(1):
        path = folder / f"{name}_prediction{f'_{number}' if number > 1 else ''}{suffix}"
        free = _replaceable(path, stamp_for(source)) and path.resolve() not in taken
        if free and _replaceable(path.with_suffix(".png"), STAMP) and _replaceable(volume_path(path), STAMP):
            break
    return path
