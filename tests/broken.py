"""Components with one fault each, by the check that must catch it."""

import numpy as np
import torch
from torch import nn

import pointop
from pointop_basics.search import KDTreeSearch
from pointop_datasets.ahmed import Ahmed
from pointop_pretrainers.fields import OccupancyVAE


class Sound(pointop.Operator):
    def __init__(self, dims):
        super().__init__(dims)
        self.mix = nn.Linear(dims.width, dims.width)

    def forward(self, x, cloud):
        return self.mix(x)


class OnlyIn3D(Sound):
    def forward(self, x, cloud):
        return self.mix(x) * cloud.positions[..., [2]]


class NoPointAxis(Sound):
    def forward(self, x, cloud):
        return self.mix(x).mean(dim=1, keepdim=True)


class NeedsEightPoints(Sound):
    def forward(self, x, cloud):
        return self.mix(x) + x.topk(8, dim=1).values.mean(dim=1, keepdim=True)


class MixesCases(Sound):
    def forward(self, x, cloud):
        return self.mix(x - x.mean(dim=(0, 1)))


class ReadsTheOrder(Sound):
    def forward(self, x, cloud):
        return self.mix(x + x.roll(1, dims=1))


class RootOfZero(Sound):
    def forward(self, x, cloud):
        y = self.mix(x)
        return y + (y - y.detach()).square().sum(dim=-1, keepdim=True).sqrt()


class SpareLayer(Sound):
    def __init__(self, dims):
        super().__init__(dims)
        self.spare = nn.Linear(2, 2)


class Cancels(Sound):
    def forward(self, x, cloud):
        return (self.mix(x) + 300) - 300


class UnsavedRandomness(Sound):
    def __init__(self, dims):
        super().__init__(dims)
        self.gains = torch.randn(dims.width)

    def forward(self, x, cloud):
        return self.mix(x * self.gains)


class UnsavedStatistics(Sound):
    scale = 1.0

    def prepare(self, clouds):
        self.scale = float(clouds[0].positions.std())

    def forward(self, x, cloud):
        return self.mix(x / self.scale)


class AlwaysDrops(Sound):
    def forward(self, x, cloud):
        return nn.functional.dropout(self.mix(x), 0.1)


class OverwritesItsInput(Sound):
    def forward(self, x, cloud):
        return self.mix(x.relu_())


class ReadsValues(Sound):
    replayable = True

    def forward(self, x, cloud):
        return self.mix(x) if x.abs().max() < 1e3 else x


class ForgetsThePoints(pointop.Processor):
    width = 16

    def forward(self, x, cloud):
        return x.mean(dim=1, keepdim=True).expand_as(x)


class AveragesTheBatch(pointop.Loss):
    def __call__(self, prediction, truth):
        return (prediction - truth).square().mean()


class DividesByZero(pointop.Loss):
    def __call__(self, prediction, truth):
        return (prediction - truth).norm(dim=(1, 2)) / truth.norm(dim=(1, 2))


class Backwards(pointop.Loss):
    def __call__(self, prediction, truth):
        return (prediction - truth).square().mean(dim=(1, 2)).neg().exp()


class FlatField(OccupancyVAE):
    @staticmethod
    def proxy_field(shape, points):
        return OccupancyVAE.proxy_field(shape, points)[:, 0]


class FewCases(Ahmed):
    def cases(self):
        return super().cases()[:4]


class WrongTarget(FewCases):
    recipe = {"targets": ["temperature"]}


class Shuffles(FewCases):
    def cases(self):
        return list(np.random.default_rng().permutation(Ahmed.cases(self)))[:6]


class IgnoresTheSeed(FewCases):
    def unsolved_shape(self, seed):
        return super().unsolved_shape(0)


class FarthestFirst(KDTreeSearch):
    def nearest(self, points, queries, k):
        return super().nearest(points, queries, k).flip(-1)


class FirstPoints(KDTreeSearch):
    def farthest(self, points, count):
        return torch.arange(count).expand(len(points), -1)


BROKEN = [
    ("operator", OnlyIn3D, "shapes", "in 2D, it raised IndexError at broken.py"),
    ("operator", NoPointAxis, "shapes", "[3, 1, 48], not [B, N, D] = [3, 157, 48]"),
    ("operator", NeedsEightPoints, "tiny clouds", "on a cloud of 1 point"),
    ("operator", MixesCases, "batch equals cases", "they mix"),
    ("operator", ReadsTheOrder, "permutation", "order_dependent"),
    ("operator", RootOfZero, "gradients", "not finite for mix.weight"),
    ("operator", SpareLayer, "gradients", "no gradient reaches spare.weight"),
    ("operator", Cancels, "bf16", "full_precision"),
    ("operator", UnsavedRandomness, "save and load", "buffers"),
    ("operator", UnsavedStatistics, "save and load", "buffers"),
    ("operator", AlwaysDrops, "repeatable", "two evaluations differ"),
    ("operator", OverwritesItsInput, "repeatable", "in place"),
    ("operator", ReadsValues, "replayable", "calls __bool__"),
    ("processor", ForgetsThePoints, "fits one case", "the loss went from"),
    ("loss", AveragesTheBatch, "shapes", "not [B]"),
    ("loss", DividesByZero, "gradients", "not finite"),
    ("loss", Backwards, "fits one case", "the loss went from"),
    ("pretrainer", FlatField, "shapes", "not [Q, C]"),
    ("dataset", WrongTarget, "trainable", "temperature"),
    ("dataset", Shuffles, "repeatable", "two listings differ"),
    ("dataset", IgnoresTheSeed, "unsolved shapes", "the same shape"),
    ("search", FarthestFirst, "nearest", "brute force"),
    ("search", FirstPoints, "farthest", "farthest from"),
]
