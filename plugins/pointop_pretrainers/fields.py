"""The paper's three proxy fields."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pointop import Surface
from pointop.geometry import is_inside, shortest_vectors, signed_distance
from pointop_pretrainers.autoencoder import ShapeAutoencoder

LENGTH = 0.1
"""The unit in which losses count lengths. It makes them about as large as occupancy's, so one KL weight suits all."""


def _iou(predicted: Tensor, inside: Tensor) -> Tensor:
    """Bool [B, Q, 1] twice -> [B]."""
    union = (predicted | inside).sum(dim=(1, 2))
    return torch.where(union > 0, (predicted & inside).sum(dim=(1, 2)) / union, 1.0)


def _mean_distance(prediction: Tensor, truth: Tensor) -> Tensor:
    """[B, Q, C] twice -> [B]."""
    return torch.linalg.vector_norm(prediction - truth, dim=2).mean(dim=1)


class OccupancyVAE(ShapeAutoencoder):
    """A variational autoencoder that learns which points lie inside a shape."""

    @staticmethod
    def proxy_field(shape: Surface, points: np.ndarray) -> np.ndarray:
        return is_inside(shape, points)[:, None]

    def field_loss(self, prediction: Tensor, truth: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(prediction, truth, reduction="none").mean(dim=(1, 2))

    def as_field(self, prediction: Tensor) -> Tensor:
        return prediction.sigmoid()

    def scores(self, prediction: Tensor, truth: Tensor) -> dict[str, Tensor]:
        return {"iou": _iou(prediction >= 0, truth > 0.5)}


class _LengthVAE(ShapeAutoencoder):
    """For a field of lengths."""

    def field_loss(self, prediction: Tensor, truth: Tensor) -> Tensor:
        return _mean_distance(prediction, truth) / LENGTH

    def scores(self, prediction: Tensor, truth: Tensor) -> dict[str, Tensor]:
        return {"error": _mean_distance(prediction, truth)}


class ShortestVectorVAE(_LengthVAE):
    """A variational autoencoder that learns the shortest vector from each point to a shape's surface."""

    @property
    def channels(self) -> int:  # type: ignore[override]
        return self.dims.dim

    @staticmethod
    def proxy_field(shape: Surface, points: np.ndarray) -> np.ndarray:
        return shortest_vectors(shape, points)


class SignedDistanceVAE(_LengthVAE):
    """A variational autoencoder that learns the signed distance to a shape's surface."""

    @staticmethod
    def proxy_field(shape: Surface, points: np.ndarray) -> np.ndarray:
        return signed_distance(shape, points)[0][:, None]

    def scores(self, prediction: Tensor, truth: Tensor) -> dict[str, Tensor]:
        return {"iou": _iou(prediction <= 0, truth < 0), **super().scores(prediction, truth)}
