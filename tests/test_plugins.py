import json
import os
import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

import pytest
import torch
from pydantic import PositiveInt

import pointop
from pointop.errors import UsageError
from pointop.options import resolve
from sizes import TINY, TINY_FLAGS


class Smooth(pointop.Operator):
    """The mean over neighbours."""

    def __init__(self, dims, *, reach: PositiveInt = 3):
        super().__init__(dims)
        self.reach, self.mix = reach, torch.nn.Linear(dims.width, dims.width)
        self.register_buffer("clouds_seen", torch.zeros(()))

    def prepare(self, clouds):
        self.clouds_seen.fill_(len(list(clouds)))

    def forward(self, x, cloud):
        return self.mix(x[torch.arange(len(x))[:, None, None], cloud.neighbors(self.reach).indices].mean(dim=2))


def test_a_strangers_operator_trains_inside_mno_and_keeps_what_it_prepared(install, runs):
    install("operator", "smooth", Smooth, plugin="pointop-smooth")
    processor = {"name": "mno", "width": 8, "blocks": 1, "operators": ["micro", "smooth"], "reach": 5}
    run = pointop.train(TINY | {"data": runs, "processor": processor})
    operator = run.load().network.processor.blocks[0].operators[1]
    assert (operator.reach, operator.clouds_seen) == (5, 12)
    pointop.registry.registry().entries.pop()
    with pytest.raises(pointop.PointopError, match=r"operator 'smooth'\. Install the package 'pointop-smooth'"):
        run.load()


def test_a_duplicate_name_names_both_plugins_and_spares_the_rest(install, cli):
    install("operator", "local", Smooth, plugin="rival")
    with pytest.raises(pointop.PointopError, match=r"'pointop_mno'.*'rival'"):
        pointop.create_model("mno")
    assert pointop.create_model("mno", operators=["micro"])(torch.rand(1, 5, 3)).shape == (1, 5, 1)
    listed = cli("list")
    assert listed.code == 1
    assert "'rival'" in listed.err


def test_a_component_of_the_wrong_kind_is_refused(install):
    with pytest.raises(TypeError, match=r"subclass of pointop\.Processor"):
        install("processor", "smooth", Smooth)


def test_a_broken_plugin_is_reported_and_the_others_load(tmp_path):
    sources = {
        "broken": "import a_missing_library",
        "noisy": "import pointop\nprint('hello')\nclass Id(pointop.Operator): pass\n"
        "@pointop.hookimpl\ndef register_operators(register): register('identity', Id)",
    }
    for name, source in sources.items():
        Path(f"{name}.py").write_text(source)
        (info := Path(f"{name}-1.dist-info")).mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[pointop]\n{name} = {name}\n")
    command = [sys.executable, "-m", "pointop_cli", "list", "operators", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 0
    assert "'broken' failed to load: ModuleNotFoundError" in done.stderr
    assert {row["name"] for row in json.loads(done.stdout)} == {"global", "local", "micro", "identity"}


def test_an_operators_option_can_be_set_beside_the_list_or_on_one_entry():
    listed = ["local", {"name": "local", "neighbors": 4}, "global"]
    operators = resolve("processor", {"name": "mno", "operators": listed}, "quick").options["operators"]
    assert [operator.get("neighbors") for operator in operators] == [8, 4, None]
    operators = resolve("processor", {"name": "mno", "operators": listed, "neighbors": 6}).options["operators"]
    assert [operator.get("neighbors") for operator in operators] == [6, 6, None]
    with pytest.raises(UsageError, match="no option 'neighbors'"):
        resolve("processor", {"name": "mno", "operators": ["micro"], "neighbors": 6})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--processor", "nmo"], "Did you mean 'mno'?"),
        (["--pretrainer", "occvae"], "Did you mean 'occ-vae'?"),
        (["--data", "ahmd"], "Did you mean 'ahmed'?"),
        (["--recipe", "quik"], "Did you mean 'quick'?"),
        (["--decoder", "liner"], "Did you mean 'linear'?"),
        (["--set", "processor.widht=3"], "Did you mean 'width'?"),
        (["--set", "processor.neighbours=3"], "Did you mean 'neighbors'?"),
        (["--set", "processor.operators=[globl]"], "Did you mean 'global'?"),
        (["--set", "training.learning_rat=3"], "Did you mean 'learning_rate'?"),
        (["--set", "trainng.epochs=3"], "Did you mean 'training'?"),
        (["--set", "processor.operators=[]"], "at least one operator"),
        (["--set", "processor.blocks=0"], "processor.blocks: Input should be greater than 0"),
        (["--set", "processor.width=7"], "multiple of the number of heads"),
        (["--set", "training=3"], "training: Input should be"),
        (["--set", "epochs"], "KEY=VALUE"),
        (["--epochs", "nan"], "training.epochs"),
        (["--symmetry", "w"], "physics.symmetry"),
        (["--device", "gpu"], "Choices: auto, cpu, cuda"),
        (["--pretrainer", "occ-vae", "--encoder", "mlp"], "Use --encoder cross-attention"),
        (["--minutes", "1"], "not both"),
        (["--resume"], "needs --out"),
    ],
)
def test_a_mistake_is_a_usage_error_that_names_the_fix(cli, runs, words, message):
    outcome = cli("train", "--data", runs, *TINY_FLAGS, *words)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert not Path("runs").exists()


def test_the_plugin_in_the_docs_trains(install, runs, cli):
    page = (Path(__file__).parents[1] / "docs/plugins.md").read_text()
    module = types.ModuleType("pointop_smooth")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], vars(module))
    pointop.registry.registry().add(module, "pointop_smooth")  # `install` takes it out again
    options = shlex.split(re.search(r"^pointop train (.*)", page, re.MULTILINE)[1])
    run = cli("train", "--data", runs, *TINY_FLAGS, *options, "--json").json["run"]
    assert pointop.load(run).network.processor.blocks[0].operators[1].reach == 12
