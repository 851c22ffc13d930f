"""Whole commands on simulated months, from a fresh workspace each time."""

import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from benchmarks.harness import Contender, Session, Table, command, duration
from odpipeline.simulation.scoring import score
from odpipeline.simulation.workspace import simulate

_ODPIPELINE = [sys.executable, "-m", "odpipeline"]
_BARE_QUERY = """
import duckdb
print(duckdb.sql('''
    SELECT count(*) FROM (
        SELECT origin, sensor, epoch(departed)::BIGINT // 3600, count(*) FROM (
            SELECT sensor, lag(sensor) OVER by_device AS origin, lag(time) OVER by_device AS departed
            FROM 'data/raw/*.csv' WINDOW by_device AS (PARTITION BY device ORDER BY time))
        WHERE origin != sensor GROUP BY ALL)
''').fetchall()[0][0])
"""


def city(session: Session, name: str, size: str = "paper", **options: Any) -> Path:
    if not (folder := session.folder / name).exists():
        simulate(folder, size, **options)
    return folder


def _forget_results(folder: Path) -> None:
    """Dagster's own storage stays, as it does from one month to the next."""
    shutil.rmtree(folder / "data/warehouse", ignore_errors=True)


def _run(folder: Path, until: str | None, **options: Any) -> Contender:
    arguments = [*_ODPIPELINE, "run", *(["--until", until] if until else [])]
    return command("odpipeline run", arguments, folder, prepare=partial(_forget_results, folder), **options)


def _warm_up(session: Session) -> None:
    session.measure("Warming the kernels' cache", _run(city(session, "tiny", "tiny"), None, most_runs=1))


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
    _warm_up(session)
    folder = city(session, "paper")
    bare = command("one bare DuckDB query", [sys.executable, "-c", _BARE_QUERY], folder)

    def counted(printed: str, ours: str) -> str:
        return _cells(folder) if printed is ours else f"{int(printed.split()[-1]):,} cells, under no rules"

    rows = []
    for work, until, runs in (
        ("od_tensor", "od_tensor", None),
        ("decision_record", "decision_record", 2),
        ("the report", None, 1),
    ):
        ours = _run(folder, until, most_runs=runs, limit_s=1800)
        rows += session.compare(f"CSV to {work}", ours, [bare], counted)
    seconds = _seconds_in(folder)
    idle = command("odpipeline run", [*_ODPIPELINE, "run"], folder)
    rows += session.compare(
        "Nothing stale", idle, [command("import dagster", [sys.executable, "-c", "import dagster"])], lambda *_: ""
    )
    steps = ", ".join(f"{asset} {duration(spent)}" for asset, spent in seconds.items())
    return Table(
        "A simulated month of 17.7M detections at 136 sensors", rows, f"Within the run to the report: {steps}."
    )


def growth(session: Session) -> Table:
    _warm_up(session)
    limited = city(session, "limited")
    with (limited / "odpipeline.toml").open("a") as settings:
        settings.write("\n[compute]\ningest_memory_gb = 0.3\n")
    tenth, wide = city(session, "tenth", detections=1_770_000), city(session, "wide", sensors=2000)
    runs = [
        ("1.77M detections", tenth, "od_tensor"),
        ("17.7M detections", city(session, "paper"), "od_tensor"),
        ("17.7M detections, ingest_memory_gb = 0.3", limited, "od_tensor"),
        ("17.7M detections, 2,000 sensors", wide, "od_tensor"),
        ("1.77M detections", tenth, "decision_record"),
        (
            "1.77M detections, 2,000 sensors",
            city(session, "wide tenth", sensors=2000, detections=1_770_000),
            "decision_record",
        ),
    ]
    rows = []
    for name, folder, until in runs:
        timing = session.measure(f"{name} to {until}", _run(folder, until, most_runs=1, limit_s=1800))
        rows.append([name, until, duration(timing.median), timing.cells()[-1], _cells(folder)])
    return Table(
        "Growth, on simulated months", rows, "One run each.", ("Input", "Until", "Time", "Peak memory", "Result")
    )


def accuracy(session: Session) -> Table:
    rows = []
    for size, faults in (("paper", False), ("paper", True), ("demo", True)):
        folder = city(session, f"{size} with faults" if faults else size, size, faults=faults)
        session.measure(f"Transitions of {folder.name}", _run(folder, "transitions", most_runs=1))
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
