"""Whether the parts of a recipe can act together, which shows before any data is read."""

from pointop.errors import UsageError
from pointop.recipe import Recipe
from pointop.registry import registry


def require_consistent(recipe: Recipe, solved: bool) -> None:
    if not (recipe.processor if solved else recipe.pretrainer):
        kind = "processor" if solved else "pretrainer"
        raise UsageError(f"The recipe needs a '{kind}'. Choices: {', '.join(registry().names(kind))}.")
    if recipe.pretraining.data and (recipe.pretrained or not recipe.pretrainer):
        why = "the shape encoder is trained already" if recipe.pretrained else "the recipe has no pretrainer"
        raise UsageError(f"Further shapes (--shapes, pretraining.data) would have no effect, since {why}.")
    if recipe.training.encoder_rate and not recipe.pretrainer:
        raise UsageError("training.encoder_rate fine-tunes a shape encoder, and the recipe has no pretrainer.")
    if recipe.read_shape and recipe.encoder and recipe.processor:
        parts = (("encoder", recipe.encoder), ("processor", recipe.processor))
        if not any(registry().find(kind, spec.name).component.uses_tokens for kind, spec in parts):
            fitting = [e.name for e in registry().entries if e.kind == "encoder" and e.component.uses_tokens]
            raise UsageError(
                f"Neither the encoder '{recipe.encoder.name}' nor the processor '{recipe.processor.name}' reads "
                f"shape tokens, so {'the pretrainer' if recipe.pretrainer else 'read_shape'} would have no effect. "
                f"Use --encoder {' or '.join(fitting)}."
            )
