"""Files for other tools. They hold published flows and nothing else."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from odpipeline.reporting.cell_facts import ENDS, sensor_numbers
from odpipeline.reporting.flows import pair_totals

_BLOCK = 128
# A spreadsheet may also start a cell after a semicolon, a tab or a line break.
_FORMULA_START = r"(^|[;\t\r\n])(['\"\s]*[=+\-@])"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"


def write_csv(rows: pl.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front, alike in every file."""
    text = pl.col(pl.String)
    safe = (
        pl.when(text.str.contains(_NEGATIVE_NUMBER)).then(text).otherwise(text.str.replace_all(_FORMULA_START, "$1'$2"))
    )
    with path.open("wb") as file:
        rows.with_columns(safe).write_csv(file)


def write_json(content: Any, path: Path) -> None:
    path.write_text(json.dumps(content, ensure_ascii=False, allow_nan=False, indent=2) + "\n", encoding="utf-8")


def write_flow_lines(flows: pl.DataFrame, sensors: pl.DataFrame, periods: Sequence[str], path: Path) -> None:
    lines = pair_totals(flows)
    for period in periods:
        in_period = pair_totals(flows, period).rename({"trips": matrix_name(period)})
        lines = lines.join(in_period, on=ENDS, how="left", maintain_order="left")
    for end in ENDS:
        place = {end: pl.col("sensor"), f"{end}_name": pl.col("name"), f"{end}_at": pl.concat_list("lon", "lat")}
        lines = lines.join(sensors.drop_nulls().select(**place), on=end, maintain_order="left")
    features = lines.select(
        pl.struct(
            type=pl.lit("Feature"),
            geometry=pl.struct(
                type=pl.lit("LineString"),
                coordinates=pl.concat_list(pl.col("origin_at", "destination_at").list.to_array(2).repeat_by(1)),
            ),
            properties=pl.struct(
                "origin",
                pl.col("destination").alias("dest"),
                "origin_name",
                pl.col("destination_name").alias("dest_name"),
                pl.col("trips").alias("count"),
                *map(matrix_name, periods),
            ),
        ).struct.json_encode()
    ).to_series()
    path.write_text('{"type":"FeatureCollection","features":[\n' + ",\n".join(features) + "\n]}\n", encoding="utf-8")


def matrix_name(period: str) -> str:
    return f"trips_{period.replace('-', '_')}"


def write_matrices(flows: pl.DataFrame, sensors: pl.DataFrame, periods: Sequence[str], path: Path) -> None:
    """Zone n is row n of `sensors`, from 1. Only the blocks that hold a flow are ever in memory, or in the file."""
    import openmatrix

    zones, side = sensors.height, min(_BLOCK, sensors.height)
    with openmatrix.open_file(path, "w") as file:
        file.create_mapping("zone", np.arange(1, zones + 1))
        for period in periods:
            matrix = file.create_matrix(matrix_name(period), (zones, zones), chunks=(side, side), dtype=np.dtype("i4"))
            entries = pair_totals(flows, period).with_columns(sensor_numbers(sensors))
            corners = [(pl.col(end) // side * side).alias(f"first_{end}") for end in ENDS]
            for (top, left), block in entries.group_by(corners, maintain_order=True):
                values = np.zeros((min(side, zones - top), min(side, zones - left)), dtype=np.int32)
                values[block["origin"] - top, block["destination"] - left] = block["trips"]
                matrix[top : top + side, left : left + side] = values
