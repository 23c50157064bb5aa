"""Naming recipes by what sets them apart."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pointop.errors import PointopError
from pointop.layering import complete, flattened, resolved
from pointop.training.run import INCIDENTAL

Dump = Mapping[str, Any]
"""A full recipe, as JSON values."""


def identity(recipe: Dump) -> dict[str, Any]:
    """By dotted key, all that makes a recipe another entry, and not just another run of the same one."""
    flat = flattened(recipe)
    timed = ["training.steps", "pretraining.steps"] if recipe["minutes"] else []
    ignored = {"seed", *INCIDENTAL, *timed}
    idle = ("pretraining.",) if recipe["pretrained"] or not recipe["pretrainer"] else ()
    return {key: value for key, value in flat.items() if key not in ignored and not key.startswith(idle)}


def _components(recipe: Dump) -> str:
    pretrainer = Path(recipe["pretrained"]).name if recipe["pretrained"] else (recipe["pretrainer"] or {}).get("name")
    return " + ".join(filter(None, [recipe["processor"]["name"], pretrainer]))


def _defaults(recipe: Dump) -> dict[str, Any]:
    bare = {key: recipe[key] for key in ("preset", "data")}
    bare |= {key: {"name": recipe[key]["name"]} for key in ("processor", "pretrainer") if recipe[key]}
    try:
        return flattened(resolved(complete(bare)).model_dump(mode="json"))
    except PointopError:  # its plugin is not installed here
        return {}


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def _opened(flat: dict[str, Any]) -> dict[str, Any]:
    """With each list of operators as its names, and their options beside it, as one would type them."""
    opened = {}
    for key, value in flat.items():
        if isinstance(value, list) and value and all(isinstance(item, dict) and "name" in item for item in value):
            opened[key] = [item["name"] for item in value]
            for option in {option: None for item in value for option in item if option != "name"}:
                values = [item[option] for item in value if option in item]
                same = all(each == values[0] for each in values)
                opened[f"{key.rpartition('.')[0]}.{option}"] = values[0] if same else values
        else:
            opened[key] = value
    return opened


def names_of(recipes: Sequence[Dump]) -> list[str]:
    """The processor and pretrainer, then each setting that is neither their default nor common to all."""
    flats = [_opened(identity(recipe)) for recipe in recipes]
    every = dict.fromkeys(key for flat in flats for key in flat)
    varying = [key for key in every if len({_text(flat[key]) for flat in flats if key in flat}) > 1]
    names = []
    for recipe, flat in zip(recipes, flats):
        defaults = _opened(_defaults(recipe))
        own = [key for key in varying if key in flat and flat[key] != defaults.get(key) and flat[key] is not None]
        implied = {"processor.name", "pretrainer.name", "pretrained"}
        implied |= {"training.steps"} if "training.epochs" in varying else set()
        implied |= {"processor.width"} if recipe.get("parameters") else set()
        settings = (f"{key.removeprefix('processor.')}={_text(flat[key])}" for key in own if key not in implied)
        names.append(" ".join([_components(recipe), *settings]))
    return names
