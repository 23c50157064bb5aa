"""Whole runs on a GPU. They use the bundled data, since many GPU machines have no VTK."""

import pytest
import torch
from torch.nn.utils import parameters_to_vector

import pointop.testing
from pointop.devices import accelerator_on
from pointop.layering import merge
from pointop.registry import registry
from pointop.training import stepping
from pointop.training.experiment import rehearse
from pointop.training.field_stage import FieldStage, prepare_fields
from sizes import TINY

pytestmark = pytest.mark.cuda
PROCESSORS = registry().names("processor")
AHMED = merge(TINY, {"data": "ahmed", "training": {"epochs": 6, "coefficient_head": False}})


def error(results):
    return results["fields"]["pMean"]["rel_l2"]


def stepper_of(recipe, replays):
    data = rehearse(recipe)
    torch.manual_seed(0)
    stage = FieldStage(prepare_fields(data), data.recipe, None)
    stage.network.processor.replayable = replays
    schedule = data.recipe.training.model_copy(update={"steps": 12, "learning_rate": 3e-4})
    return stepping.Stepper(stage, schedule, 0, accelerator_on(torch.device("cuda")))


@pytest.mark.parametrize("name", PROCESSORS)
def test_replayed_steps_equal_plain_ones(name):
    results = []
    for replays in (True, False, False):
        stepper = stepper_of(AHMED | {"processor": name}, replays)
        before = parameters_to_vector(stepper.parameters).detach()
        losses = torch.stack([stepper.step(*each)[0] for each in enumerate(stepper.feed(range(12)))])
        results.append((losses, parameters_to_vector(stepper.parameters).detach() - before))
        assert stepper.replays == replays and (not replays or stepper.update.graph is not None)
    (losses, change), (plain_losses, plain_change), (_, repeated_change) = results
    torch.testing.assert_close(losses, plain_losses, rtol=0.01, atol=0)
    chance = (repeated_change - plain_change).norm()  # sums by atomics differ from run to run
    assert (change - plain_change).norm() < min(2 * chance + 0.1 * plain_change.norm(), 0.4 * plain_change.norm())


@pytest.mark.parametrize("name", [*PROCESSORS, *registry().names("pretrainer")])
def test_it_is_sound_on_a_gpu(name):
    pointop.testing.assert_sound(name, device="cuda")


@pytest.mark.parametrize("options", [{"kernel": "tiled", "low_memory": True}, {"low_memory": True}])
def test_a_step_that_is_not_replayed_never_waits_for_the_gpu(monkeypatch, options):
    step = stepping.Stepper.step

    def strict_step(self, number, batches):
        torch.cuda.set_sync_debug_mode("error" if number > 2 * stepping.LOADING_THREADS else "default")
        try:
            return step(self, number, batches)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(stepping.Stepper, "step", strict_step)
    assert error(pointop.train(merge(AHMED, {"processor": options}), device="cuda").results["val"]) < 0.35


@pytest.mark.parametrize("rate", [0, 0.1])
def test_both_stages_train_and_the_model_scores_the_same_on_a_cpu(rate):
    stages = {"pretraining": {"shapes": 16, "epochs": 12}, "training": {"encoder_rate": rate}}
    run = pointop.train(merge(AHMED, {"pretrainer": "occ-vae"}, stages), device="cuda")
    assert run.results["pretraining"]["iou"] > 0.8
    tuned, first = run.load("cpu").shape_encoder, pointop.load(run.folder / "pretrain", "cpu")
    assert torch.equal(tuned.encoder.seeds, first.encoder.seeds) == (rate == 0)
    assert error(run.results["val"]) < 0.35
    on_cpu = pointop.evaluate(run.load("cpu"), "ahmed", split="val")
    assert error(on_cpu) == pytest.approx(error(run.results["val"]), rel=0.02)
