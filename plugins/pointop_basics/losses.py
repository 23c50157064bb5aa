"""Losses on one field."""

import torch
from torch import Tensor

from pointop import Loss


class RelativeL2(Loss):
    """The error's norm over the true field's norm, case by case."""

    replayable = True

    def __call__(self, prediction: Tensor, truth: Tensor) -> Tensor:
        size = torch.linalg.vector_norm(truth, dim=(1, 2))
        # A field that is zero everywhere has no size of its own, so it takes that of a typical training field.
        size = torch.where(size > 0, size, truth[0].numel() ** 0.5)
        return torch.linalg.vector_norm(prediction - truth, dim=(1, 2)) / size


class NormalisedL2(RelativeL2):
    """The relative L2 of fields less their training mean, as in the pretraining paper."""

    centred = True


class MeanSquaredError(Loss):
    """The mean squared error, relative to the field's mean square over all training cases."""

    replayable = True

    def __call__(self, prediction: Tensor, truth: Tensor) -> Tensor:
        return (prediction - truth).square().mean(dim=(1, 2))
