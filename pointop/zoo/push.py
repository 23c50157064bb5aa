"""Publishing a model on the Hugging Face Hub, as one commit of four files."""

import json
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from pointop.errors import PointopError, UsageError
from pointop.zoo.cards import cards
from pointop.zoo.config import CONFIG, WEIGHTS, ModelConfig, read_config, specs_of
from pointop.zoo.folder import load
from pointop.zoo.hub import hub_errors
from pointop.zoo.hub_card import PICTURE, hub_card
from pointop.zoo.locate import REPO_ID, is_published
from pointop.zoo.portable import holds_path, portable

README = "README.md"
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


@dataclass(frozen=True)
class Pushed:
    repo: str
    folder: Path
    """The model's own."""
    files: dict[str, bytes] = field(repr=False)
    """All that leaves the machine, by name."""
    commit: str | None = None
    """None after a dry run, as are the next two."""
    url: str | None = None
    created: bool | None = None
    """Whether the repository is new. One that was there stays as private or public as it was."""

    @property
    def card(self) -> str:
        return self.files[README].decode()


def push(
    model: str | PathLike[str],
    repo: str,
    *,
    public: bool = False,
    dry_run: bool = False,
    licence: str | None = None,
    data_licence: str | None = None,
    picture: str | PathLike[str] | None = None,
) -> Pushed:
    """`licence` is that of the weights. `picture`, a PNG, takes the place of the generated one."""
    if not REPO_ID.fullmatch(repo) or "@" in repo:
        raise UsageError(f"A Hub repository is named owner/name, unlike '{repo}'.")
    from huggingface_hub import CommitOperationAdd, HfApi, errors, get_token
    from huggingface_hub.utils import validate_repo_id

    with hub_errors(repo):
        validate_repo_id(repo)
    folder, files = _files(model, repo, licence, data_licence, picture)
    if dry_run:
        return Pushed(repo, folder, files)
    if not get_token():
        raise PointopError("Pushing needs a token with write access. Log in with `hf auth login`, or set HF_TOKEN.")
    api, created = HfApi(), True
    try:
        with hub_errors(repo, writing=True):
            try:
                api.create_repo(repo, private=not public)
            except errors.HfHubHTTPError as error:
                if (status := error.response.status_code) not in (403, 409):
                    raise
                if status == 403:  # a token for one repository may create none, and is told so even where it exists
                    api.create_repo(repo, private=not public, exist_ok=True)
                created = False
            additions = [CommitOperationAdd(name, content) for name, content in files.items()]
            commit = api.create_commit(repo, additions, commit_message="Add a pointop model")
    except ValueError as error:  # the Hub's own check of the card
        raise PointopError(f"The Hub does not accept the card: {' '.join(str(error).split())}") from None
    return Pushed(repo, folder, files, commit.oid, f"{api.endpoint}/{repo}", created)


def _files(
    model: str | PathLike[str],
    repo: str,
    licence: str | None,
    data_licence: str | None,
    picture: str | PathLike[str] | None,
) -> tuple[Path, dict[str, bytes]]:
    from pointop.zoo.card_picture import draw_card_picture

    loaded, card = load(model, "cpu"), cards().get(str(model)) if is_published(model) else None
    assert loaded.folder is not None
    config = _public(read_config(loaded.folder), data_licence)
    caption = "A picture from the model's publisher."
    if picture is None and card and (card.folder / PICTURE).is_file():
        picture, caption = card.folder / PICTURE, "What it gives."
    with TemporaryDirectory() as scratch:
        if picture is None:
            caption = draw_card_picture(loaded, picture := Path(scratch, PICTURE))
        image = Path(picture).read_bytes()
    if not image.startswith(PNG_SIGNATURE):
        raise UsageError(f"--picture takes a PNG file, and {picture} is none.")
    readme = hub_card(
        loaded, config, repo, licence or (card.licence if card else None), card.text if card else "", caption
    )
    return loaded.folder, {
        WEIGHTS: (loaded.folder / WEIGHTS).read_bytes(),
        CONFIG: (json.dumps(config.model_dump(mode="json"), indent=2, ensure_ascii=False) + "\n").encode(),
        README: readme.encode(),
        PICTURE: image,
    }


def _public(config: ModelConfig, data_licence: str | None) -> ModelConfig:
    """Without local paths, and without the measurements of each shape that an encoder keeps to recognise it by."""
    if config.surrogate:
        config.surrogate.recipe = portable(config.surrogate.recipe)
    if config.shape_encoder:
        config.shape_encoder.recipe = portable(config.shape_encoder.recipe)
        config.shape_encoder.seen_shapes = dict.fromkeys(config.shape_encoder.seen_shapes, "")
    if data_licence:
        config.recipe.credit.licence = data_licence
    stated = {
        f"the {kind} '{spec.name}'": spec.options for kind, spec in specs_of(config.surrogate, config.shape_encoder)
    }
    stated |= {"the loss": config.recipe.training.loss.options, "`credit`": config.recipe.credit.model_dump()}
    stated |= {"the data": config.surrogate.folder_options} if config.surrogate else {}
    for what, options in stated.items():
        for name in (name for name, value in options.items() if holds_path(value)):
            raise PointopError(f"In {CONFIG}, '{name}' of {what} is a path on this machine, so nothing is pushed.")
    return config
