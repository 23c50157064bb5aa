"""Choosing the device and the precision."""

from contextlib import AbstractContextManager
from typing import Any

import torch

from pointop.errors import PointopError, UsageError, suggest

DEVICES = ("auto", "cpu", "cuda")


def choose_device(name: str) -> torch.device:
    if name not in DEVICES:
        raise UsageError(f"There is no device '{name}'. {suggest(name, DEVICES)} CUDA_VISIBLE_DEVICES picks a GPU.")
    if name == "cuda" and not torch.cuda.is_available():
        raise PointopError("--device cuda: torch finds no usable GPU here.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """ "auto" means bf16 on a GPU that has it, and float32 elsewhere."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16" or (precision == "auto" and native))
