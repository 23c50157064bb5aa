"""One tile of the local operator's edges, in torch operations. `edges` has the equations.

Edges are laid out [k, T, D], so that the softmax and the sum over neighbours run across contiguous slabs.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pointop.nn import affine


class Inputs(NamedTuple):
    centre: Tensor  # [n, D], where n runs over the whole batch
    key: Tensor  # [N, D], as is value
    value: Tensor
    indices: Tensor  # [n, k]
    offsets: Tensor  # [n, k, dim]
    offset_map: Tensor  # [D, dim + 1]
    key_map: Tensor  # [D, D], as are value_map and logit_map
    value_map: Tensor
    logit_map: Tensor

    def homogeneous_offsets(self, tile: slice) -> Tensor:
        """[k T, dim + 1]"""
        return F.pad(self.offsets[tile].transpose(0, 1), (0, 1), value=1.0).flatten(0, 1)


class EdgeGradients(NamedTuple):
    """What the gradients of the four maps are products of. Each is [k T, D]."""

    position: Tensor  # h
    hidden: Tensor  # relu(centre + key + key_map h)
    d_logits: Tensor
    d_relation: Tensor  # of `hidden`, before its relu
    d_values: Tensor
    d_position: Tensor  # of h, before its relu


def _edges(inputs: Inputs, tile: slice) -> tuple[Tensor, ...]:
    """Indices [k T], h and `hidden` less the centre [k T, D], then the softmax weights and the values [k, T, D]."""
    centre = inputs.centre[tile]
    shape = (-1, *centre.shape)
    indices = inputs.indices[tile].T.flatten()
    position = affine(inputs.homogeneous_offsets(tile), inputs.offset_map).relu_().to(centre.dtype)
    relation = affine(position, inputs.key_map).add_(inputs.key.index_select(0, indices))
    # relu(u + centre) = max(u, -centre) + centre, and the last term, equal for all neighbours, leaves the softmax.
    relation.view(shape).clamp_min_(-centre)
    weights = affine(relation, inputs.logit_map).view(shape).softmax(dim=0, dtype=inputs.offsets.dtype)
    values = affine(position, inputs.value_map).add_(inputs.value.index_select(0, indices))
    return indices, position, relation, weights, values.view(shape)


def attend(inputs: Inputs, tile: slice, output: Tensor) -> None:
    *_, weights, values = _edges(inputs, tile)
    torch.sum(weights.mul_(values), dim=0, out=output[tile])


def differentiate(
    inputs: Inputs, tile: slice, output: Tensor, grad: Tensor, d_centre: Tensor, d_key: Tensor, d_value: Tensor
) -> EdgeGradients:
    """Adds the tile's share to the three per-point gradients."""
    indices, position, relation, weights, values = _edges(inputs, tile)
    d_values = weights.mul_(grad[tile])
    # The softmax's gradient needs no second sum over neighbours, since the output is that sum.
    d_logits = values.sub_(output[tile]).mul_(d_values).flatten(0, 1)
    d_value.index_add_(0, indices, d_values.flatten(0, 1))
    d_values = d_values.flatten(0, 1).to(values.dtype)
    hidden = relation.view_as(values).add_(inputs.centre[tile]).flatten(0, 1)
    d_relation = _through_relu(_back(d_logits, inputs.logit_map), hidden)
    torch.sum(d_relation.view_as(values), dim=0, dtype=output.dtype, out=d_centre[tile])
    d_key.index_add_(0, indices, d_relation.to(output.dtype))
    d_position = _back(d_relation, inputs.key_map).add_(_back(d_values, inputs.value_map))
    return EdgeGradients(position, hidden, d_logits, d_relation, d_values, _through_relu(d_position, position))


def _back(grad: Tensor, matrix: Tensor) -> Tensor:
    return affine(grad, matrix.T.contiguous())


def _through_relu(grad: Tensor, activation: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward.grad_input(grad, activation, 0, grad_input=grad)
