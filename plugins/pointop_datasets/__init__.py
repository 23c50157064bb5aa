"""Data sets."""

from pointop import Register, hookimpl
from pointop_datasets.ahmed import Ahmed
from pointop_datasets.folder import Folder


@hookimpl
def register_datasets(register: Register) -> None:
    register("ahmed", Ahmed)
    register("folder", Folder)
