"""The zoo's cards: Markdown files whose front matter says where a model's weights are, or how to train it."""

import shlex
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from pointop.layering import parse_yaml
from pointop.options import options_of
from pointop.settings import Settings, validate

BUNDLED = "bundled"


class Card(Settings):
    name: str
    summary: str
    weights: str | None = None
    """ "bundled", or "owner/name@revision" on the Hub. None for a recipe that nobody has trained here."""
    sha256: str | None = None
    """Of the weights, wherever they are."""
    licence: str | None = None
    """Of the weights."""
    recipe: dict[str, Any] | None = None
    """A model has its own in its config."""
    text: str

    @property
    def folder(self) -> Path:
        """Of its picture and, if bundled, its weights."""
        return _root() / self.name

    def how_to_train(self) -> str:
        words = ["pointop", "train", "--recipe", self.name]
        data = (self.recipe or {}).get("data", {})
        options = options_of("dataset", data if isinstance(data, str) else data["name"])
        return shlex.join(words + ["--set", "data.root=DIR"] * ("root" in options))


def _root() -> Path:
    return Path(str(files("pointop.zoo_cards")))


def read_card(path: Path) -> Card:
    _, front_matter, text = path.read_text("utf-8").split("---\n", 2)
    return validate(Card, parse_yaml(front_matter, str(path)) | {"name": path.stem, "text": text.strip()}, path.name)


@cache
def cards() -> dict[str, Card]:
    """By name, those with weights first."""
    every = sorted(map(read_card, _root().glob("*.md")), key=lambda card: (not card.weights, card.name))
    return {card.name: card for card in every}
