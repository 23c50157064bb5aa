"""Delimited text as spreadsheets and solvers save it."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pointop.errors import PointopError

DELIMITERS = (",", ";", "\t", "|", " ")
HEADER_WITHIN_LINES = 50
_NUMBER = re.compile(r"[+-]?(((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_SPACE_IN_NUMBER = re.compile(r"(?<=\d)\s(?=\d{3}\b)")
_OTHER_MARK, _SWAP_MARKS = {".": ",", ",": "."}, str.maketrans(".,", ",.")
_UNIT = re.compile(r"|-|\[.*\]|\(.*\)|m|mm")


@dataclass
class Sheet:
    header: list[str]
    units: list[str]
    """From a row of units under the header, or empty."""
    delimiter: str
    rows: Iterator[tuple[int, list[str]]]
    """Each row that is not empty, with its line number and a cell for every column."""


def bare_name(name: str) -> str:
    """A column's or field's name without its unit, letter case or punctuation: "Frontal Area (m²)" -> frontalarea."""
    return re.sub(r"[\W_]", "", re.sub(r"\s*(\[.*\]|\s\(.*\)|\([^()]*\))\s*$", "", name)).casefold()


def unit_of(name: str) -> str:
    """The unit in brackets at the end of a name, in lower case and without spaces, or ""."""
    match = re.search(r"[\[(]([^\[\]()]*)[\])]\s*$", name)
    return match[1].replace(" ", "").casefold() if match else ""


@contextmanager
def open_sheet(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> Iterator[Sheet]:
    """Finds the header among the first lines, under any usual delimiter. `wanted` describes it, for the error."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            top = list(islice(file, HEADER_WITHIN_LINES))
            candidates = [
                (len([cell for cell in cells if cell]), -number, delimiter, cells)
                for number, line in enumerate(top)
                for delimiter in DELIMITERS
                if is_header(cells := _cells(next(_reader([line.lstrip("#% ")], delimiter), [])))
            ]
            # Spaces also occur inside names and titles, so they separate only where nothing else does.
            candidates = [each for each in candidates if each[2] != " " and each[0] > 1] or candidates
            if not candidates:
                raise PointopError(f"no header with {wanted} in its first {HEADER_WITHIN_LINES} lines")
            _, above, delimiter, header = max(candidates, key=lambda candidate: candidate[:2])
            while not header[-1]:
                header.pop()
            for name in {name for name in header if name and header.count(name) > 1}:
                raise PointopError(f"the column '{name}' occurs twice in line {1 - above}")
            body = _reader(chain(top[1 - above :], file), delimiter)
            rows = _rows(body, header, 1 - above)
            first = list(islice(rows, 1))
            if first and _UNIT.fullmatch(first[0][1][0]) and all(_reading(cell, ".") is None for cell in first[0][1]):
                units = [cell.strip("[]()-") for cell in first.pop()[1]]
            else:
                units = [""] * len(header)
            yield Sheet(header, units, delimiter, chain(first, rows))
    except UnicodeDecodeError:
        raise PointopError('it is not UTF-8 text; save it as "CSV UTF-8"') from None
    except csv.Error as error:
        raise PointopError(f"it is not valid CSV: {error}") from None


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _cells(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row]


def _rows(reader: Any, header: list[str], header_line: int) -> Iterator[tuple[int, list[str]]]:
    for row in map(_cells, reader):
        line = header_line + reader.line_num
        if any(row[len(header) :]):
            raise PointopError(f"line {line} has {len(row)} cells, but the header has {len(header)}")
        if any(row) and row[: len(header)] != header and row[0].partition(" ")[0] != "#":
            yield line, (row + [""] * len(header))[: len(header)]


def numbers(cells: list[str], delimiter: str) -> list[float | str]:
    """A column's cells as numbers, with a decimal point or comma. A cell that is none gives the reason instead."""
    texts = [_SPACE_IN_NUMBER.sub("", cell).replace("\N{MINUS SIGN}", "-").removeprefix("'") for cell in cells]
    readings = [{mark: value for mark in ".," if (value := _reading(text, mark)) is not None} for text in texts]
    telling = [(text, *found) for text, found in zip(texts, readings) if len(found) == 1]
    marks = {mark for _, mark in telling}
    grouped = any(_OTHER_MARK[mark] in text for text, mark in telling)
    usual = next(iter(marks)) if len(marks) == 1 else "," if delimiter == ";" else "."

    def number(cell: str, text: str, found: dict[str, float]) -> float | str:
        if not found:
            return f"'{cell}' is not a plain number" if cell else "the cell is empty"
        # 1,200 has a thousands separator only in a column that plainly has others. 1.200 between semicolons, in a
        # column with no other sign of a decimal comma, is a program's output.
        if len(found) == 1 or _OTHER_MARK[usual] not in text or (grouped and len(marks) == 1):
            return found.get(usual, next(iter(found.values())))
        if usual == "," and not marks:
            return found["."]
        return f"'{cell}' could have a decimal mark or a thousands separator; write it without the latter"

    return [number(*each) for each in zip(cells, texts, readings)]


def _reading(text: str, decimal_mark: str) -> float | None:
    plain = text.translate(_SWAP_MARKS) if decimal_mark == "," else text
    return float(plain.replace(",", "")) if _NUMBER.fullmatch(plain) else None
