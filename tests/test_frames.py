import tracemalloc
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pointop
from periodic_flow import TIME_STEP, VISCOSITY, flow, write_data_set, write_flows
from pointop.data.well import read_well
from pointop.layering import merge
from pointop_basics.search import KDTreeSearch
from sizes import TINY

RECIPE = {key: value for key, value in TINY.items() if key != "sampling"} | {"frames": {"past": 3}}


@pytest.fixture(scope="module")
def flows(tmp_path_factory):
    return write_data_set(tmp_path_factory.mktemp("flows"))


@pytest.fixture(scope="module")
def forecaster(flows, tmp_path_factory):
    recipe = merge(RECIPE, {"data": flows, "processor": {"neighbors": 5}, "training": {"epochs": 4}})
    return pointop.train(recipe, tmp_path_factory.mktemp("run") / "run")


def test_the_flow_solves_the_vorticity_equation():
    (before, now, after), (_, velocity, _) = flow(0, np.array([0.999, 1.0, 1.001]), 16)
    waves = np.meshgrid(*[1j * np.fft.fftfreq(16, 1 / 16)] * 2, indexing="ij")

    def along(axis, values):
        return np.fft.ifft2(waves[axis] * np.fft.fft2(values)).real

    np.testing.assert_allclose(along(0, velocity[..., 1]) - along(1, velocity[..., 0]), now, atol=1e-9)
    change = sum(VISCOSITY * along(i, along(i, now)) - velocity[..., i] * along(i, now) for i in range(2))
    np.testing.assert_allclose((after - before) / 0.002, change, atol=1e-4)


@given(
    st.integers(0, 999), st.sampled_from([(1.0, 1.0), (1.0, 0.0), (1.0, 0.0, 1.5), (1.0, 1.2, 1.0)]), st.integers(1, 9)
)
def test_periodic_neighbours_are_those_of_brute_force_among_all_images(seed, periods, k):
    positions = torch.rand(2, 120, len(periods), generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    cloud = pointop.Cloud.of(positions, positions[..., :0], KDTreeSearch())
    cloud.periods = periods
    shifts = torch.tensor(list(product(*([-period, 0, period] for period in periods))), dtype=torch.float64)
    offsets = positions[:, :, None, None] - positions[:, None, :, None] + shifts
    nearest = offsets.take_along_dim(offsets.norm(dim=-1, keepdim=True).argmin(dim=3, keepdim=True), 3)[:, :, :, 0]
    indices = nearest.norm(dim=-1).topk(k, largest=False).indices
    assert torch.equal(cloud.neighbors(k).indices, indices)
    torch.testing.assert_close(cloud.neighbors(k).offsets, nearest.take_along_dim(indices[..., None], 2))


def test_it_clearly_beats_repeating_the_last_frame(forecaster):
    report = forecaster.results["test"]
    vorticity, _ = flow((2, 0), TIME_STEP * np.arange(12), 16)
    repeating = np.linalg.norm(vorticity[6] - vorticity[5]) / np.linalg.norm(vorticity[6])
    assert repeating > 0.1
    for name in ("vorticity", "velocity"):
        assert report["fields"][name]["rel_l2"] < report["last_frame"][name]["rel_l2"] / 3
    assert forecaster.recipe.physics.periods == pytest.approx({"x": 2 * np.pi, "y": 2 * np.pi})


def test_the_baseline_is_the_change_between_the_scored_frames(flows):
    run = pointop.train(merge(RECIPE, {"data": flows, "frames": {"scored": "all"}, "training": {"steps": 1}}))
    errors = []
    for index in range(3):
        frames, _ = flow((2, index), TIME_STEP * np.arange(12), 16)
        errors += [np.linalg.norm(frames[t] - frames[t - 1]) / np.linalg.norm(frames[t]) for t in range(3, 12)]
    assert run.results["test"]["last_frame"]["vorticity"]["rel_l2"] == pytest.approx(np.mean(errors), rel=1e-4)


def test_a_roll_out_follows_the_exact_flow_and_can_be_fed_back(forecaster, cli):
    write_flows("start.hdf5", [7], frames=3)
    (result,) = cli("predict", forecaster.folder, "start.hdf5", "--steps", 4, "--json").json
    times = TIME_STEP * np.arange(2, 7)
    assert result["output"] == "start_prediction.hdf5"
    assert result["times"] == pytest.approx(times[1:]) and not result["warnings"] and Path(result["picture"]).exists()
    exact, _ = flow(7, times, 16)
    with h5py.File(result["output"]) as file:
        rolled = file["t0_fields/vorticity"][0]
        assert file["t1_fields/velocity"].shape == (1, 4, 16, 16, 2)
    assert np.linalg.norm(rolled[-1] - exact[-1]) < np.linalg.norm(exact[0] - exact[-1]) / 2
    model = forecaster.load()
    further = model.predict(result["output"], steps=1, frame=2)
    np.testing.assert_allclose(further.fields["vorticity"][0], rolled[3], atol=1e-5)
    assert cli("predict", forecaster.folder, "start.hdf5", "--json").json[0]["output"] == result["output"]
    assert "never overwritten" in cli("predict", forecaster.folder, "start.hdf5", "--out", "start.hdf5").err


def test_one_search_serves_every_frame_of_a_fixed_grid(flows, install):
    calls = []

    class Counting(KDTreeSearch):
        def nearest(self, points, queries, k):
            calls.append(queries.shape[1])
            return super().nearest(points, queries, k)

    install("search", "counting", Counting)
    schedule = {"steps": 6, "batch_size": 2}
    pointop.train(merge(RECIPE, {"data": flows, "sampling": {"search": "counting"}, "training": schedule}))
    assert calls.count(16 * 16) == 2  # once for training, and once for the finished model


def test_only_the_window_is_read_from_a_file_far_larger_than_memory():
    write_flows("huge.hdf5", [0], size=64, frames=2)
    with h5py.File("huge.hdf5", "r+") as file:
        del file["dimensions/time"], file["t0_fields/vorticity"], file["t1_fields/velocity"]
        file["dimensions/time"] = np.arange(100_000.0)
        field = file.create_dataset(
            "t0_fields/vorticity", (100, 100_000, 64, 64), "f4", chunks=(1, 1, 64, 64)
        )  # 164 GB
        field[42, 77_001] = 3.0
    tracemalloc.start()
    frames = read_well(Path("huge.hdf5"))[42].read(["vorticity"], 77_000, 77_003)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frames.mean(axis=(1, 2)).tolist() == [0, 3, 0] and peak < 20e6


def test_predict_warns_of_another_grid_or_step_and_refuses_what_it_cannot_take(forecaster, trained, cli):
    model = forecaster.load()
    write_flows("other.hdf5", [0], size=20, step=0.1, border="WALL")
    warnings = " ".join(model.predict("other.hdf5").warnings)
    assert all(words in warnings for words in ("time step, 0.1", "point count, 400", "not periodic"))
    write_flows("two.hdf5", [0, 1])
    write_flows("short.hdf5", [0], frames=2)
    for words, message in [
        ([forecaster.folder, "two.hdf5"], "from 0 to 1 with --trajectory"),
        ([forecaster.folder, "short.hdf5"], "has 2 frames, and the model reads 3"),
        ([forecaster.folder, "other.hdf5", "--steps", 10**9], "--steps must be from 1"),
        ([forecaster.folder, "other.hdf5", "--frame", 1], "from 2 to 11"),
        ([forecaster.folder, "other.hdf5", "--scale", 2], "--scale is not for a model of trajectories"),
        ([forecaster.folder, "body.stl"], "takes an HDF5 file"),
        ([trained.folder, "other.hdf5", "--condition", "velocity=30"], "may hold trajectories"),
        ([trained.folder, "body.stl", "--steps", 2], "--steps is not for a model of shapes"),
    ]:
        outcome = cli("predict", *words)
        assert outcome.code and message in outcome.err, outcome.err


def put(name, values):
    def change(file):
        del file[name]
        file[name] = values

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (put("dimensions/time", np.arange(12.0) ** 2), "time must rise in equal steps"),
        (put("dimensions/x", np.arange(15.0)), "needs fields of one shape"),
        (put("t0_fields/vorticity", np.full((2, 12, 16, 16), np.nan)), "NaN or infinite values in frames 11 to 11"),
        (lambda file: file.attrs.update(grid_type="spherical"), "a Cartesian one"),
        (lambda file: file["dimensions"].pop("time"), "does not have The Well's layout"),
    ],
)
def test_a_file_that_differs_is_refused_with_the_cause(cli, change, message):
    with h5py.File(write_flows("data/a.hdf5", [0, 1]), "r+") as file:
        change(file)
    outcome = cli("train", "--data", "data")
    assert outcome.code == 1 and message in outcome.err and "a.hdf5" in outcome.err, outcome.err


def test_frames_need_trajectories_of_enough_frames(cli, flows, runs):
    assert "frames.past=12 needs 13" in cli("train", "--data", flows, "--set", "frames.past=12").err
    assert "needs trajectories" in cli("train", "--data", runs, "--set", "frames.past=2").err
