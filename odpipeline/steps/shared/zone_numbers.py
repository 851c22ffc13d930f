"""The numbers of the zones in the matrices. A place keeps its number for good, and a new one takes the next."""

import polars as pl
from pydantic import TypeAdapter, ValidationError

from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.warehouse import durable

_NUMBERS = TypeAdapter(dict[str, int])


def with_zone_numbers(workspace: Workspace, sensors: pl.DataFrame) -> pl.DataFrame:
    path = workspace.warehouse / "zone_numbers.json"
    with workspace.lock("zone_numbers"):
        try:
            numbers = _NUMBERS.validate_json(path.read_bytes()) if path.exists() else {}
        except ValidationError:
            raise PipelineError(
                f"{path} is damaged. Restore it, or delete it to number the zones of later exports afresh."
            ) from None
        if new := sorted(set(sensors["sensor"]) - set(numbers)):
            numbers |= {sensor: number for number, sensor in enumerate(new, max(numbers.values(), default=0) + 1)}
            durable.write_text(path, _NUMBERS.dump_json(numbers, indent=1).decode())
    return sensors.with_columns(zone=pl.col("sensor").replace_strict(numbers, return_dtype=pl.Int64))
