"""What a comparison trains, checked before any of it starts."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

from pydantic import PositiveInt

from pointop.comparison.naming import names_of
from pointop.data.case import Split
from pointop.errors import PointopError, UsageError, listing
from pointop.layering import Layer, RecipeLike, as_layer, merge, with_absolute_roots
from pointop.progress import console
from pointop.settings import Settings, validate

PLAN = "comparison.json"
DEFAULT_SEEDS = 3
MOST_RUNS = 10_000
SPLITS = ("test", "val")
# The head fits drag without the network, so every entry would get the same help from it.
UNAIDED: Layer = {"training": {"coefficient_head": False}}


@dataclass(frozen=True)
class Job:
    entry: str
    recipe: Layer
    folder: Path

    def __str__(self) -> str:
        return f"{self.entry}, seed {self.recipe['seed']}"


class Entry(Settings):
    name: str
    folder: str
    recipe: dict[str, Any]


class Plan(Settings):
    format_version: Literal[1] = 1
    seeds: PositiveInt
    entries: list[Entry]

    @classmethod
    def read(cls, folder: Path) -> "Plan":
        try:
            return validate(cls, json.loads((folder / PLAN).read_bytes()))
        except ValueError as error:
            raise PointopError(f"{folder / PLAN} is damaged, or from a newer pointop: {error}") from None

    def jobs(self, folder: Path) -> list[Job]:
        """Seed by seed, so that a comparison cut short has run every entry equally often."""
        return [
            Job(entry.name, entry.recipe | {"seed": seed}, folder / Path(entry.folder).name / f"seed-{seed}")
            for turn in range(self.seeds)
            for entry in self.entries
            for seed in [entry.recipe.get("seed", 0) + turn]
        ]


def require_split(split: str) -> None:
    if split not in SPLITS:
        raise UsageError(f"--split must be {' or '.join(SPLITS)}, not '{split}'.")


def checked_plan(
    entries: Mapping[str, RecipeLike] | Sequence[RecipeLike] | None, seeds: int | None, split: str, earlier: Plan | None
) -> Plan:
    """The `earlier` plan with any new entries. Checking them fills the cache, so the first run pays no extra time."""
    require_split(split)
    plan = Plan(
        seeds=seeds or (earlier.seeds if earlier else DEFAULT_SEEDS), entries=earlier.entries if earlier else []
    )
    recipes = list(entries.values() if isinstance(entries, Mapping) else entries or [])
    if not 0 < (runs := (len(plan.entries) + len(recipes)) * plan.seeds) <= MOST_RUNS:
        raise UsageError(f"A comparison has from 1 to {MOST_RUNS:,} runs, and this one would have {runs:,}.")
    layers = [_portable(merge(UNAIDED, as_layer(recipe))) for recipe in recipes]
    known = [entry.recipe for entry in plan.entries]
    given = list(map(str, entries)) if isinstance(entries, Mapping) else None
    new = [(name, layer) for name, layer in zip(given or [""] * len(layers), layers) if layer not in known]
    everything = known + [layer for _, layer in new]
    automatic = names_of(_checked(everything, split))
    names = [entry.name for entry in plan.entries] if given else automatic[: len(known)]
    names += [name or fallback for (name, _), fallback in zip(new, automatic[len(known) :])]
    if twice := {name for name in names if names.count(name) > 1}:
        advice = "For runs that differ only in their seed, use --seeds."
        raise UsageError(f"Several entries are the same, or have the same name: {listing(sorted(twice))}. " + advice)
    folders = [entry.folder for entry in plan.entries]
    folders += [f"{number + 1}-{_slug(names[number])}" for number in range(len(known), len(names))]
    plan.entries = [Entry(name=n, folder=f, recipe=layer) for n, f, layer in zip(names, folders, everything)]
    return plan


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", name)[:60].strip("-.")


def _portable(layer: Layer) -> Layer:
    """As JSON gives it back, and with a path to the data that holds from any working folder."""
    return json.loads(json.dumps(with_absolute_roots(layer), default=str))


def _checked(layers: list[Layer], split: str) -> list[dict[str, Any]]:
    """The full recipes. Raises for one that cannot start, and unless all are scored on the same cases and fields."""
    from pointop.training.experiment import rehearse, require_known

    for layer in layers:  # a slip of the keyboard shows before any data is read
        require_known(layer)
    recipes, scored, quiet = [], set(), console.quiet
    try:
        for layer in layers:
            data = rehearse(layer)
            console.quiet = True  # the others would repeat what the first found in the data
            recipes.append(data.recipe.model_dump(mode="json"))
            scored.add(
                (frozenset(case.content for case in data.splits[cast(Split, split)]), frozenset(data.recipe.targets))
            )
    finally:
        console.quiet = quiet
    if len(scored) > 1:
        raise UsageError(
            f"The entries differ in their targets or their {split} cases, so their errors cannot be compared."
        )
    if not scored.pop()[0]:
        raise PointopError(f"The data has no {split} cases to compare on.")
    return recipes
