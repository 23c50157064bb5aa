"""Taking the shape encoder of an earlier run."""

from pathlib import Path

from pointop.data.cache import digest
from pointop.data.survey import Survey
from pointop.errors import PointopError, listing
from pointop.inference.surrogate import Surrogate
from pointop.shape_encoder import ShapeEncoder
from pointop.zoo.folder import load


def load_shape_encoder(path: Path) -> ShapeEncoder:
    model = load(path, "cpu")
    encoder = model.shape_encoder if isinstance(model, Surrogate) else model
    if encoder is None:
        raise PointopError(f"{path} was trained without a pretrainer, so it has no shape encoder to reuse.")
    return encoder


def weights_digest(encoder: ShapeEncoder) -> str:
    return digest(*(tensor.cpu().numpy() for tensor in encoder.state_dict().values()))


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
    # A test shape that is also a training shape of this run is no secret to begin with.
    secret = {*config.seen_shapes} - {case.summary.shape_id for case in data.splits["train"] + data.splits["val"]}
    if leaked := [case.name for case in data.splits["test"] if case.summary.shape_id in secret]:
        raise PointopError(
            f"The shape encoder has seen the shapes of these test cases: {listing(leaked)}. "
            "Pretrain with the same split as this run."
        )
