"""Turning epochs, or minutes, into step counts."""

import math
import time
from statistics import fmean

from pointop.recipe import Schedule
from pointop.replay import PLAIN_CALLS
from pointop.training.stepping import Stepper

TIMED_SECONDS = 6.0


def steps_for_epochs(schedule: Schedule, cases: int) -> int:
    return math.ceil(schedule.epochs * cases / schedule.batch_size)


def steps_for_seconds(stepper: Stepper, seconds: float, scored_clouds: int = 0) -> int:
    """Times a few steps of a stage that is then thrown away. `scored_clouds` forward passes follow the training."""
    started = time.monotonic()
    durations: list[float] = []
    # The first steps build kernels and record.
    untimed = 1 + (PLAIN_CALLS + 1) * stepper.replays
    before = started
    for number, batches in enumerate(stepper.feed(range(2000))):
        stepper.step(number, batches).cpu()
        durations.append(time.monotonic() - before)
        before = time.monotonic()
        # Every process must take the same number of steps.
        enough = len(durations) > untimed and sum(durations[untimed:]) > min(TIMED_SECONDS, seconds / 20)
        if any(stepper.share(enough)):
            break
    step = fmean(durations[untimed:])
    forward = step / stepper.schedule.batch_size / 3
    passes = stepper.stage.validation_count * stepper.schedule.validations + scored_clouds
    left = seconds - (time.monotonic() - started) - passes * forward
    return stepper.share(max(1, int(max(left, seconds / 2) / step)))[0]
