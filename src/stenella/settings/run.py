"""Every setting that decides a run's results."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from pydantic import BaseModel, Field, ValidationError, field_serializer, field_validator

from stenella.errors import StenellaError
from stenella.settings.site import SiteSettings
from stenella.settings.tracing import Tracing

File: TypeAlias = str | os.PathLike[str]
Model = TypeVar("Model", bound=BaseModel)


class RunSettings(Tracing, SiteSettings):
    timezone: str | None = None  # of recorders whose files do not state one
    name_pattern: str | None = None  # the start time in file names, as in strftime
    contours: Path | None = None  # annotations to use in place of tracing
    full_scale_db: float | None = Field(None, ge=0, le=300)  # the level, in dB re 1 µPa, of a sample of 1.0
    method: str | Path | Callable[..., Any] = "default"  # the delay estimator: a name, a model or a function
    species: Path | None = None  # a model from `stenella train species`

    @field_validator("method")
    @classmethod
    def _model_is_a_path(cls, method: Any) -> Any:
        return Path(method).absolute() if str(method).lower().endswith(".onnx") else method

    @field_serializer("method", when_used="json")
    def _function_by_name(self, method: Any) -> str:
        return getattr(method, "__qualname__", type(method).__name__) if callable(method) else str(method)

    @field_validator("model")
    @classmethod
    def _absolute(cls, model: Path | None) -> Path | None:
        return model and model.absolute()  # workers may start in other folders


def among(model: type[Model], arguments: Mapping[str, Any]) -> Model:
    """Build settings from those of a function's arguments that are settings."""
    return checked(model, **{name: arguments[name] for name in model.model_fields if name in arguments})


def checked(model: type[Model], /, **settings: Any) -> Model:
    """Build settings from those that were given, or refuse them with one message that names the option."""
    try:
        return model.model_validate({name: value for name, value in settings.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise StenellaError(f"These settings conflict: {problem}.") from None
        name = str(first["loc"][0])
        option = "--" + name.replace("_", "-")
        raise StenellaError(f"{option} cannot be {settings[name]}: {problem[0].lower()}{problem[1:]}.") from None
