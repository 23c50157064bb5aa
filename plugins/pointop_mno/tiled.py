"""One tile of the local operator's edges, in torch operations. `edges` has the equations.

Edges are laid out [k, T, D], so that the softmax and the sum over neighbours run across contiguous slabs.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pointop.nn import affine, weight_gradient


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

    def of(self, tile: slice) -> "Inputs":
        return self._replace(centre=self.centre[tile], indices=self.indices[tile], offsets=self.offsets[tile])

    def homogeneous_offsets(self) -> Tensor:
        """[k n, dim + 1]"""
        return F.pad(self.offsets.transpose(0, 1), (0, 1), value=1.0).flatten(0, 1)


class Gradients(NamedTuple):
    """Of the `Inputs`, in float32. That of the offsets is empty unless it is wanted."""

    centre: Tensor
    key: Tensor
    value: Tensor
    offsets: Tensor
    offset_map: Tensor
    key_map: Tensor
    value_map: Tensor
    logit_map: Tensor

    @classmethod
    def zeros(cls, inputs: Inputs, for_offsets: bool) -> "Gradients":
        shapes = {name: getattr(inputs, name).shape for name in cls._fields} | ({} if for_offsets else {"offsets": 0})
        return cls(*map(inputs.offsets.new_zeros, shapes.values()))

    def of(self, tile: slice) -> "Gradients":
        return self._replace(centre=self.centre[tile], offsets=self.offsets[tile])


def _edges(inputs: Inputs) -> tuple[Tensor, ...]:
    """Indices [k T], h and `hidden` less the centre [k T, D], then the softmax weights and the values [k, T, D]."""
    centre = inputs.centre
    shape = (-1, *centre.shape)
    indices = inputs.indices.T.flatten()
    position = affine(inputs.homogeneous_offsets(), inputs.offset_map).relu_().to(centre.dtype)
    relation = affine(position, inputs.key_map).add_(inputs.key.index_select(0, indices))
    # relu(u + centre) = max(u, -centre) + centre, and the last term, equal for all neighbours, leaves the softmax.
    relation.view(shape).clamp_min_(-centre)
    weights = affine(relation, inputs.logit_map).view(shape).softmax(dim=0, dtype=inputs.offsets.dtype)
    values = affine(position, inputs.value_map).add_(inputs.value.index_select(0, indices))
    return indices, position, relation, weights, values.view(shape)


def attend(inputs: Inputs, output: Tensor) -> None:
    *_, weights, values = _edges(inputs)
    torch.sum(weights.mul_(values), dim=0, out=output)


def differentiate(inputs: Inputs, output: Tensor, grad: Tensor, gradients: Gradients) -> None:
    """Adds the tile's share to the gradients."""
    indices, position, relation, weights, values = _edges(inputs)
    d_values = weights.mul_(grad)
    # The softmax's gradient needs no second sum over neighbours, since the output is that sum.
    d_logits = values.sub_(output).mul_(d_values).flatten(0, 1)
    gradients.value.index_add_(0, indices, d_values.flatten(0, 1))
    d_values = d_values.flatten(0, 1).to(values.dtype)
    hidden = relation.view_as(values).add_(inputs.centre).flatten(0, 1)
    d_relation = _through_relu(_back(d_logits, inputs.logit_map), hidden)
    torch.sum(d_relation.view_as(values), dim=0, dtype=output.dtype, out=gradients.centre)
    gradients.key.index_add_(0, indices, d_relation.to(output.dtype))
    d_position = _through_relu(_back(d_relation, inputs.key_map).add_(_back(d_values, inputs.value_map)), position)
    gradients.logit_map.add_(weight_gradient(d_logits, hidden))
    gradients.key_map.add_(weight_gradient(d_relation, position))
    gradients.value_map.add_(weight_gradient(d_values, position))
    gradients.offset_map.add_(weight_gradient(d_position, inputs.homogeneous_offsets().to(d_position)))
    if gradients.offsets.numel():
        per_edge = d_position.to(output.dtype) @ inputs.offset_map[:, :-1]
        gradients.offsets.copy_(per_edge.unflatten(0, (len(values), -1)).transpose(0, 1))


def _back(grad: Tensor, matrix: Tensor) -> Tensor:
    return affine(grad, matrix.T.contiguous())


def _through_relu(grad: Tensor, activation: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward.grad_input(grad, activation, 0, grad_input=grad)
