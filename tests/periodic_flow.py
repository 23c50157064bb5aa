"""An exact solution of the Navier-Stokes equations in The Well's layout: python tests/periodic_flow.py DIR

Vortices whose waves all have one length do not interact, so they only drift with the mean flow and decay.
"""

import sys
from pathlib import Path

import h5py
import numpy as np

WAVES = np.array([[1, 2], [2, 1], [-1, 2], [-2, 1]])
VISCOSITY, TIME_STEP = 0.01, 0.2


def flow(seed, times, size):
    """Vorticity [T, size, size] and velocity [T, size, size, 2] on the square of side 2 pi."""
    rng = np.random.default_rng(seed)
    drift, strengths, phases = rng.uniform(-1, 1, 2), rng.normal(0, 0.3, 4), rng.uniform(0, 2 * np.pi, 4)
    axis = np.arange(size) * 2 * np.pi / size
    places = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1) - drift * times[:, None, None, None]
    angles, heights = places @ WAVES.T + phases, strengths * np.exp(-5 * VISCOSITY * times)[:, None, None, None]
    # The stream function is the sum of heights * cos(angles).
    velocity = drift + (heights * np.sin(angles)) @ np.c_[-WAVES[:, 1], WAVES[:, 0]]
    return 5 * (heights * np.cos(angles)).sum(axis=-1), velocity


def write_well(path, axes, times, fields, scalars=(), border="PERIODIC"):
    """Each field is [trajectories, T, *grid] or, for a vector, [trajectories, T, *grid, dim]."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    names = list("xyz"[: len(axes)])
    with h5py.File(path, "w") as file:
        file.attrs.update(grid_type="cartesian", n_spatial_dims=len(axes), simulation_parameters=list(scalars))
        file.attrs["n_trajectories"] = len(next(iter(fields.values())))
        for name, values in {"time": times, **dict(zip(names, axes))}.items():
            file[f"dimensions/{name}"] = np.float32(values)
        file["dimensions"].attrs["spatial_dims"] = names
        for name in names:
            file.create_group(f"boundary_conditions/{name}").attrs.update(bc_type=border, associated_dims=[name])
        for name, value in dict(scalars).items():
            file[f"scalars/{name}"] = np.float32(value)
        for name, values in fields.items():
            file[f"t{values.ndim - 2 - len(axes)}_fields/{name}"] = np.float32(values)
        for group in ("scalars", "t0_fields", "t1_fields", "t2_fields"):
            members = list(file.require_group(group))
            file[group].attrs["field_names"] = members
    return path


def write_flows(path, seeds, size=16, frames=12, step=TIME_STEP, **more):
    times = step * np.arange(frames)
    fields = dict(zip(("vorticity", "velocity"), map(np.stack, zip(*(flow(seed, times, size) for seed in seeds)))))
    return write_well(path, [np.arange(size) * 2 * np.pi / size] * 2, times, fields, {"nu": VISCOSITY}, **more)


def write_data_set(root, counts=(12, 2, 3), **sizes):
    for stream, (split, count) in enumerate(zip(("train", "valid", "test"), counts)):
        write_flows(Path(root, "data", split, "drift.hdf5"), [(stream, index) for index in range(count)], **sizes)
    return Path(root)


if __name__ == "__main__":
    write_data_set(sys.argv[1], (24, 4, 8), size=32, frames=24)
