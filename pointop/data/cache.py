"""Arrays cached on disk by content and settings, shared safely between jobs and read through memory maps."""

import hashlib
import json
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from pointop.progress import track

T = TypeVar("T")
R = TypeVar("R")
Built = tuple[dict[str, np.ndarray], dict[str, Any]]

VERSION = 3
"""Raise it whenever the code that builds an entry changes what it gives."""
WORKERS_FROM_SECONDS = 4.0
MAX_WORKERS = 8
REMEMBERED_FROM_BYTES = 4 << 20
SETTLED_AFTER_SECONDS = 2.0
"""Within a tick of its file system's clock, a file can change and keep its times."""


def cache_root() -> Path:
    return Path(os.environ.get("POINTOP_CACHE") or user_cache_path("pointop"))


def digest(*things: object) -> str:
    hasher = hashlib.sha256()
    for thing in things:
        hasher.update(np.ascontiguousarray(thing).data if isinstance(thing, np.ndarray) else repr(thing).encode())
    return hasher.hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered_digest(root: Path, path: Path) -> str:
    """`file_digest`, without reading a large file again while its size, place and times of change stay the same."""
    status = path.stat()
    if status.st_size < REMEMBERED_FROM_BYTES or time.time() - status.st_ctime < SETTLED_AFTER_SECONDS:
        return file_digest(path)
    state = (str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return cached(root, digest("file", state), lambda: ({}, {"sha256": file_digest(path)})).facts["sha256"]


@dataclass(frozen=True)
class Entry:
    path: Path
    facts: dict[str, Any]
    layouts: dict[str, tuple[str, list[int], int]]
    """Each array's type, shape and checksum."""

    @property
    def key(self) -> str:
        return self.path.name

    def array(self, name: str) -> np.ndarray:
        # Mapped at each use: a map holds a file descriptor, and a large data set has more arrays than a process may.
        dtype, shape, _ = self.layouts[name]
        return np.asarray(np.memmap(self.path / name, dtype, "r", shape=tuple(shape)))


def cached(root: Path, key: str, build: Callable[[], Built]) -> Entry:
    """The entry for `key`, built if it is absent or damaged."""
    path = root / f"v{VERSION}" / key[:2] / key
    if entry := _open(path):
        return entry
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if entry := _open(path):
            return entry
        arrays, facts = build()
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        layouts = {}
        for name, array in arrays.items():
            array = np.ascontiguousarray(array)
            (path / name).write_bytes(array.data)
            layouts[name] = (array.dtype.str, list(array.shape), zlib.crc32(array.data))
        # The manifest comes last and checks itself, so an entry that was cut short never passes.
        manifest = json.dumps({"facts": facts, "layouts": layouts})
        (path / "manifest").write_text(f"{zlib.crc32(manifest.encode())}\n{manifest}")
        return Entry(path, **json.loads(manifest))


def _open(path: Path) -> Entry | None:
    try:
        checksum, manifest = (path / "manifest").read_bytes().split(b"\n", 1)
        if int(checksum) != zlib.crc32(manifest):
            return None
        entry = Entry(path, **json.loads(manifest))
        intact = all(zlib.crc32(entry.array(name).data) == layout[2] for name, layout in entry.layouts.items())
    except (OSError, ValueError):
        return None
    return entry if intact else None


def in_parallel(function: Callable[[T], R], items: Sequence[T], title: str) -> list[R]:
    """`function` of each item, with progress. Worker processes start only once the work proves worth their start."""

    def results() -> Iterator[R]:
        start = time.monotonic()
        for done, item in enumerate(items):
            # The first item also pays for imports, which says little about the rest.
            start = time.monotonic() if done == 1 else start
            left = len(items) - done
            if done > 1 and left > 1 and (time.monotonic() - start) / (done - 1) * left > WORKERS_FROM_SECONDS:
                from joblib import Parallel, cpu_count, delayed

                workers = Parallel(min(cpu_count(), MAX_WORKERS, left), return_as="generator", idle_worker_timeout=5)
                yield from workers(delayed(function)(rest) for rest in items[done:])
                return
            yield function(item)

    return list(track(results(), title, len(items)))
