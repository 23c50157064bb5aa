"""A meshed case as it would be read from a bare point cloud.

Where two walls lie closer than the points do, as around a wheel, estimated normals are wrong or even reversed. A
network that has only met true ones trusts them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointop.data.case import Case, Field
from pointop.data.store import oriented
from pointop.geometry.splats import splat_surface
from pointop.geometry.surface import Samples
from pointop.geometry.symmetry import is_half, mirror
from pointop.physics import Physics

POINTS = (5_000, 40_000)
"""On the whole body. Each case draws its own count."""


def as_bare_points(
    case: Case, fields: Sequence[Field], physics: Physics, rng: np.random.Generator
) -> tuple[Case, list[Field]]:
    """With the fields at those points. A half body becomes whole, as users' clouds are."""
    surface, axis = case.surface, physics.symmetry_axis
    assert surface is not None
    count = int(np.exp(rng.uniform(*np.log(POINTS))))
    # Thinned at random, since real clouds have clumps and gaps.
    picks = rng.permutation(8 * count)[:count]
    samples = Samples(*(column[picks] for column in surface.sample(8 * count, rng)))
    beyond = rng.random(count) < 0.5

    def on_both_sides(values: np.ndarray) -> np.ndarray:
        mirrored = axis is not None and values.shape[1] > 1 and is_half(surface.bounds, axis)
        return mirror(values, axis, beyond) if mirrored and axis is not None else values

    moved = [
        field
        if field.location == "volume"
        else Field(on_both_sides(surface.interpolate(field.values, field.location, samples)), "cell")
        for field in fields
    ]
    return replace(case, surface=oriented(splat_surface(on_both_sides(samples.positions)), physics)[0]), moved
