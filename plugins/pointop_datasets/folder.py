"""A user's own runs."""

from pathlib import Path

from pointop import CaseSource, Dataset
from pointop.data.folder import FolderLayout, find_cases
from pointop.recipe import Names


class Folder(Dataset):
    """A folder with a file or a folder for each run, and perhaps a cases.csv. `--data DIR` stands for it."""

    def __init__(
        self, *, root: str, files: Names = (), volume_files: Names = (), patches: Names = (), exclude: Names = ()
    ) -> None:
        self.root, self.layout = Path(root), FolderLayout(files, volume_files, patches, exclude)
        self.folder_options = {"files": files, "volume_files": volume_files, "patches": patches}

    def cases(self) -> list[CaseSource]:
        sources, self.problems = find_cases(self.root, self.layout)
        return sources
