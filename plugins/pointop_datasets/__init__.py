"""Data sets."""

from pointop import Register, hookimpl
from pointop_datasets.ahmed import Ahmed
from pointop_datasets.ahmed_body import AhmedBody
from pointop_datasets.airfrans import AirfRANS
from pointop_datasets.drivaernet import DrivAerNet
from pointop_datasets.electrostatics import Electrostatics
from pointop_datasets.folder import Folder
from pointop_datasets.inductor import Inductor
from pointop_datasets.mhd import MHD
from pointop_datasets.parachute import Parachute
from pointop_datasets.scale_resolving import AhmedML, DrivAerML
from pointop_datasets.shapenet_car import ShapeNetCar
from pointop_datasets.stress import Stress


@hookimpl
def register_datasets(register: Register) -> None:
    register("ahmed", Ahmed)
    register("electrostatics", Electrostatics)
    register("folder", Folder)
    register("inductor", Inductor)
    register("stress", Stress)
    for benchmark in (AhmedBody, AhmedML, AirfRANS, DrivAerML, DrivAerNet, MHD, Parachute, ShapeNetCar):
        register(benchmark.name, benchmark)
