"""Each reader on one large file: from the bytes to typed, staged rows."""

import gzip
import shutil
import tempfile
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.harness import Contender, Session, Table, duration
from benchmarks.pipeline import city
from odpipeline.settings.inputs import Preset, Source
from odpipeline.sources.opening import Opened
from odpipeline.sources.staging import stage_table

_ZONE = "Europe/Madrid"
_ROWS_IN_A_WORKBOOK = 100_000


def _stage(path: Path, preset: Preset | None) -> int:
    with tempfile.TemporaryDirectory() as folder:
        source = Source(path=path.name, preset=preset, date_order="day-first")
        months = stage_table(Opened(path.name, path), source, _ZONE, Path(folder)).months
    return sum(month.rows - month.unreadable for month in months.values())


def _write_files(rows: pl.DataFrame, folder: Path) -> dict[str, tuple[Path, Preset | None]]:
    local = pl.col("time").str.to_datetime(time_zone=_ZONE)
    rows.write_csv(folder / "iso.csv")
    rows.write_csv(folder / "quoted.csv", quote_style="always")
    rows.with_columns(local.dt.strftime("%d/%m/%Y %H:%M:%S")).write_csv(folder / "local.csv", separator=";")
    rows.with_columns(local.dt.epoch("ms")).write_csv(folder / "epoch.tsv", separator="\t")
    with (folder / "iso.csv").open("rb") as plain, gzip.open(folder / "iso.csv.gz", "wb", compresslevel=1) as packed:
        shutil.copyfileobj(plain, packed)
    rows.with_columns(local).write_parquet(folder / "typed.parquet")
    rows.write_ndjson(folder / "flat.jsonl")
    attributes = {"anonymizedId": "device", "dest": "sensor", "date": "time"}
    entities = rows.select(
        **{theirs: pl.struct(type=pl.lit("Property"), value=ours) for theirs, ours in attributes.items()}
    )
    entities.write_ndjson(folder / "ngsi.jsonl")
    scans = rows.group_by("sensor", pl.col("time").str.replace(r":\d\d\+", ":00+")).agg(macs="device")
    scans.select(deviceInfo=pl.struct(devEui="sensor"), time="time", object=pl.struct("macs")).write_ndjson(
        folder / "up.jsonl"
    )
    rows.head(_ROWS_IN_A_WORKBOOK).write_excel(folder / "book.xlsx")
    return {
        "CSV, ISO times": (folder / "iso.csv", None),
        "CSV, every value quoted": (folder / "quoted.csv", None),
        "CSV, semicolons, day-first local times": (folder / "local.csv", None),
        "TSV, epoch milliseconds": (folder / "epoch.tsv", None),
        "CSV, gzip": (folder / "iso.csv.gz", None),
        "Parquet": (folder / "typed.parquet", None),
        "JSON Lines": (folder / "flat.jsonl", None),
        "NGSI-LD entities": (folder / "ngsi.jsonl", "fiware"),
        "ChirpStack uplinks, a list per minute": (folder / "up.jsonl", "chirpstack"),
        "xlsx": (folder / "book.xlsx", None),
    }


def readers(session: Session) -> Table:
    folder = city(session, "readers", detections=3_000_000)
    detections = pl.read_csv(folder / "data/raw/*.csv", infer_schema=False)
    rows = []
    for name, (path, preset) in _write_files(detections, folder).items():
        timing = session.measure(name, Contender("odpipeline", partial(_stage, path, preset), most_runs=2))
        speed = f"{timing.result / timing.median / 1e6:.2f}M"
        size = f"{path.stat().st_size / 1e6:,.0f} MB"
        rows.append([name, f"{timing.result:,}", size, duration(timing.median), speed, timing.cells()[-1]])
    header = ("File", "Rows read", "Size", "Median", "Rows a second", "Peak memory")
    return Table("Readers, on one file of simulated detections", rows, "Two runs each.", header)
