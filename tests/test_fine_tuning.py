import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import pointop
from flows import change_mesh, write_runs
from pointop.layering import merge
from pointop.registry import registry
from sizes import TINY

UNMOVED = {"training": {"steps": 1, "learning_rate": 1e-12, "weight_decay": 0, "coefficient_head": False}}


@pytest.fixture(scope="module")
def with_humidity(runs, tmp_path_factory):
    """The same runs with a further condition, and a further field."""
    root = Path(shutil.copytree(runs, tmp_path_factory.mktemp("more") / "runs"))
    header, *rows = (root / "cases.csv").read_text().splitlines()
    (root / "cases.csv").write_text(
        "\n".join([f"{header},humidity", *(f"{row},{i % 5}" for i, row in enumerate(rows))])
    )
    for path in root.glob("*/surface.vtp"):
        change_mesh(path, lambda mesh: mesh.cell_data.update({"heat": mesh.cell_centers().points[:, 2]}))
    return root


def pressure(run, runs, **conditions):
    return run.load().predict(runs / "run_014/body.stl", velocity=25, **conditions).fields["p"]


@pytest.mark.parametrize("processor", registry().names("processor"))
def test_with_new_conditions_and_targets_it_starts_out_as_the_model_it_came_from(runs, with_humidity, processor):
    recipe = {**TINY, "data": runs, "processor": processor, "subset": {"train": 4, "val": 0, "test": 0}}
    base = pointop.train(merge(recipe, {"training": {"steps": 3, "coefficient_head": False}}))
    changed = {"data": with_humidity, "conditions": ["humidity", "velocity"], "subset": recipe["subset"]}
    # DeepONet divides its channels among the outputs, so other outputs would move them.
    changed["targets"] = ["p", "wallShearStress"] if processor == "deeponet" else ["heat", "wallShearStress", "p"]
    tuned = pointop.train({"init": base.folder, **changed, **UNMOVED})
    assert tuned.recipe.processor == base.recipe.processor
    before = pressure(base, runs)
    np.testing.assert_allclose(pressure(tuned, runs, humidity=4), before, atol=2e-3 * before.std())


def test_fine_tuning_on_few_runs_beats_starting_afresh_and_resumes(trained, cli):
    other = write_runs(Path("other"), count=20, volume=False)
    for path in other.glob("*/surface.vtp"):  # larger bodies, elsewhere, with other names for their fields
        change_mesh(path, lambda mesh: mesh.scale(4).translate((9, 0, 0)))
        change_mesh(path, lambda mesh: mesh.rename_array("p", "pMean"))
    flags = ["--data", other, "--files", "surface.vtp", "--set", "training.steps=15", "--set", "subset.train=3"]
    tuned = cli("train", "--init", trained.folder, *flags, "--out", "tuned", "--json")
    assert "new conditions: none; new targets: none" in tuned.err
    afresh = pointop.train(
        merge(
            TINY, {"data": {"root": "other", "files": "surface.vtp"}, "subset": {"train": 3}, "training": {"steps": 15}}
        )
    )
    errors = [results["test"]["fields"]["pMean"]["rel_l2"] for results in (tuned.json, afresh.results)]
    assert errors[0] < errors[1] / 2
    assert cli("train", "--out", "tuned", "--resume", "--json").json["test"] == tuned.json["test"]
    assert cli("train", "--recipe", "tuned/recipe.yaml", "--json").json["test"] == tuned.json["test"]


def test_it_keeps_the_shape_encoder_and_leaves_out_test_cases_that_the_model_saw(ahmed_run, trained, runs, cli):
    few = {"subset": {"train": 2, "val": 0, "test": 1}}
    tuned = pointop.train({"init": ahmed_run.folder, "data": "ahmed", **few, **UNMOVED}).load()
    own = ahmed_run.load().shape_encoder.state_dict()
    assert all(torch.equal(tensor, own[name]) for name, tensor in tuned.shape_encoder.state_dict().items())
    table = Path(shutil.copytree(runs, "copy"), "cases.csv")
    table.write_text(table.read_text().replace("run_000,train", "run_000,test"))
    outcome = cli("train", "--init", trained.folder, "--data", "copy", "--set", "training.steps=1", "--json")
    assert pointop.load(outcome.json["run"]).config.recipe.training.learning_rate == pytest.approx(3e-4)
    assert "has seen them: run_000" in outcome.err and len(outcome.json["test"]["cases"]) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--processor", "gnot"], "has the processor 'mno', so it cannot start 'gnot'"),
        (["--pretrainer", "occ-vae"], "leave --pretrainer out"),
        (["--set", "processor.width=48"], "Leave its sizes alone"),
    ],
)
def test_another_network_cannot_start_from_it(trained, runs, cli, words, message):
    outcome = cli("train", "--init", trained.folder, "--data", runs, *words)
    assert (outcome.code, message in outcome.err, Path("runs").exists()) == (2, True, False), outcome.err
