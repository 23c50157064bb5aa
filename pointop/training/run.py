"""A run's folder: choosing it, owning it, and telling whether it may be continued."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pointop.errors import PointopError, UsageError, listing
from pointop.files import write_json, write_text
from pointop.layering import as_layer, flattened, to_yaml
from pointop.recipe import Recipe
from pointop.settings import validate

RECIPE, SPLIT, RESULTS, LOCK = "recipe.yaml", "split.json", "results.json", ".lock"
METRICS, CURVE = "metrics.jsonl", "loss.png"
RUNS = Path("runs")
# Where things lie, and how often they are saved, has no bearing on the weights. Content is compared by digest.
INCIDENTAL = ("data.root", "pretraining.data.root", "training.checkpoint_seconds", "pretraining.checkpoint_seconds")
_MAY_CHANGE = (*INCIDENTAL, "pretrained", "init")


def require_usable(out: Path | None, resume: bool) -> None:
    if out is None:
        if resume:
            raise UsageError("--resume needs --out RUN, the folder to start or to continue.")
        return
    if (out / RECIPE).exists():
        if not resume:
            raise PointopError(f"{out} already holds a run. Add --resume to continue it, or choose another --out.")
    elif out.exists():
        # A start that was cut short leaves no more than its lock and its split.
        ours = {LOCK, SPLIT} if (out / LOCK).exists() else set()
        if out.is_file() or any(p.name not in ours and not p.name.startswith(".partial-") for p in out.iterdir()):
            raise PointopError(f"{out} exists and is no run of pointop, so it stays as it is. Choose another --out.")


def fresh_folder(name: str) -> Path:
    RUNS.mkdir(exist_ok=True)
    for number in count(1):
        try:
            (folder := RUNS / f"{name}-{number}").mkdir()
            break
        except FileExistsError:
            continue
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when the process ends, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise PointopError(f"Another process is training in {folder}.") from None
    try:
        yield
    finally:
        lock.release()


def begin(folder: Path, recipe: Recipe, record: Mapping[str, Any]) -> None:
    write_json(folder / SPLIT, record)
    write_text(folder / RECIPE, to_yaml(recipe))  # last, since it marks the folder as a run


def continued(folder: Path, recipe: Recipe, record: Mapping[str, Any]) -> Recipe:
    """The recipe with the run's own step counts. Raises unless the recipe and the data are otherwise the run's."""
    saved = validate(Recipe, as_layer(folder / RECIPE))
    try:
        saved_record = json.loads((folder / SPLIT).read_bytes())
    except (OSError, ValueError):
        raise PointopError(f"{folder / SPLIT} is missing or damaged, so the run cannot be continued.") from None
    recipe = recipe.model_copy(deep=True)
    for stage in ("pretraining", "training"):
        if getattr(recipe, stage).steps is None:
            getattr(recipe, stage).steps = getattr(saved, stage).steps
    before, now = flattened(saved.model_dump(mode="json")), flattened(recipe.model_dump(mode="json"))
    keys = [key for key in before | now if before.get(key) != now.get(key) and key not in _MAY_CHANGE]
    old, new = flattened(saved_record.get("digests", {})), flattened(record["digests"])
    cases = [key.removeprefix("cases.") for key in old | new if old.get(key) != new.get(key)]
    if keys:
        changes = listing(f"{key} was {before.get(key)} and is now {now.get(key)}" for key in keys)
        raise PointopError(f"{folder} cannot be continued with a changed recipe: {changes}.")
    if cases or saved_record != record:
        raise PointopError(
            f"{folder} cannot be continued, since its data has changed: {listing(cases or ['the split'])}."
        )
    return recipe
