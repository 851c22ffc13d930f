"""Whole commands on simulated months, from a fresh workspace each time."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from benchmarks import large_inputs
from benchmarks.harness import Contender, Session, Table, command, duration, ratio
from odpipeline.simulation.scoring import score
from odpipeline.simulation.workspace import simulate

_HEADER = ("Work", "Runs", "Time", "Peak memory", "Bare query", "Its memory", "Ratio", "Start-up aside", "Result")
_SIZE_HEADER = ("Work", "Time", "Peak memory", "Result")
_ROWS = 12_000_000

_DETECTIONS_QUERY = """
import duckdb
duckdb.sql('''
    SELECT count(*) FROM (
        SELECT origin, sensor, epoch(departed)::BIGINT // 3600, count(*) FROM (
            SELECT sensor, lag(sensor) OVER by_device AS origin, lag(time) OVER by_device AS departed
            FROM 'data/raw/*.csv' WINDOW by_device AS (PARTITION BY device ORDER BY time))
        WHERE origin != sensor GROUP BY ALL)
''').fetchall()
"""
_TRIPS = """date_trunc('hour', start::TIMESTAMP), count(*), median(epoch("end"::TIMESTAMP) - epoch(start::TIMESTAMP))"""
_UNZIP = "import zipfile; zipfile.ZipFile('data/raw/2025-05.zip').extractall('unzipped')"
_ON_A_GRID = ", ".join(f"round({end}_{axis} * 200)" for end in ("origin", "destination") for axis in ("lat", "lon"))


def _group_by(path: str, values: str = _TRIPS, ends: str = "origin, destination", before: str = "") -> str:
    query = f"COPY (SELECT {ends}, {values} FROM '{path}' GROUP BY ALL) TO 'bare.parquet'"
    return f"{before}\nimport duckdb\nduckdb.sql({query!r})"


_KINDS: dict[str, tuple[Callable[[Path, int], None], str]] = {
    "Trips with long station names, CSV": (large_inputs.trips, _group_by("data/raw/*.csv")),
    "The same as Parquet": (partial(large_inputs.trips, extension="parquet"), _group_by("data/raw/*.parquet")),
    "The same zipped": (large_inputs.zipped_trips, _group_by("unzipped/*.csv", before=_UNZIP)),
    "The same as JSON Lines": (partial(large_inputs.trips, extension="jsonl"), _group_by("data/raw/*.jsonl")),
    "Counts among 2,000 zones, CSV": (large_inputs.counts, _group_by("data/raw/*.csv", "time, sum(count)")),
    "Points into 2,000 polygons, CSV": (large_inputs.points, _group_by("data/raw/*.csv", ends=_ON_A_GRID)),
}


def city(session: Session, name: str, size: str = "paper", **options: Any) -> Path:
    if not (folder := session.folder / name).exists():
        simulate(folder, size, **options)
    return folder


def _forget_results(folder: Path) -> None:
    """Dagster's own storage stays, as it does from one month to the next."""
    shutil.rmtree(folder / "data/warehouse", ignore_errors=True)


def _run(session: Session, folder: Path, until: str | None, **options: Any) -> Contender:
    arguments = [str(session.python), "-m", "odpipeline", "run", *(["--until", until] if until else [])]
    return command("odpipeline run", arguments, folder, prepare=partial(_forget_results, folder), **options)


def _start_up(session: Session) -> float:
    """The seconds that a run to od_tensor takes on a tiny month, once the kernels are compiled."""
    tiny, zoned = city(session, "tiny", "tiny"), session.folder / "few points"
    if not zoned.exists():
        large_inputs.points(zoned, 1000)
    session.measure("Warming the kernels' cache", _run(session, tiny, None, most_runs=1))
    session.measure("Warming the zones' kernel", _run(session, zoned, "od_tensor", most_runs=1))
    return session.measure("Start-up", _run(session, tiny, "od_tensor")).median


def _row(session: Session, work: str, folder: Path, script: str, until: str | None = "od_tensor") -> list[str]:
    """A run to the report is long enough to be timed once."""
    start_up, query = _start_up(session), command("one bare DuckDB query", [session.python, "-c", script], folder)
    run = _run(session, folder, until, limit_s=1800, most_runs=None if until else 1)
    ours, bare = session.in_turns(work, run, query)
    runs, time, _, memory = ours.cells()
    ratios = [ratio(seconds / bare.median) for seconds in (ours.median, ours.median - start_up)]
    return [work, runs, time, memory, duration(bare.median), bare.cells()[-1], *ratios, _cells(folder)]


def _size_row(session: Session, work: str, folder: Path, until: str | None = "od_tensor") -> list[str]:
    _start_up(session)
    _, time, _, memory = session.measure(work, _run(session, folder, until, limit_s=1800, most_runs=1)).cells()
    row = [work, time, memory, _cells(folder)]
    shutil.rmtree(folder)
    return row


def _query(folder: Path, query: str) -> pl.DataFrame:
    with duckdb.connect(folder / "data/catalog.duckdb", read_only=True) as catalogue:
        return catalogue.sql(query).pl()


def _cells(folder: Path) -> str:
    cells, k = _query(folder, "SELECT (SELECT count(*) FROM od_tensor), (SELECT max(k) FROM decision_record)").row(0)
    return f"{cells:,} cells" + (f", K = {k:,}" if k else "")


def _seconds_in(folder: Path) -> dict[str, float]:
    """Each asset's time in the last run, from when it and the one before it were stored."""
    stored = _query(folder, "SELECT DISTINCT asset, epoch(computed_at) AS stored FROM lineage ORDER BY stored")
    return dict(stored.with_columns(pl.col("stored").diff()).drop_nulls().iter_rows())


def month(session: Session) -> Table:
    folder = city(session, "paper")
    rows = [
        _row(session, "CSV to od_tensor", folder, _DETECTIONS_QUERY),
        _row(session, "CSV to the published report", folder, _DETECTIONS_QUERY, None),
    ]
    steps = ", ".join(f"{asset} {duration(spent)}" for asset, spent in _seconds_in(folder).items())
    settings = folder / "odpipeline.toml"
    as_simulated = settings.read_text()
    settings.write_text(f'{as_simulated}\n[tensor]\nstructure = "cuts"\n')
    rows.append(_row(session, 'The same with structure = "cuts"', folder, _DETECTIONS_QUERY, None))
    settings.write_text(as_simulated)
    note = f"The bare query counts cells under no rules. Within the default run to the report: {steps}."
    return Table("A simulated month of 17.7M detections at 136 sensors", rows, note, _HEADER)


def kinds(session: Session) -> Table:
    rows = []
    for number, (work, (write, script)) in enumerate(_KINDS.items()):
        write(folder := session.folder / f"kind {number}", _ROWS)
        rows.append(_row(session, work, folder, script))
        shutil.rmtree(folder)
    note = (
        "The bare query groups the rows into cells, with the median duration, and writes Parquet. It unzips first, and "
        f"rounds points to a grid in place of polygons. Start-up is a tiny month: {duration(_start_up(session))}."
    )
    return Table("12M simulated rows of each kind, to od_tensor", rows, note, _HEADER)


def growth(session: Session) -> Table:
    wide, zoned = city(session, "wide", sensors=2000), session.folder / "zoned"
    large_inputs.points(zoned, _ROWS // 10)
    rows = [
        _size_row(session, "17.7M detections at 2,000 sensors, to od_tensor", wide),
        _size_row(session, "1.2M trips in 2,000 zones, to the published report", zoned, None),
    ]
    return Table("2,000 simulated places, run once", rows, "", _SIZE_HEADER)


def tenfold(session: Session) -> Table:
    large_inputs.copies_of_detections(city(session, "paper"), folder := session.folder / "tenfold", 10)
    rows = [_size_row(session, "177M detections", folder)]
    large_inputs.trips(folder, 10 * _ROWS, "parquet")
    rows.append(_size_row(session, "120M trips with long station names", folder))
    return Table("Ten times the size, from Parquet to od_tensor, run once", rows, "", _SIZE_HEADER)


def accuracy(session: Session) -> Table:
    rows = []
    for size, faults in (("paper", False), ("paper", True), ("demo", True)):
        folder = city(session, f"{size} with faults" if faults else size, size, faults=faults)
        session.measure(f"Transitions of {folder.name}", _run(session, folder, "transitions", most_runs=1))
        ours = _query(folder, "SELECT origin, destination, departed_at, arrived_at FROM transitions")
        ours = ours.with_columns(pl.selectors.datetime().dt.convert_time_zone("UTC"))
        found = score(ours, pl.read_parquet(folder / "data/true_journeys.parquet"))
        rows.append(
            [size, "yes" if faults else "no", f"{found.journeys:,}", f"{found.precision:.4f}", f"{found.recall:.4f}"]
        )
    header = ("Simulated city", "Flicker, shared identifiers and clock skew", "True journeys", "Precision", "Recall")
    return Table(
        "Transitions against the true journeys", rows, "A match has the same ends, and times within 60 s.", header
    )
