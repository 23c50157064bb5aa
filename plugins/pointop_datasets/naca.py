"""NACA's four- and five-digit aerofoils, with real numbers for digits, as AirfRANS draws them."""

from collections.abc import Sequence

import numpy as np

from pointop import Surface

STATIONS = 200
THICKNESS_TERMS = (-0.1036, 0.2843, -0.3516, -0.1260, 0.0)
"""Of x⁴ down to 1, for a closed trailing edge."""
SYMMETRIC_BELOW = 1.5
"""A four-digit foil whose camber would peak this near the nose, in tenths of the chord, has none."""


def random_digits(rng: np.random.Generator) -> list[float]:
    """Either series, over AirfRANS's ranges."""
    if rng.random() < 0.5:
        camber, place = rng.uniform(0, 7, 2)
        return [camber, place * (place >= SYMMETRIC_BELOW), rng.uniform(5, 20)]
    return [rng.uniform(0, 4), rng.uniform(3, 8), float(rng.integers(2)), rng.uniform(5, 20)]


def aerofoil(digits: Sequence[float]) -> Surface:
    """Of chord 1, with the nose at the origin. Three numbers give the four-digit series, and four the five-digit."""
    from pointop_datasets.square import loop

    x = (1 - np.cos(np.linspace(0, np.pi, STATIONS + 1))) / 2
    half = digits[-1] / 20 * (0.2969 * np.sqrt(x) + np.polyval(THICKNESS_TERMS, x))
    camber = _four_digit(x, *digits[:2]) if len(digits) == 3 else _five_digit(x, *digits[:3])
    angle = np.arctan(np.gradient(camber, x, edge_order=2))
    middle, across = np.c_[x, camber], half[:, None] * np.c_[-np.sin(angle), np.cos(angle)]
    return loop(np.r_[(middle + across)[::-1], (middle - across)[1:-1]])


def _four_digit(x: np.ndarray, height: float, place: float) -> np.ndarray:
    """Two parabolas that meet at their peak."""
    if not (peak := place / 10):
        return np.zeros_like(x)
    return height / 100 * (1 - ((x - peak) / np.where(x < peak, peak, 1 - peak)) ** 2)


def _five_digit(x: np.ndarray, lift: float, place: float, reflexed: float) -> np.ndarray:
    """A cubic that joins a straight line or, if reflexed, a second cubic."""
    from scipy.optimize import brentq

    peak = place / 20
    joint = brentq(lambda m: m * (1 - np.sqrt(m / 3)) - peak, 0, 1)
    # Thin-aerofoil theory's design lift of the unscaled line.
    unit_lift = np.polyval([-4, 8, -7, 3, 0], joint) / np.sqrt(joint * (1 - joint))
    unit_lift -= 1.5 * (1 - 2 * joint) * np.arccos(1 - 2 * joint)
    tail = reflexed * (3 * (joint - peak) ** 2 - joint**3) / (1 - joint) ** 3
    line = np.where(x <= joint, 1, tail) * (x - joint) ** 3 - tail * (1 - joint) ** 3 * x + joint**3 * (1 - x)
    return 0.15 * lift / unit_lift * line
