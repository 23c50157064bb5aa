"""Push and pull, through the real client, against the stand-in on loopback."""

import json
import pickle
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

import pointop
from pointop.layering import merge
from pointop.training.experiment import rehearse
from pointop.training.reuse import check_reusable
from pointop.zoo.cards import cards, read_card
from sizes import TINY
from stand_in_hub import READ_TOKEN, TOKEN

FILES = {"model.safetensors", "config.json", "README.md", "picture.png"}


def files_of(run):
    return {path.name: path.read_bytes() for path in (run.folder / "model").iterdir()}


def with_config(files, change):
    config = json.loads(files["config.json"])
    change(config)
    return files | {"config.json": json.dumps(config).encode()}


def test_from_a_push_to_a_strangers_prediction_offline(hub, cli, trained, runs, monkeypatch):
    pushed = cli("push", trained.folder, "me/car", "--public", "--json").json
    assert (list(hub.repos["me/car"].commits), set(hub.repos["me/car"].files)) == ([pushed["commit"]], FILES)
    monkeypatch.delenv("HF_TOKEN")
    pulled = cli("pull", "me/car")
    assert "wallShearStress m²/s²" in pulled.out and "velocity: 20 to 31" in pulled.out
    hub.down = True
    shutil.copy(runs / "run_015/body.stl", "YOUR_SHAPE.stl")
    (result,) = cli(*shlex.split(pulled.out.splitlines()[-1])[1:], "--json").json
    assert result["cd"] == trained.load().predict("YOUR_SHAPE.stl", result["conditions"]).cd
    again = cli("pull", "me/car")
    assert again.code == 0 and "The copy in the cache is used" in again.err
    assert cli("eval", "me/car", "--data", runs, "--json").json["fields"] == trained.results["test"]["fields"]
    assert cli("inspect", "me/car", "--json").json["kind"] == "surrogate"


def test_a_new_repository_is_private_and_an_old_one_stays_as_it_was(hub, cli, trained):
    assert "a new private repository" in cli("push", trained.folder, "me/car").out
    assert "stays as private or public" in cli("push", trained.folder, "me/car", "--public").out
    assert hub.repos["me/car"].private and len(hub.repos["me/car"].commits) == 2


def test_nothing_else_leaves_the_machine(hub, runs, tmp_path):
    shapes = Path(shutil.copytree(runs, tmp_path / "secret-shapes"))
    recipe = {"data": {"root": str(runs), "exclude": ["run_003"]}, "pretrainer": "occ-vae"}
    run = pointop.train(merge(TINY, recipe, {"pretraining": {"steps": 1, "data": {"root": str(shapes)}}}), "secret-run")
    tuned = pointop.train({"init": run.folder, "data": runs, "training": {"steps": 1}}, "secret-tuned")
    landmarks = json.loads(files_of(run)["config.json"])["shape_encoder"]["seen_shapes"].values()
    for model, repo in ((run.folder, "me/car"), (run.folder / "pretrain", "me/shapes"), (tuned.folder, "me/tuned")):
        pointop.push(model, repo)
        sent = b"".join([*hub.repos[repo].files.values(), *(body for _, _, body in hub.requests)])
        assert set(hub.repos[repo].files) == FILES and b"optimizer" not in sent
        for secret in (str(runs.parent), str(tmp_path), "secret-", "run_0", TOKEN, *landmarks):
            assert secret.encode() not in sent, secret
        assert hub.repos[repo].files["picture.png"] != (run.folder / "test_case.png").read_bytes()
    assert "a local model, trained on" in hub.repos["me/tuned"].files["README.md"].decode()


def test_a_path_in_a_plugins_options_stops_the_push(hub, cli, install, runs):
    class Reading(pointop.Operator):
        def __init__(self, dims, *, table: str):
            super().__init__(dims)

        def forward(self, x, cloud):
            return x

    install("operator", "reading", Reading)
    processor = {"name": "mno", "width": 8, "operators": [{"name": "reading", "table": "/home/me/table.csv"}]}
    run = pointop.train({**TINY, "data": runs, "processor": processor})
    assert "is a path on this machine" in cli("push", run.folder, "me/car").err and not hub.requests


def test_the_card_has_valid_metadata_and_commands_that_work(hub, cli, ahmed_run):
    pointop.push(ahmed_run.folder, "me/ahmed", licence="MIT")
    card = ModelCard(hub.repos["me/ahmed"].files["README.md"].decode())
    scores = {(each.dataset_split, each.metric_name): each.metric_value for each in card.data.eval_results}
    true = ahmed_run.results["test"]["fields"]["pMean"]["rel_l2"]
    assert scores["test", "Relative L2 of pMean"] == pytest.approx(true, rel=1e-3)
    assert (card.data.license, card.data.library_name) == ("mit", "pointop")
    for fact in (
        "| velocity | a condition | m/s |",
        "| m²/s² |",
        "| Licence | Apache-2.0 |",
        "processor/mno | pointop",
    ):
        assert fact in card.text
    assert "The body's lowest z | 0.04" in card.text and "](picture.png)" in card.text
    cli("sample", "ahmed", "--out", "YOUR_SHAPE.stl")
    pull, predict, reproduce = (shlex.split(line)[1:] for line in re.findall("^pointop .*", card.text, re.MULTILINE))
    assert cli(*pull).code == cli(*predict).code == 0
    short = ["--set", "training.steps=1", "--set", "pretraining.steps=1", "--set", "subset={val: 1, test: 1}"]
    recipe = pointop.load(cli(*reproduce, *short, "--json").json["run"]).config.recipe
    assert (recipe.processor, recipe.sampling) == (ahmed_run.recipe.processor, ahmed_run.recipe.sampling)


def test_users_names_stay_text_on_the_card(hub, runs):
    name = "p|<img src=x>`[a](http://b)\n# c"
    credit = {"title": name, "licence": "CC-BY-NC-4.0"}
    run = pointop.train(merge(TINY, {"data": runs, "credit": credit, "units": {"p": name}}))
    card = ModelCard(pointop.push(run.folder, "me/odd", dry_run=True).card)
    assert not any(markup in card.text for markup in ("<img", "[a]", "p|", "\n# c", "http://"))
    assert (card.data.license, card.data.eval_results[0].dataset_name) == ("cc-by-nc-4.0", name)


def test_a_dry_run_shows_files_and_card_and_sends_nothing(hub, cli, trained, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.delenv("HF_TOKEN")
    outcome = cli("push", trained.folder, "me/car", "--dry-run")
    assert all(name in outcome.out for name in FILES) and "## Where it holds" in outcome.out and not hub.requests
    assert {path.name for path in tmp_path.glob("pointop-push-*/*")} == FILES


def test_a_pushed_shape_encoder_serves_as_a_pretrainer_and_still_knows_its_shapes(hub, cli, ahmed_run):
    pointop.push(ahmed_run.folder / "pretrain", "me/shapes")
    assert "--pretrainer me/shapes" in cli("pull", "me/shapes").out
    recipe = merge(TINY, {"data": "ahmed", "pretrainer": "me/shapes", "subset": {"train": 2, "val": 0, "test": 1}})
    assert pointop.train(recipe).load().config.recipe.pretrained == "me/shapes"
    swapped = rehearse(merge(TINY, {"data": "ahmed", "subset": {"train": 2, "val": 0, "test": 1}}))
    swapped.splits["test"] = [swapped.splits["train"].pop()]
    with pytest.raises(pointop.PointopError, match="has seen the shapes of these test cases"):
        check_reusable(pointop.load("me/shapes"), swapped)


def test_a_revision_is_pinned_and_a_failed_pull_leaves_the_last_good_one(hub, cli, trained, ahmed_run):
    first = hub.add("me/car", files_of(trained))
    assert "U" in cli("pull", "me/car", "--json").json["targets"]
    hub.repos["me/car"].commit(files_of(ahmed_run))
    hub.garbled.add("model.safetensors")
    assert "is corrupt: the SHA-256" in cli("pull", "me/car").err
    assert "U" in cli("inspect", "me/car", "--json").json["targets"]
    hub.garbled.clear()
    assert "pMean" in cli("pull", "me/car", "--json").json["targets"]
    assert "U" in cli("pull", f"me/car@{first}", "--json").json["targets"]


def test_pull_mends_a_damaged_cache(hub, cli, trained):
    hub.add("me/car", files_of(trained))
    weights = Path(cli("pull", "me/car", "--json").json["folder"], "model.safetensors")
    weights.write_bytes(weights.read_bytes()[::-1])
    assert "is damaged" in cli("inspect", "me/car").err
    assert cli("pull", "me/car").code == cli("inspect", "me/car").code == 0


def test_each_failure_has_its_own_message(hub, cli, trained, monkeypatch):
    files = files_of(trained)
    hub.add("me/gated", files, gated=True)
    hub.add("me/private", files, private=True)
    hub.add("me/empty", {"README.md": b"# Hello"})
    hub.add("me/bert", {"config.json": b'{"model_type": "bert"}'})
    hub.add("me/half", {"config.json": files["config.json"]})
    hub.add("me/newer", with_config(files, lambda config: config.update(format_version=2)))
    hub.add("me/plugin", with_config(files, lambda config: config["packages"].update({"operator/x": "pointop-x"})))

    def error(*words):
        outcome = cli(*words)
        assert outcome.code and "Traceback" not in outcome.err
        return outcome.err.splitlines()[-1]

    assert "has no repository me/none" in error("pull", "me/none")
    assert "There is no folder me/none" in error("eval", "me/none")
    assert "is gated. Ask for access" in error("pull", "me/gated")
    assert "no such revision" in error("pull", "me/private@v9")
    assert "has no config.json" in error("pull", "me/empty")
    assert "not a pointop model's" in error("pull", "me/bert")
    assert "has no model.safetensors" in error("pull", "me/half")
    assert "format version 2; this pointop reads 1" in error("pull", "me/newer")
    assert "Install the package 'pointop-x'" in error("pull", "me/plugin")
    assert "Did you mean 'mno-mhd'" in error("pull", "mno-mdh")
    assert "does not accept the card" in error("push", trained.folder, "me/car", "--licence", "mine")
    assert "is named owner/name" in error("push", trained.folder, "car")
    assert "no valid name" in error("push", trained.folder, "me/a--b")
    monkeypatch.setenv("HF_TOKEN", READ_TOKEN)
    assert "Your token may not write" in error("push", trained.folder, "me/other")
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    assert "does not accept your token" in error("pull", "me/private")
    assert "does not accept your token" in error("push", trained.folder, "me/other")
    monkeypatch.delenv("HF_TOKEN")
    assert "it is private, and you must log in" in error("pull", "me/private")
    assert "needs a token with write access" in error("push", trained.folder, "me/other")
    hub.down = True
    assert "cannot be reached" in error("pull", "me/private")


def test_offline_mode_uses_the_cache_and_says_what_it_lacks(hub, trained, monkeypatch):
    hub.add("me/car", files_of(trained))
    pointop.pull("me/car")
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    script = "import pointop; pointop.pull('me/car'); print('cached'); pointop.load('me/other')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (
        done.stdout == "cached\n" and "me/other needs the Hub, and HF_HUB_OFFLINE" in done.stderr and not hub.requests
    )


def test_a_missing_local_path_never_reaches_the_hub(hub, cli):
    Path("models").mkdir()
    for model in ("models/none", "runs/none", "./me/car", "a/b/c"):
        assert "does not exist" in cli("eval", model).err
    assert "neither a file nor" in cli("train", "--recipe", "recipes/car.yaml").err and not hub.requests


def test_only_two_files_are_pulled_and_nothing_in_them_runs_or_escapes(hub, cli, trained, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    files = files_of(trained)
    hub.add(
        "me/extras", files | {"model.py": b"raise SystemExit", "../../escape": b"x", "a.pkl": pickle.dumps(Payload())}
    )
    assert {path.name for path in pointop.pull("me/extras").folder.iterdir()} == {"config.json", "model.safetensors"}
    hub.add("me/pickle", files | {"model.safetensors": pickle.dumps(Payload())})
    hub.add("me/import", with_config(files, lambda c: c["surrogate"]["recipe"]["processor"].update(name="os.system")))
    hub.add("me/ansi", with_config(files, lambda c: c["surrogate"]["recipe"].update(units={"p": "\x1b[2J"})))
    assert all(cli("pull", f"me/{name}").code == 1 for name in ("pickle", "import", "ansi"))
    for header in ("X-Repo-Commit", "ETag"):
        hub.headers = {header: "../../../../escape"}
        assert "lacks a valid commit" in cli("pull", "me/extras").err
    assert not [*tmp_path.rglob("escape*"), *tmp_path.rglob("ran")]


@pytest.mark.parametrize(
    "change",
    [
        lambda recipe: recipe["processor"].update(width=1 << 19),
        lambda recipe: recipe["processor"].update(width=10**12),
        lambda recipe: recipe["processor"].update(blocks=1 << 19),
        lambda recipe: (
            recipe["processor"]["operators"][0].update(tokens=1 << 20, heads=1) or recipe["processor"].update(width=512)
        ),
        lambda recipe: recipe["encoder"].update(layers=1 << 20),
        lambda recipe: recipe["sampling"].update(surface_points=10**10),
    ],
)
def test_an_absurd_size_is_refused_before_the_weights_are_even_fetched(hub, cli, trained, change):
    files = with_config(files_of(trained), lambda config: change(config["surrogate"]["recipe"]))
    hub.add("me/huge", files)
    Path("copy").mkdir()
    for name, content in files.items():
        Path("copy", name).write_bytes(content)
    for words in (["pull", "me/huge"], ["inspect", "copy"]):
        assert re.search("absurd size|less than or equal to 2000000", cli(*words).err)
    assert not any(method == "GET" and "safetensors" in path for method, path, _ in hub.requests)


def test_moving_a_bundled_model_to_the_hub_is_one_push_and_one_edit(hub, cli, monkeypatch):
    bundled = pointop.load("mno-drivaer")
    outcome = cli("push", "mno-drivaer", "pointop/mno-drivaer", "--public")
    assert (
        hub.repos["pointop/mno-drivaer"]
        .files["README.md"]
        .decode()
        .split("---\n")[2]
        .strip()
        .startswith(cards()["mno-drivaer"].text)
    )
    edited = (
        bundled.folder.with_suffix(".md")
        .read_text()
        .replace("weights: bundled", re.search("weights: .*", outcome.out)[0])
    )
    Path("mno-drivaer.md").write_text(edited)
    monkeypatch.setitem(cards(), "mno-drivaer", read_card(Path("mno-drivaer.md")))
    moved = pointop.pull("mno-drivaer")
    assert "hub-cache" in str(moved.folder) and moved.config == bundled.config
    monkeypatch.setitem(cards(), "mno-drivaer", cards()["mno-drivaer"].model_copy(update={"sha256": "0" * 64}))
    assert "not those of the card" in cli("pull", "mno-drivaer").err
