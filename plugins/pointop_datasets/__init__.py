"""Data sets."""

from pointop import Register, hookimpl
from pointop_datasets.ahmed import Ahmed
from pointop_datasets.electrostatics import Electrostatics
from pointop_datasets.folder import Folder
from pointop_datasets.inductor import Inductor
from pointop_datasets.stress import Stress


@hookimpl
def register_datasets(register: Register) -> None:
    register("ahmed", Ahmed)
    register("electrostatics", Electrostatics)
    register("folder", Folder)
    register("inductor", Inductor)
    register("stress", Stress)
