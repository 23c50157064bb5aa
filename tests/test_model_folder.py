import json
import shutil
from pathlib import Path

import pytest

import pointop


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def test_a_model_folder_stands_alone_and_holds_no_local_path(trained, runs):
    folder = Path(shutil.copytree(trained.folder / "model", "copy"))
    body = runs / "run_015/body.stl"
    assert pointop.load(folder).predict(body, velocity=30).cd == trained.load().predict(body, velocity=30).cd
    assert not any(str(runs.parent).encode() in path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"\x80\x04pickle"), "SHA-256"),
        (lambda folder: (folder / "config.json").write_text("{"), "is damaged"),
        (lambda folder: (folder / "config.json").unlink(), "no run or model folder"),
        (lambda folder: edit_config(folder, lambda c: c.update(format_version=2)), "Upgrade pointop"),
        (lambda folder: edit_config(folder, lambda c: c["surrogate"].pop("envelope")), "envelope' is required"),
        (
            lambda folder: edit_config(folder, lambda c: c["surrogate"]["recipe"]["processor"].update(blocks=2)),
            "do not fit",
        ),
    ],
)
def test_loading_is_strict(trained, damage, message):
    damage(Path(shutil.copytree(trained.folder / "model", "copy")))
    with pytest.raises(pointop.PointopError, match=message):
        pointop.load("copy")
