"""Fetching a data set from the Hugging Face Hub, some runs at a time."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from platformdirs import user_data_path
from rich.filesize import decimal

from pointop.data.cache import file_digest
from pointop.errors import PointopError, UsageError, listing
from pointop.progress import say
from pointop.zoo.hub import hub_errors

PATHS_AT_ONCE = 500


def data_root() -> Path:
    """Where downloads go by default. Unlike the cache, it is not there to be deleted."""
    return Path(os.environ.get("POINTOP_DATA") or user_data_path("pointop"))


@dataclass(frozen=True)
class Downloads:
    repo: str
    root: Path
    runs: Callable[[], Sequence[Sequence[str]]]
    """The files of each run, in the order to fetch them. It is called once the `index` files are there."""
    index: Sequence[str] = ()
    """Small files that come first if the repository has them, such as a list of the splits."""


def download(
    name: str,
    runs: int,
    out: str | PathLike[str] | None = None,
    *,
    confirm: Callable[[dict[str, Any]], bool] = lambda plan: True,
) -> dict[str, Any]:
    """Fetches the next `runs` runs that are not there yet, if `confirm` agrees once their size is shown."""
    from pointop.options import build, options_of
    from pointop.registry import registry

    def downloads_of(dataset: str) -> Downloads | None:
        options = options_of("dataset", dataset)
        if "root" not in options or any(option.is_required() for option in options.values()):
            return None
        return build("dataset", {"name": dataset, **({"root": str(out)} if out else {})}).downloads()

    if (source := downloads_of(name)) is None:
        others = listing(other for other in registry().names("dataset") if downloads_of(other))
        raise UsageError(f"'{name}' is not on the Hub, unlike {others}. `pointop inspect {name}` says where to get it.")
    if runs < 1:
        raise UsageError(f"--runs must be at least 1, not {runs}.")
    with hub_errors(source.repo):
        for file in _remote(source, [path for path in source.index if not (source.root / path).exists()]):
            _fetch(source, file)
        every = source.runs()
        lacking = [run for run in every if not all((source.root / path).exists() for path in run)]
        paths = [path for run in lacking[:runs] for path in run if not (source.root / path).exists()]
        files = list(_remote(source, paths))
        if absent := sorted({*paths} - {file.path for file in files}):
            raise PointopError(
                f"The Hub's {source.repo} no longer has the expected layout: it lacks {listing(absent)}."
            )
        size, count = sum(file.size for file in files), len(lacking[:runs])
        plan = {"root": str(source.root), "runs": count, "bytes": size, "present": len(every) - len(lacking)}
        plan |= {"total": len(every), "downloaded": False}
        there = f"{plan['present']} of {len(every)} are there"
        say(f"{count} runs of {source.repo}, {decimal(size)}, into {source.root}; {there}")
        existing = next(
            folder for folder in (source.root.absolute(), *source.root.absolute().parents) if folder.exists()
        )
        if size > (free := shutil.disk_usage(existing).free):
            raise PointopError(f"{existing} has only {decimal(free)} free. Ask for fewer --runs, or another --out.")
        if not files or not confirm(plan):
            return plan
        for file in files:
            _fetch(source, file)
    return plan | {"present": len(every) - len(lacking) + count, "downloaded": True}


def _remote(source: Downloads, paths: list[str]) -> Iterator[Any]:
    """The Hub's facts on those of the paths that it has."""
    from huggingface_hub import get_paths_info

    for first in range(0, len(paths), PATHS_AT_ONCE):
        asked = paths[first : first + PATHS_AT_ONCE]
        yield from (file for file in get_paths_info(source.repo, asked, repo_type="dataset") if file.path in asked)


def _fetch(source: Downloads, file: Any) -> None:
    from huggingface_hub import hf_hub_download

    path = Path(hf_hub_download(source.repo, file.path, repo_type="dataset", local_dir=source.root))
    if file.lfs and file_digest(path) != file.lfs.sha256:
        path.unlink()
        raise PointopError(f"{file.path} arrived damaged: its SHA-256 is not the Hub's. Run the command again.")
