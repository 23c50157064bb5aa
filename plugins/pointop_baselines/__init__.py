"""Eleven published operators, to compare a new one against."""

from pointop import Register, hookimpl
from pointop_baselines.amg import AMG
from pointop_baselines.deeponet import DeepONet, SumDecoder
from pointop_baselines.geo_fno import GeoFNO
from pointop_baselines.gnot import GNOT
from pointop_baselines.lno import LNO
from pointop_baselines.pcno import PCNO
from pointop_baselines.pointnet import PointNet
from pointop_baselines.pointnet2 import PointNet2
from pointop_baselines.transolver import Transolver
from pointop_baselines.transolver_plus import TransolverPlus
from pointop_baselines.upt import UPT, SinCosEncoder


@hookimpl
def register_processors(register: Register) -> None:
    register("deeponet", DeepONet)
    register("pointnet", PointNet)
    register("pointnet2", PointNet2)
    register("geo-fno", GeoFNO)
    register("lno", LNO)
    register("amg", AMG)
    register("pcno", PCNO)
    register("transolver", Transolver)
    register("transolver-plus", TransolverPlus)
    register("gnot", GNOT)
    register("upt", UPT)


@hookimpl
def register_encoders(register: Register) -> None:
    register("sincos", SinCosEncoder)


@hookimpl
def register_decoders(register: Register) -> None:
    register("sum", SumDecoder)
