"""The per-edge part of the local operator, as a torch custom op.

For a point i with neighbours j, and h = relu(offset_map [p_i - p_j, 1]):

    logits = logit_map relu(centre_i + key_j + key_map h)
    output = sum_j softmax_j(logits) * (value_j + value_map h)

Only one tile's edges exist at a time; the backward pass computes them again. A tile is worked by torch operations
(`tiled`) or by a Triton kernel (`fused`).
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointop import PointopError
from pointop_mno import tiled
from pointop_mno.dispatch import Kernel, worker
from pointop_mno.tiled import Gradients, Inputs

# Values in one [k, T, D] tensor: few enough for a CPU's cache, or enough to keep a GPU busy.
TILE_VALUES = {"cpu": 1 << 19, "cuda": 1 << 26}


class EdgeMaps(NamedTuple):
    offset: Tensor  # [D, dim + 1]
    key: Tensor  # [D, D], as are the others
    value: Tensor
    logit: Tensor


def attend_to_neighbors(
    centre: Tensor, key: Tensor, value: Tensor, indices: Tensor, offsets: Tensor, maps: EdgeMaps, kernel: Kernel
) -> Tensor:
    """`centre` [B, n, D], `key` and `value` [B, N, D], `indices` [B, n, k], `offsets` [B, n, k, dim] -> [B, n, D].

    The three D x D products run in the type of `centre`. Offsets, the softmax and all sums stay in float32.
    """
    batch, count, _ = key.shape
    indices = indices + count * torch.arange(batch, device=centre.device)[:, None, None]
    sum_type = torch.promote_types(centre.dtype, torch.float32)
    per_point = [tensor.flatten(0, 1) for tensor in (centre, key, value, indices, offsets.to(sum_type))]
    tensors = [*per_point, maps.offset.to(sum_type), *(matrix.to(centre.dtype) for matrix in maps[1:])]
    return torch.ops.pointop_mno.attend(*tensors, kernel).view_as(centre).to(centre.dtype)


def _tiles(inputs: Inputs) -> Iterator[slice]:
    count, k = inputs.indices.shape
    size = max(1, TILE_VALUES.get(inputs.centre.device.type, TILE_VALUES["cuda"]) // (k * inputs.centre.shape[1]))
    return (slice(start, min(count, start + size)) for start in range(0, count, size))


def _empty_output(*arguments: Any) -> Tensor:
    return arguments[0].new_empty(arguments[0].shape, dtype=arguments[4].dtype)


def _forward(*arguments: Any) -> Tensor:
    *tensors, kernel = arguments
    inputs, output = Inputs(*(tensor.contiguous() for tensor in tensors)), _empty_output(*arguments)
    with _bare(output):
        chosen = worker(kernel, inputs, backward=False)
        for tile in _tiles(inputs) if chosen is tiled else [slice(None)]:  # the kernel holds no edges in memory
            chosen.attend(inputs.of(tile), output[tile])
    return output


def _empty_gradients(grad: Tensor, output: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    *tensors, _, for_offsets = arguments
    return tuple(Gradients.zeros(Inputs(*tensors), for_offsets))


def _backward(grad: Tensor, output: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    *tensors, kernel, for_offsets = arguments
    inputs, grad = Inputs(*(tensor.contiguous() for tensor in tensors)), grad.contiguous()
    gradients = Gradients.zeros(inputs, for_offsets)
    with _bare(output):
        chosen = tiled if for_offsets else worker(kernel, inputs, backward=True)
        for tile in _tiles(inputs):
            chosen.differentiate(inputs.of(tile), output[tile], grad[tile], gradients.of(tile))
    return tuple(gradients)


@contextmanager
def _bare(like: Tensor) -> Iterator[None]:
    """Without autograd or autocast, and on the tensor's own GPU, since Triton launches on the current one."""
    with torch.no_grad(), torch.autocast(like.device.type, enabled=False), torch.cuda.device_of(like):
        yield


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output, *inputs[:-1])
    ctx.kernel = inputs[-1]


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    if torch.is_grad_enabled():
        raise PointopError("MNO's local operator has first derivatives only, so create_graph=True is not supported.")
    for_offsets = ctx.needs_input_grad[4]
    gradients = torch.ops.pointop_mno.attend_backward(grad, *ctx.saved_tensors, ctx.kernel, for_offsets)
    return *gradients[:3], None, gradients[3] if for_offsets else None, *gradients[4:], None


# Not `torch.library.custom_op`, whose first call imports the compiler: a second of every prediction.
_TENSORS = ", ".join(f"Tensor {name}" for name in Inputs._fields)
_GRADIENTS = ", ".join(["Tensor"] * len(Gradients._fields))
for _name, _schema, _function, _fake in (
    ("attend", f"({_TENSORS}, str kernel) -> Tensor", _forward, _empty_output),
    (
        "attend_backward",
        f"(Tensor grad, Tensor output, {_TENSORS}, str kernel, bool for_offsets) -> ({_GRADIENTS})",
        _backward,
        _empty_gradients,
    ),
):
    torch.library.define(f"pointop_mno::{_name}", _schema)
    torch.library.impl(f"pointop_mno::{_name}", "default", _function)
    torch.library.register_fake(f"pointop_mno::{_name}", _fake)
torch.library.register_autograd("pointop_mno::attend", _differentiate, setup_context=_remember)
