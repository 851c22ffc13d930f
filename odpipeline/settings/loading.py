"""Reads odpipeline.toml, and words what is wrong with it."""

import tomllib
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.model import Settings, nearest

SETTINGS_FILE = "odpipeline.toml"


def load_settings(path: Path, overrides: Mapping[str, Any] | None = None) -> Settings:
    """The settings in the file, with `overrides` (nested like the file) laid over them."""
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise PipelineError(
            f"There is no {path.name} in {path.parent}. Write one with `odpipeline init`, or try `odpipeline demo`."
        ) from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise PipelineError(f"{path.name} is not valid UTF-8 TOML: {error}") from None
    try:
        return Settings.model_validate(_merged(written, overrides or {}))
    except ValidationError as error:
        where = f"{path.name} with the run's overrides" if overrides else path.name
        raise PipelineError("\n".join(f"{where}: {_explained(fault)}" for fault in error.errors())) from None


def _merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        both_sections = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if both_sections else value
    return merged


def _explained(fault: ErrorDetails) -> str:
    location = [part for part in fault["loc"] if isinstance(part, str) and "[" not in part]
    key = ".".join(location)
    if fault["type"] == "extra_forbidden":
        return f"unknown key {key}; the nearest known one is {_nearest_key(location)}"
    if fault["type"] == "missing":
        return f"{key} is required"
    message = fault["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message


def _nearest_key(location: list[str]) -> str:
    *section, name = location
    variable = section[1] if section[:1] == ["variables"] else "NAME"
    known = [".".join(key).replace("NAME", variable) for key in known_keys()]
    siblings = {key.rpartition(".")[2]: key for key in known if key.split(".")[:-1] == section}
    # A key that is spelled right but sits under the wrong heading is a better guess than any sibling.
    misplaced = [key for key in known if key.rpartition(".")[2] == name]
    return misplaced[0] if misplaced else siblings[nearest(name, siblings)]


def known_keys(model: type[BaseModel] = Settings, prefix: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Every key and section that the file may hold."""
    for name, field in model.model_fields.items():
        yield (*prefix, name)
        if found := section_of(name, field):
            yield from known_keys(found[1], (*prefix, *found[0]))


def section_of(name: str, field: FieldInfo) -> tuple[tuple[str, ...], type[BaseModel]] | None:
    """The heading and the model of a field that is a section. NAME stands for a name that the user chooses."""
    named_by_user = ("NAME",) if typing.get_origin(field.annotation) is dict else ()
    for kind in (field.annotation, *typing.get_args(field.annotation)):
        if isinstance(kind, type) and typing.get_origin(kind) is None and issubclass(kind, BaseModel):
            return (name, *named_by_user), kind
    return None
