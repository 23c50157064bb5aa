"""Refusing a config that asks for an absurd size, before any memory is taken for it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules import module
from torch.overrides import TorchFunctionMode

from pointop.errors import PointopError
from pointop.zoo.config import MAX_WEIGHT_BYTES, ModelConfig, specs_of

MAX_OPTION = 1 << 20
MAX_LAYERS = 20_000
"""Modules and tensors together. MNO at the paper's size has about 400."""
UNSAVED_RATIO, UNSAVED_BYTES = 16, 256 << 20
"""What a model may build beyond its file. A shape encoder, for one, is built with the decoder that trained it."""
ELEMENTWISE = ("add", "sub", "rsub", "mul", "div", "neg", "log", "exp", "sqrt")
"""What layers usually compute their first weights with."""


class _TooLarge(Exception):
    pass


class _WithoutValues(TorchFunctionMode):
    """Tensors on the meta device have none to compute, and torch would spend a second on importing how not to."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        first = args[0] if args else kwargs.get("tensor")
        if isinstance(first, Tensor) and first.is_meta and name.endswith("_") and not name.endswith("__"):
            return first
        tensors = [each for each in args if isinstance(each, Tensor)]
        if name.strip("_") in ELEMENTWISE and any(tensor.is_meta for tensor in tensors):
            return torch.empty(np.broadcast_shapes(*(tensor.shape for tensor in tensors)), device="meta")
        return (torch.empty if function in (torch.randn, torch.rand) else function)(*args, **kwargs)


def _integers(value: Any) -> Iterator[int]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _integers(item)
    elif isinstance(value, int):
        yield abs(value)


def require_plausible(config: ModelConfig, weight_bytes: int, called: str) -> None:
    """Builds the model without memory, and stops as soon as it outgrows what its file of weights could hold."""
    if weight_bytes > MAX_WEIGHT_BYTES:
        raise PointopError(f"{called}: its weights are larger than the limit of {MAX_WEIGHT_BYTES >> 30} GB.")
    for kind, spec in specs_of(config.surrogate, config.shape_encoder):
        for option, value in spec.options.items():
            if (largest := max(_integers(value), default=0)) > MAX_OPTION and "seed" not in option:
                raise PointopError(f"{called} asks for an absurd size: {largest:,} as its {kind}'s {option}.")
    bytes_left, layers_left = UNSAVED_RATIO * weight_bytes + UNSAVED_BYTES, MAX_LAYERS

    def count(_: object, __: str, member: object) -> None:
        nonlocal bytes_left, layers_left
        bytes_left -= member.numel() * member.element_size() if isinstance(member, Tensor) else 0
        layers_left -= 1
        if min(bytes_left, layers_left) < 0:
            raise _TooLarge

    with ExitStack() as stack:
        for kind in ("parameter", "buffer", "module"):
            stack.enter_context(getattr(module, f"register_module_{kind}_registration_hook")(count))
        try:
            # A plugin that reads values as it is built cannot be tried this way. Other faults show when it is built.
            with torch.device("meta"), _WithoutValues(), suppress(NotImplementedError, TypeError, ValueError):
                config.build()
        except (_TooLarge, RuntimeError, MemoryError) as error:
            if isinstance(error, RuntimeError) and "overflow" not in str(error).lower():
                return
            held = f"{weight_bytes:,} bytes of weights"
            raise PointopError(f"{called} asks for an absurd size: a network far larger than its {held}.") from None
