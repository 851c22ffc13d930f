"""The user's tables that are keyed by sensor or time: route distances and variables."""

from pathlib import Path

import polars as pl

from odpipeline.settings.inputs import KEY_FIELDS, Routes, VariableFile
from odpipeline.sources.matching import Wanted
from odpipeline.sources.sensors import resolved
from odpipeline.sources.small_tables import SmallTable, read_small_table
from odpipeline.sources.values import as_ids, is_blank_number


def read_routes(root: Path, file: Routes, sensors: pl.Series) -> tuple[pl.DataFrame, int]:
    """The routes between known sensors, and how many rows were of no use."""
    table = read_small_table(
        root, Wanted(file, Routes.FIELDS, spellings={"distance_m": ["distance", "route_distance"]})
    )
    distances = table.numbers("distance_m")
    table.refuse(distances < 0, "the distance is negative")
    ends = ["origin", "destination"]
    typed = pl.DataFrame({end: _as_sensor_spells_it(table, end, sensors) for end in ends}).with_columns(distances)
    routes = table.refuse_conflicts(typed, ends, "{origin} to {destination} is listed earlier with another distance")
    usable = routes.filter(pl.all_horizontal(pl.col(ends).is_in(sensors.implode()))).drop_nulls().sort(ends)
    return usable, typed.height - usable.height


def read_variable(root: Path, file: VariableFile, sensors: pl.Series, zone: str) -> pl.DataFrame:
    """The key columns and the values: numbers where a column is mostly numbers, else categories."""
    keys = KEY_FIELDS[file.key]
    spellings = {keys[0]: ["sensor", "id"]} if file.key in ("origin", "destination", "sensor") else {}
    table = read_small_table(root, Wanted(file, file.known_fields(), spellings=spellings))
    typed = pl.DataFrame({name: _values(table, name, name in file.categorical) for name in file.values})
    typed = typed.with_columns(_as_sensor_spells_it(table, key, sensors) for key in keys if key != "time")
    if "time" in keys:
        times = table.times("time", zone)
        typed = typed.with_columns(time=times.instants)
        if times.second_pass is not None:
            # A table in local time lists the repeated hour twice: the second listing is its second pass.
            repeats = ~typed.select(pl.struct(keys).is_first_distinct()).to_series()
            later = times.second_pass.fill_null(times.instants)
            typed = typed.with_columns(time=later.zip_with(repeats, times.instants))
    key_text = ", ".join(f"{key} {{{key}}}" for key in keys)
    return table.refuse_conflicts(typed, keys, f"{key_text} is listed earlier with other values")


def _as_sensor_spells_it(table: SmallTable, name: str, sensors: pl.Series) -> pl.Series:
    ids = table.ids(name)
    return resolved(ids, sensors).fill_null(ids)


def _values(table: SmallTable, name: str, categorical: bool) -> pl.Series:
    written = table.rows[name]
    if not categorical and written.dtype != pl.Boolean:
        starts_like_number = written.cast(pl.String).str.contains(r"^\s*[-+\u2212(]?[.,]?\d")
        if 2 * starts_like_number.sum() >= (~is_blank_number(written)).sum():
            return table.numbers(name, advice="; if its values are categories, list it under categorical")
    categories = as_ids(written)
    # "Rain" and "rain" are one category, under the spelling that comes first.
    alike = pl.first().str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    return categories.to_frame().select(pl.first().first().over(alike)).to_series()
