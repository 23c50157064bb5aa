"""Recipes in the making: nested dictionaries, each layer overriding the one before."""

import re
from collections.abc import Mapping
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from pointop.errors import UsageError, suggest
from pointop.options import over, resolve
from pointop.recipe import FORMAT_VERSION, PRESETS, Recipe, Sampling, Training
from pointop.registry import registry
from pointop.settings import validate

Layer = dict[str, Any]
RecipeLike = Recipe | Mapping[str, Any] | str | PathLike[str]

FOLDER_DATASET = "folder"
MAX_RECIPE_BYTES = 1 << 20
MAX_ALIASES = 20
_SPEC_KEYS = ("data", "encoder", "processor", "decoder", "pretrainer", "loss", "search")


class _Loader(yaml.SafeLoader):
    """YAML without the surprises of version 1.1: `001`, `no` and dates stay text, and a repeated key is an error."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(("null", "merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        return self.construct_object(node, deep=True)  # which refuses a value that contains itself

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        first: dict[str, yaml.Node] = {}
        for key, _ in node.value:
            if first.setdefault(str(key.value), key) is not key:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' occurs twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes any text that this loader, or a standard one, would take for something else."""


for _tag, _pattern in {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?",
}.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        if sum(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, _Loader)) > MAX_ALIASES:
            raise UsageError(f"{source} has more than {MAX_ALIASES} YAML aliases, which is the limit.")
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def to_yaml(recipe: Recipe) -> str:
    return yaml.dump(recipe.model_dump(mode="json"), Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def as_layer(recipe: RecipeLike) -> Layer:
    """A recipe object, a dictionary, a YAML file, or a preset, card or model by name, with only what it states."""
    if isinstance(recipe, str | PathLike):
        path = Path(recipe)
        if str(recipe) in PRESETS:
            return {"preset": str(recipe)}
        if not path.is_file():
            return _normalised(_published_recipe(recipe))
        if path.stat().st_size > MAX_RECIPE_BYTES:
            raise UsageError(f"{path} is larger than a recipe may be ({MAX_RECIPE_BYTES >> 20} MB).")
        content = parse_yaml(path.read_bytes(), str(path))
        if not isinstance(content, dict):
            raise UsageError(f"{path} must hold keys and values, such as 'processor: NAME'.")
        if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
            raise UsageError(f"{path} has format version {version}; this pointop reads {FORMAT_VERSION}. Upgrade it.")
        return _normalised(content)
    return _normalised(recipe)


def _published_recipe(name: str | PathLike[str]) -> Layer:
    # The zoo reads recipes, and so cannot be imported ahead of this module.
    from pointop.zoo.cards import cards
    from pointop.zoo.config import read_config
    from pointop.zoo.locate import is_published, locate
    from pointop.zoo.portable import portable

    if (card := cards().get(str(name))) and card.recipe:
        return card.recipe
    if Path(name).suffix.lower() in (".yaml", ".yml", ".json") or not (Path(name).is_dir() or is_published(name)):
        known = suggest(str(name), [*PRESETS, *cards()])
        raise UsageError(f"The recipe '{name}' is neither a file nor a preset, card or model. {known}")
    return portable(read_config(locate(name)).recipe).model_dump(mode="json")


def _normalised(value: Any, key: str = "") -> Any:
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json", exclude_unset=True)
    if isinstance(value, PathLike):
        value = str(value)
    if key == "data" and isinstance(value, str):
        return _data_layer(value)
    if key in _SPEC_KEYS and isinstance(value, str):
        return {"name": value}
    if isinstance(value, Mapping):
        nested = key in ("", "training", "pretraining", "sampling")
        return {name: _normalised(item, name if nested else "option") for name, item in value.items()}
    return value


def _data_layer(name_or_folder: str) -> Layer:
    """A name wins over a folder of the same name, which `./name` reaches."""
    names = registry().names("dataset")
    if name_or_folder in names:
        return {"name": name_or_folder}
    if not Path(name_or_folder).expanduser().exists() and not re.search(r"[/\\.]", name_or_folder):
        raise UsageError(f"There is no folder or data set named '{name_or_folder}'. {suggest(name_or_folder, names)}")
    return {"name": FOLDER_DATASET, "root": name_or_folder}


def setting(text: str) -> Layer:
    """The layer of one `--set KEY=VALUE`."""
    return _nested(*_assignment(text, "--set", "KEY=VALUE, such as training.epochs=50"))


def variants(text: str) -> list[Layer]:
    """The layers of one `--vary KEY=[A,B]`."""
    keys, values = _assignment(text, "--vary", form := "KEY=[A,B], such as 'processor.blocks=[2,4]'")
    if not isinstance(values, list) or not values:
        raise UsageError(f"--vary takes {form}, not '{text}'.")
    return [_nested(keys, value) for value in values]


def _assignment(text: str, flag: str, form: str) -> tuple[list[str], Any]:
    key, equals, value = text.partition("=")
    if not equals or not all(keys := [part.strip() for part in key.split(".")]):
        raise UsageError(f"{flag} takes {form}, not '{text}'.")
    return keys, parse_yaml(value, f"{flag} {key}")


def _nested(keys: list[str], value: Any) -> Layer:
    return as_layer(reduce(lambda inner, name: {name: inner}, reversed(keys), value))


def flattened(value: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted key."""
    flat: dict[str, Any] = {}
    for key, item in value.items():
        flat |= flattened(item, f"{prefix}{key}.") if isinstance(item, dict) else {prefix + key: item}
    return flat


def merge(*layers: Mapping[str, Any]) -> Layer:
    merged: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            old = merged.get(key)
            merged[key] = value
            # An empty mapping is a way to say "none".
            if isinstance(old, dict) and isinstance(value, Mapping) and value:
                another = "name" in old and "name" in value and old["name"] != value["name"]
                merged[key] = value if another else merge(old, value)  # its options would mean nothing to another
        if "epochs" in layer and "steps" not in layer:
            merged.pop("steps", None)
    return merged


def with_absolute_roots(layer: Layer) -> Layer:
    """So that it names the same folders from any working folder."""
    layer = dict(layer)
    if isinstance(data := layer.get("data"), dict) and "root" in data:
        layer["data"] = {"name": FOLDER_DATASET, **data, "root": str(Path(str(data["root"])).expanduser().absolute())}
    if isinstance(layer.get("pretraining"), dict):
        layer["pretraining"] = with_absolute_roots(layer["pretraining"])
    return layer


def complete(stated: Layer) -> Layer:
    """What the user stated, on top of what the data set and the preset say."""
    stated = with_absolute_roots(stated)
    if not isinstance(stated.get("data"), dict) or not stated["data"].get("name"):
        raise UsageError("The recipe needs 'data': the name of a data set, or a folder of runs.")
    dataset = registry().find("dataset", str(stated["data"]["name"])).component
    preset = stated.get("preset", dataset.recipe.get("preset", Recipe.model_fields["preset"].default))
    if preset not in (known := [*PRESETS, *dataset.recipes]):
        raise UsageError(f"There is no preset '{preset}'. {suggest(str(preset), known)}")
    particular = dataset.recipe_for(resolve("dataset", stated["data"], preset, "data").options, preset)
    layers = (PRESETS.get(preset, {}), dataset.recipe, dataset.recipes.get(preset, {}), particular)
    layer, sizes = merge(*map(_normalised, layers), stated), dataset.sizes.get(preset, {})
    if isinstance(processor := layer.get("processor"), dict):
        own = dict(sizes.get(str(processor.get("name")), {}))
        if layer.get("parameters"):  # which then decide the width
            own.pop("width", None)
        layer["processor"] = own | processor
    return layer


def resolved(layer: Layer) -> Recipe:
    """The validated recipe, with the default components named and every component's options written out."""
    layer = dict(layer)
    if processor := layer.get("processor"):
        core = registry().find("processor", resolve("processor", processor).name).component
        if layer.get("pretrainer") or layer.get("pretrained"):
            layer["read_shape"] = True
        encoder = core.token_encoder if layer.get("read_shape") and not core.uses_tokens else core.encoder
        for kind, default in (("encoder", encoder), ("decoder", core.decoder)):
            layer[kind] = over(default, layer.get(kind))
    defaults_named = {"training": {"loss": Training().loss}, "sampling": {"search": Sampling().search}}
    recipe = validate(Recipe, merge(_normalised(defaults_named), layer))
    recipe.data = resolve("dataset", recipe.data, recipe.preset, "data")
    if recipe.pretraining.data:
        recipe.pretraining.data = resolve("dataset", recipe.pretraining.data, recipe.preset, "pretraining.data")
    recipe.training.loss = resolve("loss", recipe.training.loss, recipe.preset, "training.loss")
    recipe.sampling.search = resolve("search", recipe.sampling.search, recipe.preset, "sampling.search")
    for kind in ("encoder", "processor", "decoder", "pretrainer"):
        if spec := getattr(recipe, kind):
            setattr(recipe, kind, resolve(kind, spec, recipe.preset))
    if recipe.sampling.mode == "area" and recipe.sampling.surface_points == "all":
        raise UsageError("sampling.surface_points=all needs sampling.mode=mesh.")
    return recipe
