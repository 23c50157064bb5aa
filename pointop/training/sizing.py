"""Choosing a processor's width for a number of parameters."""

from bisect import bisect_left
from functools import cache

import torch

from pointop.cloud import Dims
from pointop.errors import UsageError
from pointop.model import Network
from pointop.recipe import Recipe
from pointop.settings import Spec

WIDTHS = range(1, 8193)
MOST_REFUSED_IN_A_ROW = 64
TOLERANCE = 0.25


def with_width(recipe: Recipe, width: int) -> Spec:
    assert recipe.processor is not None
    return recipe.processor.model_copy(update={"width": width})


def matched_width(recipe: Recipe, dims: Dims) -> int:
    """The width, among those that the components accept, whose network comes nearest to `recipe.parameters`."""
    assert recipe.processor is not None and recipe.parameters is not None
    wanted = recipe.parameters

    @cache
    def accepted(start: int, direction: int) -> tuple[float, int]:
        """The parameters at the first such width from `start` on, and that width."""
        for width in range(start, max(0, start + direction * MOST_REFUSED_IN_A_ROW), direction):
            try:
                with torch.device("meta"):
                    network = Network.of(recipe.model_copy(update={"processor": with_width(recipe, width)}), dims)
            except (ValueError, AssertionError):  # such as no multiple of the number of heads
                continue
            return sum(parameter.numel() for parameter in network.parameters()), width
        return torch.inf, start

    above = WIDTHS[min(bisect_left(WIDTHS, float(wanted), key=lambda width: accepted(width, 1)[0]), len(WIDTHS) - 1)]
    count, width = min(accepted(above, 1), accepted(above - 1, -1), key=lambda each: abs(each[0] - wanted))
    if abs(count - wanted) > TOLERANCE * wanted:
        nearest = f"the nearest is {count:,}, at width {width}" if count < torch.inf else "it accepts no width"
        raise UsageError(f"No width gives '{recipe.processor.name}' about {wanted:,} parameters: {nearest}.")
    return width
