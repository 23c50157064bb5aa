"""A trained model: from bare geometry to fields and forces."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from pointop.data.assembly import assemble, choose
from pointop.data.case import Case, Split
from pointop.data.clouds import CloudMaker
from pointop.data.formats import read_parts
from pointop.data.part import Part
from pointop.data.pool import clouds_to_predict, site_of
from pointop.data.schema import Schema
from pointop.data.store import oriented
from pointop.errors import PointopError, UsageError, listing, suggest
from pointop.forces import ForceFrame, gives_forces
from pointop.geometry.surface import Site, Surface
from pointop.geometry.symmetry import is_half, mirror
from pointop.inference.coefficient_head import CoefficientHead, HeadConfig, describe_case
from pointop.inference.fields import solve
from pointop.inference.guard import Envelope, Guard, flag_conditions
from pointop.inference.outcome import Outcome, with_forces
from pointop.inference.placement import Placement
from pointop.inference.prediction import Prediction
from pointop.inference.volume_sampler import VolumeSampler
from pointop.model import Network
from pointop.recipe import Recipe
from pointop.settings import Settings
from pointop.shape_encoder import ShapeEncoder


class DragRecord(Settings):
    training_mean: float
    """The mean Cd of the training cases: the guess that a model has to beat."""
    band: float | None = None
    """Half the width of a 95% interval for the error in Cd."""
    band_cases: int = 0


class SurrogateConfig(Settings):
    recipe: Recipe
    """Without local paths."""
    folder_options: dict[str, Any]
    data_schema: Schema
    envelope: Envelope
    volume_sampler: VolumeSampler | None
    seen_cases: dict[str, Split]
    """By `StoredCase.identity`, so that `eval` knows its own training cases under any name."""
    training_cases: int
    started_from: list[str] = []
    """The models that it was fine-tuned from, in words, the latest first."""
    drag: DragRecord | None
    head: HeadConfig | None = None
    scores: dict[str, Any] = {}


class TrainedModel(nn.Module):
    """A network with all that it needs to predict fields."""

    def __init__(
        self, config: SurrogateConfig, shape_encoder: ShapeEncoder | None, network: Network | None = None
    ) -> None:
        super().__init__()
        recipe = config.recipe
        self.config, self.physics, self.schema = config, recipe.physics, config.data_schema
        self.maker = CloudMaker.of(self.schema, recipe)
        self.guard = Guard(self.schema, config.envelope, recipe.physics.symmetry_axis)
        self.shape_encoder = shape_encoder
        self.network = network or Network.of(recipe, self.maker.dims(shape_encoder))
        self.head = CoefficientHead(config.head) if config.head else None
        self.folder: Path | None = None
        self.eval()

    def checked_conditions(self, conditions: Mapping[str, Any]) -> dict[str, float]:
        known = self.schema.conditions
        for name in conditions:
            if name not in known:
                raise UsageError(f"The model takes no condition '{name}'. {suggest(name, known)}")
        values = {}
        for name, spread in known.items():
            if name not in conditions:
                raise UsageError(
                    f"The model needs the condition '{name}' (in training, {spread.low:g} to {spread.high:g})."
                )
            try:
                values[name] = float(conditions[name])
            except (TypeError, ValueError):
                values[name] = math.nan
            if not math.isfinite(values[name]):
                raise UsageError(f"The condition '{name}' must be a finite number, not '{conditions[name]}'.")
            if values[name] <= 0 and name in (self.physics.speed, *self.physics.scaling_conditions):
                raise UsageError(f"The condition '{name}' must be positive, not {values[name]:g}.")
        if (axis := self.physics.symmetry_axis) is not None and abs(self.physics.wind_axes(values)[0, axis]) > 1e-6:
            raise UsageError(f"The model is symmetric in {self.physics.symmetry}, so it cannot take a yawed flow.")
        return values


class Surrogate(TrainedModel):
    """What `pointop.load` gives for a model from shapes to fields."""

    @property
    def site(self) -> Site:
        """Where the training data had its surface values."""
        return site_of(target.location for target in self.schema.targets)

    def predict(
        self,
        geometry: Any,
        conditions: Mapping[str, float] | None = None,
        /,
        *,
        scale: float = 1.0,
        axes: str | None = None,
        translate: Sequence[float] | str | None = None,
        reference_area: float | None = None,
        patches: Sequence[str] = (),
        flip_normals: bool = False,
        **named_conditions: float,
    ) -> Prediction:
        """Fields and forces for a path, a PyVista mesh, a `Surface` or points [P, dim]; a list is one body's parts.

        A condition whose name is no Python identifier goes in the mapping.
        """
        given = self.checked_conditions({**(conditions or {}), **named_conditions})
        placement = Placement.parse(self.schema.dim, scale, axes, translate)
        if reference_area is not None and not 0 < reference_area < math.inf:
            raise UsageError(f"--reference-area must be a positive number, not {reference_area}.")
        pieces = geometry if isinstance(geometry, list | tuple) else [geometry]
        parts = [part for piece in pieces for part in _parts(piece)]
        parts = parts if self.physics.lines else [replace(part, segments=None) for part in parts]
        try:
            surfaces, volumes, _ = choose(parts, [patches] if isinstance(patches, str) else patches, chosen=True)
            case, warnings = self._placed_case(surfaces, volumes, placement, flip_normals)
        except PointopError as error:
            where = listing(piece for piece in pieces if isinstance(piece, str | PathLike))
            raise PointopError(f"{where}: {error}" if where != "none" else str(error)) from None
        warnings += flag_conditions(given, self.schema)
        outcome, drag = self.solve(case, given, self.site), self.config.drag
        if drag and drag.band is None:
            warnings.append("The model had no validation cases, so its Cd has no error band.")
        meshed = case.surface is not None and not case.surface.splats
        on_points = self.site == "point" and meshed
        values = outcome.at("point" if on_points else "cell") | outcome.at("volume")
        for name, field in values.items():
            is_vector = field.shape[1] in (self.schema.dim, 3)
            values[name] = (placement.turn_back(field) if is_vector else field).astype(np.float32)
        if case.volume is not None and not volumes:
            volumes = [Part("volume", placement.undo(case.volume))]
        return Prediction(
            fields={name: field[:, 0] if field.shape[1] == 1 else field for name, field in values.items()},
            conditions=given,
            figures=outcome.figures(drag.band if drag and meshed else None, reference_area)
            | {"band_cases": drag and drag.band_cases},
            warnings=warnings,
            solution=outcome.solution,
            physics=self.physics,
            surfaces=surfaces,
            volumes=volumes if self.schema.has_volume else [],
            on_points=on_points,
        )

    def _placed_case(
        self, surfaces: list[Part], volumes: list[Part], placement: Placement, flip_normals: bool
    ) -> tuple[Case, list[str]]:
        """The geometry in the model's frame, oriented and checked, with volume points if the model needs some."""
        schema, axis = self.schema, self.physics.symmetry_axis
        if not schema.has_surface and not volumes:
            raise PointopError("it has no volume, and the model trained on volume points without any surface")
        if schema.has_surface and not surfaces:
            raise PointopError("it has no surface: its cells or points fill a volume. Give the body's surface too")
        wanted = (surfaces if schema.has_surface else [], volumes if schema.has_volume else [])
        bare_surfaces, bare_volumes = ([replace(part, fields={}) for part in parts] for parts in wanted)
        case = assemble(bare_surfaces, bare_volumes)
        shape = case.surface.points if case.surface else case.volume
        assert shape is not None
        if shape.shape[1] != schema.dim:
            raise PointopError(f"it is {shape.shape[1]}D, and the model is {schema.dim}D")
        case.volume = None if case.volume is None else placement(case.volume)
        if case.surface is None:
            return case, self.guard.check(placement(shape), True, placement)
        surface, closed = oriented(case.surface.with_points(placement(shape)), self.physics)
        case.surface = surface.flipped() if flip_normals else surface
        warnings = self.guard.check(surface, closed, placement)
        half = is_half(surface.bounds, axis)
        if surface.splats:
            warnings.append("It is a bare point cloud: normals and areas are estimated, so forces can be far off.")
        elif not closed and gives_forces(self.physics):
            gap = np.delete(surface.sites("cell").vector_areas.sum(axis=0), [axis] if half and axis is not None else [])
            if np.linalg.norm(gap) > 0.005 * surface.area:
                warnings.append(
                    f"The surface is open, by an area of about {np.linalg.norm(gap):.3g}, which bears no force."
                )
        sampler = self.config.volume_sampler
        if sampler and case.volume is not None:
            if share := sampler.share_outside(case.volume, axis):
                warnings.append(f"{share:.2%} of its volume points lie outside the region that the model trained on.")
        elif sampler:
            sampling = self.maker.sampling
            size = sampling.volume_points
            count = sampling.predicted_points if size == "all" else size * clouds_to_predict(size, sampling)
            points = sampler.sample(case.surface, count, axis)
            both_sides = axis is not None and not half
            case.volume = np.r_[points, mirror(points, axis)] if both_sides and axis is not None else points
        return case, warnings

    def solve(
        self,
        case: Case,
        conditions: Mapping[str, float],
        site: Site,
        frame: ForceFrame | None = None,
        rate: float = 1.0,
    ) -> Outcome:
        """For an oriented case in the model's frame. `frame` saves measuring its frontal area again."""
        precision = self.config.recipe.training.precision
        solution = solve(case, conditions, self.network, self.shape_encoder, self.maker, precision, site, rate)
        if not (case.surface and gives_forces(self.physics)):
            return Outcome(solution)
        head = self.head(describe_case(solution.pool, conditions, self.maker)) if self.head else None
        return with_forces(solution, frame or ForceFrame.around(case.surface, self.physics, conditions), head)


def _parts(geometry: Any) -> list[Part]:
    if isinstance(geometry, str | PathLike):
        return read_parts(Path(geometry))
    if isinstance(geometry, Surface):
        return [Part.of(geometry)]
    if isinstance(geometry, np.ndarray):
        if geometry.ndim != 2 or geometry.shape[1] not in (2, 3):
            raise UsageError(f"Points must have the shape [P, 2] or [P, 3], not {list(geometry.shape)}.")
        return [Part("points", geometry)]
    from pointop.data.meshes import parts_of

    return parts_of(geometry, "mesh")
