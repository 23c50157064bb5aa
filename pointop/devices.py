"""Choosing the device and the precision."""

from contextlib import AbstractContextManager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch

from pointop.errors import PointopError, UsageError, suggest

if TYPE_CHECKING:
    from accelerate import Accelerator

DEVICES = ("auto", "cpu", "cuda")


def choose_device(name: str) -> torch.device:
    if name not in DEVICES:
        raise UsageError(f"There is no device '{name}'. {suggest(name, DEVICES)} CUDA_VISIBLE_DEVICES picks a GPU.")
    if name == "cuda" and not torch.cuda.is_available():
        raise PointopError("--device cuda: torch finds no usable GPU here.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def describe_device(device: torch.device) -> str:
    threads = torch.get_num_threads()
    return (
        torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {threads} thread{'s' * (threads > 1)}"
    )


def accelerator_on(device: torch.device) -> "Accelerator":
    """Precision is left to `autocast`, since accelerate fixes its own for the life of the process."""
    from accelerate import Accelerator, InitProcessGroupKwargs, PartialState, state

    # It fixes the device too, and would keep a later run on an earlier run's without a word.
    if state.is_initialized() and PartialState().device.type != device.type:
        state.AcceleratorState._reset_state(reset_partial_state=True)
    patience = InitProcessGroupKwargs(timeout=timedelta(hours=12))  # the others wait while one process scores
    return Accelerator(cpu=device.type == "cpu", mixed_precision="no", kwargs_handlers=[patience])


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """ "auto" means bf16 on a GPU that has it, and float32 elsewhere."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16" or (precision == "auto" and native))
