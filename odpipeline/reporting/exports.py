"""Files for other tools. They hold published flows and nothing else."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from odpipeline.reporting.flows import ALL_DAY
from odpipeline.reporting.travel import place_numbers
from odpipeline.warehouse.tables.mobility import ENDS

_BLOCK = 128
# A spreadsheet may also start a cell after a semicolon, a tab or a line break.
_FORMULA_START = r"(^|[;\t\r\n])(['\"\s]*[=+\-@])"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"

FILES = (
    *("flows.csv", "locations.csv", "flows.geojson", "matrices.omx", "zones.csv"),
    *("decision_record.json", "suppression.json"),
)


def write_files(
    folder: Path,
    flows: pl.DataFrame,
    zones: pl.DataFrame,
    periods: Sequence[str],
    decisions: Mapping[str, Any],
    withheld: Mapping[str, Any],
) -> None:
    """`flows` has a row for each published pair and period, and `zones` is a sensor table with each one's `zone`."""
    totals, locations, lines, matrices, lookup, record, suppression = (folder / name for name in FILES)
    write_csv(_in_period(flows, ALL_DAY).rename({"destination": "dest", "trips": "count"}), totals)
    write_csv(zones.select(pl.col("sensor").alias("id"), "name", "lat", "lon"), locations)
    write_flow_lines(flows, zones, periods, lines)
    write_matrices(flows, zones.sort("zone"), periods, matrices)
    write_csv(zones.sort("zone").select("zone", "sensor", "name"), lookup)
    write_json(decisions, record)
    write_json(withheld, suppression)


def _in_period(flows: pl.DataFrame, period: str) -> pl.DataFrame:
    return flows.filter(period=period).select(*ENDS, "trips")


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
    lines = _in_period(flows, ALL_DAY)
    for period in periods:
        in_period = _in_period(flows, period).rename({"trips": matrix_name(period)})
        lines = lines.join(in_period, on=ENDS, how="left", maintain_order="left")
    for end in ENDS:
        place = {end: pl.col("sensor"), f"{end}_name": pl.col("name"), f"{end}_at": pl.concat_list("lon", "lat")}
        lines = lines.join(sensors.drop_nulls(["lat", "lon"]).select(**place), on=end, maintain_order="left")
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
    """Rows are in the order of `sensors`. Only the blocks that hold a flow are ever in memory, or in the file."""
    import openmatrix

    zones, side = sensors.height, min(_BLOCK, sensors.height)
    with openmatrix.open_file(path, "w") as file:
        file.create_mapping("zone", sensors["zone"].to_numpy())
        for period in periods:
            matrix = file.create_matrix(matrix_name(period), (zones, zones), chunks=(side, side), dtype=np.dtype("f8"))
            entries = _in_period(flows, period).with_columns(place_numbers(sensors["sensor"]))
            corners = [(pl.col(end) // side * side).alias(f"first_{end}") for end in ENDS]
            for (top, left), block in entries.group_by(corners, maintain_order=True):
                values = np.zeros((min(side, zones - top), min(side, zones - left)))
                values[block["origin"] - top, block["destination"] - left] = block["trips"]
                matrix[top : top + side, left : left + side] = values
