"""One optimiser step, and one round of validation, for either stage on any number of processes."""

import math
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import lru_cache
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor, nn

from pointop.cloud import Batch
from pointop.devices import autocast
from pointop.interfaces import Layer
from pointop.recipe import Schedule
from pointop.replay import Replayed

T = TypeVar("T")

ASYNCHRONOUS_DEVICES = ("cuda",)
LOADING_THREADS = 4


class Stage(ABC):
    title: str
    module: nn.Module
    """A batch -> {"loss": [B], and any scores}."""
    names: Sequence[str]
    """Of the training cases."""
    validation_count: int

    @abstractmethod
    def example(self, index: int, rng: np.random.Generator) -> Batch:
        """A batch of one. Validation cases follow the training cases in the numbering."""

    def rates(self) -> list[tuple[nn.Module, float]]:
        """The parts of the module, each with its share of the learning rate."""
        return [(self.module, 1.0)]

    def ahead_of_time(self, batch: Batch) -> Batch:
        """Does now, on the CPU, what the module would otherwise stop a GPU for."""
        return batch

    @property
    def replayable(self) -> bool:
        return all(layer.replayable for layer in self.module.modules() if isinstance(layer, Layer))


def one_cycle(step: int, schedule: Schedule) -> float:
    """A half cosine up from 1/25 of the learning rate, and another down to nearly nothing."""
    last = (schedule.steps or 1) - 1
    peak = schedule.warmup * (last + 1) - 1
    if step <= peak and peak > 0:
        start, end, share = 1 / 25, 1.0, step / peak
    else:
        start, end, share = 1.0, 4e-6, (step - max(peak, 0)) / max(last - max(peak, 0), 1)
    return schedule.learning_rate * (end + (start - end) * (1 + math.cos(math.pi * share)) / 2)


@lru_cache(maxsize=4)
def _epoch_order(seed: tuple[int, int], epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([*seed, 0, epoch]).permutation(count)


class Stepper:
    def __init__(self, stage: Stage, schedule: Schedule, seed: int, accelerator: Accelerator) -> None:
        self.stage, self.schedule, self.accelerator = stage, schedule, accelerator
        self.seed = (seed, zlib.crc32(stage.title.encode()))
        self.runs_ahead = accelerator.device.type in ASYNCHRONOUS_DEVICES
        self.model = accelerator.prepare_model(stage.module)
        self.parameters = [parameter for parameter in stage.module.parameters() if parameter.requires_grad]
        # A GPU does a small cloud's step many times faster than Python can launch it.
        self.replays = accelerator.device.type == "cuda" and accelerator.num_processes == 1 and stage.replayable
        groups: list[dict[str, Any]] = [
            {
                "params": [each for each in part.parameters() if each.requires_grad and (each.ndim > 1) == matrices],
                "weight_decay": schedule.weight_decay * matrices,
                "lr": torch.zeros((), device=accelerator.device) if self.replays else 0.0,
                "share": share,
            }
            for part, share in stage.rates()
            for matrices in (True, False)
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True, capturable=self.replays)
        self.update = Replayed(self._update, accelerator.device) if self.replays else self._update

    def cases(self, step: int) -> list[int]:
        """The step's cases, over all processes. Each epoch takes every case once."""
        count, size = len(self.stage.names), self.schedule.batch_size
        places = range(step * size, (step + 1) * size)
        return [int(_epoch_order(self.seed, place // count, count)[place % count]) for place in places]

    def batches(self, step: int) -> list[Batch]:
        """This process's share of a step, in the passes that it takes. Clouds of different size never share one."""
        slots = np.split(np.arange(self.schedule.batch_size), self.accelerator.num_processes)
        cases, batches = self.cases(step), []
        for piece in np.array_split(slots[self.accelerator.process_index], self.schedule.accumulate):
            rngs = (np.random.default_rng([*self.seed, 1, step, slot]) for slot in piece)
            examples = [self.stage.example(cases[slot], rng) for slot, rng in zip(piece, rngs)]
            batches += [Batch.join(*alike) for _, alike in groupby(examples, Batch.layout)]
        return batches

    def feed(self, steps: Sequence[int]) -> Iterator[list[Batch]]:
        """`batches` for each step. Beside a GPU, threads load them and search their neighbours ahead of time."""
        if not self.runs_ahead:
            yield from map(self.batches, steps)
            return

        def load(step: int) -> list[Batch]:
            batches = [self.stage.ahead_of_time(batch) for batch in self.batches(step)]
            return (
                [batch.map(Tensor.pin_memory) for batch in batches]
                if self.accelerator.device.type == "cuda"
                else batches
            )

        with ThreadPoolExecutor(LOADING_THREADS) as threads:
            loading = deque(threads.submit(load, step) for step in steps[:LOADING_THREADS])
            for step in steps[LOADING_THREADS:]:
                loading.append(threads.submit(load, step))
                yield loading.popleft().result()
            yield from (future.result() for future in loading)

    def step(self, step: int, batches: Sequence[Batch]) -> Tensor:
        """Gives the loss of each of this process's cases, then the gradient's norm, without waiting for a GPU."""
        accelerator, schedule = self.accelerator, self.schedule
        seed = int(np.random.SeedSequence([*self.seed, 2, step, accelerator.process_index]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if accelerator.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        for group in self.optimizer.param_groups:
            rate = group["share"] * one_cycle(step, schedule)
            group["lr"] = group["lr"].fill_(rate) if self.replays else rate
        if self.runs_ahead:  # the first few were loaded before the network had asked for anything
            batches = [self.stage.ahead_of_time(batch) for batch in batches]
        return self.update(*batches)

    def _update(self, *batches: Batch) -> Tensor:
        accelerator, schedule = self.accelerator, self.schedule
        losses = []
        for number, batch in enumerate(batches, 1):
            with accelerator.no_sync(self.model) if number < len(batches) else nullcontext():
                with autocast(accelerator.device, schedule.precision):
                    loss = self.model(batch.to(accelerator.device))["loss"]
                accelerator.backward(loss.sum() * (accelerator.num_processes / schedule.batch_size))
            losses.append(loss.detach())
        norm = nn.utils.clip_grad_norm_(self.parameters, schedule.clip or math.inf, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return torch.cat([*losses, norm[None]]).float()

    @staticmethod
    def share(value: T) -> list[T]:
        """Every process's value."""
        return gather_object([value])

    @torch.no_grad()
    def validate(self, example_of: Callable[[int, np.random.Generator], Batch] | None = None) -> dict[str, float]:
        """The mean of each score over the validation cases, each counted once and always on the same points."""
        stage, accelerator = self.stage, self.accelerator
        stage.module.eval()
        rows = []
        for index in range(stage.validation_count)[accelerator.process_index :: accelerator.num_processes]:
            example = (example_of or stage.example)(len(stage.names) + index, np.random.default_rng(index))
            with autocast(accelerator.device, self.schedule.precision):
                rows.append(
                    {name: float(score) for name, score in stage.module(example.to(accelerator.device)).items()}
                )
        stage.module.train()
        rows = gather_object(rows)
        return {name: math.fsum(row[name] for row in rows) / len(rows) for name in (rows[0] if rows else ())}
