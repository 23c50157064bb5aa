"""Two CPU processes under torchrun, and the loader that runs beside a GPU."""

import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
import torch
import yaml
from safetensors.torch import load_file

import pointop
from pointop.layering import merge
from pointop.training import stepping
from pointop_basics.search import KDTreeSearch
from sizes import TINY

# Records each file that a process puts in place, then runs the command.
SPY = """
import os, pathlib
from pointop_cli.main import main
replace = pathlib.Path.replace
def recording(scratch, path):
    with open("writers", "a") as log:
        print(os.environ["RANK"], file=log)
    return replace(scratch, path)
pathlib.Path.replace = recording
main()
"""


@pytest.fixture
def recipe(runs):
    """Three validation cases do not divide between two processes. With no KL term, stage 1 draws no noise."""
    table = (runs / "cases.csv").read_text().replace("run_011,train", "run_011,val")
    Path("data").mkdir()
    Path("data/cases.csv").write_text(table)
    for folder in runs.glob("run_*"):
        Path("data", folder.name).symlink_to(folder)
    stage = {"batch_size": 4, "validations": 4, "checkpoint_seconds": 0}
    stages = {"pretraining": stage | {"steps": 8, "queries": 32}, "training": stage | {"steps": 40, "accumulate": 2}}
    return merge(TINY, stages, {"data": "data", "pretrainer": {"name": "occ-vae", "width": 16, "kl_weight": 0}})


def launch(recipe, *words):
    Path("r.yaml").write_text(yaml.safe_dump(recipe))
    Path("spy.py").write_text(SPY)
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    command = [*torchrun, "spy.py", "train", "--recipe", "r.yaml", "--device", "cpu", "--json", *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    printed, messages = process.communicate(timeout=120)
    assert process.returncode == 0, messages
    return json.loads(printed), messages


def test_two_processes_match_one_and_resume(recipe, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    alone = pointop.train(recipe, "alone", device="cpu")
    result, messages = finish(launch(recipe))
    assert messages.count("on cpu in 2 processes") == 2  # once for each stage
    assert [path.name for path in Path("runs").iterdir()] == [Path(result["run"]).name]
    assert set(Path("writers").read_text().split()) == {"0"}
    weights = [load_file(Path(folder, "model/model.safetensors")) for folder in (result["run"], "alone")]
    # Attention ignores the bias of its keys, so Adam moves that by rounding noise alone.
    for own in weights:
        for name in [name for name in own if name.endswith("key_value.bias")]:
            own[name] = own[name].chunk(2)[1]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=1e-3)
    for key in ("step", "loss", "val_loss"):
        assert result["chosen"][key] == pytest.approx(alone.results["chosen"][key], rel=1e-4)

    process = launch(recipe, "--out", "stopped", "--resume")
    while not Path("stopped/checkpoint.safetensors").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    psutil.Process(process.pid).children()[-1].send_signal(signal.SIGTERM)  # one process tells the other
    assert "is saved" in process.communicate(timeout=120)[1]
    assert "going on from step" in finish(launch(recipe, "--out", "stopped", "--resume"))[1]
    assert (
        Path("stopped/model/model.safetensors").read_bytes()
        == Path(result["run"], "model/model.safetensors").read_bytes()
    )


def test_loading_ahead_gives_the_same_weights_and_takes_the_search_off_the_step(recipe, monkeypatch):
    plain = pointop.train(recipe, device="cpu")
    monkeypatch.setattr(stepping, "ASYNCHRONOUS_DEVICES", ("cpu",))
    searches, nearest, step = [], KDTreeSearch.nearest, stepping.Stepper.step
    stepped = threading.local()

    def watched_step(self, number, batches):
        stepped.number = number
        try:
            return step(self, number, batches)
        finally:
            stepped.number = None

    monkeypatch.setattr(stepping.Stepper, "step", watched_step)
    monkeypatch.setattr(
        KDTreeSearch, "nearest", lambda *a: searches.append(getattr(stepped, "number", None)) or nearest(*a)
    )
    ahead = pointop.train(recipe, device="cpu")
    assert max(number for number in searches if number is not None) <= stepping.LOADING_THREADS
    assert (ahead.folder / "model/model.safetensors").read_bytes() == (
        plain.folder / "model/model.safetensors"
    ).read_bytes()
