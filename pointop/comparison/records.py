"""What finished runs hold, gathered by entry."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pointop.comparison.naming import identity, names_of
from pointop.comparison.plan import PLAN, Plan
from pointop.comparison.worker import FAILURE, log_of
from pointop.errors import PointopError
from pointop.layering import as_layer
from pointop.training import run


@dataclass(frozen=True)
class Record:
    folder: Path
    recipe: dict[str, Any]
    results: dict[str, Any]
    report: dict[str, Any]
    """The scores on the chosen split."""
    cases: dict[str, str]
    """That split's cases: the digest of each by its name."""
    history: list[dict[str, Any]]

    @property
    def metric(self) -> str:
        """The one that it trained for."""
        return "normalised_l2" if self.recipe["training"]["loss"]["name"] == "normalised-l2" else "rel_l2"

    @classmethod
    def read(cls, folder: Path, split: str) -> "Record":
        try:
            results, splits = (json.loads((folder / name).read_bytes()) for name in (run.RESULTS, run.SPLIT))
            if "parameters" not in results:
                raise PointopError(f"{folder} is a run of `pretrain`, which has no fields to compare.")
            if split not in results:
                raise PointopError(f"{folder} has no {split} cases to compare on.")
            history = [json.loads(line) for line in (folder / run.METRICS).read_bytes().splitlines()]
            cases = {name: splits["digests"]["cases"][name] for name in splits[split]}
        except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
            raise PointopError(f"The run {folder} is damaged: {type(error).__name__}: {error}") from None
        return cls(folder, as_layer(folder / run.RECIPE), results, results[split], cases, history)


@dataclass
class Group:
    """The runs of one entry."""

    name: str
    records: list[Record] = field(default_factory=list)
    failures: list[dict[str, str]] = field(default_factory=list)
    """Each with its "run" and its "reason"."""

    def add(self, folder: Path, split: str) -> None:
        if (folder / run.RESULTS).exists():
            return self.records.append(Record.read(folder, split))
        failure = log_of(folder.absolute()).with_suffix(FAILURE)
        reason = failure.read_text("utf-8") if failure.exists() else "it has not finished"
        self.failures.append({"run": str(folder), "reason": reason})


def gather(paths: Iterable[Path], split: str) -> list[Group]:
    """From runs and from comparisons' folders. Runs that differ only in their seeds form one entry."""
    found: dict[Path, str | None] = {}
    for path in {path.resolve(): path for path in paths}.values():
        if (path / PLAN).exists():
            found |= {job.folder: job.entry for job in Plan.read(path).jobs(path)}
        elif (path / run.RECIPE).exists():
            found.setdefault(path, None)
        else:
            raise PointopError(f"{path} is no run and no comparison: it has neither {run.RECIPE} nor {PLAN}.")
    groups: dict[str, Group] = {}
    recipes: dict[str, dict[str, Any]] = {}
    planned = len({folder.parent.parent for folder, name in found.items() if name}) == 1 and all(found.values())
    for folder, name in found.items():
        key = name or ""
        if not planned and (folder / run.RECIPE).exists():
            if not (recipe := as_layer(folder / run.RECIPE)).get("processor"):
                raise PointopError(f"{folder} is a run of `pretrain`, which has no fields to compare.")
            recipes[key := json.dumps(identity(recipe), sort_keys=True)] = recipe
        groups.setdefault(key, Group(key)).add(folder, split)
    for key, name in zip(recipes, names_of(list(recipes.values()))):
        groups[key].name = name
    _require_comparable(list(groups.values()), split)
    return list(groups.values())


def _require_comparable(groups: list[Group], split: str) -> None:
    records = [record for group in groups for record in group.records]
    for record in records[1:]:
        both = f"{records[0].folder} and {record.folder}"
        if record.cases != records[0].cases:
            raise PointopError(f"{both} have different {split} cases, so their errors cannot be compared.")
        if record.report["fields"].keys() != records[0].report["fields"].keys():
            raise PointopError(f"{both} have different targets, so their errors cannot be compared.")
    for group in groups:
        by_seed: dict[int, Record] = {}
        for record in group.records:
            if (first := by_seed.setdefault(record.recipe["seed"], record)) is not record:
                raise PointopError(
                    f"{first.folder} and {record.folder} have the same recipe and seed, which would hide the spread "
                    "between seeds. Leave one out."
                )
