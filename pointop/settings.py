"""Strict pydantic models, and their errors in words that name the key and the nearest spelling."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pointop.errors import UsageError, suggest

M = TypeVar("M", bound=BaseModel)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, validate_default=True)


class Spec(BaseModel):
    """A component's registry name with its options. A bare name stands for its defaults."""

    model_config = ConfigDict(extra="allow")
    name: str

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


def validate(model: type[M], values: Mapping[str, Any], prefix: str = "") -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        messages: dict[str, str] = {}
        for problem in error.errors():
            path = _known_part(values, problem["loc"])
            key = ".".join(filter(None, [prefix, *path]))
            if problem["type"] == "extra_forbidden":
                message = f"There is no option '{key}'. {suggest(path[-1], _keys_at(model, path[:-1]))}"
            elif problem["type"] == "missing":
                message = f"'{'.'.join(filter(None, [key, str(problem['loc'][-1])]))}' is required."
            else:
                reason = problem["msg"].removeprefix("Value error, ")
                message = f"{key}: {reason}." if isinstance(problem["input"], Mapping) else ""
                message = message or f"{key}: {reason}, not {problem['input']!r}."
            messages.setdefault(key, message)
        raise UsageError(" ".join(messages.values())) from None


def _known_part(values: Any, location: tuple[int | str, ...]) -> list[str]:
    """The keys that the user wrote, without the type names that pydantic appends for unions."""
    path = []
    for key in location:
        try:
            values = values[key]
        except (KeyError, IndexError, TypeError):
            break
        path.append(str(key))
    return path


def _keys_at(model: Any, path: list[str]) -> list[str]:
    for key in path:
        if key in model.model_fields:
            annotation = model.model_fields[key].annotation
            model = next((t for t in (annotation, *get_args(annotation)) if hasattr(t, "model_fields")), model)
    return list(model.model_fields)
