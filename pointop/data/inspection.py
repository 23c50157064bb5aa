"""What a folder or file holds, what is wrong with it, and the command that trains on it."""

import json
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pointop.data.assembly import PatchChoiceError
from pointop.data.assumptions import column
from pointop.data.case import SPLITS, VOLUME_PREFIX, Problem, field_key
from pointop.data.survey import Survey, survey
from pointop.layering import Layer, as_layer, complete, flattened, merge


def inspect(data: str | PathLike[str], recipe: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The value that `pointop inspect --json` prints. It makes the checks of `train`, and writes nothing."""
    asked = as_layer(recipe or {})
    stated = complete(merge(as_layer({"data": data}), asked))
    found = survey(stated, keep=False)
    if choice := next((error for error in found.errors if isinstance(error, PatchChoiceError)), None):
        stated = merge(stated, {"data": {"patches": choice.likely}})
        found = survey(stated, keep=False)
        found.add([Problem("", f"Shown for the likely patches, which train must be told: {choice}", fatal=False)])
    cases = found.cases
    report: dict[str, Any] = {"data": str(data), "count": len(cases)}
    if cases:
        bounds = np.array([case.summary.bounds for case in cases])
        sizes = {key: [getattr(case.summary, key) for case in cases] for key in ("faces", "points", "volume_points")}
        splits = {case.name: split for split in SPLITS for case in found.splits[split]}
        report |= {
            "dim": cases[0].summary.dim,
            "sizes": {key: [min(counts), max(counts)] for key, counts in sizes.items() if any(counts)},
            "bounds": dict(zip("xyz", np.c_[bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)].tolist())),
            "fields": _fields(found),
            "conditions": _columns(found),
            "assumptions": found.findings,
            "cases": [
                {"name": case.name, "split": splits.get(case.name), **case.summary.model_dump(include=_CASE_FACTS)}
                for case in cases
            ],
        }
    report["problems"] = [asdict(problem) for problem in found.problems]
    return report | {"command": _command(data, found, asked) if cases else None}


_HAVE_FLAGS = ("data.files", "data.patches", "targets", "conditions", "physics.symmetry")
_CASE_FACTS = {"faces", "points", "volume_points", "bounds", "area", "frontal_area", "closed"}


def _fields(found: Survey) -> dict[str, Any]:
    fields = {}
    for name in dict.fromkeys(name for case in found.cases for name in case.summary.fields):
        own = [case.summary.fields[name] for case in found.cases if name in case.summary.fields]
        fields[name] = {
            "location": " and ".join(Counter(field.location for field in own)),
            "components": own[0].components,
            "cases": len(own),
            "range": [min(field.low for field in own), max(field.high for field in own)],
        }
    return fields


def _columns(found: Survey) -> dict[str, Any]:
    headers = dict.fromkeys(header for case in found.cases for header in case.columns)
    used = {case.header(name) for case in found.cases[:1] for name in found.recipe.conditions}
    values = {header: column(found.cases, header) for header in headers}
    return {
        header: {"range": [float(np.nanmin(own)), float(np.nanmax(own))], "used": header in used}
        for header, own in values.items()
        if np.isfinite(own).any()
    }


def _command(data: str | PathLike[str], found: Survey, asked: Layer) -> str | None:
    recipe, fields = found.recipe, [name for case in found.cases for name in case.summary.fields]
    if Path(data).is_file():
        return None
    words = ["pointop", "train" if fields else "pretrain", "--data", str(data)]
    for option, key in (("--files", "files"), ("--patch", "patches")):
        words += _repeated(option, recipe.data.options.get(key, []))
    if fields:
        first = fields[0].removeprefix(VOLUME_PREFIX)
        words += _repeated(
            "--target", recipe.targets or [first if field_key(first, fields) == fields[0] else fields[0]]
        )
        words += _repeated("--condition", recipe.conditions)
    words += _repeated("--symmetry", [recipe.physics.symmetry] if recipe.physics.symmetry else [])
    return shlex.join(words + _repeated("--set", _settings(asked)))


def _repeated(option: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def _settings(asked: Layer) -> list[str]:
    """What the user set for the inspection and must set again for training, where no flag says it."""
    settings = ((key, value) for key, value in flattened(asked).items() if key not in _HAVE_FLAGS)
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings]
