"""A model folder: model.safetensors, config.json and README.md. Nothing in it is ever unpickled or imported."""

import hashlib
from importlib.metadata import version
from os import PathLike
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load as load_tensors
from safetensors.torch import save as save_tensors

from pointop.devices import choose_device
from pointop.errors import PointopError, UsageError, suggest
from pointop.files import write_bytes, write_json, write_text
from pointop.inference.forecast import Forecaster
from pointop.inference.surrogate import Surrogate, TrainedModel
from pointop.registry import registry
from pointop.training.checkpoint import weights_of
from pointop.zoo.cards import cards
from pointop.zoo.config import CONFIG, WEIGHTS, Model, ModelConfig, read_config, specs_of
from pointop.zoo.locate import REPO_ID, locate, published_folder
from pointop.zoo.plausible import require_plausible
from pointop.zoo.readme import readme


def save_model(model: Model, folder: Path) -> None:
    surrogate = model.config if isinstance(model, TrainedModel) else None
    encoder = model.shape_encoder if isinstance(model, TrainedModel) else model
    specs = specs_of(surrogate, encoder.config if encoder else None)
    weights = save_tensors(weights_of(model))
    config = ModelConfig(
        written_by=f"pointop {version('pointop')}",
        packages={f"{kind}/{spec.name}": registry().find(kind, spec.name).package for kind, spec in specs},
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        surrogate=surrogate,
        shape_encoder=encoder.config if encoder else None,
    )
    folder.mkdir(exist_ok=True)
    write_bytes(folder / WEIGHTS, weights)
    write_text(folder / "README.md", readme(model))
    write_json(folder / CONFIG, config.model_dump(mode="json"))  # last, since it marks the folder as whole


def load(model: str | PathLike[str], device: str = "auto") -> Model:
    """A surrogate, a forecaster or a shape encoder: from a run or model folder, a zoo card or the Hub."""
    place, folder = choose_device(device), locate(model)
    config = read_config(folder)
    for missing in config.missing_plugins():
        raise PointopError(f"{model} needs {missing}{registry().failures_in_words()}")
    if not (folder / WEIGHTS).is_file():
        raise PointopError(f"{folder} has no {WEIGHTS}.")
    try:
        with torch.random.fork_rng(devices=[]):  # initialising layers must not move the caller's random state
            require_plausible(config, (folder / WEIGHTS).stat().st_size, str(folder / CONFIG))
            weights = (folder / WEIGHTS).read_bytes()
            if hashlib.sha256(weights).hexdigest() != config.weights_sha256:
                reason = f"its SHA-256 is not that in {CONFIG}"
                raise PointopError(f"{folder / WEIGHTS} is damaged, or another model's: {reason}.")
            loaded = config.build()
        loaded.load_state_dict(load_tensors(weights))
    except (SafetensorError, RuntimeError, ValueError) as error:
        raise PointopError(f"{folder}: the weights do not fit {CONFIG}: {' '.join(str(error).split())[:400]}") from None
    loaded.folder = folder
    return loaded.to(place)


def load_trained(model: str | PathLike[str], device: str = "auto") -> Surrogate | Forecaster:
    if isinstance(loaded := load(model, device), TrainedModel):
        return loaded
    raise PointopError(f"{model} is a shape encoder, which predicts no fields. Use it with train --pretrainer {model}.")


def pull(name: str) -> Model:
    """The model of a card, or of "owner/name[@revision]" as the Hub has it now. It then loads offline too."""
    if name not in cards() and not REPO_ID.fullmatch(name):
        raise UsageError(f"'{name}' is neither a zoo model nor a Hub repository, owner/name. {suggest(name, cards())}")
    return load(published_folder(name, refresh=True), "cpu")
