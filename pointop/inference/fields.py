"""Running a network over a whole case, as several clouds of the size that it trained on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from pointop.cloud import Batch
from pointop.data.case import Case, Location
from pointop.data.clouds import CloudMaker, OutputScale
from pointop.data.pool import Pool, build_pool, cover
from pointop.data.schema import Target
from pointop.devices import autocast
from pointop.geometry.carry import Lookup, face_means, interpolator
from pointop.geometry.surface import Site, unit
from pointop.geometry.symmetry import fold, mirror
from pointop.model import Network
from pointop.shape_encoder import ShapeEncoder

POINTS_AT_ONCE = 8192
"""Small clouds run side by side up to this many points."""


@dataclass(frozen=True)
class Solution:
    """A case's predicted fields, in physical units, as functions of position and normal."""

    case: Case
    pool: Pool
    targets: list[Target]
    on_surface: Lookup | None
    in_volume: Lookup | None
    panel: float

    def at(self, location: Location) -> dict[str, np.ndarray]:
        """Each surface target on the faces or on the points, or each volume target at the volume points: [n, C]."""
        surface, volume = self.case.surface, self.case.volume
        if location == "volume":
            if self.in_volume is None or volume is None:
                return {}
            return self.split(self.in_volume(volume, np.zeros((len(volume), 0))), in_volume=True)
        if self.on_surface is None or surface is None:
            return {}
        if location == "cell" and self.panel < np.inf and not surface.splats:
            return self.split(face_means(surface, self.on_surface, self.panel))
        sites = surface.sites(location)
        return self.split(self.on_surface(sites.positions, unit(sites.vector_areas)))

    def split(self, values: np.ndarray, in_volume: bool = False) -> dict[str, np.ndarray]:
        """What a lookup gave, by target."""
        targets = [target for target in self.targets if (target.location == "volume") == in_volume]
        ends = np.cumsum([target.components for target in targets])[:-1]
        return {target.name: part for target, part in zip(targets, np.split(values, ends, axis=1))}


def solve(
    case: Case,
    conditions: Mapping[str, float],
    network: Network,
    shape_encoder: ShapeEncoder | None,
    maker: CloudMaker,
    precision: str,
    site: Site,
    rate: float,
) -> Solution:
    """`case` has an oriented surface. `site` says which of its places a model that trained on mesh points gets."""
    schema, axis = maker.schema, maker.physics.symmetry_axis
    pool = build_pool(case, [], maker.sampling, maker.physics, site, schema.has_volume, for_training=False)
    outputs = run_network(pool, conditions, network, shape_encoder, maker, precision, rate)
    lookups: list[Lookup | None] = []
    spacing = case.surface.spacing(len(pool.surface)) if case.surface and pool.surface is not None else 0.0
    for rows, output, in_volume in zip((pool.surface, pool.volume), outputs, (False, True)):
        here = [
            (target, channels) for target, channels in schema.columns() if (target.location == "volume") == in_volume
        ]
        if rows is None or output is None or not here:
            lookups.append(None)
            continue
        values = np.concatenate([maker.physical(t, output[:, channels], conditions) for t, channels in here], axis=1)
        normals = np.zeros((len(rows), 0)) if in_volume else pool.directions(rows)
        lookup = interpolator(pool.positions(rows), normals, values, reach=4 * spacing)
        lookups.append(_unfolded(lookup, [target for target, _ in here], axis))
    panel = 2 * spacing if maker.sampling.mode == "area" else np.inf
    return Solution(case, pool, schema.targets, lookups[0], lookups[1], panel)


@torch.inference_mode()
def run_network(
    pool: Pool,
    conditions: Mapping[str, float],
    network: Network,
    shape_encoder: ShapeEncoder | None,
    maker: CloudMaker,
    precision: str,
    rate: float,
) -> list[np.ndarray | None]:
    """The outputs [rows, O] for the surface pool and for the volume pool, on the losses' scale.

    Each cloud has the share `rate` of the points that the recipe gives it.
    """
    rng, sampling = np.random.default_rng(0), maker.sampling
    device = next(network.parameters()).device
    parts = pool.queried(sampling, rate)
    covers = [None if rows is None else cover(len(rows), count, rng) for rows, count in parts]
    sums = [None if rows is None else np.zeros((len(rows), network.dims.outputs + 1)) for rows, _ in parts]
    total = max(len(each) for each in covers if each is not None)
    together = max(1, POINTS_AT_ONCE // sum(each.shape[1] for each in covers if each is not None))
    scale = OutputScale(maker).to(device)
    network.eval()
    for first in range(0, total, together):
        turns = range(first, min(total, first + together))
        picks = [[None if each is None else each[turn % len(each)] for each in covers] for turn in turns]
        clouds = []
        for pick in picks:
            surface, volume = (None if rows is None else rows[own] for (rows, _), own in zip(parts, pick))
            shape_points = pool.shape_points(sampling.shape_points, rng)
            clouds.append(maker.cloud(pool, surface, volume, shape_points, conditions, network.search))
        cloud = Batch.join(*clouds).to(device)
        if shape_encoder:
            views = np.stack([pool.shape_points(shape_encoder.config.points, rng) for _ in turns])
            cloud = replace(cloud, tokens=shape_encoder(views))
        with autocast(device, precision):
            outputs = scale(network(cloud), cloud).cpu().numpy()
        for pick, output in zip(picks, outputs):
            for summed, own, points in zip(sums, pick, (cloud.surface, cloud.volume)):
                if summed is not None:
                    summed[own, :-1] += output[points]
                    summed[own, -1] += 1
    return [None if summed is None else summed[:, :-1] / summed[:, -1:] for summed in sums]


def _unfolded(lookup: Lookup, targets: list[Target], axis: int | None) -> Lookup:
    """A lookup on the positive side of the symmetry plane, extended to both sides."""
    if axis is None:
        return lookup
    starts = np.cumsum([0, *(target.components for target in targets)])
    across = [start + axis for start, target in zip(starts, targets) if target.components > 1]

    def both_sides(positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
        beyond = positions[:, axis] < 0
        values = lookup(fold(positions, axis), mirror(normals, axis, beyond) if normals.shape[1] else normals)
        values[np.ix_(beyond, across)] *= -1
        return values

    return both_sides
