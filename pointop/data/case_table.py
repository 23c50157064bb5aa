"""cases.csv: a row for each run, with its conditions and perhaps its split."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pointop.data.case import Split
from pointop.data.limits import MAX_TABLE_BYTES
from pointop.data.sheet import bare_name, numbers, open_sheet
from pointop.errors import PointopError, listing

NAME_COLUMNS = ("case", "casename", "caseid", "run", "runname", "runid", "name", "design", "id", "file", "folder")
SPLIT_COLUMNS = ("split", "subset", "partition", "set")
SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Row:
    name: str
    """The run's name if one matches, else the cell as typed."""
    line: int
    split: Split | None
    columns: dict[str, float | str]
    family: str


def _loose(name: str) -> str:
    """What is left of a run's name after a spreadsheet or a typist: letter case, suffixes and leading zeros go."""
    name = re.sub(r"(\.(vt[kpum]|npz|csv|stl|obj|ply|case|gz))*/?$", "", name.casefold().removeprefix("'"))
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", name)


def read_case_table(path: Path, runs: Collection[str]) -> list[Row]:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise PointopError(f"it is larger than the limit of {MAX_TABLE_BYTES >> 20} MB")

    def is_header(cells: list[str]) -> bool:
        return any(bare_name(cell) in NAME_COLUMNS for cell in cells)

    with open_sheet(
        path, is_header, f"a column of run names (called {listing(NAME_COLUMNS[::3])} or the like)"
    ) as sheet:
        rows = list(sheet.rows)
    lines = [line for line, _ in rows]
    header = [f"{name} [{unit}]" if name and unit else name for name, unit in zip(sheet.header, sheet.units)]
    columns = {name: [cells[index] for _, cells in rows] for index, name in enumerate(header) if name}
    spellings: dict[str, list[str]] = {}
    for run in runs:
        for spelling in {_loose(run), _loose(run.rpartition("/")[2])}:
            spellings.setdefault(spelling, []).append(run)

    def run_of(cell: str) -> str:
        matches = spellings.get(_loose(cell), [])
        return matches[0] if cell not in runs and len(matches) == 1 else cell

    name_column = max(
        (name for name in columns if bare_name(name) in NAME_COLUMNS),
        key=lambda name: sum(run_of(cell) in runs for cell in columns[name]),
    )
    names = [run_of(cell) for cell in columns.pop(name_column)]
    first_line: dict[str, int] = {}
    for name, line in zip(names, lines):
        if not name:
            raise PointopError(f"line {line} has no name in the column '{name_column}'")
        if first_line.setdefault(name, line) != line:
            raise PointopError(f"'{name}' has two rows, in lines {first_line[name]} and {line}")
    splits = _splits(columns, lines)
    family_column = next((name for name in columns if bare_name(name) == "family"), "")
    families = columns.pop(family_column, [""] * len(lines))
    parsed = {name: numbers(cells, sheet.delimiter) for name, cells in columns.items()}
    return [
        Row(name, line, split, {key: _finite(values[index], path, line) for key, values in parsed.items()}, family)
        for index, (name, line, split, family) in enumerate(zip(names, lines, splits, families))
    ]


def _finite(value: float | str, path: Path, line: int) -> float | str:
    if isinstance(value, float) and math.isfinite(value):
        return value
    return f"{value if isinstance(value, str) else f'{value} is not finite'} ({path.name}, line {line})"


def _splits(columns: dict[str, list[str]], lines: list[int]) -> list[Split | None]:
    """Takes the split column out of `columns`, if there is one."""
    for name, cells in columns.items():
        words = [cell.casefold() for cell in cells]
        plainly_a_split = bare_name(name) == "split" and any(words)
        if plainly_a_split or (bare_name(name) in SPLIT_COLUMNS and any(word in SPLIT_WORDS for word in words)):
            for cell, word, line in zip(cells, words, lines):
                if word not in SPLIT_WORDS:
                    raise PointopError(f"line {line} has the split '{cell}'; it must be train, val or test")
            del columns[name]
            return [SPLIT_WORDS[word] for word in words]
    return [None] * len(lines)
