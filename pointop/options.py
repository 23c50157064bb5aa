"""A component's options, read from the keyword-only parameters of its `__init__`."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, get_type_hints

from pydantic import PositiveInt, create_model
from pydantic.fields import FieldInfo

from pointop.cloud import Dims
from pointop.errors import UsageError, suggest
from pointop.interfaces import Processor
from pointop.registry import registry
from pointop.settings import Settings, Spec, validate

SpecLike = Spec | str | Mapping[str, Any]

Operators = Sequence[Spec | str]
"""The annotation of an option that lists operators. Their own options can then be set beside it."""


@cache
def options_model(component: type) -> type[Settings]:
    initialiser = component.__init__  # type: ignore[misc]
    hints = get_type_hints(initialiser, include_extras=True) if inspect.isfunction(initialiser) else {}
    fields: dict[str, Any] = {"width": (PositiveInt, component.width)} if issubclass(component, Processor) else {}
    for name, parameter in inspect.signature(initialiser).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            fields[name] = (hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
    return create_model(component.__name__, __base__=Settings, **fields)


def options_of(kind: str, name: str) -> dict[str, FieldInfo]:
    return options_model(registry().find(kind, name).component).model_fields


def resolve(kind: str, spec: SpecLike, preset: str | None = None, key: str | None = None) -> Spec:
    """The spec with every option written out: defaults, then the preset's, then those given."""
    key = key or kind
    spec = validate(Spec, spec, key)  # type: ignore[arg-type]
    component = registry().find(kind, spec.name).component
    model = options_model(component)
    given = component.presets.get(preset, {}) | spec.options
    options = {name: value for name, value in given.items() if name in model.model_fields}
    known = set(model.model_fields)
    for name, field in model.model_fields.items():
        if field.annotation == Operators:
            listed = options.get(name, field.default)
            listed = [listed] if isinstance(listed, str | Mapping) else listed
            if not isinstance(listed, Sequence) or not listed:
                raise UsageError(f"{key}.{name} must list at least one operator, as in [global, micro].")
            options[name] = [_resolve_operator(operator, given, preset, key) for operator in listed]
            known.update(*(operator.options for operator in options[name]))
    for name in given.keys() - known:
        raise UsageError(f"The {kind} '{spec.name}' has no option '{name}'. {suggest(name, known)}")
    return Spec(name=spec.name, **validate(model, options, key).model_dump(mode="json"))


def over(default: SpecLike, given: SpecLike | None) -> Any:
    """The spec `given`, with the name and options of `default` unless it names another component."""
    base = validate(Spec, default).model_dump()  # type: ignore[arg-type]
    own = {"name": given} if isinstance(given, str) else given.model_dump() if isinstance(given, Spec) else given or {}
    return base | dict(own) if isinstance(own, Mapping) and own.get("name", base["name"]) == base["name"] else own


def _resolve_operator(spec: SpecLike, beside: Mapping[str, Any], preset: str | None, key: str) -> Spec:
    spec = validate(Spec, spec, key)  # type: ignore[arg-type]
    own = options_of("operator", spec.name)
    shared = {name: value for name, value in beside.items() if name in own}
    return resolve("operator", {"name": spec.name, **spec.options, **shared}, preset, key)


def build(kind: str, spec: SpecLike, dims: Dims | None = None) -> Any:
    """An instance of a registered component. Layers need `dims`."""
    spec = resolve(kind, spec)
    component = registry().find(kind, spec.name).component
    options = dict(options_model(component).model_validate(spec.options))
    if dims is None:
        return component(**options)
    if issubclass(component, Processor):
        dims = replace(dims, width=options.pop("width"))
    return component(dims, **options)
