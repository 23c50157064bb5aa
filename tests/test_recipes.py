from pathlib import Path

import pytest

from pointop import Recipe
from pointop.errors import UsageError
from pointop.layering import as_layer, complete, merge, resolved, setting, to_yaml


def recipe_of(*layers):
    return resolved(complete(merge(*map(as_layer, layers))))


def test_the_bundled_data_is_quick_and_other_data_has_the_papers_size():
    assert recipe_of({"data": "ahmed", "processor": "mno"}).processor.options["width"] == 64
    assert recipe_of({"data": ".", "processor": "mno"}).processor.options["width"] == 128
    assert recipe_of({"data": "ahmed", "processor": "mno"}, "paper").processor.options["width"] == 128


def test_the_paper_preset_trains_for_the_papers_500_epochs():
    assert recipe_of({"data": "ahmed", "processor": "mno"}, "paper").training.epochs == 500


def test_a_written_recipe_reads_back_whole():
    recipe = recipe_of({"data": "ahmed", "processor": "mno", "pretrainer": "occ-vae", "targets": ["001", "1e5", "no"]})
    Path("r.yaml").write_text(to_yaml(recipe))
    assert recipe_of("r.yaml").model_dump() == recipe.model_dump()


def test_a_recipe_object_states_only_what_was_given():
    recipe = recipe_of(Recipe(data="ahmed", processor="mno", training={"epochs": 3}))
    assert (recipe.training.epochs, recipe.sampling.surface_points, recipe.targets) == (3, 1024, ["pMean"])


def test_another_component_drops_the_options_and_epochs_replace_steps():
    base = {"data": "ahmed", "processor": "mno", "decoder": {"name": "mlp", "layers": 3}, "training": {"steps": 5}}
    recipe = recipe_of(base, {"decoder": "linear"}, setting("training.epochs=2"))
    assert (recipe.decoder.options, recipe.training.steps) == ({}, None)
    assert recipe_of(base, {"decoder": "mlp"}).decoder.options["layers"] == 3


def test_values_mean_what_was_typed():
    assert setting("training.learning_rate=1e-3") == {"training": {"learning_rate": 0.001}}
    assert setting("data.exclude=[001, 010, no, 2024-01-02, 1_0]")["data"]["exclude"] == [
        "001",
        "010",
        "no",
        "2024-01-02",
        "1_0",
    ]
    assert setting("physics.symmetry=y") == {"physics": {"symmetry": "y"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "'seed' occurs twice"),
        ("- mno", "keys and values"),
        ("a: [", "not valid YAML"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("format_version: 2", "Upgrade"),
        ("a: &a [1]\nb: [" + "*a, " * 30 + "]", "aliases"),
        ("a: &a [*a]", "recursive"),
    ],
)
def test_a_bad_file_names_the_cause(text, message):
    Path("r.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        as_layer("r.yaml")
