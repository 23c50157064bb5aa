"""The product of stage 1."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor, nn

from pointop.cloud import Dims
from pointop.data.schema import Frame
from pointop.data.summary import Summary
from pointop.geometry.descriptors import landmark_count
from pointop.interfaces import Pretrainer
from pointop.options import build
from pointop.physics import Axis
from pointop.recipe import PointCount, Recipe, ShapeSource
from pointop.settings import Settings, Spec


class ShapeEncoderConfig(Settings):
    recipe: Recipe
    """Of the run that trained it, without local paths."""
    pretrainer: Spec
    dim: Literal[2, 3]
    frame: Frame
    points: PointCount
    shape_from: ShapeSource
    symmetry: Axis | None
    seen_shapes: dict[str, str] = {}
    """By id, the landmarks of the shapes in files that it saw, as float32 in base64. No later run may test on one.

    A published encoder keeps the ids alone.
    """
    scores: dict[str, int | float] = {}
    """On shapes that it did not train on."""

    @model_validator(mode="after")
    def _landmarks_are_whole(self) -> Self:
        counts = {len(landmarks) for landmarks in self.seen_landmarks().values()}
        if counts - {0, landmark_count(self.dim)}:
            raise ValueError("an entry of seen_shapes has the wrong length")
        return self

    def having_seen(self, shapes: Iterable[Summary]) -> Self:
        packed = {shape.shape_id: b64encode(np.array(shape.landmarks, "<f4").data).decode() for shape in shapes}
        return self.model_copy(update={"seen_shapes": self.seen_shapes | packed})

    def seen_landmarks(self) -> dict[str, list[float]]:
        return {key: np.frombuffer(b64decode(packed), "<f4").tolist() for key, packed in self.seen_shapes.items()}

    def build_pretrainer(self) -> Pretrainer:
        return build("pretrainer", self.pretrainer, Dims(dim=self.dim))


class ShapeEncoder(nn.Module):
    def __init__(self, config: ShapeEncoderConfig, pretrainer: Pretrainer | None = None) -> None:
        super().__init__()
        pretrainer = pretrainer or config.build_pretrainer()
        self.config, self.encoder = config, pretrainer.encoder
        self.token_count, self.token_width = pretrainer.token_count, pretrainer.token_width
        self.replayable = pretrainer.replayable
        self.folder: Path | None = None
        self.eval()

    @torch.no_grad()
    def forward(self, points: np.ndarray) -> Tensor:
        """A shape's points [B, P, dim] in physical units, folded if symmetric -> tokens [B, M, C]."""
        device = next(self.parameters()).device
        return self.encoder(torch.from_numpy(self.config.frame.normalise(points)).to(device))
