import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv

import pointop
from flows import CENTRE, change_mesh, ellipsoid, radii_of, solved
from sizes import TINY_FLAGS


@pytest.fixture
def data(runs):
    return Path(shutil.copytree(runs, "data", ignore=shutil.ignore_patterns("volume.vtp")))


def edit_table(data, old, new):
    (data / "cases.csv").write_text((data / "cases.csv").read_text().replace(old, new))


def add_column(data, name, values):
    lines = (data / "cases.csv").read_text().splitlines()
    (data / "cases.csv").write_text("\n".join(f"{line},{cell}" for line, cell in zip(lines, [name, *values])))


def problems(data, **recipe):
    return [f"{p['fatal']} {p['where']}: {p['message']}" for p in pointop.inspect(data, recipe)["problems"]]


def set_value(name, value):
    def change(mesh):
        mesh[name][3] = value

    return change


def test_inspect_shows_sound_data_and_its_command_trains(runs, cli):
    shown = cli("inspect", runs)
    assert shown.code == 0
    for text in ("16 cases, 3D", "360 faces", "300 volume points", "volume:U", "20 to 35", "No problems found."):
        assert text in shown.out
    command = shlex.split(shown.out.splitlines()[-1])
    assert command[4:] == ["--target", "p", "--target", "wallShearStress", "--condition", "velocity"]
    assert cli(*command[1:], *TINY_FLAGS).code == 0


def test_every_problem_is_listed_with_its_file_and_train_stops_for_the_same(data, cli):
    change_mesh(data / "run_001/surface.vtp", set_value("p", np.nan))
    change_mesh(data / "run_002/surface.vtp", set_value("p", -1e6))
    change_mesh(data / "run_003/surface.vtp", lambda mesh: mesh.cell_data.remove("p"))
    change_mesh(data / "run_004/surface.vtp", lambda mesh: mesh.scale(1000))
    (data / "run_005/surface.vtp").write_bytes((data / "run_005/surface.vtp").read_bytes()[:2000])
    shutil.rmtree(data / "run_006")
    (data / "run_007/surface.vtp").unlink()
    edit_table(data, "run_008,train,28.0\n", "")
    edit_table(data, "29.0", "fast")
    expected = [
        "Error: data/run_001/surface.vtp: 'p' has 1 NaN",
        "Warning: data/run_002/surface.vtp: 'p' has a spike of -1e+06",
        "Error: data/run_003/surface.vtp: the field 'p' is missing",
        "Error: data/run_004/surface.vtp: it is 2354 long",
        "Error: data/run_005/surface.vtp: it is truncated",
        "Error: data/cases.csv: line 8 names 'run_006', but there is no such run",
        "Error: data/run_007: nothing matches --files surface.vtp",
        "Error: data/run_008: it has no row in cases.csv",
        "Error: data/run_009/surface.vtp: the condition 'velocity': 'fast' is not a plain number (cases.csv, line 10)",
    ]
    shown, refused = (cli(*words, "data", "--files", "surface.vtp") for words in (["inspect"], ["train", "--data"]))
    assert shown.code == refused.code == 1
    for line in expected:
        assert line in shown.out.replace(f"{Path.cwd()}/", "")
        assert line.partition(": ")[2] in refused.err.replace(f"{Path.cwd()}/", "")
    assert not Path("runs").exists()
    rest = cli("inspect", "data", "--files", "surface.vtp", "--set", "data.exclude=['run_00[13-9]']")
    assert (rest.code, "spike" in rest.out) == (0, True)


def test_one_shape_with_different_fields_needs_a_condition(data):
    solved(ellipsoid(radii_of(0), 10, CENTRE), 40.0).save(data / "run_001/surface.vtp")
    edit_table(data, "21.0", "20.0")
    (found,) = problems(data)
    assert found.startswith("False") and "run_000, run_001 have one shape but different 'p'" in found
    add_column(data, "blowing", range(16))
    (found,) = problems(data)
    assert found.startswith("True") and "add --condition for blowing" in found
    assert problems(data, conditions=["blowing"]) == []


def test_an_automatic_split_keeps_a_shape_together_even_when_meshed_again(data):
    for index in range(16):
        mesh = ellipsoid(radii_of(index // 2), 10, CENTRE)
        solved(mesh.subdivide(1) if index % 2 else mesh, 20.0 + index).save(data / f"run_{index:03d}/surface.vtp")
    edit_table(data, "run_011,train", "run_011,test")
    (found,) = problems(data)
    assert "both sides of the given split" in found and "run_010 (train), run_011 (test)" in found
    edit_table(data, "split", "remark")
    tests = set()
    for seed in range(4):
        splits = [case["split"] for case in pointop.inspect(data, {"split_seed": seed})["cases"]]
        assert splits[::2] == splits[1::2]
        assert sorted(splits) == ["test"] * 2 + ["train"] * 12 + ["val"] * 2
        tests.add(splits.index("test"))
    assert len(tests) > 1


def test_symmetry_is_refused_for_a_lopsided_body_or_a_yawed_flow(data):
    symmetric = {"physics": {"symmetry": "y"}}
    assert problems(data, **symmetric) == []
    change_mesh(data / "run_002/surface.vtp", lambda mesh: mesh.rotate_z(10))
    add_column(data, "Yaw [deg]", [0, 5, *[0] * 14])
    yawed, lopsided = problems(data, **symmetric)
    assert "run_001: its flow is yawed by 5 degrees" in yawed
    assert "run_002: it is lopsided" in lopsided
    assert "yawed by 90" in problems(data, physics={"symmetry": "x"})[0]


def each_surface(data, change):
    for path in data.glob("*/surface.vtp"):
        change_mesh(path, change)


def true_cd(data):
    def cd(path, speed):
        mesh = pv.read(path).compute_normals().compute_cell_sizes()
        facing = mesh.cell_data["Normals"][:, 0] * mesh["Area"]
        drag = -mesh["p"] @ facing - mesh["wallShearStress"][:, 0] @ mesh["Area"]
        return drag / (speed**2 / 2) / facing.clip(0).sum()

    return np.array([cd(path, 20 + index) for index, path in enumerate(sorted(data.glob("*/surface.vtp")))])


def test_conventions_are_told_from_the_data_and_checked_against_cd(data):
    def as_fluent_writes(mesh):
        mesh["Pressure [Pa]"] = 101325 + 1.225 * mesh.cell_data.pop("p")
        mesh["wall-shear"] = -1.225 * mesh.cell_data.pop("wallShearStress")

    add_column(data, "Cd", true_cd(data))
    each_surface(data, as_fluent_writes)
    assert "physics.reference_pressure (101325" in problems(data)[0]
    report = pointop.inspect(data, {"physics": {"reference_pressure": 101325}})
    assert report["problems"] == []
    assert "shear: wall-shear, as the stress on the body" in report["assumptions"]
    assert report["assumptions"][-1].startswith("checked: the true fields give the column 'Cd' to within 0.0")
    assert "--target 'Pressure [Pa]'" in report["command"]


def test_a_cd_that_disagrees_stops_training_with_the_likely_cause(data):
    add_column(data, "cd", true_cd(data))
    assert "pressure_kind=kinematic" in problems(data, physics={"pressure_kind": "absolute"})[0]
    assert "Check physics.reference_area" in problems(data, physics={"reference_area": 1.0})[0]
    assert problems(data, physics={"reference_area": 1.0, "drag_column": None}) == []


def test_a_speed_in_km_per_hour_is_converted(data):
    add_column(data, "cd", true_cd(data))
    edit_table(data, "velocity", "old")
    add_column(data, "Velocity (km/h)", 3.6 * np.arange(20, 36))
    assert problems(data, conditions=["velocity"]) == []


def test_a_flow_along_another_axis_is_noticed(data):
    each_surface(data, lambda mesh: mesh.rotate_z(90, transform_all_input_vectors=True))
    assert "Set physics.flow" in problems(data)[0]
    assert problems(data, physics={"flow": "y"}) == []


@pytest.mark.parametrize(("name", "rule"), [("ahmed_rans", "projected"), ("drivaer_rans", 2.16)])
def test_the_true_fields_of_every_real_run_give_the_solvers_drag(real_data, name, rule):
    from pointop.data.survey import survey
    from pointop.layering import complete

    found = survey(complete({"data": {"root": str(real_data / name), "files": "surface.vtp"}}), keep=False)
    physics = found.recipe.physics
    assert (physics.symmetry, physics.reference_area, found.problems) == ("y", rule, [])
    for case in found.cases:
        cd, cl, side = case.forces(physics).coefficients
        assert (cd, side) == (pytest.approx(case.number("cd"), rel=0.002), 0)
        assert cl == pytest.approx(case.number("cl"), abs=0.002)
