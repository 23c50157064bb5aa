"""The training loop of both stages: validation, checkpoints, interruption and divergence."""

import json
import math
import time
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from pointop.errors import PointopError, listing
from pointop.files import write_text
from pointop.progress import bar, say
from pointop.training.checkpoint import Progress, load_checkpoint, save_checkpoint, weights_of
from pointop.training.curves import draw_curves
from pointop.training.interruption import Interrupted, stop_requests
from pointop.training.memory import peak_gigabytes
from pointop.training.run import CURVE, METRICS
from pointop.training.stepping import Stepper, one_cycle

CHECKPOINT = "checkpoint.safetensors"
GPU_STEPS_BETWEEN_WAITS = 16


def fit(stepper: Stepper, folder: Path) -> Progress:
    """Trains to the schedule's last step, from the folder's checkpoint if any, and leaves the best weights loaded."""
    stage, schedule, accelerator = stepper.stage, stepper.schedule, stepper.accelerator
    steps, checkpoint = schedule.steps or 1, folder / CHECKPOINT
    folder.mkdir(exist_ok=True)
    progress = load_checkpoint(checkpoint, stage.module, stepper.optimizer) if checkpoint.exists() else Progress()
    if progress.step:
        say(f"{stage.title}: going on from step {progress.step} of {steps}")
    validate_at = {math.ceil(steps * (turn + 1) / schedule.validations) for turn in range(schedule.validations)}
    wait_every = GPU_STEPS_BETWEEN_WAITS if stepper.runs_ahead else 1
    started, saved = time.monotonic() - progress.seconds, time.monotonic()
    pending: list[Tensor] = []
    note = ""
    with (
        stop_requests() as stop,
        peak_gigabytes(accelerator.device) as peak,
        bar(stage.title, steps, progress.step) as advance,
    ):
        for batches in stepper.feed(range(progress.step, steps)):
            pending.append(stepper.step(progress.step, batches))
            progress.step += 1
            validating = progress.step in validate_at
            if validating or len(pending) == wait_every:
                stopping = _collect(stepper, progress, pending, stop.is_set())
                progress.seconds = time.monotonic() - started
                progress.gigabytes = max(progress.gigabytes, peak())
                if validating:
                    note = _validate(stepper, progress, folder)
                if stopping or progress.step == steps or time.monotonic() - saved >= schedule.checkpoint_seconds:
                    if accelerator.is_main_process and _is_finite(stepper):
                        save_checkpoint(checkpoint, stage.module, stepper.optimizer, progress)
                    saved = time.monotonic()
                if stopping:
                    raise Interrupted(f"{stage.title} stopped at step {progress.step} of {steps}, and is saved.")
            advance(note)
    if progress.best_weights:
        stage.module.load_state_dict(progress.best_weights)
    if accelerator.is_main_process:
        draw_curves(progress.history, stage.title, folder / CURVE)
    return progress


def seconds_trained(folder: Path) -> float:
    """By the finished stage in that folder."""
    return json.loads((folder / METRICS).read_bytes().splitlines()[-1])["seconds"]


def _is_finite(stepper: Stepper) -> bool:
    return bool(torch.nn.utils.get_total_norm(stepper.parameters, foreach=True).isfinite())


def _diverged(stepper: Stepper, what: str) -> PointopError:
    return PointopError(
        f"{stepper.stage.title}: {what}. The last good checkpoint is kept. "
        f"A learning rate below {stepper.schedule.learning_rate:g} may help, if the data is sound."
    )


def _collect(stepper: Stepper, progress: Progress, pending: list[Tensor], stop: bool) -> bool:
    """Takes in the results of the steps since the last call. Gives whether any process was asked to stop."""
    own = torch.nn.functional.pad(torch.stack(pending), (0, 1), value=float(stop))
    results = stepper.accelerator.gather(own[None]).transpose(0, 1).cpu()  # [steps, processes, losses + norm + stop]
    for step, result in enumerate(results, progress.step - len(pending)):
        losses = result[:, :-2].flatten().tolist()
        if not result.isfinite().all():
            names = [stepper.stage.names[case] for case in stepper.cases(step)]
            culprits = [name for name, loss in zip(names, losses) if not math.isfinite(loss)]
            what = "loss" if culprits else "gradient"
            raise _diverged(stepper, f"the {what} is not finite at step {step + 1}, case {listing(culprits or names)}")
        progress.losses.append(fmean(losses))
    pending.clear()
    return bool(results[-1, :, -1].any())


def _validate(stepper: Stepper, progress: Progress, folder: Path) -> str:
    scores = {f"val_{name}": score for name, score in stepper.validate().items()}
    if not all(map(math.isfinite, scores.values())) or not _is_finite(stepper):
        raise _diverged(stepper, f"the weights or the validation loss are not finite at step {progress.step}")
    row = {
        "step": progress.step,
        "epoch": progress.step * stepper.schedule.batch_size / len(stepper.stage.names),
        "seconds": round(progress.seconds, 2),
        "learning_rate": one_cycle(progress.step - 1, stepper.schedule),
        "loss": fmean(progress.losses),
        **scores,
    }
    progress.history.append(row)
    progress.losses.clear()
    # With nothing to validate on, the last step is the result.
    chooses = bool(scores) and stepper.schedule.checkpoint == "best"
    if not chooses or progress.best_row is None or row["val_loss"] < progress.best_row["val_loss"]:
        progress.best_row, progress.best_weights = row, weights_of(stepper.stage.module) if chooses else {}
    if stepper.accelerator.is_main_process:
        write_text(folder / METRICS, "".join(json.dumps(each) + "\n" for each in progress.history))
    return "  ".join(f"{name} {row[name]:.4f}" for name in ("loss", "val_loss") if name in row)
