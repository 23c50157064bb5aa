"""Neural operators on point clouds.

Names load on first use, so that `pointop --help` and the processes that read meshes never import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pointop.cloud import Cloud as Cloud
    from pointop.cloud import Dims as Dims
    from pointop.cloud import Shapes as Shapes
    from pointop.comparison.report import tabulate as tabulate
    from pointop.comparison.running import compare as compare
    from pointop.data.case import Case as Case
    from pointop.data.case import CaseSource as CaseSource
    from pointop.data.case import Field as Field
    from pointop.data.download import download as download
    from pointop.data.inspection import inspect as inspect
    from pointop.data.trajectory import Trajectory as Trajectory
    from pointop.errors import PointopError as PointopError
    from pointop.geometry.surface import Surface as Surface
    from pointop.hookspecs import Register as Register
    from pointop.hookspecs import hookimpl as hookimpl
    from pointop.inference.evaluation import evaluate as evaluate
    from pointop.interfaces import Dataset as Dataset
    from pointop.interfaces import Decoder as Decoder
    from pointop.interfaces import Encoder as Encoder
    from pointop.interfaces import Loss as Loss
    from pointop.interfaces import NeighborSearch as NeighborSearch
    from pointop.interfaces import Operator as Operator
    from pointop.interfaces import Pretrainer as Pretrainer
    from pointop.interfaces import Processor as Processor
    from pointop.model import create_model as create_model
    from pointop.options import Operators as Operators
    from pointop.options import build as build
    from pointop.recipe import Recipe as Recipe
    from pointop.training.experiment import pretrain as pretrain
    from pointop.training.experiment import train as train
    from pointop.zoo.folder import load as load
    from pointop.zoo.folder import pull as pull
    from pointop.zoo.push import push as push

_MODULES = {
    "cloud": ["Cloud", "Dims", "Shapes"],
    "comparison.report": ["tabulate"],
    "comparison.running": ["compare"],
    "data.case": ["Case", "CaseSource", "Field"],
    "data.download": ["download"],
    "data.inspection": ["inspect"],
    "data.trajectory": ["Trajectory"],
    "errors": ["PointopError"],
    "geometry.surface": ["Surface"],
    "hookspecs": ["Register", "hookimpl"],
    "inference.evaluation": ["evaluate"],
    "interfaces": ["Dataset", "Decoder", "Encoder", "Loss", "NeighborSearch", "Operator", "Pretrainer", "Processor"],
    "model": ["create_model"],
    "options": ["Operators", "build"],
    "recipe": ["Recipe"],
    "training.experiment": ["pretrain", "train"],
    "zoo.folder": ["load", "pull"],
    "zoo.push": ["push"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'pointop' has no attribute {name!r}")
        return getattr(import_module(f"pointop.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
