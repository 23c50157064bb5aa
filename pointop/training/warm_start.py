"""Fine-tuning: starting from a trained model, on data that may have other targets and conditions."""

import zlib
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
import torch
from torch import Tensor, nn

from pointop.cloud import Cloud
from pointop.data.clouds import CloudMaker
from pointop.data.schema import Schema, Spread, Target
from pointop.data.survey import Survey
from pointop.errors import PointopError, UsageError, listing
from pointop.inference.surrogate import TrainedModel
from pointop.layering import Layer, complete, merge
from pointop.model import Network
from pointop.physics import Physics
from pointop.progress import say
from pointop.zoo.folder import load_trained
from pointop.zoo.locate import portable_name

INHERITED = {"preset", "encoder", "processor", "decoder", "read_shape", "sampling", "frames"}
GENTLER_BY = 10
"""On bodies like its own, a model at the usual learning rate forgets more than it learns. On others it needs that."""
PROBE_POINTS = 64
ALIKE_WITHIN = 0.5
"""How far, relative to the model's frame, new data may reach beyond it or fall short of it, and still share it."""


def with_initial_model(stated: Layer) -> tuple[Layer, TrainedModel | None]:
    """The recipe over the network and sampling of the model that it starts from, if any, and that model."""
    if not stated.get("init"):
        return stated, None
    name = portable_name(str(stated["init"]))
    base = load_trained(name, "cpu")
    recipe = base.config.recipe
    own = recipe.model_dump(mode="json", include=INHERITED)
    for kind in ("encoder", "processor", "decoder"):
        if isinstance(asked := stated.get(kind), dict) and asked.get("name", own[kind]["name"]) != own[kind]["name"]:
            raise UsageError(
                f"{stated['init']} has the {kind} '{own[kind]['name']}', so it cannot start '{asked['name']}'."
            )
    if base.shape_encoder:
        own["pretrained"] = name
    pretrainer = (stated.get("pretrainer") or {}).get("name")
    if pretrainer and pretrainer != (recipe.pretrainer and recipe.pretrainer.name):
        raise UsageError("--init takes the model's own shape encoder, or its lack of one, so leave --pretrainer out.")
    if recipe.physics.symmetry and "symmetry" not in complete(merge(own, stated)).get("physics", {}):
        own["physics"] = {"symmetry": recipe.physics.symmetry}
    given = {key: value for key, value in stated.items() if key != "pretrained" or value}
    return merge(own, given, {"init": name}), base


def without_seen_tests(base: TrainedModel, data: Survey) -> None:
    """Leaves out the test cases that the model has trained or validated on. Raises for data that it cannot start on."""
    if (dim := data.cases[0].summary.dim) != base.schema.dim:
        raise PointopError(f"The model to start from is {base.schema.dim}D, and the data is {dim}D.")
    names = list(base.schema.conditions)
    known = [case for case in data.splits["test"] if all(case.number(name) is not None for name in names)]
    if seen := [case.name for case in known if case.identity(names) in base.config.seen_cases]:
        say(f"These test cases are left out, since the model to start from has seen them: {listing(seen)}")
        data.splits["test"] = [case for case in data.splits["test"] if case.name not in seen]


def in_frame_of(base: TrainedModel, schema: Schema, physics: Physics) -> Schema:
    """For bodies like the model's own, its normalisation, so that it starts out as good as it was.

    The ranges, for which prediction warns, are always those of the new data.
    """
    old, new = base.schema.frame, schema.frame
    reach = (np.abs(np.subtract(new.origin, old.origin)).max() + abs(new.scale - old.scale)) / old.scale
    if reach > ALIKE_WITHIN or physics.symmetry != base.physics.symmetry:
        return schema

    def kept(own: Spread, before: Spread | None) -> Spread:
        alike = (
            before is not None and own.std > 0 and max(own.high - before.mean, before.mean - own.low) < 6 * before.std
        )
        return own.model_copy(update={"mean": before.mean, "std": before.std}) if before and alike else own

    conditions = {name: kept(own, base.schema.conditions.get(name)) for name, own in schema.conditions.items()}
    bounds, slopes = (list(map(kept, getattr(schema, key), getattr(base.schema, key))) for key in ("bounds", "slopes"))
    return schema.model_copy(update={"frame": old, "conditions": conditions, "bounds": bounds, "slopes": slopes})


@torch.no_grad()
def graft(base: TrainedModel, network: Network, maker: CloudMaker) -> str:
    """Copies the model's weights into a prepared network, and says what is new.

    New inputs get weights of zero, so they change nothing at first. New targets keep their fresh ones.
    """
    old, new = base.network.state_dict(), network.state_dict()
    parameters = dict(network.named_parameters())
    # Buffers hold what `prepare` saw of the data, in the frame's units.
    names = [name for name in new if name in old and (name in parameters or maker.schema.frame == base.schema.frame)]
    before = {name: new[name].clone() for name in names if name.startswith("decoder.")}
    taken = {name for name in names if new[name].shape == old[name].shape}
    for name in taken:
        new[name].copy_(old[name])
    was, now = _inputs_by_layer(base.network, base.maker), _inputs_by_layer(network, maker)
    for name in was.keys() & now.keys():
        if len(new[name]) == len(old[name]):
            new[name].zero_()
            for source, target in _matching_columns(was[name], now[name]):
                new[name][:, target] = old[name][:, source]
            taken.add(name)
    rows = _matching_outputs(base, maker)
    for name, fresh in before.items():
        sizes = (base.network.dims.outputs, network.dims.outputs)
        if fresh.ndim and (len(old[name]), len(fresh)) == sizes and fresh.shape[1:] == old[name].shape[1:]:
            new[name].copy_(fresh)
            for old_rows, new_rows in rows.values():
                new[name][new_rows] = old[name][old_rows]
            taken.add(name)
    share = sum(parameters[name].numel() for name in taken & parameters.keys()) / sum(
        p.numel() for p in parameters.values()
    )
    if share < 0.5:
        raise UsageError(
            f"Only {share:.0%} of this network's weights fit the model to start from. Leave its sizes alone."
        )
    inputs = [name for name in maker.seen_conditions if name not in base.maker.seen_conditions]
    targets = [target.name for target in maker.schema.targets if target.name not in rows]
    return f"{share:.0%} of the weights; new conditions: {listing(inputs)}; new targets: {listing(targets)}"


def _mark(name: str) -> float:
    return 0.1 + 0.8 * zlib.crc32(name.encode()) / 2**32


def _inputs_by_layer(network: Network, maker: CloudMaker) -> dict[str, list[tuple[float, bool]]]:
    """For each weight matrix that reads features or conditions, a value for each column, and whether it is such.

    Every channel of a probe has a value of its own, so equal values show which columns are the same input, wherever a
    component has put them.
    """
    features, conditions = (torch.tensor(list(map(_mark, names))) for names in maker.channel_names())
    positions = torch.rand(1, PROBE_POINTS, maker.schema.dim, generator=torch.Generator().manual_seed(0))
    cloud = Cloud.of(positions, features.expand(1, PROBE_POINTS, -1), network.search)
    dims, marks = network.dims, {*features.tolist(), *conditions.tolist()}
    tokens = torch.zeros(1, dims.token_count, dims.token_width) if dims.token_width else None
    found: dict[str, list[tuple[float, bool]]] = {}
    names = {layer: f"{name}.weight" for name, layer in network.named_modules() if isinstance(layer, nn.Linear)}

    def record(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        row = inputs[0].reshape(-1, inputs[0].shape[-1])[0].tolist()
        if marks.intersection(row) or len(row) == dims.inputs:
            found.setdefault(names[layer], [(round(value, 5), value in marks) for value in row])  # type: ignore[index]

    hooks, training = [layer.register_forward_pre_hook(record) for layer in names], network.training
    derivations = network.derivations
    network.eval()(replace(cloud, conditions=conditions[None], tokens=tokens))
    network.train(training)
    network.derivations = derivations
    for hook in hooks:
        hook.remove()
    return found


def _matching_columns(old: list[tuple[float, bool]], new: list[tuple[float, bool]]) -> list[tuple[int, int]]:
    by_name = {column: index for index, column in enumerate(old) if column[1]}
    pairs = [(by_name[column], index) for index, column in enumerate(new) if column in by_name]
    # The other columns, such as sines or an earlier layer's output, keep their order.
    olds, news = ([index for index, column in enumerate(own) if not column[1]] for own in (old, new))
    matcher = SequenceMatcher(None, [old[i] for i in olds], [new[i] for i in news], autojunk=False)
    for _, start, stop, first, last in matcher.get_opcodes():
        if stop - start == last - first:
            pairs += zip(olds[start:stop], news[first:last])
    return pairs


def _matching_outputs(base: TrainedModel, maker: CloudMaker) -> dict[str, tuple[slice, slice]]:
    """For each target that the model has too, by its name or as pressure or shear, its old channels and its new."""

    def role(target: Target, physics: Physics) -> tuple[object, int]:
        roles = {physics.pressure: ("pressure",), physics.shear: ("shear",)}
        return roles.get(target.name, target.key), target.components

    old = {role(target, base.physics): channels for target, channels in base.schema.columns()}
    old |= {(target.key, target.components): channels for target, channels in base.schema.columns()}
    return {
        target.name: (source, channels)
        for target, channels in maker.schema.columns()
        if (source := old.get((target.key, target.components)) or old.get(role(target, maker.physics)))
    }
