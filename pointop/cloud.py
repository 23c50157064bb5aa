"""The tensors that components receive."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor

if TYPE_CHECKING:
    from pointop.interfaces import NeighborSearch


def outside_compiled_graphs(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`torch.compiler.disable`, without its second of imports for a program that compiles nothing."""
    return lambda *args: (torch.compiler.disable(function) if torch.compiler.is_compiling() else function)(*args)


@outside_compiled_graphs
def _nearest(search: "NeighborSearch", positions: Tensor, k: int) -> Tensor:
    return search.nearest(positions, positions, k)


@dataclass(frozen=True)
class Dims:
    """The sizes that a component is built for."""

    dim: int = 3
    features: int = 0
    conditions: int = 0
    outputs: int = 1
    width: int = 0
    token_count: int = 0
    token_width: int = 0

    @property
    def inputs(self) -> int:
        """The channels of `Cloud.inputs()`."""
        return self.dim + self.features + self.conditions


class Neighbors(NamedTuple):
    indices: Tensor
    """[B, N, k], nearest first; a point is its own nearest neighbour."""
    offsets: Tensor
    """[B, N, k, dim]: the point's position minus its neighbour's."""


def _with_offsets(positions: Tensor, indices: Tensor) -> Neighbors:
    clouds = torch.arange(len(indices), device=indices.device)[:, None, None]
    return Neighbors(indices, positions[:, :, None] - positions[clouds, indices])


@dataclass
class Batch:
    """A record of tensors that share a leading batch axis."""

    def _parts(self) -> dict[str, Any]:
        return {f.name: value for f in fields(self) if isinstance(value := getattr(self, f.name), Tensor | Batch)}

    def layout(self) -> tuple[Any, ...]:
        """Equal for batches that can be joined."""
        values = [getattr(self, f.name) for f in fields(self)]
        sizes = [part.layout() if isinstance(part, Batch) else part.shape[1:] for part in self._parts().values()]
        return (*sizes, *(value for value in values if isinstance(value, int)))

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        """With `function`, which keeps values and shapes, applied to every tensor."""
        parts = self._parts().items()
        return replace(self, **{name: p.map(function) if isinstance(p, Batch) else function(p) for name, p in parts})

    def to(self, device: torch.device) -> Self:
        return self.map(lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"))

    def join(self, *others: Self) -> Self:
        joined = {}
        for name, part in self._parts().items() if others else ():
            rest = [getattr(other, name) for other in others]
            joined[name] = part.join(*rest) if isinstance(part, Batch) else torch.cat([part, *rest])
        return replace(self, **joined)


@dataclass
class Cloud(Batch):
    """B clouds of N points each, normalised. Surface points come first, then volume points."""

    positions: Tensor
    """[B, N, dim]"""
    features: Tensor
    """[B, N, F]"""
    conditions: Tensor
    """[B, C]: the flow's conditions, then any descriptors of the whole shape."""
    weights: Tensor
    """[B, N]: each point's share of the surface, or of the volume. Either slice sums to 1."""
    surface_count: int
    geometry: Tensor
    """[B, G, dim]: points on the shape, whatever the queries are."""
    search: "NeighborSearch"
    tokens: Tensor | None = None
    """[B, M, C]: the frozen shape encoder's tokens, if there is one."""
    graphs: dict[int, Neighbors] = field(default_factory=dict, init=False, repr=False)
    """The searches so far, by k."""

    @classmethod
    def of(cls, positions: Tensor, features: Tensor, search: "NeighborSearch") -> "Cloud":
        """Surface points of equal weight, with no conditions."""
        batch, count, _ = positions.shape
        weights = positions.new_full((batch, count), 1 / count)
        return cls(positions, features, positions.new_zeros(batch, 0), weights, count, positions, search)

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        mapped = super().map(function)
        mapped.graphs = {k: Neighbors(*map(function, graph)) for k, graph in self.graphs.items()}
        return mapped

    @property
    def surface(self) -> slice:
        return slice(0, self.surface_count)

    @property
    def volume(self) -> slice:
        return slice(self.surface_count, None)

    def inputs(self) -> Tensor:
        """[B, N, dim + F + C]: positions, features and conditions side by side."""
        conditions = self.conditions[:, None].expand(-1, self.positions.shape[1], -1)
        return torch.cat([self.positions, self.features, conditions], dim=-1)

    def neighbors(self, k: int) -> Neighbors:
        """The k nearest points of each point, or all of them in a smaller cloud. The search runs once."""
        k = min(k, self.positions.shape[1])
        if k not in self.graphs:
            fixed = self.positions.detach()
            self.graphs[k] = _with_offsets(fixed, _nearest(self.search, fixed, k))
        # Offsets that carry a gradient belong to one forward pass, so they are not kept.
        return _with_offsets(self.positions, self.graphs[k].indices) if self.positions.requires_grad else self.graphs[k]


@dataclass
class Shapes(Batch):
    """B shapes for stage 1, normalised to about [-1, 1], with the proxy field at two sets of queries."""

    points: Tensor
    """[B, P, dim], on the surface."""
    uniform: Tensor
    """[B, Q, dim], anywhere in the domain."""
    uniform_values: Tensor
    """[B, Q, C]"""
    near: Tensor
    """[B, Q, dim], close to the surface."""
    near_values: Tensor
    """[B, Q, C]"""
