"""Fields in time: a run of frames on fixed points, which stay in their file and are read a window at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


class Trajectory(ABC):
    times: np.ndarray
    """[T], in equal steps."""
    periods: Mapping[str, float] = {}
    """The domain's length along each axis ("x", "y" or "z") on which it repeats."""

    @abstractmethod
    def read(self, names: Sequence[str], start: int, stop: int) -> np.ndarray:
        """Those frames, at the case's volume points and with the fields side by side: float32 [frames, V, C]."""

    @property
    def time_step(self) -> float:
        return float(np.ptp(self.times) / max(1, len(self.times) - 1))

    def starts(self, past: int, count: int | str) -> list[range]:
        """Where a window of `past` frames and the next can start, in `count` equal runs, or "all" one by one."""
        windows = len(self.times) - past
        runs = windows if isinstance(count, str) else min(count, windows)
        return [range(run * windows // runs, (run + 1) * windows // runs) for run in range(runs)]


def same_periods(one: Mapping[Any, float], other: Mapping[Any, float]) -> bool:
    return one.keys() == other.keys() and all(abs(one[axis] / other[axis] - 1) < 1e-3 for axis in one)
