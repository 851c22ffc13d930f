"""Seeded simulated months of trips and counts, in each kind of file that the pipeline benchmarks read."""

import json
import shutil
import zipfile
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import shapely

_SETTINGS = 'timezone = "UTC"\nfirst_month = "2025-05"\n[source]\nkind = "{kind}"\npath = "data/raw"\n'
_DAYS = 31
_BY_HOUR = 0.05 + np.exp(-0.5 * ((np.arange(24)[:, None] - [8, 13, 18]) / [1.5, 3, 2]) ** 2).sum(axis=1)
_CITY = (-0.25, 51.42, 0.05, 51.60)


def _days(trips: int, places: int) -> Iterator[pl.DataFrame]:
    """Each day's trips in time order, between the numbers of places that differ in how busy they are."""
    rng = np.random.default_rng(0)
    busy = rng.lognormal(0, 1, places)
    for day in range(_DAYS):
        rows = trips // _DAYS + (day < trips % _DAYS)
        seconds = np.sort(rng.choice(24, rows, p=_BY_HOUR / _BY_HOUR.sum()) * 3600 + rng.integers(0, 3600, rows))
        origin, destination = rng.choice(places, (2, rows), p=busy / busy.sum())
        start = pl.lit(datetime(2025, 5, day + 1)) + pl.duration(seconds=pl.lit(seconds))
        lasts = pl.duration(seconds=pl.lit(60 + rng.lognormal(6.8, 0.6, rows).astype(np.int64)))
        yield pl.DataFrame({"origin": origin, "destination": destination}).with_columns(start=start, end=start + lasts)


def _named(rows: pl.DataFrame) -> pl.DataFrame:
    ends = ("origin", "destination")
    return rows.with_columns(pl.format("Central Railway and Bus Interchange {}", end).alias(end) for end in ends)


def _save(folder: Path, kind: str, days: Iterator[pl.DataFrame], extension: str, more_settings: str = "") -> None:
    """The month is one file, as most publishers give it."""
    path = folder / f"data/raw/2025-05.{extension}"
    path.parent.mkdir(parents=True)
    (folder / "odpipeline.toml").write_text(_SETTINGS.format(kind=kind) + more_settings)
    if extension == "parquet":
        first = next(days).to_arrow()
        with pq.ParquetWriter(path, first.schema) as writer:
            for table in chain([first], (rows.to_arrow() for rows in days)):
                writer.write_table(table)
        return
    with path.open("wb") as file:
        for number, rows in enumerate(days):
            if extension == "jsonl":
                rows.write_ndjson(file)
            else:
                rows.write_csv(file, include_header=number == 0, datetime_format="%Y-%m-%d %H:%M:%S")


def trips(folder: Path, rows: int, extension: str = "csv") -> None:
    """Trips among 100 stations whose ids are long names."""
    _save(folder, "trips", map(_named, _days(rows, 100)), extension)


def copies_of_detections(city: Path, folder: Path, copies: int) -> None:
    """A simulated city's month as Parquet, with several devices in place of each."""
    shutil.copytree(city, folder, ignore=shutil.ignore_patterns("raw", "warehouse", "dagster_home", "*.duckdb"))
    settings = folder / "odpipeline.toml"
    settings.write_text(settings.read_text().replace("raw/*.csv", "raw/*.parquet"))
    (folder / "data/raw").mkdir()
    for day in (city / "data/raw").glob("*.csv"):
        rows = pl.read_csv(day, try_parse_dates=True)
        more = pl.concat(rows.with_columns(pl.col("device").hash(copy).cast(pl.String)) for copy in range(copies))
        more.write_parquet(folder / f"data/raw/{day.stem}.parquet", compression="snappy")


def zipped_trips(folder: Path, rows: int) -> None:
    trips(folder, rows)
    plain = folder / "data/raw/2025-05.csv"
    with zipfile.ZipFile(plain.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(plain, plain.name)
    plain.unlink()


def counts(folder: Path, rows: int) -> None:
    """Hourly counts among 2,000 zones. A few rows share a cell."""
    rng = np.random.default_rng(1)
    days = (
        day.select("origin", "destination", time=pl.col("start").dt.truncate("1h"), count=rng.geometric(0.2, len(day)))
        for day in _days(rows, 2000)
    )
    _save(folder, "counts", days, "csv")


def points(folder: Path, rows: int) -> None:
    """Trips that have only coordinates, and 2,000 zones of about 100 corners each."""
    rng = np.random.default_rng(2)
    centres = rng.uniform(_CITY[:2], _CITY[2:], (2000, 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(centres)))
    shapes = shapely.segmentize(shapely.intersection(cells, shapely.box(*_CITY)), 0.0002)

    def placed(day: pl.DataFrame) -> pl.DataFrame:
        for end in ("origin", "destination"):
            lon, lat = (centres[day[end].to_numpy()] + rng.normal(0, 0.001, (len(day), 2))).round(6).T
            day = day.drop(end).with_columns(pl.Series(f"{end}_lat", lat), pl.Series(f"{end}_lon", lon))
        return day

    _save(folder, "trips", map(placed, _days(rows, 2000)), "csv", '[zones]\npath = "zones.geojson"\n')
    features = [
        {"type": "Feature", "properties": {"zone": f"Z{number}"}, "geometry": shape.__geo_interface__}
        for number, shape in enumerate(shapes)
    ]
    (folder / "zones.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
