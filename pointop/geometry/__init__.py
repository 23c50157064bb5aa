"""Surfaces in 2D and 3D, in NumPy and physical units."""

from pointop.geometry.queries import is_inside, shortest_vectors, signed_distance
from pointop.geometry.surface import Surface

__all__ = ["Surface", "is_inside", "shortest_vectors", "signed_distance"]
