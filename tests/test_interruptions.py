"""A run that is stopped at any moment ends with the weights of one that was not."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

import pointop
from flows import change_mesh
from pointop.layering import merge
from sizes import TINY, TINY_FLAGS


@pytest.fixture(scope="module")
def recipe(runs):
    stage = {"validations": 2, "checkpoint_seconds": 0}
    stages = {"pretraining": stage | {"steps": 40, "queries": 32, "batch_size": 2}, "training": stage | {"steps": 60}}
    return merge(TINY, stages, {"data": str(runs), "pretrainer": {"name": "occ-vae", "width": 16, "drop_path": 0.2}})


def outcome(folder):
    rows = [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]
    return Path(folder, "model/model.safetensors").read_bytes(), [(row["step"], row["loss"]) for row in rows]


@pytest.fixture(scope="module")
def uninterrupted(recipe, tmp_path_factory):
    return outcome(pointop.train(recipe, tmp_path_factory.mktemp("run")).folder)


def start(recipe, until):
    Path("r.yaml").write_text(yaml.safe_dump(recipe))
    command = [sys.executable, "-m", "pointop_cli", "train", "--recipe", "r.yaml", "--out", "run", "--resume"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
    while not Path(until).exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    return process


@pytest.mark.parametrize(
    ("number", "until"),
    [
        (signal.SIGINT, "run/checkpoint.safetensors"),
        (signal.SIGTERM, "run/pretrain/checkpoint.safetensors"),
        (signal.SIGKILL, "run/metrics.jsonl"),
    ],
)
def test_a_signal(recipe, uninterrupted, cli, number, until):
    process = start(recipe, until)
    process.send_signal(number)
    message = process.communicate()[1]
    if number != signal.SIGKILL:
        assert process.returncode == 1
        assert "is saved. Go on with:\n  pointop train --out run --resume" in message
    assert "going on from step" in cli("train", "--out", "run", "--resume").err
    assert outcome("run") == uninterrupted


def test_two_processes_cannot_share_a_run(recipe):
    process = start(recipe, "run/recipe.yaml")
    process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(pointop.PointopError, match="Another process is training"):
            pointop.train(recipe, "run", resume=True)
    finally:
        process.kill()
        process.communicate()


def test_a_full_disk_at_each_file_in_turn(recipe, uninterrupted, monkeypatch):
    failed, replace = [], Path.replace

    def fail_once_for_each_file(scratch, path):
        # A checkpoint fails only once it has a predecessor, which must survive.
        if path not in failed and (path.exists() or path.name != "checkpoint.safetensors"):
            failed.append(path)
            os.truncate(scratch, 10)
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(scratch, path)

    monkeypatch.setattr(Path, "replace", fail_once_for_each_file)
    for _ in range(30):
        try:
            pointop.train(recipe, "run", resume=True)
            break
        except OSError:
            continue
    assert len(failed) == 17
    assert outcome("run") == uninterrupted


def test_a_finished_run_is_neither_overwritten_nor_trained_again(runs, cli):
    words = ["train", "--data", runs, *TINY_FLAGS, "--out", "run", "--json"]
    first = cli(*words, "--resume").json
    written = Path("run/model/model.safetensors").stat().st_mtime_ns
    assert "already holds a run" in cli(*words).err
    assert cli(*words, "--resume").json == first
    assert Path("run/model/model.safetensors").stat().st_mtime_ns == written
    Path("notes").mkdir()
    Path("notes/split.json").write_text("mine")
    assert "is no run of pointop" in cli(*words, "--out", "notes", "--resume").err
    assert [path.name for path in Path("notes").iterdir()] == ["split.json"]


def test_resume_refuses_a_changed_recipe_or_changed_data_but_not_moved_data(runs):
    root = Path(shutil.copytree(runs, "data"))
    pointop.train(TINY | {"data": runs}, "run")
    pointop.train(TINY | {"data": root}, "run", resume=True)
    with pytest.raises(pointop.PointopError, match="changed recipe: seed was 0 and is now 1"):
        pointop.train(TINY | {"data": root, "seed": 1}, "run", resume=True)
    change_mesh(root / "run_002/surface.vtp", lambda mesh: mesh.cell_data.update({"p": mesh["p"] + 0.01}))
    (root / "cases.csv").write_text((root / "cases.csv").read_text().replace("25.0", "25.1"))
    with pytest.raises(pointop.PointopError, match="data has changed: run_002, run_005"):
        pointop.train(TINY | {"data": root}, "run", resume=True)


class Explosive(pointop.Decoder):
    def __init__(self, dims):
        super().__init__(dims)
        self.head, self.steps = torch.nn.Linear(dims.width, dims.outputs), 0

    def forward(self, x, cloud):
        self.steps += self.training
        return self.head(x) * (torch.nan if self.steps == 5 else 1)


def test_a_non_finite_loss_names_its_step_and_case_and_keeps_the_last_good_checkpoint(runs, install):
    install("decoder", "explosive", Explosive)
    recipe = TINY | {"data": runs, "decoder": "explosive", "training": {"steps": 9, "checkpoint_seconds": 0}}
    with pytest.raises(pointop.PointopError, match=r"loss is not finite at step 5, case run_0\d\d\."):
        pointop.train(recipe, "run")
    saved = load_file("run/checkpoint.safetensors")
    assert all(tensor.isfinite().all() for tensor in saved.values())
    assert saved["optimizer/0/step"] == 4
