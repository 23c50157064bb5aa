"""Finds plugins through the entry point group "pointop" and looks their components up by name."""

import hashlib
import sys
import uuid
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from pointop import hookspecs, interfaces
from pointop.errors import PointopError, UsageError, suggest

KINDS: dict[str, tuple[str, type]] = {
    "processor": ("register_processors", interfaces.Processor),
    "operator": ("register_operators", interfaces.Operator),
    "encoder": ("register_encoders", interfaces.Encoder),
    "decoder": ("register_decoders", interfaces.Decoder),
    "pretrainer": ("register_pretrainers", interfaces.Pretrainer),
    "dataset": ("register_datasets", interfaces.Dataset),
    "loss": ("register_losses", interfaces.Loss),
    "search": ("register_searches", interfaces.NeighborSearch),
}


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str
    component: Any
    plugin: str
    package: str
    """The distribution that installs the plugin."""

    @property
    def summary(self) -> str:
        return (self.component.__doc__ or "").strip().partition("\n")[0]

    @cached_property
    def code_digest(self) -> str:
        """Changes when the component's source file does, so that nothing it computed outlives an edit in a cache."""
        path = Path(getattr(sys.modules.get(self.component.__module__), "__file__", None) or "")
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else uuid.uuid4().hex


@dataclass
class Registry:
    entries: list[Entry] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why a plugin did not load, by its name."""

    def add(self, plugin: object, name: str, package: str = "") -> None:
        """Takes all of a plugin's components, or raises and takes none."""
        manager = pluggy.PluginManager("pointop")
        manager.add_hookspecs(hookspecs)
        manager.register(plugin, name)
        manager.check_pending()
        found: list[Entry] = []

        def register(kind: str, component_name: str, component: type) -> None:
            base = KINDS[kind][1]
            if not (isinstance(component, type) and issubclass(component, base)):
                raise TypeError(f"the {kind} '{component_name}' must be a subclass of pointop.{base.__name__}")
            found.append(Entry(kind, component_name, component, name, package or name))

        for kind, (hook, _) in KINDS.items():
            getattr(manager.hook, hook)(register=partial(register, kind))
        self.entries += found

    def names(self, kind: str) -> list[str]:
        return sorted({entry.name for entry in self.entries if entry.kind == kind})

    def failures_in_words(self) -> str:
        """For the end of a message about a missing component, which a broken plugin may have held."""
        return "".join(f" The plugin '{plugin}' failed to load: {why}." for plugin, why in self.failures.items())

    def find(self, kind: str, name: str) -> Entry:
        matches = [entry for entry in self.entries if (entry.kind, entry.name) == (kind, name)]
        if len(matches) > 1:
            plugins = " and ".join(f"'{entry.plugin}' (package {entry.package})" for entry in matches)
            raise PointopError(f"The {kind} '{name}' is registered by the plugins {plugins}. Uninstall one of them.")
        if not matches:
            broken = self.failures_in_words()
            raise UsageError(f"There is no {kind} named '{name}'. {suggest(name, self.names(kind))}{broken}")
        return matches[0]


@cache
def registry() -> Registry:
    """The installed plugins. One that fails is recorded, and the others still load."""
    installed = Registry()
    for point in sorted(entry_points(group="pointop"), key=lambda point: point.name):
        try:
            installed.add(point.load(), point.name, point.dist.name if point.dist else "")
        except (Exception, SystemExit) as error:
            installed.failures[point.name] = f"{type(error).__name__}: {error}"
    return installed
