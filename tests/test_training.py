import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
import torch
from safetensors.torch import load_file

import pointop
from flows import change_mesh, write_runs
from pointop.layering import merge
from pointop.recipe import Schedule
from pointop.training.stepping import one_cycle
from sizes import TINY, TINY_FLAGS

STAGE_1 = {
    "pretrainer": {"name": "occ-vae", "width": 16},
    "pretraining": {"epochs": 2, "queries": 32, "validations": 2},
}


def weights(run):
    return (run.folder / "model/model.safetensors").read_bytes()


def test_the_main_job_learns_and_leaves_a_whole_run(ahmed_run):
    names = {str(path.relative_to(ahmed_run.folder)) for path in ahmed_run.folder.rglob("[!.]*.*")}
    model = {f"model/{name}" for name in ("model.safetensors", "config.json", "README.md")}
    stage = {"metrics.jsonl", "loss.png", *model}
    assert names == {
        "recipe.yaml",
        "split.json",
        "results.json",
        "test_case.png",
        "pretrain/shapes.png",
        *stage,
        *(f"pretrain/{n}" for n in stage),
    }
    split = json.loads((ahmed_run.folder / "split.json").read_text())
    assert [len(split[name]) for name in ("train", "val", "test")] == [72, 8, 16]
    assert ahmed_run.results["pretraining"]["iou"] > 0.8  # calling the whole domain inside gives about 0.4
    assert ahmed_run.results["val"]["fields"]["pMean"]["rel_l2"] < 0.35  # the mean field gives about 0.9


def test_stage_2_leaves_the_encoder_frozen_and_reads_its_tokens(ahmed_run):
    first, second = (load_file(ahmed_run.folder / name / "model.safetensors") for name in ("pretrain/model", "model"))
    assert all(torch.equal(tensor, second[f"shape_encoder.{name}"]) for name, tensor in first.items())
    model, shape = ahmed_run.load(), pointop.build("dataset", "ahmed").unsolved_shape(10**6)
    before = model.predict(shape, velocity=30).fields["pMean"]
    model.shape_encoder.encoder.moments.weight.data.neg_()
    assert np.abs(model.predict(shape, velocity=30).fields["pMean"] - before).max() > 1


def test_the_recipe_of_a_run_repeats_it_and_the_seed_matters(runs):
    state = torch.get_rng_state()
    first = pointop.train(TINY | STAGE_1 | {"data": runs})
    assert torch.equal(state, torch.get_rng_state())
    again = pointop.train(first.folder / "recipe.yaml")
    assert first.folder != again.folder
    assert weights(first) == weights(again) != weights(pointop.train(TINY | STAGE_1 | {"data": runs, "seed": 1}))


def test_test_cases_take_no_part_in_either_stage_or_in_any_statistics(runs):
    def distort(mesh):
        mesh.points *= 1.7
        mesh["p"] *= 9

    changed = Path(shutil.copytree(runs, "changed"))
    for name in ("run_014", "run_015"):
        change_mesh(changed / name / "surface.vtp", distort)
    (changed / "cases.csv").write_text((runs / "cases.csv").read_text().replace("test,35.0", "test,90"))
    first, second = (pointop.train(TINY | STAGE_1 | {"data": root}) for root in (runs, changed))
    assert weights(first) == weights(second)
    configs = [run.load().config.model_dump() for run in (first, second)]
    assert configs[0]["scores"].pop("test") != configs[1]["scores"].pop("test")
    assert configs[0] == configs[1]


def test_pretraining_apart_gives_the_same_model(runs, cli):
    together = pointop.train(TINY | STAGE_1 | {"data": runs})
    shapes = pointop.pretrain(TINY | STAGE_1 | {"data": runs})
    for source in (shapes, together):
        assert weights(pointop.train(TINY | {"data": runs, "pretrainer": str(source.folder)})) == weights(together)
    assert "shape encoder, which predicts no fields" in cli("eval", shapes.folder).err


def test_an_encoder_that_saw_a_test_shape_is_refused(runs):
    shapes = pointop.pretrain(TINY | STAGE_1 | {"data": runs})
    table = Path(shutil.copytree(runs, "other")) / "cases.csv"
    table.write_text(table.read_text().replace("run_003,train", "run_003,test"))
    with pytest.raises(pointop.PointopError, match="has seen the shapes of these test cases: run_003"):
        pointop.train(TINY | {"data": "other", "pretrainer": str(shapes.folder)})


def test_pretraining_needs_only_shapes(runs, cli):
    flags = ["--recipe", "quick", "--epochs", 1, "--set", "pretrainer.width=8", "--json"]
    result = cli("pretrain", "--data", runs, "--files", "body.stl", *flags).json
    assert 0 <= result["pretraining"]["iou"] <= 1
    assert result["pretraining"]["unseen_shapes"] == 2


def test_accumulation_gives_the_same_step(runs):
    recipes = [merge(TINY, {"data": runs, "training": {"batch_size": 4, "accumulate": n}}) for n in (1, 3)]
    whole, pieces = (pointop.train(recipe).load().network.state_dict() for recipe in recipes)
    torch.testing.assert_close(whole, pieces, atol=2e-4, rtol=0)


def test_the_schedule_is_torchs_one_cycle():
    schedule = Schedule(steps=50, learning_rate=0.01, warmup=0.2)
    optimizer = torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
    reference = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=50, pct_start=0.2)
    for step in range(50):
        assert one_cycle(step, schedule) == pytest.approx(reference.get_last_lr()[0])
        optimizer.step()
        reference.step()
    assert all(0 < one_cycle(0, Schedule(steps=steps)) <= 1e-3 for steps in range(1, 30))


class Fickle(pointop.Decoder):
    """Counts its training steps in a buffer, and validates well only after the sixth."""

    def __init__(self, dims):
        super().__init__(dims)
        self.head = torch.nn.Linear(dims.width, dims.outputs)
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x, cloud):
        self.steps += self.training
        return self.head(x) + (0 if self.training or self.steps == 6 else 50)


def test_the_best_checkpoint_is_the_result_or_without_validation_the_last(runs, install):
    install("decoder", "fickle", Fickle)
    recipe = TINY | {"decoder": "fickle", "training": {"steps": 12, "validations": 4}}
    best = pointop.train(recipe | {"data": runs})
    assert best.load().network.decoder.steps == best.results["chosen"]["step"] == 6
    table = Path(shutil.copytree(runs, "other")) / "cases.csv"
    table.write_text(table.read_text().replace(",val,", ",train,"))
    last = pointop.train(recipe | {"data": "other"}).load()
    assert last.network.decoder.steps == 12
    assert "no error band" in last.predict(runs / "run_000/body.stl", velocity=25).warnings[-1]


def test_minutes_become_step_counts_that_repeat(runs):
    timed = pointop.train(TINY | STAGE_1 | {"data": runs, "minutes": 0.03})
    assert timed.recipe.training.steps >= 1 <= timed.recipe.pretraining.steps
    assert weights(pointop.train(timed.folder / "recipe.yaml")) == weights(timed)


def test_constant_inputs_and_zero_targets_are_defined(cli):
    root = write_runs(Path("data"), 8, volume=False)
    for index, path in enumerate(sorted(root.glob("*/surface.vtp"))):
        mesh = pv.read(path)
        mesh["zero"], mesh["one"] = np.zeros(mesh.n_cells), np.ones(mesh.n_cells)
        mesh["sometimes"] = mesh["p"] * (index % 2)
        mesh.field_data["depth"] = [3.0]
        mesh.save(path)
    targets = [word for name in ("zero", "one", "sometimes") for word in ("--target", name)]
    result = cli("train", "--data", root, *TINY_FLAGS, *targets, "--condition", "depth", "--json").json
    fields, cases = result["test"]["fields"], result["test"]["cases"]
    assert fields["zero"]["rel_l2"] is None
    assert fields["zero"]["mae"] < 1e-5 > fields["one"]["mae"]
    assert cases[0]["fields"]["sometimes"]["rel_l2"] is None
    assert fields["sometimes"]["rel_l2"] == cases[1]["fields"]["sometimes"]["rel_l2"]
    model, body = pointop.load(result["run"]), root / "run_000/body.stl"
    usual, other = (model.predict(body, velocity=21, depth=depth) for depth in (3, 1e6))
    np.testing.assert_array_equal(usual.fields["sometimes"], other.fields["sometimes"])
    assert "outside the training range (always 3)" in other.warnings[-1]


def test_cases_of_different_size_train_on_their_own_points():
    Path("data").mkdir()
    for index, count in enumerate([3, 40, 25, 60, 5, 33]):  # some have fewer points than k
        points = np.random.default_rng(index).random((count, 2))
        np.savez(f"data/{index}.npz", points=np.r_[points, points[:1]], stress=np.r_[points[:, 0], points[0, 0]])
    data = {"root": "data", "volume_files": "*.npz"}
    sampling = {"mode": "mesh", "surface_points": "all", "volume_points": "all"}
    run = pointop.train(TINY | {"data": data, "sampling": sampling, "training": {"epochs": 60, "batch_size": 3}})
    assert pointop.evaluate(run.folder, split="all")["fields"]["stress"]["rel_l2"] < 0.15


def test_both_stages_train_in_bf16(runs):
    schedules = {"training": {"precision": "bf16", "epochs": 25}, "pretraining": {"precision": "bf16"}}
    run = pointop.train(merge(TINY, STAGE_1, schedules, {"data": runs, "targets": "p"}))
    assert run.results["val"]["fields"]["p"]["rel_l2"] < 0.3
