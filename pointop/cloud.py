"""The tensors that components receive."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor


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

    def to(self, device: torch.device, non_blocking: bool = True) -> Self:
        return replace(
            self, **{name: part.to(device, non_blocking=non_blocking) for name, part in self._parts().items()}
        )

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
    search: Callable[[Tensor, int], Tensor]
    tokens: Tensor | None = None
    """[B, M, C]: the frozen shape encoder's tokens, if there is one."""
    _graphs: dict[int, Neighbors] = field(default_factory=dict, init=False, repr=False)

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
        if k not in self._graphs:
            indices = self.search(self.positions.detach(), k)
            clouds = torch.arange(len(indices), device=indices.device)[:, None, None]
            self._graphs[k] = Neighbors(indices, self.positions[:, :, None] - self.positions[clouds, indices])
        return self._graphs[k]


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
