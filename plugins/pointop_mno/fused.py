"""The local operator's edges as Triton kernels, forward and backward. `edges` has the equations.

A program takes P points. Its P x K edges are the columns of one [W, P K] block that never leaves the chip in the
forward pass; K and W are k and D rounded up to powers of two. With channels as rows, the warps divide each map among
themselves, where they would otherwise each hold all of it. Products take the inputs' type and accumulate in float32.
"""

# mypy: disable-error-code="no-untyped-def"
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from pointop_mno.tiled import EdgeGradients, Inputs

EDGES_PER_PROGRAM = 32  # with 64, sm_80 runs out of registers
WARPS = 8


@triton.jit
def _matrix(pointer, D: tl.constexpr, W: tl.constexpr):
    rows, columns = tl.arange(0, W)[:, None], tl.arange(0, W)[None, :]
    return tl.load(pointer + rows * D + columns, mask=(rows < D) & (columns < D), other=0.0)


@triton.jit
def _places(pointer, rows, D: tl.constexpr, W: tl.constexpr):
    """[W, len(rows)]: the addresses of some rows of an [n, D] tensor, a column for each."""
    return pointer + rows[None, :] * D + tl.arange(0, W)[:, None]


@triton.jit
def _gather(pointer, rows, mask, D: tl.constexpr, W: tl.constexpr):
    return tl.load(_places(pointer, rows, D, W), mask=mask, other=0.0).to(tl.float32)


@triton.jit
def _locate(indices, count, k: tl.constexpr, D: tl.constexpr, P: tl.constexpr, K: tl.constexpr, W: tl.constexpr):
    """Each edge's point, its slot among that point's neighbours, that neighbour, and which edges and values exist."""
    edge = tl.arange(0, P * K)
    point, slot = tl.program_id(0) * P + edge // K, edge % K
    real = (point < count) & (slot < k)
    neighbor = tl.load(indices + point * k + slot, mask=real, other=0).to(tl.int32)
    return point, slot, neighbor, real, real[None, :] & (tl.arange(0, W)[:, None] < D)


@triton.jit
def _position(
    offsets, offset_map, point, slot, real,
    k: tl.constexpr, D: tl.constexpr, DIM: tl.constexpr, P: tl.constexpr, K: tl.constexpr, W: tl.constexpr,
):  # fmt: skip
    """h [W, P K]. With so few inputs, its layer is no matrix product, and stays in float32."""
    channel = tl.arange(0, W)[:, None]
    position = tl.zeros((W, P * K), tl.float32)
    position += tl.load(offset_map + channel * (DIM + 1) + DIM, mask=channel < D, other=0.0)
    for axis in tl.static_range(DIM):
        offset = tl.load(offsets + (point * k + slot) * DIM + axis, mask=real, other=0.0)
        position += offset[None, :] * tl.load(offset_map + channel * (DIM + 1) + axis, mask=channel < D, other=0.0)
    return tl.maximum(position, 0.0)


@triton.jit
def _edges(
    centre, key, value, key_map, value_map, logit_map, position, point, slot, neighbor, mask,
    k: tl.constexpr, D: tl.constexpr, P: tl.constexpr, K: tl.constexpr, W: tl.constexpr,
):  # fmt: skip
    """The weight MLP's hidden layer, the softmax weights and the values, each [W, P K]."""
    relation = _gather(key, neighbor, mask, D, W) + _gather(centre, point, mask, D, W)
    hidden = tl.maximum(tl.dot(_matrix(key_map, D, W), position, relation), 0.0).to(position.dtype)
    logits = tl.dot(_matrix(logit_map, D, W), hidden)
    logits = tl.reshape(tl.where(slot[None, :] < k, logits, -float("inf")), (W, P, K))
    weights = tl.exp(logits - tl.max(logits, axis=2, keep_dims=True))
    weights = tl.reshape(weights / tl.sum(weights, axis=2, keep_dims=True), (W, P * K))
    values = tl.dot(_matrix(value_map, D, W), position, _gather(value, neighbor, mask, D, W))
    return hidden, weights, values


@triton.jit
def _store_sums(pointer, edges, count, D: tl.constexpr, P: tl.constexpr, K: tl.constexpr, W: tl.constexpr):
    """Sums edges [W, P K] over each point's neighbours, into its row of an [n, D] tensor."""
    point = tl.program_id(0) * P + tl.arange(0, P)
    mask = (point[None, :] < count) & (tl.arange(0, W)[:, None] < D)
    tl.store(_places(pointer, point, D, W), tl.sum(tl.reshape(edges, (W, P, K)), axis=2), mask=mask)


@triton.jit
def _through_memory(places, edges, mask):
    """Stores and reloads. For sm_80 the compiler would otherwise compute the whole block again in every warp."""
    tl.store(places, edges, mask=mask)
    tl.debug_barrier()
    return tl.load(places, mask=mask, other=0.0)


@triton.jit
def forward_kernel(
    centre, key, value, indices, offsets, offset_map, key_map, value_map, logit_map, output, count,
    k: tl.constexpr, D: tl.constexpr, DIM: tl.constexpr, P: tl.constexpr, K: tl.constexpr, W: tl.constexpr,
):  # fmt: skip
    point, slot, neighbor, real, mask = _locate(indices, count, k, D, P, K, W)
    position = _position(offsets, offset_map, point, slot, real, k, D, DIM, P, K, W).to(key_map.dtype.element_ty)
    _, weights, values = _edges(
        centre, key, value, key_map, value_map, logit_map, position, point, slot, neighbor, mask, k, D, P, K, W
    )
    _store_sums(output, weights * values, count, D, P, K, W)


@triton.jit
def backward_kernel(
    centre, key, value, indices, offsets, offset_map, key_map, value_map, logit_map,
    output, grad, d_centre, d_key, d_value, scratch, count,
    k: tl.constexpr, D: tl.constexpr, DIM: tl.constexpr, P: tl.constexpr, K: tl.constexpr, W: tl.constexpr,
):  # fmt: skip
    """`scratch` [6, k, count, D] takes the `EdgeGradients`, for cuBLAS to multiply into those of the maps."""
    point, slot, neighbor, real, mask = _locate(indices, count, k, D, P, K, W)
    product_type: tl.constexpr = key_map.dtype.element_ty
    row, plane = slot * count + point, k * count
    position = _position(offsets, offset_map, point, slot, real, k, D, DIM, P, K, W)
    position = _through_memory(_places(scratch, row, D, W), position.to(product_type), mask)
    hidden, weights, values = _edges(
        centre, key, value, key_map, value_map, logit_map, position, point, slot, neighbor, mask, k, D, P, K, W
    )
    tl.store(_places(scratch, row + plane, D, W), hidden, mask=mask)

    d_values = weights * _gather(grad, point, mask, D, W)
    tl.atomic_add(_places(d_value, neighbor, D, W), d_values, mask=mask, sem="relaxed")
    d_logits = (d_values * (values - _gather(output, point, mask, D, W))).to(product_type)
    tl.store(_places(scratch, row + 2 * plane, D, W), d_logits, mask=mask)
    d_values = _through_memory(_places(scratch, row + 4 * plane, D, W), d_values.to(product_type), mask)

    d_relation = tl.where(hidden > 0, tl.dot(tl.trans(_matrix(logit_map, D, W)), d_logits), 0.0)
    tl.atomic_add(_places(d_key, neighbor, D, W), d_relation, mask=mask, sem="relaxed")
    _store_sums(d_centre, d_relation, count, D, P, K, W)
    d_relation = d_relation.to(product_type)
    tl.store(_places(scratch, row + 3 * plane, D, W), d_relation, mask=mask)

    d_position = tl.dot(tl.trans(_matrix(key_map, D, W)), d_relation)
    d_position = tl.where(position > 0, tl.dot(tl.trans(_matrix(value_map, D, W)), d_values, d_position), 0.0)
    tl.store(_places(scratch, row + 5 * plane, D, W), d_position.to(product_type), mask=mask)


def block_sizes(k: int, width: int, dim: int) -> dict[str, int]:
    slots, channels = triton.next_power_of_2(k), max(16, triton.next_power_of_2(width))
    return {"k": k, "D": width, "DIM": dim, "P": EDGES_PER_PROGRAM // slots, "K": slots, "W": channels}


def _launch(kernel: Any, inputs: Inputs, tile: slice, *tensors: Tensor) -> None:
    own = inputs._replace(centre=inputs.centre[tile], indices=inputs.indices[tile], offsets=inputs.offsets[tile])
    count, k, dim = own.offsets.shape
    sizes = block_sizes(k, own.centre.shape[1], dim)
    kernel[(triton.cdiv(count, sizes["P"]),)](*own, *tensors, count, **sizes, num_warps=WARPS)


def attend(inputs: Inputs, tile: slice, output: Tensor) -> None:
    _launch(forward_kernel, inputs, tile, output[tile])


def differentiate(
    inputs: Inputs, tile: slice, output: Tensor, grad: Tensor, d_centre: Tensor, d_key: Tensor, d_value: Tensor
) -> EdgeGradients:
    """Adds the tile's share to the three per-point gradients."""
    scratch = inputs.centre.new_empty(len(EdgeGradients._fields), inputs.indices[tile].numel(), output.shape[1])
    _launch(backward_kernel, inputs, tile, output[tile], grad[tile], d_centre[tile], d_key, d_value, scratch)
    return EdgeGradients(*scratch)
