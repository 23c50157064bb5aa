"""Taking the shape encoder of an earlier run."""

from pathlib import Path

from torch import nn

from pointop.data.cache import digest
from pointop.data.likeness import leaked_shapes
from pointop.data.survey import Survey
from pointop.errors import PointopError, UsageError, listing
from pointop.inference.surrogate import TrainedModel
from pointop.layering import Layer
from pointop.registry import registry
from pointop.shape_encoder import ShapeEncoder
from pointop.zoo.cards import cards
from pointop.zoo.folder import load
from pointop.zoo.locate import portable_name


def load_shape_encoder(path: str | Path) -> ShapeEncoder:
    model = load(path, "cpu")
    encoder = model.shape_encoder if isinstance(model, TrainedModel) else model
    if encoder is None:
        raise PointopError(f"{path} was trained without a pretrainer, so it has no shape encoder to reuse.")
    return encoder


def with_reused_encoder(stated: Layer, solved: bool) -> tuple[Layer, ShapeEncoder | None]:
    """The recipe with the pretrainer of the run that it names, if any, and that run's encoder."""
    name = (stated.get("pretrainer") or {}).get("name") if isinstance(stated.get("pretrainer"), dict) else None
    is_model = (
        name and name not in registry().names("pretrainer") and (Path(name).exists() or "/" in name or name in cards())
    )
    if not (path := name if is_model else stated.get("pretrained")):
        return stated, None
    if not solved:
        raise UsageError(f"pretrain takes a pretrainer's name. {path} is trained already; give it to train.")
    encoder = load_shape_encoder(str(path))
    own = encoder.config.pretrainer.model_dump()
    asked = {key: value for key, value in (stated.get("pretrainer") or {}).items() if key != "name"}
    if any(own.get(key) != value for key, value in asked.items()):
        raise UsageError(f"The encoder in {path} is trained already, so its options cannot be set.")
    return stated | {"pretrainer": own, "pretrained": portable_name(str(path))}, encoder


def weights_digest(model: nn.Module) -> str:
    return digest(*(tensor.cpu().numpy() for tensor in model.state_dict().values()))


def check_reusable(encoder: ShapeEncoder, data: Survey) -> None:
    config, summary, symmetry = encoder.config, data.cases[0].summary, data.recipe.physics.symmetry
    if config.dim != summary.dim:
        raise PointopError(f"The shape encoder is {config.dim}D, and the data is {summary.dim}D.")
    if config.symmetry != symmetry:
        both = f"the symmetry {config.symmetry or 'none'}, and this run has {symmetry or 'none'}"
        raise PointopError(f"The shape encoder has {both}. Give both the same --symmetry.")
    if not 0.1 < summary.size / (2 * config.frame.scale) < 3:
        sizes = f"about {2 * config.frame.scale:.3g} long, and these are {summary.size:.3g}"
        raise PointopError(f"The shape encoder trained on bodies {sizes}. Pretrain on this data instead.")
    if config.shape_from != (own := data.recipe.sampling.shape_from):
        raise PointopError(f"The shape encoder needs sampling.shape_from={config.shape_from}, and this run has {own}.")
    if leaked := sorted({case.name for case in leaked_shapes(config.seen_landmarks(), data.splits).values()}):
        raise PointopError(
            f"The shape encoder has seen the shapes of these test cases: {listing(leaked)}. Pretrain on this run's "
            "--data and split, with any further shapes as --shapes DIR, which leaves the test shapes out."
        )
