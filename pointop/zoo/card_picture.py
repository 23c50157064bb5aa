"""The picture on a model's card. It shows none of the training data's shapes or fields."""

from contextlib import suppress
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from pointop.errors import PointopError
from pointop.inference.surrogate import Surrogate
from pointop.options import build
from pointop.shape_encoder import ShapeEncoder
from pointop.training.run import CURVE
from pointop.zoo.config import Model

SHAPE_SEED = 1 << 32


def draw_card_picture(model: Model, path: Path) -> str:
    """Gives its caption."""
    if isinstance(model, Surrogate):
        with suppress(PointopError):  # a folder of runs, or a data set that is not installed, has no generator
            if shape := build("dataset", model.config.recipe.data).unsolved_shape(SHAPE_SEED):
                conditions = {name: spread.typical for name, spread in model.schema.conditions.items()}
                model.predict(shape, conditions).draw(path)
                return "Its prediction for a generated shape."
    if isinstance(model, ShapeEncoder) and model.folder and (curve := model.folder.parent / CURVE).is_file():
        path.write_bytes(curve.read_bytes())
        return "Its loss during training."
    return _draw_scores(model, path)


@rc_context({"text.parse_math": False})
def _draw_scores(model: Model, path: Path) -> str:
    series: dict[str, dict[str, float]] = {}
    if isinstance(model, ShapeEncoder):
        caption, scores = "Its scores on shapes that it did not train on.", model.config.scores
        series["this encoder"] = {name: value for name, value in scores.items() if name != "unseen_shapes"}
    else:
        split = "test" if "test" in model.config.scores else "val"
        caption = f"Relative L2 error on the {'test' if split == 'test' else 'validation'} cases."
        guesses = {"fields": "this model", "last_frame": "the last frame again", "constant_mean": "the training mean"}
        for key, label in guesses.items():
            if errors := model.config.scores.get(split, {}).get(key):
                series[label] = {name: each["rel_l2"] or 0.0 for name, each in errors.items()}
    names = list(next(iter(series.values()), {}))
    figure = Figure(figsize=(7, 1.3 + 0.3 * len(names) * (len(series) + 1)), layout="constrained")
    axes = figure.subplots()
    for turn, (label, values) in enumerate(series.items()):
        places = [row + (turn - (len(series) - 1) / 2) / (len(series) + 1) for row in range(len(names))]
        axes.bar_label(
            axes.barh(places, list(values.values()), 1 / (len(series) + 1), label=label), fmt="%.3g", padding=3
        )
    caption = caption if names else "It had no cases to be scored on."
    axes.set(yticks=range(len(names)), yticklabels=names, title=caption.rstrip("."), xmargin=0.12)
    axes.invert_yaxis()
    if len(series) > 1:
        figure.legend(loc="outside lower center", ncols=len(series), frameon=False)
    figure.savefig(path, format="png", dpi=100)
    return caption
