"""Ranking designs by drag, with ties where the difference is too small to trust."""

from collections.abc import Mapping, Sequence
from math import hypot
from typing import Any


def rank_by_drag(results: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """For each result of `Prediction.as_dict`: its `rank` from 1, and the indices of those that it is `tied_with`.

    Designs rank by force, since a larger body can have the lower Cd and the higher drag. Two tie when they differ by
    less than their error bands taken together; without a band no difference can be trusted.
    """
    areas = [result["cd"] * result["reference_area"] for result in results]
    bands = [(result["cd_band"] or float("inf")) * result["reference_area"] for result in results]
    order = sorted(range(len(results)), key=areas.__getitem__)
    return [
        {
            "rank": order.index(own) + 1,
            "tied_with": [i for i in order if i != own and abs(areas[i] - areas[own]) <= hypot(bands[i], bands[own])],
        }
        for own in range(len(results))
    ]
