"""The frozen product of stage 1."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from pointop.cloud import Dims
from pointop.data.schema import Frame
from pointop.interfaces import Pretrainer
from pointop.options import build
from pointop.physics import Axis
from pointop.recipe import PointCount
from pointop.settings import Settings, Spec


class ShapeEncoderConfig(Settings):
    pretrainer: Spec
    dim: Literal[2, 3]
    frame: Frame
    points: PointCount
    symmetry: Axis | None
    seen_shapes: list[str]
    """The ids of the data's shapes that stage 1 saw, so that no later run tests on one."""
    scores: dict[str, int | float] = {}
    """On shapes that it did not train on."""

    def build_pretrainer(self) -> Pretrainer:
        return build("pretrainer", self.pretrainer, Dims(dim=self.dim))


class ShapeEncoder(nn.Module):
    def __init__(self, config: ShapeEncoderConfig, pretrainer: Pretrainer | None = None) -> None:
        super().__init__()
        pretrainer = pretrainer or config.build_pretrainer()
        self.config, self.encoder = config, pretrainer.encoder
        self.token_count, self.token_width = pretrainer.token_count, pretrainer.token_width
        self.eval()

    @torch.no_grad()
    def forward(self, points: np.ndarray) -> Tensor:
        """Surface points [B, P, dim] in physical units, folded if symmetric -> tokens [B, M, C]."""
        device = next(self.parameters()).device
        return self.encoder(torch.from_numpy(self.config.frame.normalise(points)).to(device))
