"""The structural features of real bike-share months, built without the pipeline so that kernels are measured alone."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.simulated import dyadic_cuts, standardised

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def _cells(trips: pl.DataFrame) -> np.ndarray:
    """From columns origin, destination, local start and seconds."""
    trips = trips.drop_nulls().filter(pl.col("origin") != pl.col("destination"), pl.col("seconds").is_between(1, 10800))
    pair_day = trips.select(pl.struct("origin", "destination", pl.col("start").dt.date()).rank("dense") - 1).to_series()
    hourly = np.zeros((pair_day.n_unique(), 24))
    np.add.at(hourly, (pair_day.to_numpy(), trips["start"].dt.hour().to_numpy()), 1)
    return standardised(dyadic_cuts(hourly)[np.nonzero(hourly)[0]])


def edinburgh(month: str) -> np.ndarray:
    start = pl.col("started_at").str.to_datetime("%Y-%m-%d %H:%M:%S%.f%:z").dt.convert_time_zone("Europe/London")
    trips = pl.read_csv(DATA / "edinburgh" / f"{month}.csv", infer_schema=False)
    seconds = pl.col("duration").cast(float)
    return _cells(trips.select(origin="start_station_id", destination="end_station_id", start=start, seconds=seconds))


def helsinki(month: str) -> np.ndarray:
    # Midnight is written as a bare date.
    start = (pl.col("Departure") + "T00:00:00").str.head(19).str.to_datetime("%Y-%m-%dT%H:%M:%S")
    trips = pl.read_csv(DATA / "helsinki" / f"trips-{month}.csv", infer_schema=False)
    ends = {"origin": "Departure station id", "destination": "Return station id"}
    return _cells(trips.select(**ends, start=start, seconds=pl.col("Duration (sec.)").cast(float)))
