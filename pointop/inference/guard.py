"""Whether a geometry and its conditions are like those that a model trained on, and if not, why."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from pointop.data.pool import Pool
from pointop.data.schema import Schema, Spread
from pointop.errors import PointopError
from pointop.geometry.descriptors import OUTLINE_POINTS, outline
from pointop.geometry.surface import Surface
from pointop.geometry.symmetry import LOPSIDED_ABOVE, fold, fold_bounds, is_half, unmatched_share
from pointop.inference.placement import Placement
from pointop.settings import Settings

# How far a side of the bounding box lies beyond its training range, in typical lengths along that axis:
FLAG_BEYOND = 0.02
MISTAKE_BEYOND = 0.25  # refused, if other units or axes would fit
MISPLACED_BEYOND = 0.5  # refused, if a translation alone would fit
REFUSE_BEYOND = 1.0  # refused in any case
STRANGE_BEYOND = 1.25
"""How many times as far from the usual outline as any training shape a body may be, unflagged."""
UNITS = {
    1.0: "",
    1e-3: "is in millimetres",
    1e-2: "is in centimetres",
    0.0254: "is in inches",
    0.3048: "is in feet",
    1e3: "is in metres, and the training data in millimetres",
    1e2: "is in metres, and the training data in centimetres",
    1 / 0.0254: "is in metres, and the training data in inches",
}


class Envelope(Settings):
    """The training shapes, beyond the bounds that the schema has."""

    area: Spread
    outline_mean: list[float]
    outline_std: list[float]
    strangest: float = 0.0
    """The largest `strangeness` of a training shape."""

    @classmethod
    def of(cls, pools: Iterable[Pool], areas: list[float]) -> "Envelope":
        outlines = np.array([pool.outline() for pool in pools])
        mean, std = outlines.mean(axis=0), np.hypot(outlines.std(axis=0), 0.01)
        envelope = cls(area=Spread.of(areas), outline_mean=mean, outline_std=std)
        envelope.strangest = max(1.0, *map(envelope.strangeness, outlines))
        return envelope

    def strangeness(self, distances: np.ndarray) -> float:
        return float(np.sqrt(np.mean(((distances - self.outline_mean) / self.outline_std) ** 2)))


def flag_conditions(conditions: Mapping[str, float], schema: Schema) -> Iterator[str]:
    for name, spread in schema.conditions.items():
        if not spread.low - 1e-6 * abs(spread.low) <= conditions[name] <= spread.high + 1e-6 * abs(spread.high):
            yield f"{name} = {conditions[name]:g} is outside the training range ({spread.span})."


@dataclass(frozen=True)
class Guard:
    schema: Schema
    envelope: Envelope
    symmetry: int | None

    def check(self, shape: Surface | np.ndarray, closed: bool, placed: Placement) -> list[str]:
        """Warnings for a surface, or for the points of a domain. Raises for one that cannot be meant."""
        if isinstance(shape, Surface):
            on_faces = shape.sample(OUTLINE_POINTS, np.random.default_rng(0)).positions
            on_lines = shape.points[shape.lines[:: 1 + len(shape.lines) // OUTLINE_POINTS].ravel()]
            points, bounds = np.r_[on_faces, on_lines], shape.bounds
        else:
            points, bounds = shape[:: 1 + len(shape) // OUTLINE_POINTS], np.stack([shape.min(0), shape.max(0)])
        strangeness = self._strangeness(points, bounds)
        self._refuse_mistakes(points, bounds, strangeness, closed, placed)
        if isinstance(shape, Surface) and self.symmetry is not None and not is_half(bounds, self.symmetry):
            self._refuse_lopsided(shape, self.symmetry, placed)
        warnings = []
        folded = fold_bounds(bounds, self.symmetry).ravel()
        for side in np.flatnonzero(self._excess(bounds) > FLAG_BEYOND):
            name = f"{'lowest' if side < self.schema.dim else 'highest'} {'xyz'[side % self.schema.dim]}"
            warnings.append(
                f"Its {name}, {folded[side]:.4g}, is outside the training range ({self.schema.bounds[side].span})."
            )
        if isinstance(shape, Surface):
            area, usual = shape.area * (1 + is_half(bounds, self.symmetry)), self.envelope.area
            if not shape.splats and not usual.low * 0.97 <= area <= usual.high * 1.03:
                warnings.append(f"Its wetted area, {area:.4g}, is outside the training range ({usual.span}).")
        if strangeness > STRANGE_BEYOND:
            warnings.append(f"Its shape is {strangeness:.1f} times as far from the usual one as any training shape.")
        return warnings

    @property
    def _ranges(self) -> np.ndarray:
        """[low, high, mean, std; 2, dim]"""
        spreads = [[s.low, s.high, s.mean, s.std] for s in self.schema.bounds]
        return np.array(spreads).T.reshape(4, 2, -1)

    def _excess(self, bounds: np.ndarray) -> np.ndarray:
        low, high, mean, _ = self._ranges
        folded, sides = fold_bounds(bounds, self.symmetry), np.ptp(mean, axis=0)
        return (np.maximum(low - folded, folded - high).clip(0) / np.maximum(sides, 0.1 * sides.max() or 1)).ravel()

    def _strangeness(self, points: np.ndarray, bounds: np.ndarray) -> float:
        distances = outline(fold(points, self.symmetry), fold_bounds(bounds, self.symmetry))
        return self.envelope.strangeness(distances) / self.envelope.strangest

    def _refuse_mistakes(
        self, points: np.ndarray, bounds: np.ndarray, strangeness: float, closed: bool, placed: Placement
    ) -> None:
        excess = self._excess(bounds).max()
        if excess <= FLAG_BEYOND and strangeness <= STRANGE_BEYOND:
            return
        fits = []
        for fix in self._candidates(bounds, closed):
            moved = np.sort(fix(bounds), axis=0)
            if (left := self._excess(moved).max()) < MISTAKE_BEYOND:
                odd = self._strangeness(fix(points), moved)
                turns = np.abs(fix.turn - np.eye(len(fix.turn))).sum() + (np.linalg.det(fix.turn) < 0)
                fits.append((4 * left + max(odd, 1) + 0.005 * turns + 0.1 * fix.shift.any(), left, odd, fix))
        if fits:
            _, left, odd, fix = min(fits, key=lambda fit: fit[0])
            turned = (fix.turn != np.eye(len(fix.turn))).any()
            # A closed body beside the symmetry plane is a whole one, not a half that is twice as wide.
            beside = (
                closed and self.symmetry is not None and is_half(bounds, self.symmetry) and fix.shift[self.symmetry]
            )
            limit = FLAG_BEYOND if beside else MISTAKE_BEYOND if turned or fix.scale != 1 else MISPLACED_BEYOND
            backward = turned and strangeness > STRANGE_BEYOND and odd < min(STRANGE_BEYOND, 0.7 * strangeness)
            if backward or (excess > limit and left < excess / 2 and (odd < 2.5 or excess > REFUSE_BEYOND)):
                causes = [UNITS[fix.scale], "has other axes" * bool(turned), "lies elsewhere" * bool(fix.shift.any())]
                raise PointopError(
                    f"{self._comparison(bounds)} It probably {' and '.join(filter(None, causes))}. "
                    f"If so, use {placed.then(fix).options() or 'no --scale, --axes or --translate'}"
                )
        if excess > REFUSE_BEYOND:
            raise PointopError(
                f"{self._comparison(bounds)} That is too far for this model to answer. If the units, axes or position "
                "differ, use --scale, --axes or --translate."
            )

    def _candidates(self, bounds: np.ndarray, closed: bool) -> Iterator[Placement]:
        _, _, mean, std = self._ranges
        dim, axis = self.schema.dim, self.symmetry
        usual = np.ptp(mean, axis=0) * np.where(np.arange(dim) == axis, 2, 1)
        ratio = (usual.max() or 1) / (np.ptp(bounds, axis=0).max() or 1)
        scale = min(UNITS, key=lambda each: abs(np.log(each / ratio)))
        steadier = std.argmin(axis=0), np.arange(dim)  # the side that the training bodies were aligned by
        for order, signs in product(permutations(range(dim)), product((1, -1), repeat=dim)):
            unmoved = Placement(scale, np.eye(dim)[list(order)] * np.array(signs)[:, None], np.zeros(dim))
            moved = np.sort(unmoved(bounds), axis=0)
            shift = np.where(self._excess(moved).reshape(2, dim).max(axis=0) > FLAG_BEYOND, (mean - moved)[steadier], 0)
            if axis is not None and (closed or not is_half(moved, axis)):
                shift[axis] = -moved[:, axis].mean()
            yield unmoved
            yield Placement(scale, unmoved.turn, np.round(shift, 4 - int(np.log10(usual.max() or 1))))

    def _comparison(self, bounds: np.ndarray) -> str:
        low, high, _, _ = self._ranges
        usual = np.stack([low[0], high[1]])
        if self.symmetry is not None:
            usual[0, self.symmetry] = -usual[1, self.symmetry]

        def box(corners: np.ndarray) -> str:
            return ", ".join(
                f"{axis} {start:.4g} to {end:.4g}" for axis, (start, end) in zip("xyz", corners.T.round(9) + 0.0)
            )

        return f"The body ({box(bounds)}) does not match the training bodies (within {box(usual)})."

    def _refuse_lopsided(self, surface: Surface, axis: int, placed: Placement) -> None:
        if (share := unmatched_share(surface, axis)) <= LOPSIDED_ABOVE:
            return
        centring = Placement(1.0, np.eye(surface.dim), -surface.bounds.mean(axis=0) * np.eye(surface.dim)[axis])
        off_centre = unmatched_share(surface.with_points(centring(surface.points)), axis) <= LOPSIDED_ABOVE
        advice = f"It is only off centre: use {placed.then(centring).options()}" if off_centre else ""
        raise PointopError(
            f"The body is lopsided: {share:.0%} of its area has no mirror image across {'xyz'[axis]} = 0, and this "
            f"model knows symmetric bodies only. {advice}".strip()
        )
