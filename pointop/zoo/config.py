"""A model folder's config.json."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from pointop.errors import PointopError, UsageError
from pointop.inference.forecast import Forecaster, trained_model
from pointop.inference.surrogate import Surrogate, SurrogateConfig
from pointop.recipe import Recipe
from pointop.registry import registry
from pointop.settings import Settings, Spec, validate
from pointop.shape_encoder import ShapeEncoder, ShapeEncoderConfig

FORMAT_VERSION = 1
CONFIG, WEIGHTS, MODEL_FOLDER = "config.json", "model.safetensors", "model"
MAX_CONFIG_BYTES = 64 << 20
MAX_WEIGHT_BYTES = 16 << 30

Model = Surrogate | Forecaster | ShapeEncoder


class ModelConfig(Settings):
    format_version: Literal[1] = 1
    written_by: str
    packages: dict[Annotated[str, Field(pattern="^[a-z]+/.")], Annotated[str, Field(pattern=r"^\w[\w.-]*$")]]
    """For each component, as "kind/name", the package that installs it."""
    weights_sha256: str
    surrogate: SurrogateConfig | None
    shape_encoder: ShapeEncoderConfig | None

    @property
    def recipe(self) -> Recipe:
        own = self.surrogate or self.shape_encoder
        assert own is not None
        return own.recipe

    def missing_plugins(self) -> list[str]:
        """In words."""
        parts = ((*component.split("/", 1), package) for component, package in self.packages.items())
        return [
            f"the {kind} '{name}'. Install the package '{package}'."
            for kind, name, package in parts
            if name not in registry().names(kind)
        ]

    def build(self) -> Model:
        """Untrained."""
        encoder = ShapeEncoder(self.shape_encoder) if self.shape_encoder else None
        model = trained_model(self.surrogate, encoder) if self.surrogate else encoder
        assert model is not None
        return model


def specs_of(surrogate: SurrogateConfig | None, encoder: ShapeEncoderConfig | None) -> Iterator[tuple[str, Spec]]:
    """Each component that a model is built from, with its kind."""
    if encoder:
        yield "pretrainer", encoder.pretrainer
    if surrogate:
        yield "search", surrogate.recipe.sampling.search
        for kind in ("encoder", "processor", "decoder"):
            spec: Spec = getattr(surrogate.recipe, kind)
            yield kind, spec
            listed = (item for option in spec.options.values() if isinstance(option, list) for item in option)
            named = (item for item in listed if isinstance(item, dict))
            yield from (
                ("operator", Spec(**item)) for item in named if item.get("name") in registry().names("operator")
            )


def read_config(folder: Path, called: str | None = None) -> ModelConfig:
    """`called` stands for the file in messages."""
    path = folder / CONFIG
    called = called or str(path)
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise PointopError(f"{called} is larger than the limit of {MAX_CONFIG_BYTES >> 20} MB.")
    try:
        content = json.loads(path.read_bytes())
        found = content["format_version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise PointopError(f"{called} is damaged, or not a pointop model's.") from None
    if isinstance(found, int) and found > FORMAT_VERSION:
        raise PointopError(
            f"{called} has format version {found}; this pointop reads {FORMAT_VERSION}. Upgrade pointop."
        )
    try:
        config = validate(ModelConfig, content)
        network = config.surrogate and config.surrogate.recipe
        if not (network.encoder and network.processor and network.decoder if network else config.shape_encoder):
            raise UsageError("it describes no model.")
    except UsageError as error:
        raise PointopError(f"{called} is damaged: {error}") from None
    return config
