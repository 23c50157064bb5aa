import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
from scipy.spatial import KDTree

import pointop
import pointop.testing
import published
from pointop.data.survey import survey
from pointop.geometry import shortest_vectors
from pointop.layering import as_layer, complete, merge, resolved
from pointop.zoo.cards import cards
from pointop_datasets import naca
from pointop_datasets.benchmark import Benchmark
from sizes import TINY, TINY_FLAGS

SMALL_NETWORK = [
    "--set",
    "processor={width: 8, blocks: 1, tokens: 4, heads: 1}",
    "--set",
    "training={steps: 1, batch_size: 1}",
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("published")
    return {name: write(published.folder(root, name)) for name, write in published.WRITERS.items()}


def found(name, root, preset="standard", **recipe):
    layer = merge({"data": {"name": name, "root": str(root)}, "preset": preset}, recipe)
    result = survey(complete(layer))
    result.require_sound()
    return result


def names(data, split):
    return [case.name for case in data.splits[split]]


def test_every_benchmark_has_files_here():
    registered = {e.name for e in pointop.registry.registry().entries if issubclass(e.component, Benchmark)}
    assert registered == set(published.WRITERS)


@pytest.mark.parametrize("name", published.WRITERS)
def test_the_paper_recipe_trains_on_a_part_and_says_so(cli, files, name):
    outcome = cli(
        "train",
        "--data",
        name,
        "--set",
        f"data.root={files[name]}",
        "--recipe",
        "paper",
        *SMALL_NETWORK,
        "--set",
        "sampling.surface_points=500" if name.endswith("ml") else "seed=0",
        "--json",
    )
    assert "so scores do not compare" in outcome.err and "licence" in outcome.err
    recipe = as_layer(Path(outcome.json["run"], "recipe.yaml"))
    assert (recipe["training"]["precision"], recipe["training"]["checkpoint"]) == ("fp32", "last")
    again = cli("eval", outcome.json["run"], "--json").json
    assert again["fields"] == outcome.json["test"]["fields"]
    pointop.testing.assert_sound(name, "dataset", {"root": str(files[name])})


@pytest.mark.parametrize("name", published.WRITERS)
def test_without_data_it_says_where_to_get_it_and_the_layout(cli, name):
    dataset = pointop.build("dataset", name)
    for where in ([], ["--set", "data.root=."]):
        outcome = cli("train", "--data", name, "--recipe", "paper", *where)
        assert outcome.code == 1 and dataset.recipe["credit"]["source"] in outcome.err and dataset.layout in outcome.err
        assert ("pointop download" in outcome.err) == (name in ("mhd", "ahmedml", "drivaerml"))


def test_inspect_prints_a_command_that_finds_the_files(cli, files):
    command = cli("inspect", "ahmed-body", "--set", f"data.root={files['ahmed-body']}", "--json").json["command"]
    assert cli(*shlex.split(command)[1:], *TINY_FLAGS).code == 0


def test_shapenet_car_drops_the_strays_and_tests_on_a_fold(files):
    data = found("shapenet-car", files["shapenet-car"], "paper")
    assert (names(data, "test"), len(data.splits["train"])) == (["param0/0a7f"], 2)
    assert (data.recipe.data.options["protocol"], data.recipe.targets) == ("mno", ["p", "U"])
    summary = data.cases[0].summary
    assert summary.fields["p"].high == pytest.approx(200, rel=0.01) and np.abs(summary.bounds).max() < 1.3
    assert summary.volume_points == 150
    assert names(found("shapenet-car", files["shapenet-car"], data={"fold": 8}), "test") == ["param8/2a7f"]


def test_real_shapenet_cars_have_their_pressure_on_the_right_points(real_data):
    root = real_data / "public/shapenet_car_gino"
    data = found("shapenet-car", root, "paper")
    assert (names(data, "train"), names(data, "test")) == (["001", "002", "004"], ["005"])
    assert data.recipe.data.options["protocol"] == "gino"
    for stored in data.cases:
        case = stored.open()
        pressure, edges = case.fields["p"].values[:, 0], case.surface.simplices[:, :2]
        assert case.surface.points[pressure.argmax(), 2] < -1.5  # at the nose
        first = edges[(edges[:, 0] < 16) & (edges[:, 1] >= 16)]  # which dropping the first 96 values would mislabel
        shifted = np.load(root / "data" / stored.name / "press.npy")[96:]
        assert np.abs(np.diff(pressure[first])).mean() < np.abs(np.diff(shifted[first])).mean()
        assert 0.15 < stored.forces(data.recipe.physics).coefficients[0] < 0.45
    for number in ("001", "005"):  # the older layout
        shutil.copy(root / f"data/{number}/tri_mesh.ply", published.folder(Path("old/data")) / f"mesh_{number}.ply")
        shutil.copy(root / f"data/{number}/press.npy", f"old/data/press_{number}.npy")
    Path("old/train.txt").write_text("1,002")
    Path("old/test.txt").write_text("005\r\n")
    assert found("shapenet-car", "old").cases[0].summary == data.cases[0].summary


def test_ahmed_body_in_either_layout(files):
    pcno = found("ahmed-body", files["ahmed-body"], "paper")
    assert (names(pcno, "train"), names(pcno, "test")) == (["00000", "00001", "00002"], ["00500"])
    assert pcno.cases[1].values(pcno.recipe.conditions) == {"velocity": 21.0, "reynolds": 21 * 7e4}
    nvidia = found("ahmed-body", published.ahmed_body_nvidia(Path("nvidia")))
    assert (names(nvidia, "val"), nvidia.recipe.targets) == (["validation/case2"], ["p", "wallShearStress"])
    assert nvidia.splits["val"][0].values(nvidia.recipe.conditions) == {"velocity": 32.0, "reynolds": 32 * 7e4}


def test_parachute_has_its_steps_lines_and_order(files):
    data = found("parachute", files["parachute"], "paper")
    assert names(data, "train")[:4] == ["DGB-00000", "Arc-00000", "Ribbon-00000", "DGB-00001"]
    assert names(data, "test") == ["DGB-01999", "Arc-01999", "Ribbon-01999"]
    assert data.recipe.targets == [f"displacement@{time}" for time in (0.04, 0.08, 0.12, 0.16)]
    case = data.cases[0].open()
    assert len(case.surface.lines) == 24
    expected = published.displacement(case.surface.points, 0.12)
    np.testing.assert_allclose(case.fields["displacement@0.12"].values, expected, atol=1e-6)


def test_a_parachute_model_scores_each_step_and_predicts_on_the_ropes(files, cli):
    recipe = merge(TINY, {"data": {"name": "parachute", "root": str(files["parachute"])}, "training": {"epochs": 30}})
    run = pointop.train(recipe, "run")
    points, triangles, lines = published.canopy(1 + 0.03 * (1999 % 7), 6)
    mesh = pv.PolyData(points, faces=np.insert(triangles, 0, 3, axis=1), lines=np.insert(lines, 0, 2, axis=1))
    mesh.save("new.vtp")
    written = pv.read(cli("predict", "run", "new.vtp", "--json").json[0]["output"])
    assert (written.n_lines, written.n_cells) == (24, mesh.n_cells)
    times = (0.04, 0.08, 0.12, 0.16)
    predicted = np.stack([written[f"displacement@{time}"] for time in times])
    true = np.stack([published.displacement(points, time) for time in times])
    row = run.results["test"]["cases"][0]
    error = np.linalg.norm(predicted - true) / np.linalg.norm(true)
    assert row["series"]["displacement"]["rel_l2"] == pytest.approx(error, rel=1e-3) and error < 0.2
    last = np.linalg.norm(predicted[-1] - true[-1]) / np.linalg.norm(true[-1])
    assert row["fields"]["displacement@0.16"]["rel_l2"] == pytest.approx(last, rel=1e-3)
    assert np.linalg.norm((predicted - true)[:, -24:]) < 0.4 * np.linalg.norm(true[:, -24:])
    assert run.results["test"]["families"].keys() == {"DGB", "Arc", "Ribbon"}


def test_drivaernet_keeps_the_papers_half_and_trains_on_one_family(files):
    whole, half = (found("drivaernet", files["drivaernet"], preset) for preset in ("standard", "paper"))
    assert (names(whole, "val"), names(half, "val")) == (["F_D_WM_WW_0002"], [])
    own, case = whole.splits["test"][0].open(), half.splits["test"][0].open()
    kept = own.surface.points[:, 1] >= 0
    np.testing.assert_array_equal(case.surface.points, own.surface.points[kept])
    np.testing.assert_array_equal(case.fields["p"].values, own.fields["p"].values[kept])
    assert 0.3 < case.surface.area / own.surface.area < 0.501 and case.surface.face_count < len(case.surface.simplices)
    subset = {"train_families": "Fastback", "test_families": ["estate"]}
    across = found("drivaernet", files["drivaernet"], subset=subset)
    assert sorted(names(across, "train")) == ["F_D_WM_WW_0001", "F_S_WWC_WM_002"]
    assert names(across, "test") == ["E_S_WWC_WM_004"] and len(across.cases) == 4


def test_real_drivaernet_samples_meet_the_official_split_and_tables(real_data):
    root = real_data / "public/drivaernet"
    data = found("drivaernet", root)
    lists = {path.name.partition("_")[0]: path.read_text().split() for path in (root / "splits").iterdir()}
    assert len(data.cases) == 3 and all(case.name in lists[case.source.split] for case in data.cases)
    assert "only 3 of its 8,121 cases" in str(data.problems[0]) and any("spike" in str(p) for p in data.problems)
    assert all(0.2 < case.number("Average Cd") < 0.33 and case.source.family == "notchback" for case in data.cases)


def test_mhd_takes_its_fields_by_name(files):
    data = found("mhd", files["mhd"])
    assert [len(data.splits[split]) for split in ("train", "val", "test")] == [2, 2, 2]
    assert data.recipe.physics.periods == pytest.approx(dict.fromkeys("xyz", 4 / 3))
    frames = data.cases[0].source.trajectory.read(data.recipe.targets, 1, 6)
    assert frames.shape == (5, 64, 7) and np.floor(frames[0, 0]).tolist() == [1, -10, -10, -10, 10, 10, 10]
    options = resolved(complete(as_layer("mno-mhd"))).processor.options
    assert options["operators"][1]["neighbors"] == 8


def test_airfrans_regions_tasks_and_uniform_queries(files):
    whole, near = (found("airfrans", files["airfrans"], preset) for preset in ("standard", "paper"))
    assert (whole.recipe.targets, near.recipe.targets) == (["p", "volume:p", "U", "nut"], ["volume:p"])
    assert whole.cases[0].values(["velocity", "aoa"]) == {"velocity": 31.283, "aoa": -4.156}
    assert (whole.cases[0].summary.volume_points, near.cases[0].summary.volume_points) == (31 * 16, 11 * 5)
    assert names(found("airfrans", files["airfrans"], data={"task": "scarce"}), "test") == published.FOILS[3:]
    case = found("airfrans", files["airfrans"], "paper", data={"queries": "uniform"}).cases[0].open()
    radius = np.hypot((case.volume[:, 0] - 0.5) / 0.5, case.volume[:, 1] / 0.05)
    pressure = case.fields["volume:p"].values[:, 0]
    np.testing.assert_allclose(pressure[radius > 1], published.foil_pressure(case.volume[radius > 1]), atol=1e-3)
    assert not pressure[radius < 0.98].any() and np.abs(case.volume - [0.5, 0]).max(axis=0) == pytest.approx(
        [1.1, 0.5], 0.01
    )


def test_real_airfrans_foils_and_the_generator_agree(real_data):
    data = found("airfrans", real_data / "public/airfrans", "paper")
    assert data.recipe.targets == ["p"] and "no _internal.vtu" in str(data.problems)
    assert sorted(case.source.family for case in data.cases) == ["4-digit", "5-digit"]
    lifts = [case.forces(data.recipe.physics).coefficients[1] for case in data.cases]
    assert lifts[0] == pytest.approx(2 * np.pi * np.radians(-4.156 + 1.3), abs=0.06)  # thin-aerofoil theory
    outlines = {case.name: case.open().surface.points for case in data.cases}
    for path in (real_data / "public/airfrans_surface").iterdir():  # these are turned into the wind
        turned = np.load(path)["points"] @ [1, 1j] * np.exp(1j * np.radians(float(path.stem.split("_")[3])))
        outlines[path.stem] = np.c_[turned.real, turned.imag]
    for name, points in outlines.items():
        digits = list(map(float, name.split("_")[4:]))
        if digits[1]:  # where it is 0, the publisher's code tilts a foil that has no camber
            gaps = np.linalg.norm(shortest_vectors(naca.aerofoil(digits), points.astype(float)), axis=1)
            assert gaps.max() < 5e-4, name


def test_the_naca_generator_has_the_textbook_shape():
    points = naca.aerofoil([0, 0, 12]).points
    assert points[points[:, 1].argmax()] == pytest.approx([0.3, 0.06], abs=0.005)
    for digits, peak in (([2, 4, 0], [0.4, 0.02]), ([2, 3, 0, 0], [0.15, 0.0184])):  # 2412's and 23012's camber lines
        line = naca.aerofoil(digits).points
        assert line[line[:, 1].argmax()] == pytest.approx(peak, rel=0.03)
    shapes = [pointop.build("dataset", "airfrans").unsolved_shape(seed) for seed in range(20)]
    assert (
        KDTree([shape.points.ravel() for shape in shapes]).count_neighbors(KDTree([shapes[0].points.ravel()]), 1e-3)
        == 1
    )


@pytest.mark.parametrize("name", ["ahmedml", "drivaerml"])
def test_scale_resolving_sets_check_the_constant_area_drag_and_follow_a_manifest(files, name):
    data = found(name, files[name])
    assert any("the true fields give the column 'cd' to within 0.0" in line for line in data.findings)
    assert names(data, "test") == ["run_500"] and names(data, "val") == (["run_401"] if name == "ahmedml" else [])
    root = Path(shutil.copytree(files[name], "copy"))
    lists = {"full_train": ["run_500", "run_401"], "full_val": ["run_2"], "full_test": ["run_1"]}
    (published.folder(root, "splits") / "manifest.json").write_text(json.dumps(lists))
    assert names(found(name, root), "test") == ["run_1"]


def test_real_ahmedml_runs(real_data):
    data = found("ahmedml", real_data / "public/ahmedml")
    assert len(data.cases) == 5 and data.recipe.physics.shear_sign == -1
    assert all(0.15 < case.forces(data.recipe.physics).coefficients[0] < 0.5 for case in data.cases)


def change_array(pattern, change):
    def damage(root):
        path = min(root.rglob(pattern))
        np.save(path, change(np.load(path)))

    return damage


def change_mesh(pattern, change):
    def damage(root):
        mesh = pv.read(path := min(root.rglob(pattern)))
        change(mesh)
        mesh.save(path)

    return damage


def overwrite(pattern, text):
    return lambda root: min(root.rglob(pattern)).write_text(text)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("parachute", change_array("features_00000.npy", lambda f: f[:, 3:]), "154] are expected"),
        ("parachute", change_array("features_00000.npy", lambda f: f[:, ::-1]), "last column must be 1"),
        ("parachute", change_array("elems_00000.npy", lambda e: e + np.array([0, 1, 1, 1])), "counted from 0"),
        ("parachute", change_array("elems_00000.npy", lambda e: e + np.array([1, 0, 0, 0])), "must start with 2"),
        ("ahmed-body", change_array("features_00001.npy", lambda f: f[:, ::-1]), "one parameter of the case"),
        ("ahmed-body", overwrite("nodes_00001.npy", "<html>"), "nodes_00001.npy: it is truncated"),
        ("shapenet-car", change_mesh("quadpress*", lambda m: m.rename_array("point_scalars", "cp")), "it has cp"),
        ("drivaernet", change_mesh("*0001.vtk", lambda m: m.rename_array("p", "pMean")), "lacks the array 'p'"),
        ("drivaernet", lambda root: min(root.rglob("val_*.txt")).unlink(), "lacks val_design_ids.txt"),
        ("drivaernet", overwrite("val_design_ids.txt", "E_S_WW_WM_001"), "listed for both train and val"),
        ("airfrans", overwrite("manifest.json", "{}"), "the lists full_train, full_test"),
        ("airfrans", change_mesh("*_internal.vtu", lambda m: m.point_data.remove("nut")), "point arrays nut"),
        ("ahmedml", overwrite("force_mom_1.csv", "Cd\nnone\n"), "'none' is not a plain number"),
        ("mhd", overwrite("*.hdf5", "version https://git-lfs"), "no HDF5 file"),
    ],
)
def test_a_reader_refuses_what_differs_from_the_layout(cli, files, name, damage, message):
    damage(Path(shutil.copytree(files[name], "copy")))
    outcome = cli("train", "--data", name, "--set", "data.root=copy")
    assert outcome.code == 1 and message in outcome.err, outcome.err


def test_half_a_case_is_left_out_with_a_warning_and_validation_is_held_out(files):
    root = Path(shutil.copytree(files["parachute"], "copy"))
    (root / "parachute/Arc/features_00001.npy").unlink()
    data = found("parachute", root, data={"validation": 0.4})
    assert "lacks parachute/Arc/features_00001.npy" in str(data.problems)
    assert [len(data.splits[split]) for split in ("train", "val", "test")] == [3, 2, 3]


@pytest.mark.parametrize("name", [name for name, card in cards().items() if not card.weights])
def test_each_recipe_card_is_a_paper_recipe_with_claims(name):
    recipe = resolved(complete(as_layer(name)))
    assert (recipe.preset, recipe.training.precision, recipe.training.checkpoint) == ("paper", "fp32", "last")
    assert "## What the paper claims" in cards()[name].text and cards()[name].how_to_train() in cards()[name].text


def on_the_hub(hub, repo, root):
    hub.add(repo, {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()})


def test_download_shows_the_size_then_adds_runs_of_every_split(hub, cli, monkeypatch):
    monkeypatch.setenv("POINTOP_DATA", "downloads")
    source = published.scale_resolving(Path("source"), "ahmedml", (1, 2, 3, 401, 451))
    on_the_hub(hub, "neashton/ahmedml", source)
    size = sum(
        (source / f"run_{n}/{stem}_{n}.{end}").stat().st_size
        for n in (1, 401, 451)
        for stem, end in (("boundary", "vtp"), ("force_mom", "csv"))
    )
    shown = cli("download", "ahmedml", "--runs", 3, "--dry-run", "--json")
    assert shown.json["bytes"] == size and " kB" in shown.err and not Path("downloads").exists()
    assert [cli("download", "ahmedml", "--runs", runs, "--json").json["present"] for runs in (3, 1)] == [3, 4]
    report = cli("inspect", "ahmedml", "--json").json
    assert [case["split"] for case in report["cases"]] == ["train", "train", "val", "test"]
    assert "only 4 of its 500" in report["problems"][0]["message"]
    hub.garbled.add("run_3/boundary_3.vtp")
    assert "arrived damaged" in cli("download", "ahmedml", "--runs", 1).err
    assert not Path("downloads/ahmedml/run_3/boundary_3.vtp").exists()
    assert "lacks run_4/boundary_4.vtp" in cli("download", "ahmedml", "--runs", 2).err
    assert "unlike ahmedml, drivaerml, mhd" in cli("download", "parachute", "--runs", 1).err


def test_download_follows_the_publishers_manifest_and_fetches_mhd(hub, cli, files):
    on_the_hub(hub, "polymathic-ai/MHD_64", files["mhd"])
    cli("download", "mhd", "--runs", 1, "--out", "mhd-files")
    assert len(found("mhd", "mhd-files").cases) == 6
    on_the_hub(hub, "neashton/drivaerml", files["drivaerml"])
    lists = {"full_train": ["run_500", "run_1"], "full_val": [], "full_test": ["run_2"]}
    hub.repos["neashton/drivaerml"].commit({"splits/manifest.json": json.dumps(lists).encode()})
    cli("download", "drivaerml", "--runs", 2, "--out", "cars")
    assert sorted(path.name for path in Path("cars").glob("run_*")) == ["run_2", "run_500"]
