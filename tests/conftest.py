import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import pointop
import stand_in_hub
from pointop.registry import registry
from pointop_cli.main import main
from sizes import TINY

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
# The models here are tiny: more threads would only wait for one another.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"

REAL_DATA = Path(os.environ.get("POINTOP_TEST_DATA") or Path(__file__).parents[2] / "shared/data")


def pytest_configure(config):
    # The other tests expect the CPU's exact repeats, so a GPU is used by `pytest -m cuda` alone.
    if config.option.markexpr != "cuda":
        os.environ.update(CUDA_VISIBLE_DEVICES="", TRITON_INTERPRET="1")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA GPU, and `pytest -m cuda`"))


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["POINTOP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["POINTOP_DATA"] = str(tmp_path_factory.mktemp("downloads"))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The stand-in Hub, empty, with a valid token and an empty cache."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setenv("HF_TOKEN", stand_in_hub.TOKEN)
    return stand_in_hub.reset()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    if not (REAL_DATA / "ahmed_rans").is_dir():
        pytest.skip("needs the real CFD files; set POINTOP_TEST_DATA to their folder")
    return REAL_DATA


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def run(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def install():
    """Adds a plugin for one test."""
    entries = list(registry().entries)

    def add(kind, name, component, plugin="extra"):
        def hook(register):
            register(name, component)

        plural = pointop.registry.KINDS[kind][0]
        registry().add(type("Plugin", (), {plural: staticmethod(pointop.hookimpl(hook))}), plugin)

    yield add
    registry().entries[:] = entries


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """A folder of runs with known fields. Tests that change it take a copy."""
    from flows import write_runs  # it needs VTK, which the tests for a GPU do without

    return write_runs(tmp_path_factory.mktemp("data") / "runs")


@pytest.fixture(scope="session")
def trained(runs, tmp_path_factory):
    """A small run on `runs`, with surface and volume targets."""
    recipe = TINY | {"data": runs, "targets": ["p", "wallShearStress", "U", "volume:p"], "training": {"epochs": 25}}
    return pointop.train(recipe, tmp_path_factory.mktemp("run") / "run")


@pytest.fixture(scope="session")
def ahmed_run(tmp_path_factory):
    """The main job on the bundled data, at a fraction of its size."""
    recipe = TINY | {
        "data": "ahmed",
        "targets": ["pMean", "wallShearStressMean"],
        "pretrainer": "occ-vae",
        "pretraining": {"shapes": 40, "epochs": 25},
        "sampling": {"surface_points": 256, "shape_points": 128},
        "training": {"epochs": 10, "validations": 3},
    }
    return pointop.train(recipe, tmp_path_factory.mktemp("run") / "run")
