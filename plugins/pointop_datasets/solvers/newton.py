"""Minimising a discrete energy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import splu

from pointop import PointopError

MOST_STEPS = 60
TOLERANCE = 1e-4
"""On the last step, relative to the solution. Newton's method leaves an error of about its square."""


def solve_free(matrix: Any, load: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The solution [n] of a symmetric positive definite system, which is zero but for the unknowns `free`."""
    factors = splu(matrix[free][:, free].tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    solution = np.zeros(len(load))
    solution[free] = factors.solve(load[free])
    return solution


def minimise(
    energy: Callable[[np.ndarray], float],
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, Any]],
    start: np.ndarray,
    free: np.ndarray,
) -> np.ndarray:
    """Newton's method from `start` [n], halving any step that gains nothing. `derivatives` gives the first two."""
    solution, level = start, energy(start)
    for _ in range(MOST_STEPS):
        gradient, hessian = derivatives(solution)
        step = solve_free(hessian, -gradient, free)
        if np.linalg.norm(step) <= TOLERANCE * np.linalg.norm(solution):
            return solution + step
        for _ in range(30):
            if (reached := energy(solution + step)) < level:
                break
            step /= 2
        solution, level = solution + step, reached
    raise PointopError(f"its solver did not converge in {MOST_STEPS} steps")
