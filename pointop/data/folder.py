"""Finding the cases in a folder of runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from pointop.data.assembly import Selection
from pointop.data.case import CaseSource, Problem
from pointop.data.case_table import SPLIT_WORDS, read_case_table
from pointop.data.formats import files_behind, is_foam_case, is_readable, stem_of, suffix_of
from pointop.data.limits import MAX_CASES
from pointop.data.point_tables import is_point_table
from pointop.data.well import well_cases, well_files
from pointop.errors import PointopError, UsageError, listing, suggest

TABLE = "cases.csv"


@dataclass(frozen=True)
class FolderLayout:
    files: Sequence[str] = ()
    volume_files: Sequence[str] = ()
    patches: Sequence[str] = ()
    exclude: Sequence[str] = ()


def find_cases(root: Path, layout: FolderLayout) -> tuple[list[CaseSource], list[Problem]]:
    """A case for each file or folder in `root`, or in its folders train, val and test."""
    if not root.exists():
        raise PointopError(f"{root}: there is no such folder.")
    for pattern in (*layout.files, *layout.volume_files):
        if not pattern or Path(pattern).is_absolute() or ".." in Path(pattern).parts:
            raise UsageError(
                f"--files takes a pattern inside each case's folder, such as surface.vtp, not '{pattern}'."
            )
    if not layout.files and (files := well_files(root)):
        return excluding(well_cases(files), layout.exclude), _beside_trajectories(root)
    single = root.is_file() or is_foam_case(root)
    entries = {stem_of(root): [root]} if single else _entries(root)
    table = None if single else next((path for path in root.iterdir() if path.name.casefold() == TABLE), None)
    try:
        rows = {row.name: row for row in read_case_table(table, entries)} if table else {}
    except PointopError as error:
        raise PointopError(f"{table}: {error}.") from None

    sources, problems = [], []
    for name in _not_excluded(sorted({*entries, *rows}), layout.exclude):
        paths, row = entries.get(name, []), rows.get(name)
        where = str(paths[0] if paths else table)
        source = _source(name, paths, layout) if paths else None
        if row and not paths:
            problems.append(Problem(where, f"line {row.line} names '{name}', but there is no such run"))
        elif source is None:
            meant = row is not None or any(path.is_dir() and _geometry_in(path) for path in paths)
            lack = f"nothing matches --files {listing(layout.files)}" if layout.files else "it holds no mesh or points"
            problems.append(Problem(where, lack if meant else f"{lack}, so it is no case", fatal=meant))
        elif table and not row:
            problems.append(Problem(where, f"it has no row in {table.name}"))
        else:
            folder_split = SPLIT_WORDS.get(name.partition("/")[0].casefold()) if "/" in name else None
            split = (row.split if row else None) or folder_split
            described = replace(source, columns=row.columns, family=row.family) if row else source
            sources.append(replace(described, split=split))
    if not sources and not any(problem.fatal for problem in problems):
        raise PointopError(
            f"{root} holds no cases. It needs a mesh or point file, or a folder with some, for each run."
        )
    return sources, problems


def _beside_trajectories(root: Path) -> list[Problem]:
    unread = [path.name for path in _visible(root) if is_readable(path)] if root.is_dir() else []
    message = f"its HDF5 trajectories are the cases, so these are not read: {listing(unread)}"
    return [Problem(str(root), message, fatal=False)] if unread else []


def _not_excluded(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    for pattern in patterns:
        if not any(_is(name, pattern) for name in names):
            raise UsageError(f"data.exclude: no case is called '{pattern}'. {suggest(pattern, names)}")
    return [name for name in names if not any(_is(name, pattern) for pattern in patterns)]


def excluding(sources: Sequence[CaseSource], patterns: Sequence[str]) -> list[CaseSource]:
    """Without the cases whose names match. Each pattern must match some."""
    kept = set(_not_excluded([source.name for source in sources], patterns))
    return [source for source in sources if source.name in kept]


def _is(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _visible(folder: Path) -> list[Path]:
    paths = []
    for path in folder.iterdir():
        if not path.name.startswith((".", "__MACOSX", "~$")):
            paths.append(path)
        if len(paths) > MAX_CASES:
            raise PointopError(f"{folder} has more than {MAX_CASES:,} entries, which is the limit on cases.")
    return sorted(paths)


def _entries(root: Path, prefix: str = "") -> dict[str, list[Path]]:
    """Files that differ only in their suffix are one case."""
    entries: dict[str, list[Path]] = {}
    paths = _visible(root)
    block_folders = {stem_of(path) for path in paths if suffix_of(path) == ".vtm"}
    for path in paths:
        if path.is_dir() and not prefix and path.name.casefold() in SPLIT_WORDS:
            entries |= _entries(path, f"{path.name}/")
        elif path.is_dir() and path.name not in block_folders:
            entries.setdefault(prefix + path.name, []).append(path)
        elif not path.is_dir() and is_readable(path) and path.name.casefold() != TABLE:
            entries.setdefault(prefix + stem_of(path), []).append(path)
    return entries


def _is_geometry(path: Path) -> bool:
    return is_readable(path) and (path.suffix.lower() != ".csv" or is_point_table(path))


def _geometry_in(folder: Path) -> list[Path]:
    return [folder] if is_foam_case(folder) else [p for p in _visible(folder) if p.is_file() and _is_geometry(p)]


def _matching(paths: list[Path], patterns: Sequence[str]) -> tuple[Path, ...]:
    found = []
    for pattern in patterns:
        for path in paths:
            if not path.is_dir():
                found += [path] if _is(path.name, pattern) else []
            elif (path / pattern).exists():  # a name may hold brackets that are no pattern
                found.append(path / pattern)
            else:
                found += [match for match in sorted(path.glob(pattern)) if is_readable(match) and match.name[0] != "."]
    return tuple(dict.fromkeys(found))


def _source(name: str, paths: list[Path], layout: FolderLayout) -> CaseSource | None:
    if layout.files:
        files = _matching(paths, layout.files)
    else:
        found = (_geometry_in(path) if path.is_dir() else [path] * _is_geometry(path) for path in paths)
        files = tuple(file for each in found for file in each)
    volume_files = _matching(paths, layout.volume_files)
    if not files and not volume_files:
        return None
    selection = Selection(files, volume_files, tuple(layout.patches), chosen=bool(layout.files))
    read = [*files, *volume_files]
    settings = repr(([path.name for path in read], len(volume_files), selection.patches, selection.chosen))
    behind = tuple(file for path in read for file in files_behind(path))
    return CaseSource(name, selection, behind, settings, origin=str(read[0] if len(read) == 1 else paths[0]))
