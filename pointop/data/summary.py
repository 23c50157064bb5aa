"""What the checks, the split and the statistics need to know of a case, so that they never open it."""

import numpy as np
from pydantic import BaseModel

from pointop.data.cache import digest
from pointop.data.case import Case, Field, Location
from pointop.geometry.descriptors import landmarks
from pointop.geometry.silhouette import projected_area
from pointop.geometry.surface import Sites, Surface, lengths
from pointop.geometry.symmetry import is_half, unmatched_share

SPIKE_SPANS = 4
"""A spike lies this many times the span of the middle 99% of values outside that span."""
VECTOR_SPIKE_SPANS = 12
"""Wall shear at a sharp edge reaches 10 spans in sound runs."""


class FieldSummary(BaseModel):
    location: Location
    components: int
    non_finite: int
    low: float
    high: float
    rms: float
    spikes: int
    worst_spike: float
    integral: list[float]
    """Over the surface: of a scalar times the outward normal, or of a vector. Empty for any other field."""


class Summary(BaseModel):
    dim: int
    faces: int = 0
    points: int = 0
    volume_points: int = 0
    bounds: list[list[float]]
    """[2, dim], of the surface if there is one."""
    area: float = 0.0
    vector_area: list[float] = []
    frontal_area: float = 0.0
    closed: bool = True
    bare_points: bool = False
    unmatched_share: float = 0.0
    moments: list[float]
    """Lengths that tell shapes apart and hardly depend on the mesh."""
    landmarks: list[float] = []
    """More such lengths, which are the same for a half body and its whole. Only a surface has them."""
    shape_id: str
    fields: dict[str, FieldSummary] = {}
    conditions: dict[str, float] = {}
    notes: list[str] = []

    @property
    def size(self) -> float:
        return float(np.ptp(self.bounds, axis=0).max())

    def is_half(self, symmetry: int | None) -> bool:
        return is_half(np.array(self.bounds), symmetry)


def integral(sites: Sites, values: np.ndarray) -> np.ndarray:
    """Of a scalar [n, 1] times the outward normal, or of a vector [n, >= dim], over the surface -> [dim]."""
    if values.shape[1] == 1:
        return values[:, 0] @ sites.vector_areas
    return sites.areas @ values[:, : sites.positions.shape[1]]


def summarise(case: Case, closed: bool, flow: np.ndarray, symmetry: int | None) -> Summary:
    """`case` has an oriented surface, if any; `flow` [3] is the axis to look along."""
    surface = case.surface
    used = {"cell", *(field.location for field in case.fields.values())}
    sites: dict[str, Sites] = {site: surface.sites(site) for site in ("cell", "point") if surface and site in used}
    if surface:
        bounds, moments = surface.bounds, _moments(surface, sites["cell"])
    else:
        assert case.volume is not None
        bounds = np.stack([case.volume.min(axis=0), case.volume.max(axis=0)])
        moments = np.r_[bounds.ravel(), case.volume.mean(axis=0), case.volume.std(axis=0), 0]
    dim = bounds.shape[1]
    symmetry = symmetry if symmetry is not None and symmetry < dim else None
    summary = Summary(
        dim=dim,
        bounds=bounds.tolist(),
        moments=moments.tolist(),
        shape_id=digest(moments.astype(np.float32))[:16],
        volume_points=0 if case.volume is None else len(case.volume),
        fields={name: _field(field, sites.get(field.location), surface) for name, field in case.fields.items()},
        conditions={name: value for name, value in case.conditions.items() if np.isfinite(value)},
        notes=case.notes,
    )
    if surface:
        summary.faces, summary.area = surface.face_count, surface.area
        summary.points = surface.face_count if surface.splats else len(surface.points)
        summary.landmarks = landmarks(surface, symmetry).tolist()
        summary.closed, summary.bare_points = closed, surface.splats
        summary.vector_area = sites["cell"].vector_areas.sum(axis=0).tolist()
        summary.frontal_area = projected_area(surface, flow[:dim]) if flow[:dim].any() else 0.0
        if symmetry is not None and not summary.is_half(symmetry):
            summary.unmatched_share = unmatched_share(surface, symmetry)
    return summary


def _moments(surface: Surface, faces: Sites) -> np.ndarray:
    """The bounds, the centroid, the spread along each axis and the root of the area."""
    dim, centre = surface.dim, faces.areas @ faces.positions / faces.areas.sum()
    squares = np.zeros(dim)
    for run, corners in surface.chunks():
        offsets = corners - centre  # the exact second moment of a simplex, so that coarse and fine meshes agree
        squares += surface.areas[run] @ ((offsets**2).sum(axis=1) + offsets.sum(axis=1) ** 2) / (dim * (dim + 1))
    return np.r_[surface.bounds.ravel(), centre, np.sqrt(squares / surface.area), surface.spacing(1)]


def _field(field: Field, sites: Sites | None, surface: Surface | None) -> FieldSummary:
    components = field.values.shape[1]
    values = field.values
    if field.location == "point" and surface and not surface.used_points.all():
        values = np.where(surface.used_points[:, None], values, values[surface.simplices[0, 0]])
    finite = np.isfinite(values).all(axis=1)
    values = values if finite.all() else np.where(finite[:, None], values, 0)
    sizes = values[:, 0].astype(float) if components == 1 else lengths(values.astype(float))
    sizes = sizes[finite] if finite.any() else sizes
    low, high = np.percentile(sizes[:: max(1, len(sizes) // 200_000)], [0.5, 99.5])
    beyond = np.maximum(low - sizes, sizes - high)
    integrable = sites is not None and components in (1, sites.positions.shape[1], 3)
    return FieldSummary(
        location=field.location,
        components=components,
        non_finite=int((~finite).sum()),
        low=sizes.min(),
        high=sizes.max(),
        rms=np.sqrt(np.mean(sizes**2)),
        spikes=int((beyond > (SPIKE_SPANS if components == 1 else VECTOR_SPIKE_SPANS) * (high - low)).sum())
        if high > low
        else 0,
        worst_spike=sizes[beyond.argmax()],
        integral=integral(sites, values).tolist() if sites and integrable else [],
    )
