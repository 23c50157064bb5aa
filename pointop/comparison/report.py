"""The table of a comparison."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from pointop.comparison import noise
from pointop.comparison.plan import require_split
from pointop.comparison.plot import draw_errors
from pointop.comparison.records import Group, Record, gather
from pointop.files import write_text
from pointop.inference.metrics import FIELD_METRICS

TABLE, PLOT = "comparison.csv", "comparison.png"
UNEQUAL_TIME = 1.25
"""Entries with a time budget are flagged when the longest trained this many times as long as the shortest."""


@dataclass
class Comparison:
    split: str
    metric: str
    """The one that ranks the entries."""
    cases: int
    rows: list[dict[str, Any]]
    """One for each entry, best first. A figure is {"mean", "std"} over the seeds, or None."""
    constant_mean: dict[str, Any]
    """The errors of always predicting the training mean, as "fields" and "drag_error"."""
    notes: list[str]
    groups: list[Group]
    folder: Path | None = None

    @property
    def title(self) -> str:
        metric = "Relative L2" if self.metric == "rel_l2" else "Normalised L2"
        return f"{metric} on {self.cases} {'test' if self.split == 'test' else 'validation'} cases"

    @property
    def failures(self) -> list[dict[str, str]]:
        return [{"entry": row["entry"], **failure} for row in self.rows for failure in row["failures"]]

    def as_dict(self) -> dict[str, Any]:
        own = {key: getattr(self, key) for key in ("split", "metric", "cases", "constant_mean", "notes")}
        return {"folder": self.folder and str(self.folder), **own, "entries": self.rows}

    def to_csv(self) -> str:
        rows = [_csv_row(row) for row in self.rows]
        rows.append(_csv_row({"entry": "(constant mean)", **self.constant_mean}))
        text = io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()

    def save(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        write_text(self.folder / TABLE, self.to_csv())
        if finished := [(each, _errors(each, self.metric).mean(axis=1)) for each in self.groups if each.records]:
            draw_errors(finished, self.title, self.folder / PLOT)


def tabulate(runs: Iterable[str | PathLike[str]], split: str = "test") -> Comparison:
    """Compares finished runs, or the runs in comparisons' folders. It trains and writes nothing."""
    require_split(split)
    groups = gather(map(Path, [runs] if isinstance(runs, str | PathLike) else runs), split)
    metrics = {record.metric for group in groups for record in group.records}
    metric = metrics.pop() if len(metrics) == 1 else "rel_l2"
    groups.sort(key=lambda group: _errors(group, metric).mean() if group.records else np.inf)
    records = [record for group in groups for record in group.records]
    rows = [_row(group, groups[0], metric) for group in groups]
    if not records:
        return Comparison(split, metric, 0, rows, {}, [], groups)
    report = records[0].report
    constant = {
        "fields": {name: {metric: _figure([errors[metric]])} for name, errors in report["constant_mean"].items()},
        "drag_error": _figure([report.get("drag", {}).get("mean_guess_error")]),
    }
    return Comparison(split, metric, len(records[0].cases), rows, constant, _notes(rows, records), groups)


def _errors(group: Group, metric: str) -> np.ndarray:
    """[seeds, cases], averaged over the fields that have the metric."""

    def of_case(case: dict[str, Any]) -> float:
        return fmean([field[metric] for field in case["fields"].values() if field[metric] is not None] or [0.0])

    ordered = (sorted(record.report["cases"], key=lambda case: case["name"]) for record in group.records)
    return np.array([list(map(of_case, cases)) for cases in ordered])


def _figure(values: Sequence[Any]) -> dict[str, float | None] | None:
    return None if None in values else {"mean": fmean(values), "std": stdev(values) if len(values) > 1 else None}


def _drag_error(record: Record) -> float | None:
    """Of the network's own fields, whether or not the run has a coefficient head."""
    drag = record.report.get("drag", {})
    return drag.get("mean_error") if drag.get("fields_error") is None else drag["fields_error"]


def _row(group: Group, best: Group, ranking: str) -> dict[str, Any]:
    records = group.records
    row: dict[str, Any] = {"entry": group.name, "seeds": len(records)}
    if records:
        results = [record.results for record in records]
        fields = {
            name: {metric: _figure([r.report["fields"][name][metric] for r in records]) for metric in FIELD_METRICS}
            for name in best.records[0].report["fields"]
        }
        row |= {
            "verdict": "best" if group is best else noise.verdict(_errors(group, ranking), _errors(best, ranking)),
            "fields": fields,
            "drag_error": _figure(list(map(_drag_error, records))),
            "parameters": results[0]["parameters"],
            "steps": _figure([record.recipe["training"]["steps"] for record in records]),
            "training_seconds": _figure([each["seconds"] + each["pretraining_seconds"] for each in results]),
            "prediction_seconds": _figure([each["prediction_seconds"] for each in results]),
            "peak_gigabytes": _figure([each["peak_gigabytes"] for each in results]),
        }
    return row | {"runs": [str(record.folder) for record in records], "failures": group.failures}


def _notes(rows: list[dict[str, Any]], records: list[Record]) -> list[str]:
    notes = []
    if len(devices := sorted({record.results["device"] for record in records})) > 1:
        notes.append(f"The runs used different devices ({'; '.join(devices)}), so times and memory do not compare.")
    budgets = {(r.recipe["minutes"], None if r.recipe["minutes"] else r.history[-1]["epoch"] // 1) for r in records}
    seconds = [row["training_seconds"]["mean"] for row in rows if row["seeds"]]
    if len(budgets) > 1 and len({(r.recipe["minutes"], r.history[-1]["step"]) for r in records}) > 1:
        notes.append("The entries had different budgets of steps, epochs or minutes.")
    elif records[0].recipe["minutes"] and max(seconds) > UNEQUAL_TIME * min(seconds):
        spread = f"from {min(seconds):.0f} to {max(seconds):.0f} s"
        notes.append(f"Training took {spread} at equal minutes: the budget is short, or the machine was busy.")
    if any(record.recipe["pretrained"] for record in records):
        notes.append("Training time leaves out the pretraining of a reused shape encoder.")
    return notes


def _csv_row(row: dict[str, Any]) -> dict[str, Any]:
    scores = {f"{name} {key}": each for name, own in row.get("fields", {}).items() for key, each in own.items()}
    values = {key: row[key] for key in ("entry", "seeds", "verdict") if key in row} | scores
    values |= {key: value for key, value in row.items() if key not in ("fields", "runs", "failures")}
    values["failures"] = "; ".join(f"{each['run']}: {each['reason']}" for each in row.get("failures", []))
    cells: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict) or value is None:
            cells |= {key: value and value["mean"], f"{key} std": value and value["std"]}
        else:
            cells[key] = value
    return {_inert(key): _inert(value) for key, value in cells.items()}


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
