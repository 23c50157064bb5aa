"""Moving a user's geometry into a model's frame: scale, then axes, then translation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointop.errors import UsageError
from pointop.physics import direction_vector


@dataclass(frozen=True)
class Placement:
    scale: float
    turn: np.ndarray
    """[dim, dim]: a signed permutation."""
    shift: np.ndarray
    """[dim]"""

    @classmethod
    def parse(cls, dim: int, scale: float, axes: str | None, translate: Sequence[float] | str | None) -> "Placement":
        if not 0 < scale < np.inf:
            raise UsageError(f"--scale must be a positive number, not {scale}.")
        text = re.sub(r"[\s,]", "", axes or "xyz"[:dim]).lower()
        names = re.findall(r"[+-]?[xyz]", text)
        if "".join(names) != text or sorted(name[-1] for name in names) != list("xyz"[:dim]):
            example = "x,-z,y" if dim == 3 else "y,-x"
            raise UsageError(f"--axes names the file's axis for each of the model's, such as {example}, not '{axes}'.")
        turn = np.array([direction_vector(name.rjust(2, "+"))[:dim] for name in names])
        try:
            given = translate.split(",") if isinstance(translate, str) else translate
            shift = np.zeros(dim) if given is None else np.array(given, float)
        except ValueError:
            shift = np.empty(0)
        if shift.shape != (dim,) or not np.isfinite(shift).all():
            raise UsageError(f"--translate takes {dim} numbers with commas between them, not '{translate}'.")
        return cls(scale, turn, shift)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """[n, dim] -> [n, dim]"""
        return points @ (self.scale * self.turn.T) + self.shift if self.options() else points

    def turn_back(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors [n, >= dim] in the file's own axes."""
        dim = len(self.turn)
        return np.c_[vectors[:, :dim] @ self.turn, vectors[:, dim:]]

    def undo(self, points: np.ndarray) -> np.ndarray:
        return self.turn_back(points - self.shift) / self.scale

    def then(self, other: "Placement") -> "Placement":
        return Placement(self.scale * other.scale, other.turn @ self.turn, other(self.shift[None])[0])

    def options(self) -> str:
        """The command-line options that say this. Empty if it moves nothing."""
        options = [f"--scale {self.scale:.6g}"] if self.scale != 1 else []
        if (self.turn != np.eye(len(self.turn))).any():
            names = ("-" * bool(row.sum() < 0) + "xyz"[np.abs(row).argmax()] for row in self.turn)
            options.append(f"--axes={','.join(names)}")
        if self.shift.any():
            options.append(f"--translate={','.join(f'{value + 0.0:.7g}' for value in self.shift)}")
        return " ".join(options)
