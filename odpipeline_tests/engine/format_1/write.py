"""Wrote the two archives beside it, run with commit bf3014d as the importable `odpipeline`. All data is simulated.

Each is a workspace in storage format 1 with no raw files left: May was purged, and June keeps its device-level tables.
`rows.json` has the catalogue's row counts by table and month, as that commit gave them.
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import duckdb
import polars as pl

from odpipeline.cli.app import app
from odpipeline.reporting import page
from odpipeline.simulation.workspace import simulate

HERE = Path(__file__).parent
SETTINGS = (
    'engine = "reference"\ntimezone = "Europe/Madrid"\nfirst_month = "2025-05"\n[source]\npath = "data/raw/*.csv"\n'
)
CANDIDATES = '[enrichment]\ncandidates = ["duration"]\n'
SOURCES = {
    "detections": '[sensors]\npath = "data/sensors.csv"\n',
    "trips": 'kind = "trips"\ncolumns = { origin_lat = "lat", origin_lon = "lon", destination_lat = "lat_right", '
    'destination_lon = "lon_right" }\n',
}


def write_trips(data):
    places = pl.read_csv(data / "sensors.csv").drop("name")
    trips = pl.read_parquet(data / "true_journeys.parquet").select(
        "origin", "destination", start="departed_at", end="arrived_at"
    )
    for end in ("origin", "destination"):
        trips = trips.join(places, left_on=end, right_on="sensor")
    for path in [*data.glob("raw/*"), data / "sensors.csv"]:
        path.unlink()
    trips.sort("start").write_csv(data / "raw/trips.csv")


def write_workspace(root, kind):
    data = root / "data"
    simulate(root, "tiny", months=2)
    if kind == "trips":
        write_trips(data)
    (root / "odpipeline.toml").write_text(SETTINGS + SOURCES[kind] + CANDIDATES)
    # The reports leave out their scripts and styles, which would make up most of the archive.
    with mock.patch.dict("os.environ", ODPIPELINE_WORKSPACE=str(root)), mock.patch.object(page, "_text", lambda *_: ""):
        for command in (["run", "--month", "2025-05..2025-06"], ["purge", "--before", "2025-06", "--yes"]):
            if app(command, standalone_mode=False):
                sys.exit(1)
    with duckdb.connect(data / "catalog.duckdb", read_only=True) as catalogue:
        tables = [name for (name,) in catalogue.sql("SHOW TABLES").fetchall()]
        rows = {
            name: dict(catalogue.sql(f"SELECT month, count(*) FROM {name} GROUP BY 1").fetchall()) for name in tables
        }
    (root / "rows.json").write_text(json.dumps(rows, sort_keys=True))
    for path in [*data.glob("raw/*"), data / "true_journeys.parquet", data / "routes.csv", data / "catalog.duckdb"]:
        path.unlink()
    for folder in (root / "dagster_home", data / ".locks", data / ".scratch"):
        shutil.rmtree(folder)


if __name__ == "__main__":
    for source_kind in SOURCES:
        with TemporaryDirectory() as folder:
            write_workspace(Path(folder), source_kind)
            with tarfile.open(HERE / f"{source_kind}.tar.xz", "w:xz") as archive:
                archive.add(folder, ".")
