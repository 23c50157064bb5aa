"""The per-edge part of the local operator, a tile of points at a time, forward and backward.

For a point i with neighbours j, and h = relu(offset_map [p_i - p_j, 1]):

    logits = logit_map relu(centre_i + key_j + key_map h)
    output = sum_j softmax_j(logits) * (value_j + value_map h)

Only one tile's edges exist at a time; the backward pass computes them again. Edges are laid out [k, T, D], so that
the softmax and the sum over neighbours run across contiguous slabs.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointop.cloud import Neighbors
from pointop.nn import affine, weight_gradient

# Values in one [k, T, D] tensor: few enough for a CPU's cache, or enough to keep a GPU busy.
TILE_VALUES = {"cpu": 1 << 19, "cuda": 1 << 26}


class _Inputs(NamedTuple):
    centre: Tensor  # [N, D], as are key and value; N runs over the whole batch
    key: Tensor
    value: Tensor
    indices: Tensor  # [N, k]
    offsets: Tensor  # [N, k, dim]
    offset_map: Tensor  # [D, dim + 1]
    key_map: Tensor  # [D, D], as are value_map and logit_map
    value_map: Tensor
    logit_map: Tensor


class _Edges(NamedTuple):
    indices: Tensor  # [k T]
    offsets: Tensor  # [k T, dim + 1]
    position: Tensor  # [k T, D]: h
    relation: Tensor  # [k T, D]: relu(centre + key + key_map h) - centre
    weights: Tensor  # [k, T, D]
    values: Tensor  # [k, T, D]


def _tiles(inputs: _Inputs) -> Iterator[slice]:
    count, k = inputs.indices.shape
    budget = TILE_VALUES.get(inputs.centre.device.type, TILE_VALUES["cuda"])
    size = max(1, budget // (k * inputs.centre.shape[1]))
    return (slice(start, start + size) for start in range(0, count, size))


def _edges(inputs: _Inputs, tile: slice) -> _Edges:
    centre = inputs.centre[tile]
    shape = (-1, *centre.shape)
    indices = inputs.indices[tile].T.flatten()
    offsets = F.pad(inputs.offsets[tile].transpose(0, 1), (0, 1), value=1.0).flatten(0, 1)
    position = affine(offsets, inputs.offset_map).relu_().to(centre.dtype)
    relation = affine(position, inputs.key_map).add_(inputs.key.index_select(0, indices))
    # relu(u + centre) = max(u, -centre) + centre, and the last term, equal for all neighbours, leaves the softmax.
    relation.view(shape).clamp_min_(-centre)
    weights = affine(relation, inputs.logit_map).view(shape).softmax(dim=0, dtype=offsets.dtype)
    values = affine(position, inputs.value_map).add_(inputs.value.index_select(0, indices))
    return _Edges(indices, offsets, position, relation, weights, values.view(shape))


class _TiledAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        inputs = _Inputs(*tensors)
        output = torch.empty_like(inputs.centre, dtype=inputs.offsets.dtype)
        for tile in _tiles(inputs):
            edges = _edges(inputs, tile)
            torch.sum(edges.weights.mul_(edges.values), dim=0, out=output[tile])
        ctx.save_for_backward(output, *inputs)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        output, *tensors = ctx.saved_tensors
        inputs = _Inputs(*tensors)
        product_type, sum_type = inputs.centre.dtype, output.dtype
        d_centre, d_key, d_value = (torch.zeros_like(output) for _ in range(3))
        d_offset_map, d_key_map, d_value_map, d_logit_map = (torch.zeros_like(m, dtype=sum_type) for m in inputs[5:])
        d_offsets = torch.empty_like(inputs.offsets) if ctx.needs_input_grad[4] else None
        key_back, value_back, logit_back = (matrix.T.contiguous() for matrix in inputs[6:])
        with torch.autocast(grad.device.type, enabled=False):
            for tile in _tiles(inputs):
                edges = _edges(inputs, tile)
                shape, centre = edges.values.shape, inputs.centre[tile]
                d_values = edges.weights.mul_(grad[tile])
                d_logits = edges.values.sub_(output[tile]).mul_(d_values).flatten(0, 1)
                d_value.index_add_(0, edges.indices, d_values.flatten(0, 1))
                d_values = d_values.flatten(0, 1).to(product_type)
                hidden = edges.relation.view(shape).add_(centre).flatten(0, 1)
                d_logit_map += weight_gradient(d_logits, hidden)
                d_relation = _through_relu(affine(d_logits, logit_back), hidden)
                torch.sum(d_relation.view(shape), dim=0, dtype=sum_type, out=d_centre[tile])
                d_key.index_add_(0, edges.indices, d_relation.to(sum_type))
                d_key_map += weight_gradient(d_relation, edges.position)
                d_value_map += weight_gradient(d_values, edges.position)
                d_position = affine(d_relation, key_back).add_(affine(d_values, value_back))
                d_position = _through_relu(d_position, edges.position).to(sum_type)
                d_offset_map += weight_gradient(d_position, edges.offsets)
                if d_offsets is not None:
                    d_offsets[tile] = (d_position @ inputs.offset_map[:, :-1]).view(*shape[:2], -1).transpose(0, 1)
        return d_centre, d_key, d_value, None, d_offsets, d_offset_map, d_key_map, d_value_map, d_logit_map


def _through_relu(grad: Tensor, activation: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward.grad_input(grad, activation, 0, grad_input=grad)


def attend_to_neighbors(
    centre: Tensor,
    key: Tensor,
    value: Tensor,
    neighbors: Neighbors,
    offset_map: Tensor,
    key_map: Tensor,
    value_map: Tensor,
    logit_map: Tensor,
) -> Tensor:
    """`centre`, `key` and `value` [B, N, D] -> [B, N, D].

    The three D x D products run in the type of `centre`. Offsets, the softmax and all sums stay in float32.
    """
    batch, count, _ = centre.shape
    indices = neighbors.indices + count * torch.arange(batch, device=centre.device)[:, None, None]
    sum_type = torch.promote_types(centre.dtype, torch.float32)
    per_point = (tensor.flatten(0, 1) for tensor in (centre, key, value, indices, neighbors.offsets.to(sum_type)))
    maps = (matrix.to(centre.dtype) for matrix in (key_map, value_map, logit_map))
    with torch.autocast(centre.device.type, enabled=False):
        output = _TiledAttention.apply(*per_point, offset_map.to(sum_type), *maps)
    return output.view_as(centre).to(centre.dtype)
