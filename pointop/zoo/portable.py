"""A recipe as a model keeps it: without anything that belongs to one machine."""

from pathlib import PureWindowsPath
from typing import Any

from pointop.recipe import Recipe
from pointop.settings import Spec
from pointop.zoo.cards import cards
from pointop.zoo.locate import REPO_ID


def holds_path(value: Any) -> bool:
    """Whether it is, or has inside it, a path from the root or from a home folder, on any system."""
    if isinstance(value, dict | list | tuple):
        return any(map(holds_path, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and (value.startswith("~/") or bool(PureWindowsPath(value).root))


def _without_paths(data: Spec) -> Spec:
    options = data.options.items()
    return Spec(name=data.name, **{k: v for k, v in options if k not in ("root", "exclude") and not holds_path(v)})


def portable(recipe: Recipe) -> Recipe:
    further = recipe.pretraining.data and _without_paths(recipe.pretraining.data)
    update: dict[str, Any] = {"data": _without_paths(recipe.data)}
    update["pretraining"] = recipe.pretraining.model_copy(update={"data": further})
    for key in ("pretrained", "init"):  # a recipe has local ones as absolute paths
        name = getattr(recipe, key) or ""
        update[key] = name if name in cards() or REPO_ID.fullmatch(name) else None
    return recipe.model_copy(update=update)
