import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv

import pointop
from flows import CENTRE, FRICTION, change_mesh, circle, ellipsoid, pressure_coefficient, radii_of, solved, write_runs
from pointop.data.meshes import mesh_of
from pointop.data.part import Part
from pointop_datasets.ahmed import ahmed_body
from sizes import TINY, TINY_FLAGS

SPEED = ["--condition", "velocity=30"]


@pytest.fixture(scope="module")
def model(ahmed_run):
    return ahmed_run.load()


def ahmed(**changes):
    sizes = {
        "length": 1.0,
        "width": 0.4,
        "height": 0.29,
        "front_radius": 0.1,
        "slant_length": 0.2,
        "slant_height": 0.08,
    }
    return mesh_of(Part.of(ahmed_body(**sizes | {"clearance": 0.06} | changes)))


def rewound(mesh, share):
    faces = mesh.regular_faces
    flip = np.random.default_rng(0).random((len(faces), 1)) < share
    return pv.PolyData.from_regular_faces(mesh.points, np.where(flip, faces[:, ::-1], faces))


def test_the_answer_does_not_depend_on_tessellation_winding_or_the_half(model):
    coarse, fine = ahmed(), ahmed().subdivide(4)
    halves = [coarse.clip("y", origin=(0, 0, 0), invert=side) for side in (True, False)]
    capped = coarse.clip_closed_surface("y", origin=(0, 0, 0))
    results = [
        model.predict(each, velocity=30)
        for each in (coarse, fine, rewound(coarse, 1), rewound(fine, 0.5), *halves, capped)
    ]
    for key in ("cd", "cd_fields", "drag"):
        values = [result.figures[key] for result in results]
        assert np.ptp(values) < 0.02 * np.mean(values), key
    assert all(result.warnings == [] for result in results)
    assert [len(result.fields["pMean"]) for result in results[:2]] == [coarse.n_cells, fine.n_cells]


def test_it_repeats_exactly_scales_with_speed_and_mirrors(model):
    body = ellipsoid((0.5, 0.2, 0.145), centre=(-0.5, 0, 0.2))
    first, again, fast, faster = (model.predict(body, velocity=speed) for speed in (30, 30, 70, 140))
    np.testing.assert_array_equal(first.fields["pMean"], again.fields["pMean"])
    np.testing.assert_allclose(faster.fields["pMean"], 4 * fast.fields["pMean"], rtol=1e-4, atol=1e-2)
    assert "velocity = 70 is outside the training range" in fast.warnings[-1]
    assert any("Its shape is" in warning for warning in first.warnings)
    mirrored = body.copy()
    mirrored.points[:, 1] *= -1
    shear = model.predict(mirrored, velocity=30).fields["wallShearStressMean"] * [1, -1, 1]
    assert np.linalg.norm(shear - first.fields["wallShearStressMean"]) < 0.03 * np.linalg.norm(shear)
    assert np.abs(shear[:, 1]).max() > 0.1 * np.abs(shear).max()


def test_the_written_fields_integrate_to_the_reported_drag(ahmed_run, cli):
    ahmed().save("car.stl")
    (result,) = cli("predict", ahmed_run.folder, "car.stl", *SPEED, "--json").json
    mesh = pv.read(result["output"]).compute_normals().compute_cell_sizes()
    pressure = -(mesh["pMean"] * mesh["Area"]) @ mesh.cell_data["Normals"]
    friction = -mesh["Area"] @ mesh["wallShearStressMean"]
    assert result["reference_area"] == pytest.approx(0.4 * 0.29)
    assert result["cd_pressure"] == pytest.approx(pressure[0] / 450 / 0.116, rel=1e-4)
    assert [result["drag"], result["lift"]] == pytest.approx(1.225 * (pressure + friction)[[0, 2]], rel=1e-3)
    share = result["cd_head_share"]
    assert result["cd"] == pytest.approx(share * result["cd_head"] + (1 - share) * result["cd_fields"])
    assert (result["band_cases"], Path(result["picture"]).read_bytes()[1:4]) == (8, b"PNG")
    (other,) = cli("predict", ahmed_run.folder, "car.stl", *SPEED, "--reference-area", 0.232, "--json").json
    assert [other[key] for key in ("cd", "cd_band", "drag")] == pytest.approx(
        [result["cd"] / 2, result["cd_band"] / 2, result["drag"]]
    )


def test_drag_beats_guessing_the_mean(ahmed_run):
    drag = ahmed_run.results["val"]["drag"]
    assert drag["mean_error"] < 0.75 * drag["mean_guess_error"]


def test_the_head_fades_beyond_the_training_shapes(model):
    usual, odd = (
        model.predict(body, velocity=30) for body in (ahmed(), ellipsoid((0.5, 0.2, 0.145), centre=(-0.5, 0, 0.2)))
    )
    assert odd.figures["cd_head_share"] < 0.5 * usual.figures["cd_head_share"]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda mesh: mesh.scale(1000), "is in millimetres"),
        (lambda mesh: mesh.scale(1 / 0.0254), "is in inches"),
        (lambda mesh: mesh.rotate_x(-90), "has other axes"),
        (lambda mesh: mesh.rotate_z(90), "has other axes"),
        (lambda mesh: mesh.rotate_z(180), "has other axes"),
        (lambda mesh: mesh.rotate_z(180, point=(-0.5, 0, 0)), "has other axes"),
        (lambda mesh: mesh.translate((1, 0, 0)), "lies elsewhere"),
        (lambda mesh: mesh.translate((0, 0.2, 0)), "lies elsewhere"),
        (lambda mesh: mesh.translate((0, 0.03, 0)), "off centre"),
        (lambda mesh: mesh.translate((1, 0.2, 0)).rotate_x(-90).scale(1000), "millimetres and has other axes and lies"),
    ],
)
def test_geometry_that_cannot_be_meant_is_refused_with_options_that_fix_it(ahmed_run, model, cli, mistake, cause):
    mistake(ahmed()).save("car.stl")
    refused = cli("predict", ahmed_run.folder, "car.stl", *SPEED)
    assert (refused.code, refused.out, cause in refused.err) == (1, "", True), refused.err
    fix = shlex.split(refused.err.rpartition(" use ")[2])
    (result,) = cli("predict", ahmed_run.folder, "car.stl", *SPEED, *fix, "--no-picture", "--json").json
    assert result["cd"] == pytest.approx(model.predict(ahmed(), velocity=30).cd, rel=0.02)
    np.testing.assert_allclose(pv.read(result["output"]).bounds, pv.read("car.stl").bounds)


def test_vectors_come_back_in_the_files_own_axes(model):
    upright = model.predict(ahmed(), velocity=30).mesh
    turned = model.predict(ahmed().rotate_z(90), velocity=30, axes="y,-x,z").mesh
    expected = upright.rotate_z(90, transform_all_input_vectors=True)["wallShearStressMean"]
    assert np.linalg.norm(turned["wallShearStressMean"] - expected) < 0.02 * np.linalg.norm(expected)


def test_an_unusual_body_is_flagged_and_an_absurd_or_lopsided_one_refused(model):
    long = " ".join(model.predict(ahmed(length=1.5), velocity=30).warnings)
    assert "lowest x, -1.5, is outside" in long
    assert "wetted area" in " ".join(model.predict(ahmed(length=1.5, width=0.5), velocity=30).warnings)
    open_base = ahmed().clip("x", origin=(-0.01, 0, 0))
    assert "The surface is open" in model.predict(open_base, velocity=30).warnings[-1]
    with pytest.raises(pointop.PointopError, match="too far for this model"):
        model.predict(ahmed().scale(8), velocity=30)
    with pytest.raises(pointop.PointopError, match="lopsided"):
        model.predict(ahmed().rotate_z(5, point=(-0.5, 0, 0)), velocity=30)


def test_a_bare_cloud_gets_a_value_on_every_point(model):
    samples = ahmed_body(1.0, 0.4, 0.29, 0.1, 0.2, 0.08, 0.06).sample(6000, np.random.default_rng(0))
    result, meshed = model.predict(samples.positions, velocity=30), model.predict(ahmed(), velocity=30)
    expected = meshed.solution.on_surface(samples.positions, samples.normals)[:, 0]
    assert np.linalg.norm(result.mesh.point_data["pMean"] - expected) < 0.35 * np.linalg.norm(expected)
    assert "bare point cloud" in " ".join(result.warnings) and result.cd_band is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "needs the condition 'velocity'"),
        (["--condition", "velocty=30"], "Did you mean 'velocity'?"),
        (["--condition", "velocity=nan"], "finite number"),
        (["--condition", "velocity=30,5"], "finite number"),
        (["--condition", "velocity=0"], "must be positive"),
        (["--condition", "velocity"], "NAME=VALUE"),
        ([*SPEED, *SPEED], "given twice"),
        ([*SPEED, "--axes", "x,x,z"], "--axes"),
        ([*SPEED, "--translate", "1,2"], "--translate takes 3 numbers"),
        ([*SPEED, "--scale", "0"], "--scale"),
        ([*SPEED, "--reference-area", "-1"], "--reference-area"),
        ([*SPEED, "--out", "result.stl"], "--out takes"),
    ],
)
def test_usage_errors(ahmed_run, cli, words, message):
    ahmed().save("car.stl")
    outcome = cli("predict", ahmed_run.folder, "car.stl", *words)
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


def test_it_replaces_its_own_output_and_nothing_else(ahmed_run, cli):
    def predict(*words):
        return cli("predict", ahmed_run.folder, *words, *SPEED, "--json")

    ahmed().save("car.vtp")
    Path("car_prediction.png").write_text("mine")
    Path("mine.vtp").write_text("mine")
    assert [predict("car.vtp").json[0]["output"] for _ in range(2)] == ["car_prediction_2.vtp"] * 2
    assert "is an input" in predict("car.vtp", "--out", "./car.vtp").err
    assert "is an input" in predict("car_prediction_2.vtp", "--out", "car_prediction_2.vtp").err
    assert "not an earlier prediction" in predict("car.vtp", "--out", "mine.vtp").err
    assert Path("mine.vtp").read_text() == Path("car_prediction.png").read_text() == "mine"
    assert pv.read(predict("car.vtp", "--out", "new/car.vtu").json[0]["output"]).n_cells == ahmed().n_cells


def test_many_files_are_ranked_and_a_bad_one_spares_the_rest(ahmed_run, cli):
    for name, width in {"001": 0.49, "[bold]": 0.31, "c": 0.311}.items():
        Path(name).mkdir()
        ahmed(width=width).save(f"{name}/body.stl")
    words = ["predict", ahmed_run.folder, "001/body.stl", "[bold]/body.stl", "c/body.stl", *SPEED, "--no-picture"]
    wide, narrow, alike = cli(*words, "--out", "out", "--json").json
    assert (wide["rank"], wide["tied_with"], narrow["tied_with"]) == (3, [], ["c/body.stl"])
    assert [Path(each["output"]).name for each in (wide, alike)] == ["001_body_prediction.vtp", "c_body_prediction.vtp"]
    shown = cli(*words, "missing.stl")
    assert (shown.code, "missing.stl: there is no such file" in shown.err) == (1, True)
    assert "[bold]/body.stl" in shown.out and shown.out.count("tie: 1 to 2") == 2
    outputs = {
        cli("predict", ahmed_run.folder, f"{name}/body.stl", *SPEED, "--json").json[0]["output"]
        for name in ("001", "c")
    }
    assert len(outputs) == 2


def test_surface_and_volume_fields_from_a_bare_stl(trained, runs, cli):
    (result,) = cli("predict", trained.folder, runs / "run_014/body.stl", *SPEED, "--json").json
    surface, volume = pv.read(result["output"]), pv.read(result["volume_output"])
    assert (set(surface.cell_data), set(volume.point_data)) == ({"p", "wallShearStress"}, {"U", "volume:p"})
    stretched = (volume.points - CENTRE) / radii_of(14)
    reach = np.linalg.norm(stretched, axis=1)
    assert reach.min() > 1 and np.median(reach) == pytest.approx(1.55, abs=0.15)
    exact = 30 * (1 - reach**-3)
    assert np.linalg.norm(volume["U"][:, 0] - exact) < 0.15 * np.linalg.norm(exact)
    assert result["cd"] == pytest.approx(trained.results["test"]["cases"][0]["cd_true"], rel=0.1)
    assert result["cd_friction"] > FRICTION
    assert all(scores["rel_l2"] < 0.35 for scores in trained.results["test"]["fields"].values())


def test_point_data_is_predicted_on_points_under_names_as_typed(cli):
    def to_points(mesh):
        mesh = mesh.cell_data_to_point_data()
        mesh.rename_array("p", "[red]Cp $\\x$ ```")
        return mesh

    root = write_runs(Path("data"), 6, volume=False)
    for path in root.glob("*/surface.vtp"):
        change_mesh(path, to_points)
    run = pointop.train(TINY | {"data": root, "targets": "[red]Cp $\\x$ ```"})
    (result,) = cli("predict", run.folder, "data/run_000/body.stl", "--condition", "velocity=20", "--json").json
    assert (list(pv.read(result["output"]).point_data), result["cd"]) == (["[red]Cp $\\x$ ```"], None)
    assert "[red]Cp $\\x$ ```" in cli("eval", run.folder).out
    assert "````text" in (run.folder / "model/README.md").read_text()


def test_eval_scores_what_predict_gives_over_all_faces(trained, runs, cli):
    report = cli("eval", trained.folder, "--json").json
    assert [case["name"] for case in report["cases"]] == ["run_014", "run_015"]
    truth = pv.read(runs / "run_014/surface.vtp")
    error = trained.load().predict([truth, runs / "run_014/volume.vtp"], velocity=34).fields["p"] - truth["p"]
    expected = [np.linalg.norm(error) / np.linalg.norm(truth["p"]), np.abs(error).mean(), np.sqrt((error**2).mean())]
    assert [report["cases"][0]["fields"]["p"][key] for key in ("rel_l2", "mae", "rmse")] == pytest.approx(
        expected, rel=1e-4
    )
    assert report["fields"]["p"]["mae"] == pytest.approx(
        np.mean([case["fields"]["p"]["mae"] for case in report["cases"]])
    )
    assert "always guessing the training mean" in cli("eval", trained.folder).out


def test_eval_knows_its_training_cases_under_other_names(trained, runs, cli):
    for name, source in {"a": "run_000", "b": "run_014"}.items():
        shutil.copytree(runs / source, f"other/{name}")
    Path("other/cases.csv").write_text("case,velocity\na,20\nb,34")
    assert [case["name"] for case in pointop.evaluate(trained.folder, "other")["cases"]] == ["b"]
    Path("other/cases.csv").write_text("case,velocity,split\na,20,test\nb,34,test")
    assert "trained or validated on these test cases: a" in cli("eval", trained.folder, "--data", "other").err
    Path("other/cases.csv").unlink()
    assert "'velocity' is in neither" in cli("eval", trained.folder, "--data", "other").err
    assert cli("eval", trained.folder, "--data", "other", *SPEED).code == 0


def test_a_model_of_the_bundled_data_reads_the_solvers_folder(ahmed_run, real_data):
    report = pointop.evaluate(ahmed_run.folder, real_data / "ahmed_rans")
    assert report["fields"]["pMean"] == pytest.approx(ahmed_run.results["test"]["fields"]["pMean"], rel=0.02)


def test_a_constant_reference_area_stays_with_the_model():
    root = write_runs(Path("data"), 6, volume=False)
    rows = (root / "cases.csv").read_text().splitlines()
    (root / "cases.csv").write_text("\n".join([rows[0] + ",Frontal Area (m²)", *(row + ",2.5" for row in rows[1:])]))
    model = pointop.train(TINY | {"data": root}).load()
    assert model.predict(solved(ellipsoid(radii_of(1), 8, CENTRE), 1), velocity=20).figures["reference_area"] == 2.5


def test_names_with_signs_of_xml_and_other_alphabets_reach_the_file(cli):
    name, condition = 'Druck <"p"> & Ω [N/m²]', "Höhe [°]"
    Path("data").mkdir()
    for index in range(5):
        mesh = solved(ellipsoid(radii_of(index), 6), 1.0)
        np.savez(
            f"data/{index}.npz", points=mesh.points, faces=mesh.regular_faces, **{name: mesh["p"], condition: index}
        )
    run = cli("train", "--data", "data", "--condition", condition, *TINY_FLAGS, "--json").json["run"]
    (result,) = cli("predict", run, "data/0.npz", "--condition", f"{condition}=99", "--json").json
    assert list(pv.read(result["output"]).cell_data) == [name]
    assert f"{condition} = 99 is outside" in result["warnings"][-1]


def test_2d_from_lines_to_forces(cli):
    Path("data").mkdir()
    for index in range(8):
        points, edges = circle(80, (1, 0.3 + 0.05 * (3 * index % 8)))
        normals = points / points.max(axis=0) ** 2
        cp = pressure_coefficient(normals / np.linalg.norm(normals, axis=1, keepdims=True))
        np.savez(f"data/{index}.npz", points=points, edges=edges, cp=cp)
    run = pointop.train(TINY | {"data": "data", "training": {"epochs": 40}})
    (case,) = run.results["test"]["cases"]
    (result,) = cli("predict", run.folder, f"data/{case['name']}.npz", "--json").json
    assert (result["cd"], result["drag"]) == (pytest.approx(case["cd_true"], rel=0.2), None)
    written = pv.read(result["output"])
    assert (written.n_lines, len(written.point_data["cp"])) == (80, 80)


def test_a_symmetric_model_of_mesh_points_sees_a_whole_body_as_its_half(runs):
    sampling = {"mode": "mesh", "surface_points": "all"}
    model = pointop.train(TINY | {"data": runs, "physics": {"symmetry": "y"}, "sampling": sampling}).load()
    body = pv.read(runs / "run_000/surface.vtp")
    side = body.cell_centers().points[:, 1] > 0
    whole, half = (model.predict(mesh, velocity=20) for mesh in (body, body.extract_cells(side)))
    np.testing.assert_allclose(whole.fields["p"][side], half.fields["p"], rtol=0.02, atol=0.5)


def test_volume_points_beyond_the_training_region_are_flagged(trained, runs):
    far = pv.read(runs / "run_000/volume.vtp").scale(3)
    result = trained.load().predict([runs / "run_000/body.stl", far], velocity=20)
    assert any("outside the region that the model trained on" in warning for warning in result.warnings)
    assert result.fields["U"].shape == (far.n_points, 3)
