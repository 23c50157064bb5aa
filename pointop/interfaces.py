"""The contract between the core and plugins.

A component's options are the keyword-only parameters of its `__init__`: their annotations validate a recipe, and
their defaults are the published size. B counts clouds, N points, D channels.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from pointop.cloud import Cloud, Dims, Shapes
from pointop.data.case import CaseSource, Problem
from pointop.data.download import Downloads
from pointop.geometry.surface import Surface


class Component(ABC):  # noqa: B024  (each kind declares its own abstract methods)
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    """Options by preset name, such as a small size under "quick"."""
    replayable: bool = False
    """Whether a GPU may record its work once and replay it: its Python reads no tensor values and keeps no state."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A promise about a built-in's code does not cover a stranger's subclass of it.
        owner = next(base for base in cls.__mro__ if "replayable" in vars(base))
        if owner.__module__.partition(".")[0] != cls.__module__.partition(".")[0]:
            cls.replayable = False


class Layer(Component, nn.Module):
    order_dependent: bool = False
    """Whether its result depends on the order of the points."""

    def __init__(self, dims: Dims) -> None:
        super().__init__()
        self.dims = dims

    def prepare(self, clouds: Sequence[Cloud]) -> None:
        """Sees training clouds once, before training. Keep what you learn in buffers, which are saved."""


class Encoder(Layer):
    uses_tokens: ClassVar[bool] = False

    @abstractmethod
    def forward(self, cloud: Cloud) -> Tensor:
        """[B, N, D], each point on its own or attending to the shape."""


class Operator(Layer):
    @abstractmethod
    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        """[B, N, D] -> [B, N, D]."""


class Processor(Operator):
    """The whole trip from encoder to decoder. Every processor has the option `width`, which sets D."""

    width: ClassVar[int] = 128
    encoder: ClassVar[str | dict[str, Any]] = "mlp"
    """The default one's name, or its "name" and options, as for `decoder`."""
    decoder: ClassVar[str | dict[str, Any]] = "mlp"
    token_encoder: ClassVar[str | dict[str, Any]] = "cross-attention"
    """The default encoder when there is a pretrainer, unless the processor `uses_tokens` itself."""
    uses_tokens: ClassVar[bool] = False


class Decoder(Layer):
    @abstractmethod
    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        """[B, N, D] -> [B, N, O], point by point."""


class Pretrainer(Layer):
    """Learns a proxy field from shapes alone. Only `encoder` goes on to stage 2."""

    encoder: nn.Module
    """Surface points [B, P, dim] -> shape tokens [B, token_count, token_width]."""
    token_count: int
    token_width: int

    @staticmethod
    @abstractmethod
    def proxy_field(shape: Surface, points: np.ndarray) -> np.ndarray:
        """The field [Q, C] to learn at points [Q, dim]. Shape and points are normalised to about [-1, 1]."""

    @abstractmethod
    def forward(self, shapes: Shapes) -> dict[str, Tensor]:
        """ "loss" and any scores to report, each [B]."""

    def reconstruct(self, points: Tensor, queries: Tensor) -> Tensor | None:
        """The field [B, Q, C] at queries [B, Q, dim], as learned for shapes [B, P, dim], for the picture."""
        return None


class Loss(Component):
    centred: ClassVar[bool] = False
    """Whether it takes fields less their training mean."""

    @abstractmethod
    def __call__(self, prediction: Tensor, truth: Tensor) -> Tensor:
        """One field, [B, N, C] twice -> [B]. It is scaled to a root mean square of 1 over training."""


class NeighborSearch(Component):
    """Gives indices into points [B, N, dim], on their device. No result depends on the points' order, ties aside."""

    on_device: ClassVar[bool] = False
    """Whether it runs on a GPU. Otherwise training runs it on the CPU, ahead of each step."""

    @abstractmethod
    def nearest(self, points: Tensor, queries: Tensor, k: int) -> Tensor:
        """For queries [B, Q, dim] and k <= N: [B, Q, k], nearest first."""

    @abstractmethod
    def farthest(self, points: Tensor, count: int) -> Tensor:
        """Farthest-point sampling, from the point farthest from the centroid, for count <= N: [B, count]."""

    def within(self, points: Tensor, queries: Tensor, radius: float, k: int) -> Tensor:
        """As `nearest`, with the nearest point repeated in place of each one beyond `radius`."""
        indices = self.nearest(points, queries, k)
        offsets = points.take_along_dim(indices.flatten(1)[..., None], 1).view(*indices.shape, -1) - queries[:, :, None]
        return indices.where(offsets.norm(dim=-1) <= radius, indices[..., :1])


class Dataset(Component):
    recipe: ClassVar[dict[str, Any]] = {}
    """The parts of a recipe that the data knows: targets, conditions, physics, preset."""
    recipes: ClassVar[dict[str, dict[str, Any]]] = {}
    """Further parts, by preset name."""
    sizes: ClassVar[dict[str, dict[str, dict[str, Any]]]] = {}
    """By preset name and then by a processor's name, the options that it has on this data."""
    folder_options: Mapping[str, Any] = {}
    """The options of the data set "folder" that read runs like these, for `eval --data DIR`."""
    problems: Sequence[Problem] = ()
    """What `cases` found wrong, beyond any one case."""
    findings: Sequence[str] = ()
    """What else it has to say of them, such as their protocol and licence."""

    @classmethod
    def recipe_for(cls, options: Mapping[str, Any], preset: str) -> dict[str, Any]:
        """Further parts of a recipe, which depend on the options or on the files that they name."""
        return {}

    @abstractmethod
    def cases(self) -> list[CaseSource]:
        """Every solved case, not yet read."""

    def unsolved_shape(self, seed: int) -> Surface | None:
        """A shape without a solution, from the data's own generator if it has one."""
        return None

    def downloads(self) -> Downloads | None:
        """What `pointop download` can fetch, for data that lives on the Hugging Face Hub."""
        return None
