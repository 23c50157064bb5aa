"""HDF5 files in The Well's layout: trajectories of fields on a grid."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pointop.data.case import Case, CaseSource, Field
from pointop.data.case_table import SPLIT_WORDS
from pointop.data.limits import MAX_CASES, check_cells
from pointop.data.trajectory import Trajectory
from pointop.errors import PointopError, listing, suggest
from pointop.files import replacing

SUFFIXES = (".hdf5", ".h5")
GROUPS = ("t0_fields", "t1_fields", "t2_fields")
"""Of scalars, vectors and tensors."""
UNEVEN_ABOVE = 0.02
STAMP_BYTES = 512


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    try:
        if not path.is_file():
            raise PointopError("there is no such file")
        with h5py.File(path, "r") as file:
            yield file
    except OSError as error:
        raise PointopError(f"{path}: it is truncated, or no HDF5 file ({error})") from None
    except KeyError as error:
        raise PointopError(f"{path}: it does not have The Well's layout: {error.args[0]}") from None
    except PointopError as error:
        raise PointopError(f"{path}: {error}") from None


@dataclass(frozen=True, eq=False)
class WellTrajectory(Trajectory):
    path: Path
    index: int
    times: np.ndarray
    axes: Sequence[np.ndarray]
    """The grid's coordinates along x, y and perhaps z."""
    members: Mapping[str, tuple[str, tuple[int, ...]]]
    """Each field's group, and the shape of one of its values."""
    conditions: dict[str, float]
    notes: list[str]
    periods: Mapping[str, float] = field(default_factory=dict)

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def points(self) -> np.ndarray:
        """[V, dim], with the last axis running fastest."""
        return np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1).reshape(-1, len(self.axes))

    def read(self, names: Sequence[str], start: int, stop: int) -> np.ndarray:
        columns = []
        with _opened(self.path) as file:
            for name in names:
                if name not in self.members:
                    raise PointopError(f"it has no field '{name}'. {suggest(name, self.members)}")
                values = file[self.members[name][0]][name].astype(np.float32)[self.index, start:stop]
                if not np.isfinite(values).all():
                    frames = f"frames {start} to {stop - 1} of trajectory {self.index}"
                    raise PointopError(f"'{name}' has NaN or infinite values in {frames}")
                columns.append(values.reshape(stop - start, math.prod(self.grid), -1))
        return np.concatenate(columns, axis=2)

    def case(self) -> Case:
        """With the last frame as its fields."""
        last = len(self.times) - 1
        fields = {name: Field(self.read([name], last, last + 1)[0], "volume") for name in self.members}
        return Case(volume=self.points(), fields=fields, conditions=self.conditions, notes=self.notes)


def _texts(value: Any) -> list[str]:
    return np.atleast_1d(value).astype(str).tolist()


def _step(values: np.ndarray, what: str) -> float:
    steps = np.diff(values)
    if len(steps) and not (steps.min() > 0 and np.ptp(steps) <= UNEVEN_ABOVE * steps.max()):
        raise PointopError(f"its {what} must rise in equal steps, and has steps of {steps.min():g} to {steps.max():g}")
    return float(steps.mean()) if len(steps) else 0.0


def read_well(path: Path) -> list[WellTrajectory]:
    """Every trajectory in a file. No field is read yet."""
    with _opened(path) as file:
        dimensions = file["dimensions"]
        names = _texts(dimensions.attrs.get("spatial_dims", [axis for axis in "xyz" if axis in dimensions]))
        (kind,) = _texts(file.attrs.get("grid_type", "cartesian"))
        if kind.lower() != "cartesian" or len(names) not in (2, 3):
            raise PointopError(f"its grid is {kind} along {listing(names)}; a Cartesian one in 2D or 3D is needed")
        check_cells(max(dimensions["time"].size, math.prod(dimensions[name].size for name in names)))
        axes, times = [np.asarray(dimensions[name], float) for name in names], np.asarray(dimensions["time"], float)
        if any(axis.ndim != 1 for axis in axes) or times.ndim not in (1, 2):
            raise PointopError("its grid moves with time or differs between trajectories")
        members, count, notes = _members(file, (times.shape[-1], *map(len, axes)))
        if times.ndim == 2 and len(times) != count:
            raise PointopError(f"it has times for {len(times)} trajectories, and fields for {count}")
        for own in np.atleast_2d(times):
            _step(own, "time")
        repeating = {
            name
            for border in file.get("boundary_conditions", {}).values()
            if _texts(border.attrs["bc_type"])[0].lower() == "periodic"
            for name in _texts(border.attrs["associated_dims"])
        }
        periods = {
            letter: len(axis) * _step(axis, f"periodic axis {name}")
            for letter, name, axis in zip("xyz", names, axes)
            if name in repeating
        }
        scalars = {
            name: np.broadcast_to(np.ravel(values), count)
            for name, values in file.get("scalars", {}).items()
            if values.dtype.kind in "iuf" and values.size in (1, count) and not values.attrs.get("time_varying")
        }
    return [
        WellTrajectory(
            path,
            index,
            times[index] if times.ndim == 2 else times,
            axes,
            members,
            {name: float(str(values[index])) for name, values in scalars.items()},
            notes,
            periods,
        )
        for index in range(count)
    ]


def _members(file: Any, frames: tuple[int, ...]) -> tuple[dict[str, tuple[str, tuple[int, ...]]], int, list[str]]:
    """The fields with a value for each of `frames` (times, then the grid), their trajectories' count, and notes."""
    members, counts, notes = {}, set(), []
    for group in GROUPS:
        for name, values in file.get(group, {}).items():
            if values.shape[1 : 1 + len(frames)] == frames:
                members[name] = group, values.shape[1 + len(frames) :]
                counts.add(values.shape[0])
            else:
                notes.append(f"'{name}' {list(values.shape)} is left out: it has no value for each time and point")
    if len(counts) != 1:
        found = listing(notes) if notes else f"its fields have {listing(sorted(counts))} trajectories"
        raise PointopError(f"it needs fields of one shape [trajectories, {listing(frames)}, ...]; {found}")
    if not 0 < (count := counts.pop()) <= MAX_CASES:
        raise PointopError(f"it declares {count:,} trajectories, and must have from 1 to {MAX_CASES:,}")
    return members, count, notes


def well_files(root: Path) -> list[Path]:
    """Those that `root` is or holds, also in folders for the splits. Other programs' HDF5 files do not count."""
    if not root.is_dir():
        return [root] if root.suffix.lower() in SUFFIXES and root.is_file() else []
    parents = [folder for folder in (root, root / "data") if folder.is_dir()]
    folders = [each for parent in parents for each in sorted(parent.iterdir()) if each.name.casefold() in SPLIT_WORDS]
    paths = [path for folder in (root, *folders) if folder.is_dir() for path in sorted(folder.iterdir())]
    found = [path for path in paths if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]
    return found if any(map(_may_be_well, found)) else []


def _may_be_well(path: Path) -> bool:
    try:
        with _opened(path) as file:
            return "dimensions" in file
    except PointopError:
        return path.suffix.lower() == SUFFIXES[0]  # reading it will say what is wrong


def well_cases(paths: Sequence[Path]) -> list[CaseSource]:
    """A case for each trajectory. A folder's name gives the split."""
    sources = []
    for path in paths:
        split = SPLIT_WORDS.get(path.parent.name.casefold())
        for each in read_well(path):
            name = f"{f'{path.parent.name}/' if split else ''}{path.stem}-{each.index}"
            # No files are named: hashing them whole would take far longer than reading the one frame that is cached.
            origin = f"{path}, trajectory {each.index}"
            sources.append(CaseSource(name, each.case, split=split, origin=origin, trajectory=each))
    return sources


def write_well(
    like: WellTrajectory, times: np.ndarray, fields: Mapping[str, np.ndarray], path: Path, stamp: str
) -> None:
    """One trajectory on the grid of `like`. Each field is [T, *grid, ...]. `stamp` opens the file, as plain text."""
    import h5py

    letters = list("xyz"[: len(like.axes)])
    with replacing(path) as scratch:
        with h5py.File(scratch, "w", userblock_size=STAMP_BYTES) as file:

            def put(name: str, values: Any, varying: bool = False) -> Any:
                member = file.create_dataset(name, data=values)
                member.attrs.update(sample_varying=varying, time_varying=varying)
                return member

            file.attrs.update(dataset_name="prediction", grid_type="cartesian", n_spatial_dims=len(letters))
            file.attrs.update(n_trajectories=1, simulation_parameters=list(like.conditions))
            groups = {name: file.create_group(name) for name in ("boundary_conditions", "scalars", *GROUPS)}
            for name, values in {"time": times, **dict(zip(letters, like.axes))}.items():
                put(f"dimensions/{name}", values)
            file["dimensions"].attrs["spatial_dims"] = letters
            for letter in like.periods:
                border = groups["boundary_conditions"].create_group(f"{letter}_periodic")
                border.attrs.update(bc_type="PERIODIC", associated_dims=[letter], associated_fields=[])
                border.attrs.update(sample_varying=False, time_varying=False)
                count = like.grid[letters.index(letter)]
                border["mask"] = np.isin(np.arange(count), (0, count - 1))
            for name, value in like.conditions.items():
                put(f"scalars/{name}", value)
            for name, values in fields.items():
                put(f"{like.members[name][0]}/{name}", values[None], True).attrs["dim_varying"] = [True] * len(letters)
            for name in ("scalars", *GROUPS):
                groups[name].attrs["field_names"] = list(groups[name])
        with scratch.open("r+b") as raw:
            raw.write(stamp.encode())
