"""Limits on input, far above real use, so that a damaged or hostile file is refused before it takes the memory."""

from pointop.errors import PointopError

MAX_CELLS = 500_000_000
"""Cells or points in one file."""
MAX_CASES = 200_000
MAX_TABLE_BYTES = 200 << 20
"""The size of cases.csv."""
MAX_UNPACKED_BYTES = 32 << 30
MAX_PACKING_RATIO = 100
"""Meshes pack by a factor of about 2 to 10. Below `ALWAYS_UNPACKED_BYTES` any ratio passes."""
ALWAYS_UNPACKED_BYTES = 256 << 20


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise PointopError(f"it declares {count:,} cells or points, and the limit is {MAX_CELLS:,}")


def check_unpacked(unpacked_bytes: int, packed_bytes: int) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * packed_bytes))
    if unpacked_bytes > limit:
        raise PointopError(f"it unpacks to more than {limit >> 20:,} MB, the limit for a file of its size")
