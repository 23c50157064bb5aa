import runpy
import shlex
import types
from pathlib import Path

import pytest

import broken
import pointop.testing
from pointop.options import options_model
from pointop.registry import KINDS, registry
from pointop.testing import data_checks, layer_checks
from sizes import FEW_SOLVED

# Some data sets need a folder, and one search a library that takes long to build; each has tests of its own.
BUILT_IN = [
    (entry.kind, entry.name)
    for entry in registry().entries
    if entry.name != "torch-cluster" and "root" not in options_model(entry.component).model_fields
]


@pytest.mark.parametrize(("kind", "name"), BUILT_IN)
def test_every_built_in_is_sound(kind, name):
    results = pointop.testing.check(name, kind, FEW_SOLVED if kind == "dataset" and name != "ahmed" else None)
    assert [result for result in results if result.outcome != "passed"] == []


@pytest.mark.parametrize(("kind", "component", "check", "words"), broken.BROKEN)
def test_a_check_catches_its_fault(install, kind, component, check, words):
    install(kind, "broken", component)
    (result,) = (each for each in pointop.testing.check("broken") if each.check == check)
    assert result.outcome == "failed"
    assert words in result.detail


def test_every_check_has_a_component_that_it_catches():
    titles = {*layer_checks.CHECKS, *(title for checks in data_checks.CHECKS.values() for title in checks)}
    assert titles == {check for _, _, check, _ in broken.BROKEN}


def test_one_fault_fails_one_check_and_a_declared_order_passes(install, cli):
    install("operator", "ordered", broken.ReadsTheOrder)
    outcome = cli("plugin", "check", "ordered")
    assert (outcome.code, outcome.out.count("FAILED")) == (1, 1)
    with pytest.raises(AssertionError, match="operator 'ordered', permutation: shuffling"):
        pointop.testing.assert_sound("ordered")
    install("operator", "declared", type("Declared", (broken.ReadsTheOrder,), {"order_dependent": True}))
    outcomes = {row["check"]: row["outcome"] for row in cli("plugin", "check", "declared", "--json").json}
    assert (outcomes["permutation"], outcomes["bf16"]) == ("skipped", "passed")


def test_a_strangers_subclass_does_not_inherit_the_promise_to_be_replayable():
    assert broken.OccupancyVAE.replayable
    assert not broken.FlatField.replayable


def test_check_takes_a_plugins_name_and_options(install, cli):
    install("operator", "sound", broken.Sound, plugin="pointop-mine")
    assert {row["name"] for row in cli("plugin", "check", "pointop-mine", "--json").json} == {"sound"}
    assert "multiple of the number of heads" in cli("plugin", "check", "global", "--set", "heads=5").out
    assert "Did you mean 'sound'" in cli("plugin", "check", "sund").err


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_plugin_is_sound_and_trains_as_it_says(install, cli, runs, kind):
    made = cli("plugin", "new", "my-idea", "--kind", kind)
    assert made.code == 0
    module = types.SimpleNamespace(**runpy.run_path("pointop-my-idea/pointop_my_idea.py"))
    registry().add(module, "pointop_my_idea")  # `install` takes it out again
    runpy.run_path("pointop-my-idea/tests/test_pointop_my_idea.py")["test_it_keeps_the_contract"]()
    (train,) = (shlex.split(line)[1:] for line in made.out.splitlines() if "pointop train" in line)
    small = [
        "--epochs",
        "1",
        "--set",
        "sampling={surface_points: 32, shape_points: 32}",
        "--set",
        "pretraining.epochs=1",
    ]
    run = cli(*train, *["--data", runs, "--recipe", "quick"] * (kind != "dataset"), *small, "--json").json["run"]
    assert "my-idea" in Path(run, "recipe.yaml").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["My Op"], "lower-case letters"),
        (["../up"], "lower-case letters"),
        (["local"], "installed already"),
        (["cli"], "installed already"),
        (["x", "--kind", "los"], "Did you mean 'loss'"),
        (["x", "--out", "."], "stays as it is"),
    ],
)
def test_new_refuses_a_bad_name_and_overwrites_nothing(cli, words, message):
    Path("README.md").write_text("mine")
    outcome = cli("plugin", "new", *words)
    assert outcome.code and message in outcome.err
    assert [path.name for path in Path().iterdir()] == ["README.md"]
