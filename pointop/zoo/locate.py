"""What MODEL means in every command: a run or model folder, else a card's name, else a repository on the Hub."""

import re
from os import PathLike
from pathlib import Path

from pointop.errors import PointopError, suggest
from pointop.training.run import RECIPE, RUNS
from pointop.zoo.cards import BUNDLED, cards
from pointop.zoo.config import CONFIG, MODEL_FOLDER, WEIGHTS, read_config
from pointop.zoo.fetch import fetch

REPO_ID = re.compile(r"(\w[\w.-]*)/\w[\w.-]*(@\S+)?")


def _local_folder(path: Path) -> Path | None:
    path = path.parent if path.name in (CONFIG, WEIGHTS) else path
    for folder in (path, path / MODEL_FOLDER):
        if (folder / CONFIG).is_file():
            return folder
    if (path / RECIPE).is_file():
        raise PointopError(f"The run {path} has not finished. Repeat its command with --out {path} --resume.")
    return None


def is_published(model: str | PathLike[str]) -> bool:
    """Whether it names a card or a repository, and so means the same on any machine."""
    if not isinstance(model, str) or _local_folder(Path(model)):
        return False
    # A slip in a local path must not send that path to the Hub.
    repo = REPO_ID.fullmatch(model)
    return model in cards() or bool(repo and not Path(repo[1]).exists() and repo[1] != RUNS.name)


def portable_name(model: str) -> str:
    """A name for it that holds in any working folder."""
    return model if is_published(model) else str(Path(model).expanduser().absolute())


def locate(model: str | PathLike[str]) -> Path:
    """The model's folder. The Hub is asked only for what is not in the cache."""
    if is_published(model):
        try:
            return published_folder(str(model), refresh=False)
        except PointopError as error:
            if model in cards():
                raise
            raise PointopError(f"There is no folder {model}, so it was taken for a Hub repository. {error}") from None
    if folder := _local_folder(path := Path(model).expanduser()):
        return folder
    if len(path.parts) == 1 and not path.exists():
        raise PointopError(f"There is no folder or zoo model named '{model}'. {suggest(str(model), cards())}")
    reason = f"it has no {CONFIG}" if path.is_dir() else "it is a file" if path.exists() else "it does not exist"
    raise PointopError(f"{path} is no run or model folder: {reason}.")


def published_folder(name: str, refresh: bool) -> Path:
    if (card := cards().get(name)) is None:
        return fetch(name, refresh)
    if not card.weights:
        raise PointopError(f"'{name}' is a recipe without weights. Train it with:\n  {card.how_to_train()}")
    folder = card.folder if card.weights == BUNDLED else fetch(card.weights, refresh)
    if read_config(folder).weights_sha256 != card.sha256:
        raise PointopError(f"The weights at '{card.weights}' are not those of the card '{name}': the SHA-256 differs.")
    return folder
