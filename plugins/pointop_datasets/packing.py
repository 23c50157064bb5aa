"""Arrays rounded to a step and laid out so that a zip archive packs them well."""

import numpy as np


def pack(values: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Values [n, C] -> bytes [4, C, n] and the step. Rows become differences, with the sign in the lowest bit."""
    differences = np.diff(np.round(values / step).astype(np.int32), axis=0, prepend=np.int32(0))
    folded = np.ascontiguousarray((differences << 1) ^ (differences >> 31), "<i4")
    return np.ascontiguousarray(folded[..., None].view(np.uint8).T), np.array(step)


def unpack(packed: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The values [n, C] that `pack` was given, to within half a step."""
    folded = np.ascontiguousarray(packed.T).view("<i4")[..., 0]
    return np.cumsum((folded >> 1) ^ -(folded & 1), axis=0) * float(step)
