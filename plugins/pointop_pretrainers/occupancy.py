"""Occupancy as the proxy field."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pointop import Surface
from pointop.geometry import is_inside
from pointop_pretrainers.autoencoder import ShapeAutoencoder


class OccupancyVAE(ShapeAutoencoder):
    """A variational autoencoder that learns which points lie inside a shape."""

    @staticmethod
    def proxy_field(shape: Surface, points: np.ndarray) -> np.ndarray:
        return is_inside(shape, points)[:, None]

    def field_loss(self, prediction: Tensor, truth: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(prediction, truth, reduction="none").mean(dim=(1, 2))

    def scores(self, prediction: Tensor, truth: Tensor) -> dict[str, Tensor]:
        predicted, inside = prediction >= 0, truth > 0.5
        union = (predicted | inside).sum(dim=(1, 2))
        return {"iou": torch.where(union > 0, (predicted & inside).sum(dim=(1, 2)) / union, 1.0)}
