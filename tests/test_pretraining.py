"""Both stages together: where shapes come from, and what stage 2 does with them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
import torch

import pointop
from flows import CENTRE, ellipsoid, radii_of
from pointop.data.likeness import leaked_shapes
from pointop.data.survey import survey
from pointop.layering import as_layer, complete, merge
from pointop.shape_encoder import ShapeEncoder
from pointop.training.experiment import rehearse
from pointop.training.field_stage import FieldStage, prepare_fields
from pointop_pretrainers.autoencoder import PerceiverEncoder
from sizes import FEW_SOLVED, TINY, TINY_FLAGS

BOTH = TINY | {"pretrainer": {"name": "occ-vae", "width": 16}, "pretraining": {"epochs": 2, "validations": 1}}
FLAGS = [*TINY_FLAGS, "--set", "pretraining={epochs: 1, queries: 16, validations: 1}"]


@pytest.fixture
def bare():
    """Nine unsolved bodies in three formats, and the last test case's on a finer mesh."""
    Path("bare").mkdir()
    for index in range(9):
        ellipsoid(radii_of(100 + index), 8, CENTRE).save(f"bare/shape-{index}.{('stl', 'obj', 'ply')[index % 3]}")
    ellipsoid(radii_of(15), 10, CENTRE).subdivide(1, "linear").save("bare/secret.stl")
    return Path("bare")


def test_train_takes_a_folder_of_shapes_but_not_the_test_shape_in_it(cli, runs, bare):
    outcome = cli("train", "--data", runs, "--shapes", bare, *FLAGS, "--out", "run")
    assert "leaves out 1 of the further shapes, which are those of test cases: secret" in outcome.err
    assert "from 20 cases" in outcome.err and "on 3 unseen shapes" in outcome.out  # 12 + 8, and 2 + 1
    assert str(Path.cwd()) not in Path("run/model/config.json").read_text()
    shutil.move(bare, "moved")
    assert cli("train", "--data", runs, "--shapes", "moved", *FLAGS, "--out", "run", "--resume").code == 0


def test_an_encoder_that_saw_a_test_shape_on_another_mesh_is_refused(cli, runs, bare):
    flags = ["--recipe", "quick", "--epochs", 1, "--set", "pretrainer.width=8"]
    assert "cases: 9 train, 1 val, 0 test" in cli("pretrain", "--data", bare, *flags, "--out", "saw").err
    assert "has seen the shapes of these test cases: run_015" in cli("train", "--data", runs, "--pretrainer", "saw").err
    (bare / "secret.stl").unlink()
    cli("pretrain", "--data", bare, *flags, "--out", "clean")
    assert cli("train", "--data", runs, "--pretrainer", "clean", *TINY_FLAGS).code == 0


def test_the_real_stl_files_are_matched_to_their_solver_meshes_and_to_no_others(real_data):
    def read(file):
        data = {"root": real_data / "ahmed_rans", "files": [file]}
        return survey(complete(as_layer({"data": data, "physics": {"symmetry": "y"}})), solved=False)

    bodies, solved = {case.name: case.summary.landmarks for case in read("body.stl").cases}, read("surface.vtp")
    found = {name: case.name for name, case in leaked_shapes(bodies, solved.splits).items()}
    assert found == {case.name: case.name for case in solved.splits["test"]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda mesh: mesh.scale(1000), "other units"),
        (lambda mesh: mesh.translate((50, 0, 0)), "lie far from the cases"),
        (lambda mesh: pv.Polygon(n_sides=9).extract_feature_edges(), "its shapes are 2D, and the cases are 3D"),
    ],
)
def test_unlike_shapes_are_refused(cli, runs, change, message):
    Path("odd").mkdir()
    change(ellipsoid(radii_of(100), 8, CENTRE)).save("odd/shape.vtp")
    assert message in cli("train", "--data", runs, "--shapes", "odd", *FLAGS).err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pretraining": {"data": "ahmed"}}, "the recipe has no pretrainer"),
        ({"training": {"encoder_rate": 0.1}}, "the recipe has no pretrainer"),
        ({"read_shape": True, "encoder": "mlp"}, "read_shape would have no effect"),
        ({"sampling": {"surface_points": 0}}, "these targets lie on the surface: p"),
    ],
)
def test_a_setting_that_cannot_act_is_refused(runs, settings, message):
    with pytest.raises(pointop.PointopError, match=message):
        pointop.train(merge(TINY, {"data": runs}, settings))


def test_sample_fills_a_folder(cli):
    assert cli("sample", "ahmed", "--count", 3, "--seed", 1, "--out", "shapes", "--json").json["shapes"] == 3
    cli("sample", "ahmed", "--seed", 2, "--out", "one.stl")
    assert pv.read("shapes/shape-00002.stl").bounds == pv.read("one.stl").bounds
    assert "is not overwritten" in cli("sample", "ahmed", "--count", 2, "--out", "shapes").err
    assert len(list(Path("shapes").iterdir())) == 3


def test_fewer_labelled_cases_are_nested_and_share_their_test_cases(runs):
    few, more = (rehearse(merge(TINY, {"data": runs, "subset": {"train": n}})).splits for n in (3, 6))
    names = [{split: {case.name for case in cases} for split, cases in each.items()} for each in (few, more)]
    assert len(names[0]["train"]) == 3 and names[0]["train"] < names[1]["train"]
    assert names[0]["test"] == names[1]["test"]


def test_a_frozen_shape_is_encoded_once(monkeypatch, runs):
    encoder = pointop.pretrain(BOTH | {"data": runs}).load()
    calls, forward = [], ShapeEncoder.forward
    monkeypatch.setattr(ShapeEncoder, "forward", lambda self, points: calls.append(1) or forward(self, points))
    data = rehearse(BOTH | {"data": runs})
    stage, rng = FieldStage(prepare_fields(data), data.recipe, encoder), np.random.default_rng(0)
    tokens = [stage.example(index, rng).cloud.tokens for index in list(range(12)) * 10]
    assert len(calls) == 12
    assert len({float(each.sum()) for each in tokens}) > 24  # several views of each


def test_fine_tuning_moves_the_encoder_at_its_own_rate_and_leaves_the_original(runs):
    shapes = pointop.pretrain(BOTH | {"data": runs})

    def moved(rate):
        step = {"steps": 1, "encoder_rate": rate, "weight_decay": 0, "warmup": 0, "learning_rate": 0.01}
        run = pointop.train(merge(TINY, {"data": runs, "pretrainer": str(shapes.folder), "training": step}))
        return float((run.load().shape_encoder.encoder.seeds - shapes.load().encoder.seeds).detach().abs().max())

    assert moved(0) == 0
    assert moved(0.1) == pytest.approx(0.001, rel=0.05)  # Adam's first step is as long as its rate


def test_timing_a_budget_does_not_fine_tune_the_encoder(runs):
    recipe = merge(BOTH, {"data": runs, "minutes": 0.02, "training": {"encoder_rate": 0.5}})
    timed = pointop.train(recipe)
    again = pointop.train(timed.folder / "recipe.yaml")
    torch.testing.assert_close(timed.load().state_dict(), again.load().state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("name", ["gnot", "transolver", "lno", "upt", "mno"])
def test_the_control_reads_the_shapes_points_where_the_others_read_tokens(name):
    recipe = {"data": {"name": "electrostatics", **FEW_SOLVED}, "processor": name}
    data = rehearse(recipe | {"pretrainer": "occ-vae", "pretraining": {"shapes": 0}})
    encoder = pointop.pretrain(data.recipe.model_dump() | {"pretraining": {"shapes": 0, "steps": 1}}).load()
    fields = prepare_fields(data)
    sensitivities = []
    for given in (encoder, None):
        stage = FieldStage(fields, data.recipe, given)
        cloud = stage.example(0, np.random.default_rng(0)).cloud
        inputs = [cloud.geometry.requires_grad_(), cloud.tokens.requires_grad_() if given else torch.ones(1)]
        stage.network(cloud).square().sum().backward()
        sensitivities.append([each.grad is not None and bool(each.grad.any()) for each in inputs])
        assert cloud.surface_count == 0  # or the queries would show the outline
    assert sensitivities == [[False, True], [True, False]]


def test_compare_gives_the_control_the_same_route(cli, runs):
    words = ["--data", runs, "--pretrainer", "occ-vae", "--pretrainer", "none", "--seeds", 1, "--jobs", 2]
    entries = cli("compare", *words, *FLAGS, "--json").json["entries"]
    recipes = {row["entry"]: as_layer(Path(row["runs"][0], "recipe.yaml")) for row in entries}
    assert {name: recipe["encoder"]["name"] for name, recipe in recipes.items()} == {
        "mno": "cross-attention",
        "mno + occ-vae": "cross-attention",
    }


def test_query_inputs_are_those_of_an_ellipsoid(runs):
    features = ["distance", "occupancy", "shortest-vector"]
    data = rehearse(merge(TINY, {"data": runs, "targets": ["U"], "sampling": {"features": features}}))
    stage = FieldStage(prepare_fields(data), data.recipe, None)
    cloud, frame = stage.example(0, np.random.default_rng(0)).cloud, stage.data.maker.schema.frame
    distance, in_volume, inside, vector = cloud.features[0].tensor_split([1, 2, 3], dim=1)
    feet = (cloud.positions[0] + vector).numpy() * frame.scale + frame.origin
    assert np.linalg.norm((feet - CENTRE) / radii_of(0), axis=1) == pytest.approx(1, abs=0.03)
    torch.testing.assert_close(vector.norm(dim=1, keepdim=True), distance)
    assert torch.equal(inside, 1 - in_volume)  # these volume points all lie outside


def test_points_inside_can_stand_for_the_shape(monkeypatch, runs):
    radii, forward = [], PerceiverEncoder.posterior
    recipe = merge(BOTH, {"data": runs, "sampling": {"shape_from": "inside", "shape_points": 256}})
    model = pointop.train(recipe).load()
    frame = model.shape_encoder.config.frame

    def watched(self, points):
        radii.append(np.linalg.norm((points.numpy() * frame.scale + frame.origin - CENTRE) / radii_of(0), axis=-1))
        return forward(self, points)

    monkeypatch.setattr(PerceiverEncoder, "posterior", watched)
    model.predict(runs / "run_000/body.stl", velocity=20)
    assert radii[0].max() < 1 and np.median(radii[0]) == pytest.approx(0.5 ** (1 / 3), abs=0.03)


def test_the_run_says_whether_the_tokens_matter():
    data = {"name": "electrostatics", "train": 40, "val": 8, "test": 0, "refinement": 0.4}
    recipe = {
        "data": data,
        "processor": {"name": "lno", "width": 32, "tokens": 8, "blocks": 1},
        "pretrainer": "occ-vae",
        "sampling": {"features": [], "volume_points": 128, "shape_points": 64},
        "pretraining": {"shapes": 0, "steps": 300, "queries": 64},
        "training": {"steps": 400},
    }
    run = pointop.train(recipe)
    assert run.results["loss_with_other_tokens"] > 1.15 * run.results["chosen"]["val_loss"]
    assert (run.folder / "pretrain/shapes.png").exists()
    history = [json.loads(line) for line in (run.folder / "metrics.jsonl").read_text().splitlines()]
    scored = run.results["val"]["fields"]["potential"]["normalised_l2"]
    assert scored == pytest.approx(min(row["val_loss"] for row in history), rel=0.1)  # the loss is the metric
