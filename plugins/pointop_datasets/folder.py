"""A user's own runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pointop import CaseSource, Dataset
from pointop.data.folder import FolderLayout, find_cases
from pointop.data.well import well_files
from pointop.recipe import Names

TRAJECTORIES: dict[str, Any] = {"sampling": {"volume_points": "all", "features": []}, "training": {"epochs": 20}}
"""What moves a field on is in its nearest points, so none is left out. An epoch takes every window."""


class Folder(Dataset):
    """A folder with a file or a folder for each run, and perhaps a cases.csv. `--data DIR` stands for it."""

    def __init__(
        self, *, root: str, files: Names = (), volume_files: Names = (), patches: Names = (), exclude: Names = ()
    ) -> None:
        self.root, self.layout = Path(root), FolderLayout(files, volume_files, patches, exclude)
        self.folder_options = {"files": files, "volume_files": volume_files, "patches": patches}

    @classmethod
    def recipe_for(cls, options: Mapping[str, Any], preset: str) -> dict[str, Any]:
        return TRAJECTORIES if not options["files"] and well_files(Path(options["root"])) else {}

    def cases(self) -> list[CaseSource]:
        sources, self.problems = find_cases(self.root, self.layout)
        return sources
