import shlex
import subprocess
import sys
from pathlib import Path

import pyvista as pv

from sizes import TINY_FLAGS


def test_help_imports_nothing_heavy():
    script = "import sys\nfrom pointop_cli.main import app\napp(['--help'], standalone_mode=False)\nprint(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "train" in modules
    assert not {"torch", "numpy", "pydantic", "pyvista", "matplotlib"} & set(modules)


def test_train_ends_with_commands_that_work(cli):
    stage_1 = ["--pretrainer", "occ-vae", "--set", "pretraining={shapes: 8, steps: 2}"]
    trained = cli("train", "--processor", "mno", "--decoder", "linear", *stage_1, *TINY_FLAGS)
    assert "IoU" in trained.out and "mean of 16 cases" in trained.out
    for line in trained.out.splitlines()[-2:]:
        outcome = cli(*shlex.split(line)[1:])
        assert outcome.code == 0, outcome.err
    assert "95% band, from 8 validation cases" in outcome.out
    assert "pressure forces alone" in outcome.out
    assert cli("inspect", "runs/ahmed-mno-occ-vae-1", "--json").json["conditions"].keys() == {"velocity"}


def test_list(cli):
    rows = cli("list", "--json").json
    assert ("operator", "local", "pointop_mno") in [(row["kind"], row["name"], row["plugin"]) for row in rows]
    assert "neighbors=16" in cli("list", "operators").out
    assert "Did you mean 'processors'?" in cli("list", "procesors").err


def test_sample_gives_closed_shapes_and_overwrites_nothing(cli):
    first, second = (cli("sample", "ahmed", "--seed", seed, "--json").json["output"] for seed in (0, 1))
    assert (first, second) == ("ahmed.stl", "ahmed-2.stl")
    assert pv.read(first).is_manifold and pv.read(first).volume != pv.read(second).volume
    assert cli("sample", "ahmed", "--out", first).code == 1
    assert cli("sample", ".").code == 2


def test_a_missing_model_or_folder_is_one_message(cli):
    Path("empty").mkdir()
    for words, message in [
        (["eval", "runs/none"], "does not exist"),
        (["predict", "empty", "a.stl"], "has no config.json"),
        (["train", "--data", "./none"], "no such folder"),
        (["train", "--data", "empty"], "holds no cases"),
        (["train", "--pretrainer", "runs/none"], "does not exist"),
    ]:
        outcome = cli(*words)
        assert (outcome.code, outcome.err.count("\n"), message in outcome.err) == (1, 1, True), outcome.err
