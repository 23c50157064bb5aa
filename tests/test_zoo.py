import json
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv

import pointop
from pointop.zoo.cards import cards

BUNDLED = [name for name, card in cards().items() if card.weights == "bundled"]


def test_the_bundled_models():
    assert BUNDLED == ["mno-ahmed", "mno-drivaer", "occ-vae-ahmed"]


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_model_is_small_and_gives_its_reference_output(name, hub):
    model = pointop.pull(name)
    assert sum(path.stat().st_size for path in model.folder.iterdir()) <= 3_000_000 and not hub.requests
    reference = json.loads((model.folder / "reference.json").read_text())
    points = np.array(reference["points"])
    if "tokens" in reference:
        np.testing.assert_allclose(model(points[None])[0], reference["tokens"], atol=1e-3)
        return
    result = model.predict(pointop.Surface.from_simplices(points, reference["triangles"]), reference["conditions"])
    assert (result.cd, result.cl) == pytest.approx((reference["cd"], reference["cl"]), abs=1e-4)
    for target, values in reference["fields"].items():
        np.testing.assert_allclose(result.fields[target], values, atol=1e-3 * np.abs(values).max())


def test_from_a_sample_to_a_drag_figure_by_the_line_that_pull_prints(cli):
    cli("sample", "ahmed", "--out", "YOUR_SHAPE.stl")
    (result,) = cli(*shlex.split(cli("pull", "mno-ahmed").out.splitlines()[-1])[1:], "--json").json
    assert 0.28 < result["cd"] < 0.4 and not result["warnings"]


def test_speed_only_scales_mno_ahmed_and_it_matches_the_solver_on_a_test_run():
    model, data = pointop.load("mno-ahmed"), pointop.build("dataset", "ahmed")
    source = next(source for source in data.cases() if source.split == "test")
    case, speed = source.load(), source.columns["velocity"]
    own, slow = (model.predict(case.surface, velocity=each) for each in (speed, speed / 2))
    np.testing.assert_allclose(own.fields["pMean"], 4 * slow.fields["pMean"], rtol=1e-4, atol=1e-2)
    truth = case.fields["pMean"].values[case.surface.faces, 0]
    assert np.linalg.norm(own.fields["pMean"] - truth) < 0.15 * np.linalg.norm(truth)
    assert own.cd == pytest.approx(source.columns["cd"], abs=own.cd_band)


def test_a_model_of_a_folder_is_scored_on_a_named_data_set(cli, real_data):
    report = cli(
        "eval",
        "mno-ahmed",
        "--data",
        "ahmedml",
        "--set",
        f"data.root={real_data}/public/ahmedml",
        "--split",
        "all",
        "--json",
    ).json
    assert report["fields"]["pMean"]["rel_l2"] < 0.18 < report["constant_mean"]["pMean"]["rel_l2"]


def test_mno_drivaer_takes_the_real_car_whole_or_as_several_files(cli, real_data):
    car = pv.read(real_data / "rans_method/drivaer_fastback.vtp")
    car.save("car.stl")
    on_body = car["is_body"][car.regular_faces[:, 0]] > 0
    for name, faces in (("body.obj", on_body), ("wheels.stl", ~on_body)):
        pv.PolyData.from_regular_faces(car.points, car.regular_faces[faces]).clean().save(name)
    flags = ["--condition", "velocity=30", "--no-picture", "--json"]
    (whole,) = cli("predict", "mno-drivaer", "car.stl", *flags).json
    (parts,) = cli("predict", "mno-drivaer", "body.obj", "wheels.stl", "--parts", *flags).json
    assert parts["cd"] == pytest.approx(whole["cd"], rel=0.02) and 0.28 < whole["cd"] < 0.42
    assert pv.read(parts["output"]).n_cells == car.n_cells


def test_list_marks_recipes_without_weights_and_pull_says_how_to_train_one(cli):
    weights = {row["name"]: row["weights"] for row in cli("list", "models", "--json").json}
    assert (weights["mno-drivaer"], weights["mno-mhd"]) == ("bundled", None)
    assert "no weights" in cli("list", "models").out and "No weights. The MNO paper" in cli("list").out
    outcome = cli("pull", "mno-mhd")
    assert outcome.code == 1 and "pointop train --recipe mno-mhd --set data.root=DIR" in outcome.err


def test_a_folder_wins_over_a_card_of_its_name(cli, trained):
    Path("mno-ahmed").symlink_to(trained.folder)
    assert "U" in cli("inspect", "mno-ahmed", "--json").json["targets"]


def test_runs_of_format_1_still_open_whole(cli):
    """The archive was written by the release that introduced the format, and never changes."""
    zipfile.ZipFile(Path(__file__).with_name("data") / "format-1.zip").extractall()
    expected = json.loads(Path("expected.json").read_text())
    assert pointop.load("surrogate").predict("shape.stl", velocity=40).cd == pytest.approx(expected["cd"], abs=1e-4)
    frames = pointop.load("forecaster").predict("start.hdf5", steps=2).fields["vorticity"]
    np.testing.assert_allclose(frames, expected["vorticity"], atol=1e-3)
    assert pointop.load("surrogate/pretrain").token_count == 4
    assert pointop.tabulate(["surrogate"]).rows[0]["fields"]["pMean"]["rel_l2"]["mean"] == expected["rel_l2"]
    assert cli("train", "--recipe", "surrogate/recipe.yaml").code == 0
