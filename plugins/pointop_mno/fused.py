"""The local operator's edges as Triton kernels, forward and backward. `edges` has the equations.

A program takes one block of P points after another. A block's K x P edges are the columns of a [W, K P] matrix that
never leaves the chip in the forward pass; K and W are k and D rounded up to powers of two. With channels as rows, the
warps divide each map among themselves. Products take the inputs' type and accumulate in float32.
"""

# mypy: disable-error-code="no-untyped-def"
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from pointop_mno.tiled import Gradients, Inputs

# Each warp must own 16 rows of every product. With more warps than that, an H100 gives wrong gradients.
ROWS_PER_WARP, FEWEST_ROWS = 16, 64
WARPS_PER_MULTIPROCESSOR = 8  # each thread takes nearly all the registers that it may
HOPPER = 90
PLANES = tl.constexpr(5)


@triton.jit
def _matrix(matrix, D: tl.constexpr, W: tl.constexpr):
    """A [D, D] map as [W, W], from its address, unless it is loaded already."""
    if matrix.dtype.is_ptr():
        rows, columns = tl.arange(0, W)[:, None], tl.arange(0, W)[None, :]
        return tl.load(matrix + rows * D + columns, mask=(rows < D) & (columns < D), other=0.0)
    else:
        return matrix


@triton.jit
def _held(matrix, HOLD: tl.constexpr, D: tl.constexpr, W: tl.constexpr):
    """Hopper has the shared memory to keep the maps from block to block. Older chips load them for each product."""
    if HOLD:
        return _matrix(matrix, D, W)
    else:
        return matrix


@triton.jit
def _in_parts(values, LOW: tl.constexpr, dtype: tl.constexpr):
    """Four copies of four float32 columns, as their rounded values, with the remainders as copy LOW, and zeros last.

    The product of two such matrices, with LOW = 1 and 2, is nearly as exact as one in float32.
    """
    copy = tl.arange(0, 16)[None, :] // 4
    high = values.to(dtype).to(tl.float32)
    return tl.where(copy == 3, 0.0, tl.where(copy == LOW, values - high, high)).to(dtype)


@triton.jit
def _offset_map(pointer, dtype: tl.constexpr, D: tl.constexpr, DIM: tl.constexpr, W: tl.constexpr):
    channel, axis = tl.arange(0, W)[:, None], tl.arange(0, 16)[None, :] % 4
    real = (channel < D) & (axis <= DIM)
    return _in_parts(tl.load(pointer + channel * (DIM + 1) + axis, mask=real, other=0.0), 2, dtype)


@triton.jit
def _gather(pointer, rows, D: tl.constexpr, W: tl.constexpr):
    """Rows of an [n, D] tensor, as the columns of [W, len(rows)]."""
    channel = tl.arange(0, W)[None, :]
    return tl.trans(tl.load(pointer + rows[:, None] * D + channel, mask=channel < D, other=0.0)).to(tl.float32)


@triton.jit
def _scatter_add(pointer, rows, edges, D: tl.constexpr, W: tl.constexpr):
    channel = tl.arange(0, W)[None, :]
    tl.atomic_add(pointer + rows[:, None] * D + channel, tl.trans(edges).to(tl.float32), channel < D, sem="relaxed")


@triton.jit
def _places(block, count, k: tl.constexpr, P: tl.constexpr, K: tl.constexpr):
    """Of a block's edges among all [n, k]. Those beyond the end repeat the last, and get no weight."""
    edge = tl.arange(0, K * P)
    return tl.minimum(block * P + edge % P, count - 1) * k + tl.minimum(edge // P, k - 1)


@triton.jit
def _own(block, count, D: tl.constexpr, P: tl.constexpr, W: tl.constexpr):
    """[W, P]: the places of a block's points in an [n, D] tensor, and which of them exist."""
    point, channel = block * P + tl.arange(0, P)[None, :], tl.arange(0, W)[:, None]
    return point * D + channel, (point < count) & (channel < D)


@triton.jit
def _edges(
    centre, key, value, offsets, offset_map, key_map, value_map, logit_map, block, neighbor, count,
    k: tl.constexpr, D: tl.constexpr, DIM: tl.constexpr, P: tl.constexpr, K: tl.constexpr, W: tl.constexpr,
):  # fmt: skip
    """The offsets [K P, 16], h and the hidden layer [W, K P], then unnormalised weights and the values [W, K, P]."""
    axis, place = tl.arange(0, 16)[None, :] % 4, _places(block, count, k, P, K)
    offset = tl.load(offsets + place[:, None] * DIM + axis, mask=axis < DIM, other=1.0)
    offset = _in_parts(offset, 1, offset_map.dtype)
    keys, values = _gather(key, neighbor, D, W), _gather(value, neighbor, D, W)
    centres = _gather(centre, tl.minimum(block * P + tl.arange(0, P), count - 1), D, W)
    position = tl.maximum(tl.dot(offset_map, tl.trans(offset)), 0.0).to(offset.dtype)
    relation = tl.reshape(tl.dot(_matrix(key_map, D, W), position, keys), (W, K, P)) + centres[:, None, :]
    hidden = tl.maximum(tl.reshape(relation, (W, K * P)), 0.0).to(offset.dtype)
    logits = tl.reshape(tl.dot(_matrix(logit_map, D, W), hidden), (W, K, P))
    if k < K:
        logits = tl.where(tl.arange(0, K)[None, :, None] < k, logits, -float("inf"))
    weights = tl.exp(logits - tl.max(logits, axis=1, keep_dims=True))
    values = tl.reshape(tl.dot(_matrix(value_map, D, W), position, values), (W, K, P))
    return offset, position, hidden, weights, values


@triton.jit
def forward_kernel(
    centre, key, value, indices, offsets, offset_map, key_map, value_map, logit_map, output, count,
    k: tl.constexpr, D: tl.constexpr, DIM: tl.constexpr, P: tl.constexpr, K: tl.constexpr, W: tl.constexpr,
    HOLD: tl.constexpr,
):  # fmt: skip
    to_position = _offset_map(offset_map, key_map.dtype.element_ty, D, DIM, W)
    to_key, to_value, to_logit = _held(key_map, HOLD, D, W), _held(value_map, HOLD, D, W), _held(logit_map, HOLD, D, W)
    following = tl.load(indices + _places(tl.program_id(0), count, k, P, K)).to(tl.int32)
    for block in range(tl.program_id(0), tl.cdiv(count, P), tl.num_programs(0)):
        neighbor = following  # loaded a turn early, since the gathers wait for it
        following = tl.load(indices + _places(block + tl.num_programs(0), count, k, P, K)).to(tl.int32)
        _, _, _, weights, values = _edges(
            centre, key, value, offsets, to_position, to_key, to_value, to_logit, block, neighbor, count,
            k, D, DIM, P, K, W,
        )  # fmt: skip
        own, real = _own(block, count, D, P, W)
        tl.store(output + own, tl.sum(weights * values, axis=1) / tl.sum(weights, axis=1), mask=real)


@triton.jit
def backward_kernel(
    centre, key, value, indices, offsets, offset_map, key_map, value_map, logit_map,
    grad, d_centre, d_key, d_value, d_offset_map, scratch, count,
    k: tl.constexpr, D: tl.constexpr, DIM: tl.constexpr, P: tl.constexpr, K: tl.constexpr, W: tl.constexpr,
    HOLD: tl.constexpr,
):  # fmt: skip
    """`scratch` [edges, PLANES, W] takes what cuBLAS then multiplies into the gradients of the three square maps."""
    dtype: tl.constexpr = key_map.dtype.element_ty
    to_position = _offset_map(offset_map, dtype, D, DIM, W)
    to_key, to_value, to_logit = _held(key_map, HOLD, D, W), _held(value_map, HOLD, D, W), _held(logit_map, HOLD, D, W)
    d_to_position = tl.zeros((W, 16), tl.float32)
    following = tl.load(indices + _places(tl.program_id(0), count, k, P, K)).to(tl.int32)
    for block in range(tl.program_id(0), tl.cdiv(count, P), tl.num_programs(0)):
        neighbor = following
        following = tl.load(indices + _places(block + tl.num_programs(0), count, k, P, K)).to(tl.int32)
        own, real = _own(block, count, D, P, W)
        d_output = tl.load(grad + own, mask=real, other=0.0)
        offset, position, hidden, weights, values = _edges(
            centre, key, value, offsets, to_position, to_key, to_value, to_logit, block, neighbor, count,
            k, D, DIM, P, K, W,
        )  # fmt: skip
        planes = scratch + (block * K * P + tl.arange(0, K * P))[:, None] * (PLANES * W) + tl.arange(0, W)[None, :]
        share = 1 / tl.sum(weights, axis=1)
        d_values = weights * (d_output * share)[:, None, :]
        d_logits = d_values * (values - (tl.sum(weights * values, axis=1) * share)[:, None, :])
        d_logits, d_values = tl.reshape(d_logits, (W, K * P)).to(dtype), tl.reshape(d_values, (W, K * P)).to(dtype)
        _scatter_add(d_value, neighbor, d_values, D, W)
        tl.store(planes + 3 * W, tl.trans(d_logits))
        tl.store(planes + 4 * W, tl.trans(hidden))

        d_relation = tl.where(hidden > 0, tl.dot(tl.trans(_matrix(to_logit, D, W)), d_logits), 0.0)
        tl.store(d_centre + own, tl.sum(tl.reshape(d_relation, (W, K, P)), axis=1), mask=real)
        d_relation = d_relation.to(dtype)
        _scatter_add(d_key, neighbor, d_relation, D, W)
        tl.store(planes, tl.trans(position))
        tl.store(planes + W, tl.trans(d_relation))
        tl.store(planes + 2 * W, tl.trans(d_values))

        d_position = tl.dot(tl.trans(_matrix(to_key, D, W)), d_relation)
        d_position = tl.where(position > 0, tl.dot(tl.trans(_matrix(to_value, D, W)), d_values, d_position), 0.0)
        d_to_position = tl.dot(d_position.to(dtype), offset, d_to_position)
    channel, column = tl.arange(0, W)[:, None], tl.arange(0, 16)[None, :]
    wanted = (channel < D) & (column < 8) & (column % 4 <= DIM)  # the offsets' rounded values and their remainders
    tl.atomic_add(d_offset_map + channel * (DIM + 1) + column % 4, d_to_position, wanted, sem="relaxed")


def launch_options(kernel: Any, k: int, width: int, dim: int, capability: int) -> dict[str, int]:
    slots, rows = triton.next_power_of_2(k), max(FEWEST_ROWS, triton.next_power_of_2(width))
    edges = (128 if kernel is forward_kernel else 64) // (1 if capability == HOPPER else 2)  # as registers allow
    sizes = {"k": k, "D": width, "DIM": dim, "P": edges // slots, "K": slots, "W": rows, "HOLD": capability == HOPPER}
    return sizes | {"num_warps": rows // ROWS_PER_WARP, "num_stages": 1}


def _plan(kernel: Any, inputs: Inputs) -> tuple[tuple[int], dict[str, int]]:
    """The grid and the options. On a CPU, Triton's interpreter plays a chip of two multiprocessors."""
    chip = torch.cuda.get_device_properties(inputs.key.device) if inputs.key.is_cuda else None
    capability, multiprocessors = (10 * chip.major + chip.minor, chip.multi_processor_count) if chip else (HOPPER, 2)
    count, k, dim = inputs.offsets.shape
    options = launch_options(kernel, k, inputs.centre.shape[1], dim, capability)
    programs = multiprocessors * WARPS_PER_MULTIPROCESSOR // options["num_warps"]
    return (min(programs, triton.cdiv(count, options["P"])),), options


def attend(inputs: Inputs, output: Tensor) -> None:
    grid, options = _plan(forward_kernel, inputs)
    forward_kernel[grid](*inputs, output, len(output), **options)


def differentiate(inputs: Inputs, output: Tensor, grad: Tensor, gradients: Gradients) -> None:
    """Adds one tile's share to the gradients, all but that of the offsets."""
    grid, options = _plan(backward_kernel, inputs)
    count, width = output.shape
    edges = triton.cdiv(count, options["P"]) * options["P"] * options["K"]
    scratch = inputs.centre.new_empty(edges, PLANES.value, options["W"])
    backward_kernel[grid](*inputs, grad, *gradients[:3], gradients.offset_map, scratch, count, **options)
    position, d_logits, hidden = (scratch[:, plane, :width] for plane in (0, 3, 4))
    d_key_map, d_value_map = (scratch[:, 1:3].flatten(1).T @ position).chunk(2)
    gradients.key_map.add_(d_key_map[:width])
    gradients.value_map.add_(d_value_map[:width])
    gradients.logit_map.add_(d_logits.T @ hidden)
