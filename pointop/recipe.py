"""A recipe is the whole experiment."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from pointop.physics import Physics
from pointop.settings import Settings, Spec

FORMAT_VERSION = 1
MAX_POINTS = 2_000_000

_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
Names = Annotated[Sequence[str], _ONE_OR_MORE]
"""A list of names, for which a single one may stand."""
PointCount = Annotated[int, Field(ge=1, le=MAX_POINTS)]
ShapeSource = Literal["surface", "inside"]
"""Where the points that stand for a shape lie."""
Feature = Literal["normals", "distance", "occupancy", "shortest-vector", "box", "slopes"]


class Sampling(Settings):
    mode: Literal["area", "mesh"] = "area"
    """Points spread evenly over the surface, or the mesh's own."""
    surface_points: Annotated[int, Field(ge=0, le=MAX_POINTS)] | Literal["all"] = 2048
    """With 0, a cloud has volume points only."""
    volume_points: PointCount | Literal["all"] = 2048
    predicted_points: PointCount = 16384
    """How many points, in clouds of that size, a surface is predicted on. Training draws from at least as many."""
    lowest_rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Each training cloud has a random share of those points, from this up to all."""
    bare_share: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of training clouds whose normals are estimated, as those of a bare point cloud are."""
    shape_points: PointCount = 2048
    """How many points stand for the shape, in stage 1 and in `Cloud.geometry`."""
    shape_from: ShapeSource = "surface"
    features: list[Feature] = ["normals", "distance", "box", "slopes"]
    search: Spec = Spec(name="kdtree")


class Subset(Settings):
    """Which of the data's cases take part."""

    train: PositiveInt | None = None
    val: NonNegativeInt | None = None
    test: NonNegativeInt | None = None
    train_families: Names = []
    """For training and validation. None named means all."""
    test_families: Names = []


class Frames(Settings):
    """Predicting a trajectory's next frame from those before it."""

    past: Annotated[int, Field(ge=1, le=256)] = 4
    change: bool = True
    """Whether the network reads the changes between the past frames, and gives the change to the next."""
    windows: PositiveInt | Literal["all"] = "all"
    """How many an epoch takes from each trajectory."""
    scored: PositiveInt | Literal["all"] = 8
    """How many of each trajectory's windows, spread evenly, are scored."""


class Credit(Settings):
    """Whose data it is, for a model's card."""

    title: str = ""
    licence: str = ""
    source: str = ""
    hub_repo: str = ""


class Schedule(Settings):
    epochs: PositiveFloat = 200
    steps: PositiveInt | None = None
    """Takes the place of `epochs`. A run's recipe always has it."""
    batch_size: PositiveInt = 1
    """Cases in one optimiser step, over all processes."""
    accumulate: PositiveInt = 1
    """How many forward and backward passes each process splits its share of a batch into."""
    learning_rate: PositiveFloat = 1e-3
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.1
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat | None = 1.0
    validations: Annotated[int, Field(ge=1, le=10_000)] = 20
    checkpoint: Literal["best", "last"] = "best"
    """The weights that are kept and scored: those of the best validation, or of the last step."""
    checkpoint_seconds: NonNegativeFloat = 30
    precision: Literal["auto", "fp32", "bf16"] = "auto"


class Training(Schedule):
    loss: Spec = Spec(name="rel-l2")
    coefficient_head: bool = True
    """Whether Cd and Cl are also fitted directly, and blended with the integral of the fields."""
    encoder_rate: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The shape encoder's learning rate, as a share of the network's. At 0 it is frozen."""


class Pretraining(Schedule):
    epochs: PositiveFloat = 400
    batch_size: PositiveInt = 8
    learning_rate: PositiveFloat = 3e-4
    data: Spec | None = None
    """Further shapes, such as a folder of STL files."""
    shapes: NonNegativeInt = 2000
    """How many unsolved shapes to ask of the data set's generator, if it has one."""
    queries: PointCount = 1024
    """Of each kind: anywhere in the domain, and near the surface."""
    share: Annotated[float, Field(gt=0, lt=1)] = 0.15
    """Stage 1's share of `minutes`."""


class Recipe(Settings):
    format_version: Literal[1] = 1
    preset: str = "standard"
    """The name of the sizes that stand wherever the recipe is silent."""
    seed: NonNegativeInt = 0
    split_seed: NonNegativeInt = 0
    """Seeds an automatic split, apart from `seed`, so that runs with different seeds share their test cases."""
    minutes: PositiveFloat | None = None
    data: Spec
    credit: Credit = Credit()
    subset: Subset = Subset()
    targets: Annotated[list[str], _ONE_OR_MORE] = []
    conditions: Annotated[list[str], _ONE_OR_MORE] = []
    units: dict[str, str] = {}
    """Of targets and conditions, where the physics does not tell."""
    physics: Physics = Physics()
    frames: Frames | None = None
    sampling: Sampling = Sampling()
    encoder: Spec | None = None
    processor: Spec | None = None
    decoder: Spec | None = None
    parameters: PositiveInt | None = None
    """Sets `processor.width`, so that the network has about this many."""
    pretrainer: Spec | None = None
    init: str | None = None
    """A model whose weights training starts from."""
    pretrained: str | None = None
    """A run or model folder whose shape encoder takes the place of stage 1."""
    read_shape: bool = False
    """Whether the network reads the shape by the tokens' route. Without a pretrainer it gets the shape's points."""
    pretraining: Pretraining = Pretraining()
    training: Training = Training()


PRESETS: dict[str, dict[str, Any]] = {
    "standard": {},
    "quick": {
        "sampling": {"surface_points": 1024, "volume_points": 1024, "shape_points": 512},
        "pretraining": {"shapes": 440, "epochs": 20, "queries": 256, "learning_rate": 3e-3, "validations": 10},
        "training": {"epochs": 36, "learning_rate": 3e-3},
    },
    "paper": {
        "sampling": {
            "mode": "mesh",
            "surface_points": "all",
            "volume_points": "all",
            "features": ["normals", "distance"],
        },
        "training": {"epochs": 500, "coefficient_head": False, "validations": 100},
    },
}
