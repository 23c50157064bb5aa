"""Cd and Cl straight from a description of the shape: a Gaussian process, kept as random Fourier features.

Drag is a small difference of large pressures, and with few runs a network gets the level of the pressure on the
base wrong by more than drag varies. The coefficients themselves are smooth in a few descriptors.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from pointop.data.clouds import CloudMaker
from pointop.data.pool import Pool
from pointop.settings import Settings

FREQUENCIES = 1024
FEWEST_CASES = 10
MOST_CASES = 4000
MOST_CASES_FOR_LENGTHS = 300

Descriptors = list[np.ndarray]
"""Groups of numbers, each with a length scale of its own."""


def describe_case(pool: Pool, conditions: Mapping[str, float], maker: CloudMaker) -> Descriptors:
    box = np.r_[pool.bounds.ravel(), np.ptp(pool.bounds, axis=0)] / maker.schema.frame.scale
    return [box, pool.outline(), pool.slopes, *maker.conditions(conditions)[:, None]]


class HeadConfig(Settings):
    inputs: Annotated[int, Field(ge=1, le=4096)]
    shares: list[float] = [1.0, 1.0]
    """The head's share in Cd and in Cl; the rest is the integral of the network's fields."""


class CoefficientHead(nn.Module):
    """Holds no training case, only the weights of a fixed basis."""

    centre: Tensor  # [I]
    gains: Tensor  # [2, I]: one over the length scale, for Cd and for Cl
    limits: Tensor  # [2, I]: the lowest and the highest value in training
    weights: Tensor  # [2, 2 FREQUENCIES]
    means: Tensor  # [2]

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.config, count = config, config.inputs
        shapes = {
            "centre": [count],
            "gains": [2, count],
            "limits": [2, count],
            "weights": [2, 2 * FREQUENCIES],
            "means": [2],
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        # The spectrum of the Matern 3/2 kernel. NumPy promises that RandomState's stream never changes.
        rng = np.random.RandomState(0)
        self.frequencies = rng.standard_normal((count, FREQUENCIES)) / np.sqrt(rng.chisquare(3, FREQUENCIES) / 3)

    def _basis(self, scaled: np.ndarray) -> np.ndarray:
        angles = scaled @ self.frequencies
        return np.concatenate([np.cos(angles), np.sin(angles)], axis=-1) / np.sqrt(FREQUENCIES)

    def forward(self, descriptors: Descriptors) -> tuple[np.ndarray, np.ndarray]:
        """Cd and Cl [2], and the shares [2] to give them, which fade beyond the training shapes."""
        centre, gains, limits, weights, means = (buffer.cpu().numpy() for buffer in self.buffers())
        inputs = np.concatenate(descriptors)
        values = means + (self._basis((inputs - centre) * gains) * weights).sum(axis=1)
        beyond = np.linalg.norm((inputs - inputs.clip(*limits)) * gains, axis=1)
        return values, np.array(self.config.shares) * np.exp(-((2 * beyond) ** 2))

    @classmethod
    def fit(cls, cases: Sequence[Descriptors], coefficients: np.ndarray) -> tuple["CoefficientHead", np.ndarray]:
        """From the training cases' Cd and Cl [n, 2]. Also gives the leave-one-out errors [n, 2]."""
        inputs = np.array([np.concatenate(case) for case in cases])
        sizes = [len(group) for group in cases[0]]
        head = cls(HeadConfig(inputs=inputs.shape[1]))
        centre, means = inputs.mean(axis=0), coefficients.mean(axis=0)
        # The floor keeps what only the mesh's roughness moves from counting as much as a real change of shape.
        units = np.maximum(inputs.std(axis=0), 0.01) * np.sqrt(np.repeat(sizes, sizes))
        standard, gains, weights, errors = (inputs - centre) / units, [], [], []
        for values in (coefficients - means).T:
            some = slice(None, None, -(-len(values) // MOST_CASES_FOR_LENGTHS))
            noise, rates = _hyperparameters(np.split(standard[some], np.cumsum(sizes)[:-1], axis=1), values[some])
            basis = head._basis(standard * np.repeat(rates, sizes))
            inverse = np.linalg.inv(basis @ basis.T + noise * np.eye(len(basis)))
            gains.append(np.repeat(rates, sizes) / units)
            weights.append(basis.T @ (inverse @ values))
            errors.append(-(inverse @ values) / np.diag(inverse))
        limits = [inputs.min(axis=0), inputs.max(axis=0)]
        for buffer, value in zip(head.buffers(), (centre, gains, limits, weights, means)):
            buffer.copy_(torch.from_numpy(np.array(value)))
        return head, np.transpose(errors)


def _hyperparameters(groups: Sequence[np.ndarray], values: np.ndarray) -> tuple[float, np.ndarray]:
    """The most probable noise, relative to the signal, and inverse length scale of each group."""
    from scipy.optimize import minimize
    from scipy.spatial.distance import cdist

    squares = np.array([cdist(group, group, "sqeuclidean") for group in groups])
    standard = values / (values.std() or 1)
    prior = np.r_[0.5, -2.5, np.full(len(groups), -1.5 - np.log(len(groups)))]  # logs: signal, noise, squared rates

    def improbability(logs: np.ndarray) -> float:
        distances = np.sqrt(3 * np.tensordot(np.exp(logs[2:]), squares, 1))
        covariance = np.exp(logs[0]) * (1 + distances) * np.exp(-distances) + np.exp(logs[1]) * np.eye(len(values))
        fit = standard @ np.linalg.solve(covariance, standard) + np.linalg.slogdet(covariance)[1]
        return float(fit + ((logs - prior) ** 2).sum() / 2.5**2) / 2

    logs = minimize(improbability, prior, method="L-BFGS-B", bounds=[(-12, 6)] * len(prior)).x
    return float(np.exp(logs[1] - logs[0])), np.exp(logs[2:] / 2)
