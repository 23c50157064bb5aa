"""A model folder: model.safetensors, config.json and README.md. Nothing in it is ever unpickled or imported."""

import hashlib
import json
from collections.abc import Iterator
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Literal

import torch
from safetensors import SafetensorError
from safetensors.torch import load as load_tensors
from safetensors.torch import save as save_tensors

from pointop.devices import choose_device
from pointop.errors import PointopError, UsageError
from pointop.files import write_bytes, write_json, write_text
from pointop.inference.surrogate import Surrogate, SurrogateConfig
from pointop.registry import registry
from pointop.settings import Settings, Spec, validate
from pointop.shape_encoder import ShapeEncoder, ShapeEncoderConfig
from pointop.training.checkpoint import weights_of
from pointop.zoo.readme import readme

FORMAT_VERSION = 1
CONFIG, WEIGHTS, MODEL_FOLDER = "config.json", "model.safetensors", "model"

Model = Surrogate | ShapeEncoder


class ModelConfig(Settings):
    format_version: Literal[1] = 1
    written_by: str
    packages: dict[str, str]
    """For each component, as "kind/name", the package that installs it."""
    weights_sha256: str
    surrogate: SurrogateConfig | None
    shape_encoder: ShapeEncoderConfig | None


def _components(surrogate: SurrogateConfig | None, encoder: ShapeEncoderConfig | None) -> Iterator[tuple[str, str]]:
    if encoder:
        yield "pretrainer", encoder.pretrainer.name
    if surrogate:
        yield "search", surrogate.recipe.sampling.search.name
        for kind in ("encoder", "processor", "decoder"):
            spec: Spec = getattr(surrogate.recipe, kind)
            yield kind, spec.name
            listed = (item for option in spec.options.values() if isinstance(option, list) for item in option)
            names = (item.get("name") for item in listed if isinstance(item, dict))
            yield from (("operator", name) for name in names if name in registry().names("operator"))


def save_model(model: Model, folder: Path) -> None:
    surrogate = model.config if isinstance(model, Surrogate) else None
    encoder = model.shape_encoder if isinstance(model, Surrogate) else model
    components = _components(surrogate, encoder.config if encoder else None)
    weights = save_tensors(weights_of(model))
    config = ModelConfig(
        written_by=f"pointop {version('pointop')}",
        packages={f"{kind}/{name}": registry().find(kind, name).package for kind, name in components},
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        surrogate=surrogate,
        shape_encoder=encoder.config if encoder else None,
    )
    folder.mkdir(exist_ok=True)
    write_bytes(folder / WEIGHTS, weights)
    write_text(folder / "README.md", readme(model))
    write_json(folder / CONFIG, config.model_dump(mode="json"))  # last, since it marks the folder as whole


def locate(model: str | PathLike[str]) -> Path:
    """The model folder that a run folder, a model folder or a file in one stands for."""
    path = Path(model).expanduser()
    path = path.parent if path.name in (CONFIG, WEIGHTS) else path
    for folder in (path, path / MODEL_FOLDER):
        if (folder / CONFIG).is_file():
            return folder
    if (path / "recipe.yaml").is_file():
        raise PointopError(f"The run {path} has not finished. Repeat its command with --out {path} --resume.")
    reason = f"it has no {CONFIG}" if path.is_dir() else "it is a file" if path.exists() else "it does not exist"
    raise PointopError(f"{path} is no run or model folder: {reason}.")


def read_config(folder: Path) -> ModelConfig:
    path = folder / CONFIG
    try:
        content = json.loads(path.read_bytes())
        found = content["format_version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise PointopError(f"{path} is damaged, or not a pointop model's.") from None
    if isinstance(found, int) and found > FORMAT_VERSION:
        raise PointopError(f"{path} has format version {found}; this pointop reads {FORMAT_VERSION}. Upgrade pointop.")
    try:
        return validate(ModelConfig, content)
    except UsageError as error:
        raise PointopError(f"{path} is damaged: {error}") from None


def load(model: str | PathLike[str], device: str = "auto") -> Model:
    """The model in a run or model folder: a surrogate, or the shape encoder that `pretrain` made."""
    folder, place = locate(model), choose_device(device)
    config = read_config(folder)
    for component, package in config.packages.items():
        kind, _, name = component.partition("/")
        if name not in registry().names(kind):
            broken = registry().failures_in_words()
            raise PointopError(f"{folder} needs the {kind} '{name}'. Install the package '{package}'.{broken}")
    if not (folder / WEIGHTS).is_file():
        raise PointopError(f"{folder} has no {WEIGHTS}.")
    weights = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(weights).hexdigest() != config.weights_sha256:
        raise PointopError(f"{folder / WEIGHTS} is damaged, or another model's: its SHA-256 is not that in {CONFIG}.")
    try:
        with torch.random.fork_rng(devices=[]):  # initialising layers must not move the caller's random state
            encoder = ShapeEncoder(config.shape_encoder) if config.shape_encoder else None
            loaded = Surrogate(config.surrogate, encoder) if config.surrogate else encoder
        if loaded is None:
            raise UsageError("it describes no model")
        loaded.load_state_dict(load_tensors(weights))
    except (SafetensorError, RuntimeError, UsageError) as error:
        raise PointopError(f"{folder}: the weights do not fit {CONFIG}: {' '.join(str(error).split())[:400]}") from None
    if isinstance(loaded, Surrogate):
        loaded.folder = folder
    return loaded.to(place)


def load_surrogate(model: str | PathLike[str], device: str = "auto") -> Surrogate:
    if isinstance(loaded := load(model, device), Surrogate):
        return loaded
    raise PointopError(f"{model} is a shape encoder, which predicts no fields. Use it with train --pretrainer {model}.")
