"""Trip records: their stations, their repeats, and the rules that make them transitions."""

from collections import Counter
from collections.abc import Iterator

import duckdb
import polars as pl

from odpipeline.mobility.moves import Judged
from odpipeline.sources.sensors import on_earth, resolved
from odpipeline.spacetime.months import Month
from odpipeline.warehouse.sql import whole_groups

_IN_MONTH = "time >= $start AND time < $end"


def stations_of(trips: pl.LazyFrame) -> pl.DataFrame:
    """Each station at the median of the coordinates that the trips give for it, since these vary between rows."""
    ends = pl.concat(
        trips.select(sensor=end, name=f"{end}_name", lat=f"{end}_lat", lon=f"{end}_lon")
        for end in ("origin", "destination")
    )
    placed = on_earth(pl.col("lat"), pl.col("lon"))
    stations = ends.group_by("sensor").agg(pl.min("name"), pl.col("lat", "lon").filter(placed).median())
    return stations.with_columns(pl.col("name").fill_null(pl.col("sensor"))).sort("sensor").collect(engine="streaming")


def station_pairs(database: duckdb.DuckDBPyConnection, source: str, month: Month, sensors: pl.Series) -> pl.DataFrame:
    """The month's rows by origin and destination as written, with the sensors that those mean (null if unknown)."""
    pairs = database.sql(
        f"SELECT origin, destination, count(*) AS rows FROM {source} WHERE {_IN_MONTH} GROUP BY ALL",
        params={"start": month.start, "end": month.end},
    ).pl()
    return pairs.with_columns(left=resolved(pairs["origin"], sensors), reached=resolved(pairs["destination"], sensors))


def unknown_stations(pairs: pl.DataFrame) -> list[str]:
    """Busiest first."""
    unknown = pl.concat(
        pairs.filter(pl.col(sensor).is_null()).select("rows", id=written)
        for written, sensor in (("origin", "left"), ("destination", "reached"))
    )
    return unknown.group_by("id").sum().sort(-pl.col("rows").cast(pl.Int64), "id")["id"].to_list()


def distinct_trips(
    database: duckdb.DuckDBPyConnection, source: str, month: Month, pairs: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """Twins in one file are two trips, so a trip counts as often as the file that has it most often."""
    database.register("pairs", pairs.drop_nulls())
    result = database.sql(
        f"""WITH by_file AS (
                SELECT time AS departed_at, "left" AS origin, reached AS destination, "end" AS arrived_at,
                    count(*) AS twins
                FROM {source} JOIN pairs USING (origin, destination)
                WHERE {_IN_MONTH} GROUP BY time, "left", reached, "end", file)
            SELECT * EXCLUDE (twins), max(twins) AS twins FROM by_file GROUP BY ALL ORDER BY ALL""",
        params={"start": month.start, "end": month.end},
    )
    for batch in whole_groups(result, "departed_at"):
        yield batch[batch.select(pl.int_range(pl.len()).repeat_by("twins").explode()).to_series()]


def trip_transitions(trips: pl.DataFrame, max_minutes: float) -> Judged:
    duration = (pl.col("arrived_at") - pl.col("departed_at")).dt.total_microseconds() / 1e6
    reason = (
        pl.when((duration <= 0) | (pl.col("origin") == pl.col("destination")))
        .then(pl.lit("no_direction"))
        .when(duration > max_minutes * 60)
        .then(pl.lit("too_long"))
    )
    judged = trips.with_columns(reason=reason, duration_s=duration, device=None)
    dropped = Counter(dict(judged["reason"].drop_nulls().value_counts().iter_rows()))
    return Judged(judged.filter(pl.col("reason").is_null()), trips.height, dropped)
