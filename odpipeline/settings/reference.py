"""`python -m odpipeline.settings.reference` prints docs/settings.md from the settings' own descriptions."""

import json
import typing
from collections.abc import Iterator

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from odpipeline.settings.inputs import TableFile
from odpipeline.settings.loading import section_of
from odpipeline.settings.model import Settings

_INTRODUCTION = """\
# Settings

A workspace is a folder with `odpipeline.toml`. Commands work on the current folder, or on the one that
`ODPIPELINE_WORKSPACE` names. Paths are relative to the workspace. An unknown key is an error that names the nearest
known one. This much is required:

```toml
timezone = "Europe/Madrid"
first_month = "2025-05"

[source]
kind = "detections"
path = "data/raw/*.csv"
```
"""
_ANY_TABLE = "Any table"


def _row(name: str, field: FieldInfo) -> str:
    default = "required" if field.is_required() else ""
    if not default and field.default not in (None, "", [], {}):
        default = f"`{json.dumps(field.default)}`"
    kinds = (field.annotation, *typing.get_args(field.annotation))
    choices = [value for kind in kinds if typing.get_origin(kind) is typing.Literal for value in typing.get_args(kind)]
    if typing.get_origin(field.annotation) is dict or not choices:
        return f"| `{name}` | {default} | {field.description} |"
    listed = ", ".join(f"`{json.dumps(value)}`" for value in choices)
    return f"| `{name}` | {default} | {field.description} Choices: {listed}. |"


def _sections(title: str, model: type[BaseModel], path: tuple[str, ...] = ()) -> Iterator[str]:
    is_table = issubclass(model, TableFile) and model is not TableFile
    fields = {
        name: field for name, field in model.model_fields.items() if not is_table or name in model.__annotations__
    }
    rows = [_row(name, field) for name, field in fields.items() if not section_of(name, field)]
    if rows or is_table:
        about = [" ".join(model.__doc__.split())] if model.__doc__ and path else []
        about += [f"It takes the keys of [{_ANY_TABLE.lower()}](#any-table)."] * is_table
        table = "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows]) if rows else ""
        yield "\n\n".join(filter(None, [f"## {title}", " ".join(about), table])) + "\n"
    for name, field in fields.items():
        if found := section_of(name, field):
            key, section = (*path, *found[0]), found[1]
            yield from _sections(f"`[{'.'.join(key)}]`", section, key)


def reference() -> str:
    return "\n".join([_INTRODUCTION, *_sections("Top level", Settings), *_sections(_ANY_TABLE, TableFile)])


if __name__ == "__main__":
    print(reference(), end="")
