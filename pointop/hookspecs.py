"""What a plugin can add. Each hook hands over `register`, to be called as `register("name", TheClass)`."""

from collections.abc import Callable

import pluggy

hookspec = pluggy.HookspecMarker("pointop")
hookimpl = pluggy.HookimplMarker("pointop")

Register = Callable[[str, type], None]


@hookspec
def register_encoders(register: Register) -> None:
    """Add subclasses of `pointop.Encoder`."""


@hookspec
def register_processors(register: Register) -> None:
    """Add subclasses of `pointop.Processor`."""


@hookspec
def register_operators(register: Register) -> None:
    """Add subclasses of `pointop.Operator`."""


@hookspec
def register_decoders(register: Register) -> None:
    """Add subclasses of `pointop.Decoder`."""


@hookspec
def register_pretrainers(register: Register) -> None:
    """Add subclasses of `pointop.Pretrainer`."""


@hookspec
def register_datasets(register: Register) -> None:
    """Add subclasses of `pointop.Dataset`."""


@hookspec
def register_losses(register: Register) -> None:
    """Add subclasses of `pointop.Loss`."""


@hookspec
def register_searches(register: Register) -> None:
    """Add subclasses of `pointop.NeighborSearch`."""
