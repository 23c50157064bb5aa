"""The tensors that components receive."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

import torch
from torch import Tensor

from pointop.graph import Neighbors, Periods, SharedGraphs, search_graph, with_offsets

if TYPE_CHECKING:
    from pointop.interfaces import NeighborSearch

T = TypeVar("T")
Derivation = tuple[Callable[..., tuple[Tensor, ...]], tuple[Hashable, ...]]
"""A function of a cloud, and its further arguments."""


def outside_compiled_graphs(function: Callable[..., T]) -> Callable[..., T]:
    """`torch.compiler.disable`, without its second of imports for a program that compiles nothing."""
    return lambda *args: (torch.compiler.disable(function) if torch.compiler.is_compiling() else function)(*args)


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
    raw_shape: bool = False
    """Whether `Cloud.geometry` is to take the route of the shape tokens, of which there are none."""

    @property
    def reads_shape(self) -> bool:
        return self.raw_shape or self.token_width > 0

    @property
    def inputs(self) -> int:
        """The channels of `Cloud.inputs()`."""
        return self.dim + self.features + self.conditions


def _graph(cloud: "Cloud", k: int) -> tuple[Tensor, ...]:
    positions, find = cloud.positions.detach(), cloud.shared.graph if cloud.shared else search_graph
    return find(cloud.search, positions, min(k, positions.shape[1]), cloud.periods)


@outside_compiled_graphs
def _derive(cloud: "Cloud", function: Callable[..., tuple[Tensor, ...]], arguments: tuple[Hashable, ...]) -> None:
    with torch.no_grad(), torch.autocast(cloud.positions.device.type, enabled=False):
        cloud.derived[function, arguments] = tuple(function(cloud, *arguments))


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

    def tensors(self) -> list[Tensor]:
        found: list[Tensor] = []
        self.map(lambda tensor: found.append(tensor) or tensor)  # type: ignore[func-returns-value]
        return found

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
    """[B, M, C]: the shape encoder's tokens, if there is one."""
    periods: Periods = ()
    shared: SharedGraphs | None = field(default=None, repr=False)
    """Set where other clouds may well lie on the same points."""
    derived: dict[Derivation, tuple[Tensor, ...]] = field(default_factory=dict, init=False, repr=False)
    """What `derive` has computed so far."""

    @classmethod
    def of(cls, positions: Tensor, features: Tensor, search: "NeighborSearch") -> "Cloud":
        """Surface points of equal weight, with no conditions."""
        batch, count, _ = positions.shape
        weights = positions.new_full((batch, count), 1 / count)
        return cls(positions, features, positions.new_zeros(batch, 0), weights, count, positions, search)

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        mapped = super().map(function)
        mapped.derived = {key: tuple(map(function, tensors)) for key, tensors in self.derived.items()}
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
        indices, offsets = self.derive(_graph, k)
        # Offsets that carry a gradient belong to one forward pass, so they are not kept.
        if self.positions.requires_grad:
            return with_offsets(self.positions, indices, self.periods)
        return Neighbors(indices, offsets)

    def derive(self, function: Callable[..., tuple[Tensor, ...]], *arguments: Hashable) -> tuple[Tensor, ...]:
        """`function(cloud, *arguments)`, computed once and without gradients.

        Beside a GPU, training calls it on the CPU ahead of the step, so it must depend on no weight or buffer.
        """
        if (function, arguments) not in self.derived:
            _derive(self, function, arguments)
        return self.derived[function, arguments]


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
