"""The per-edge part of the local operator, as a torch custom op.

For a point i with neighbours j, and h = relu(offset_map [p_i - p_j, 1]):

    logits = logit_map relu(centre_i + key_j + key_map h)
    output = sum_j softmax_j(logits) * (value_j + value_map h)

Only one tile's edges exist at a time; the backward pass computes them again. A tile is worked by torch operations
(`tiled`) or by a Triton kernel (`fused`).
"""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointop import PointopError
from pointop.nn import weight_gradient
from pointop_mno.tiled import Inputs

# Values in one [k, T, D] tensor: few enough for a CPU's cache, or enough to keep a GPU busy.
TILE_VALUES = {"cpu": 1 << 19, "cuda": 1 << 26}
KERNEL_MAX_WIDTH, KERNEL_MAX_NEIGHBORS = 128, 32


class EdgeMaps(NamedTuple):
    offset: Tensor  # [D, dim + 1]
    key: Tensor  # [D, D], as are the others
    value: Tensor
    logit: Tensor


def attend_to_neighbors(
    centre: Tensor, key: Tensor, value: Tensor, indices: Tensor, offsets: Tensor, maps: EdgeMaps, kernel: bool
) -> Tensor:
    """`centre` [B, n, D], `key` and `value` [B, N, D], `indices` [B, n, k], `offsets` [B, n, k, dim] -> [B, n, D].

    The three D x D products run in the type of `centre`. Offsets, the softmax and all sums stay in float32.
    """
    batch, count, _ = key.shape
    indices = indices + count * torch.arange(batch, device=centre.device)[:, None, None]
    sum_type = torch.promote_types(centre.dtype, torch.float32)
    per_point = [tensor.flatten(0, 1) for tensor in (centre, key, value, indices, offsets.to(sum_type))]
    tensors = [*per_point, maps.offset.to(sum_type), *(matrix.to(centre.dtype) for matrix in maps[1:])]
    fused = kernel and kernel_applies(key, indices.shape[-1])
    return torch.ops.pointop_mno.attend(*tensors, fused).view_as(centre).to(centre.dtype)


def kernel_applies(key: Tensor, k: int) -> bool:
    addressable = key.shape[0] * key.shape[1] * max(key.shape[2], 3 * k) < 1 << 31
    small = key.shape[2] <= KERNEL_MAX_WIDTH and k <= KERNEL_MAX_NEIGHBORS and addressable
    return key.is_cuda and key.dtype in (torch.bfloat16, torch.float16) and small


def _worker(fused: bool) -> ModuleType:
    if fused and not find_spec("triton"):
        raise PointopError("kernel=triton needs Triton, which torch brings on Linux only. Use kernel=tiled.")
    return import_module(f"pointop_mno.{'fused' if fused else 'tiled'}")


def _tiles(inputs: Inputs) -> Iterator[slice]:
    count, k = inputs.indices.shape
    size = max(1, TILE_VALUES.get(inputs.centre.device.type, TILE_VALUES["cuda"]) // (k * inputs.centre.shape[1]))
    return (slice(start, min(count, start + size)) for start in range(0, count, size))


def _empty_output(*arguments: Any) -> Tensor:
    return arguments[0].new_empty(arguments[0].shape, dtype=arguments[4].dtype)


def _forward(*arguments: Any) -> Tensor:
    *tensors, fused = arguments
    inputs, output = Inputs(*(tensor.contiguous() for tensor in tensors)), _empty_output(*arguments)
    attend = _worker(fused).attend
    with torch.no_grad(), torch.autocast(output.device.type, enabled=False):
        for tile in [slice(0, len(output))] if fused else _tiles(inputs):  # the kernel holds no edges in memory
            attend(inputs, tile, output)
    return output


def _empty_gradients(grad: Tensor, output: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    return tuple(output.new_zeros(tensor.shape) for tensor in arguments[:-2] if tensor.is_floating_point())


def _backward(grad: Tensor, output: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    *tensors, fused, for_offsets = arguments
    inputs, grad = Inputs(*(tensor.contiguous() for tensor in tensors)), grad.contiguous()
    gradients = _empty_gradients(grad, output, *arguments)
    d_centre, d_key, d_value, d_offsets, d_offset_map, d_key_map, d_value_map, d_logit_map = gradients
    differentiate = _worker(fused).differentiate
    with torch.no_grad(), torch.autocast(output.device.type, enabled=False):
        for tile in _tiles(inputs):
            edges = differentiate(inputs, tile, output, grad, d_centre, d_key, d_value)
            d_logit_map += weight_gradient(edges.d_logits, edges.hidden)
            d_key_map += weight_gradient(edges.d_relation, edges.position)
            d_value_map += weight_gradient(edges.d_values, edges.position)
            d_offset_map += weight_gradient(edges.d_position, inputs.homogeneous_offsets(tile).to(edges.d_position))
            if for_offsets:
                per_edge = edges.d_position.to(output.dtype) @ inputs.offset_map[:, :-1]
                d_offsets[tile] = per_edge.unflatten(0, (inputs.indices.shape[1], -1)).transpose(0, 1)
    return gradients


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output, *inputs[:-1])
    ctx.fused = inputs[-1]


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    if torch.is_grad_enabled():
        raise PointopError("MNO's local operator has first derivatives only, so create_graph=True is not supported.")
    gradients = torch.ops.pointop_mno.attend_backward(grad, *ctx.saved_tensors, ctx.fused, ctx.needs_input_grad[4])
    return *gradients[:3], None, *gradients[3:], None


# Not `torch.library.custom_op`, whose first call imports the compiler: a second of every prediction.
_TENSORS = ", ".join(f"Tensor {name}" for name in Inputs._fields)
_GRADIENTS = ", ".join(["Tensor"] * (len(Inputs._fields) - 1))
for _name, _schema, _function, _fake in (
    ("attend", f"({_TENSORS}, bool fused) -> Tensor", _forward, _empty_output),
    (
        "attend_backward",
        f"(Tensor grad, Tensor output, {_TENSORS}, bool fused, bool for_offsets) -> ({_GRADIENTS})",
        _backward,
        _empty_gradients,
    ),
):
    torch.library.define(f"pointop_mno::{_name}", _schema)
    torch.library.impl(f"pointop_mno::{_name}", "default", _function)
    torch.library.register_fake(f"pointop_mno::{_name}", _fake)
torch.library.register_autograd("pointop_mno::attend", _differentiate, setup_context=_remember)
