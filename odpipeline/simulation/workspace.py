"""Writes a simulated city as a workspace that is ready to run, one day at a time."""

import calendar
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import Progress
from odpipeline.simulation import sensing
from odpipeline.simulation.city import City, build_city, route_table
from odpipeline.simulation.faults import Faults
from odpipeline.simulation.marking import HEADING
from odpipeline.simulation.movement import TIMEZONE, Day, Decay, Population
from odpipeline.simulation.planted import Planted, plant, planted_stops, weather_table
from odpipeline.spacetime.clocks import instants_of, local_times


class Size(NamedTuple):
    sensors: int
    detections: int  # in a month
    decay: Decay


class Simulated(NamedTuple):
    sensors: int
    days: int
    detections: int
    journeys: int


SIZES = {
    "tiny": Size(12, 9_000, Decay(900, 1)),
    "demo": Size(30, 200_000, Decay(430, 1)),
    "paper": Size(136, 17_700_000, Decay(6_000, 6)),
}

_SENSOR_RANGE = (2, 5_000)
_FEWEST_DETECTIONS = 1_000
_MONTHLY_DETECTIONS_PER_COMMUTER = 1_000
# Only a first guess: each day makes up for what the days before it fell short of.
_DETECTIONS_PER_VISITOR = 6.35
_WEEKDAY_VOLUME = np.array([1.0, 1.02, 1.03, 1.04, 1.1, 0.82, 0.66])

_SETTINGS = """\
{heading}
timezone = "{timezone}"
first_month = "{first_month}"

[source]
kind = "detections"
path = "data/raw/*.csv"

[sensors]
path = "data/sensors.csv"

[routes]
path = "data/routes.csv"
"""
_WEATHER = """
[enrichment]
candidates = ["coordinates", "duration", "hour", "day_period", "route_distance", "weather"]

[variables.weather]
path = "data/weather.csv"
key = "time"
values = ["rain_mm", "temperature_c"]
"""


def simulate(
    folder: Path,
    size: str = "demo",
    *,
    seed: int = 1,
    first_month: str = "2025-05",
    months: int = 1,
    sensors: int | None = None,
    detections: int | None = None,
    faults: bool = False,
    planted: bool = False,
) -> Simulated:
    """Writes settings, raw detections, sensors, routes and true journeys. `detections` is per month.

    With `planted`, each month has weather, a strike, an event and an outage, which are written down beside the data.
    """
    chosen = _choose_size(size, sensors, detections)
    calendar_months = _calendar_months(first_month, months)
    if seed < 0:
        raise PipelineError(f"The seed must be 0 or more, not {seed}.")
    first_month = f"{calendar_months[0][0].local_date:%Y-%m}"
    if occupied := occupied_paths(folder, first_month):
        raise PipelineError(f"{occupied[0]} already exists, and simulating never overwrites. Choose an empty folder.")
    # Faults have their own stream, so that the same seed gives the same journeys with and without them.
    rng, fault_rng = np.random.default_rng(seed).spawn(2)
    city = build_city(chosen.sensors, rng)
    planting = np.random.default_rng([seed, 1])
    plans = {days[0].local_date: plant(len(days), chosen.sensors, planting) for days in calendar_months if planted}
    days = _simulate_days(city, chosen, calendar_months, Faults(city, fault_rng) if faults else None, plans, rng)
    day_count = sum(map(len, calendar_months))
    try:
        (folder / "data/raw").mkdir(parents=True, exist_ok=True)
        city.sensors.write_csv(folder / "data/sensors.csv")
        route_table(city).write_csv(folder / "data/routes.csv")
        if plans:
            _write_plans(folder, city, plans)
        rows, journeys = _write_days(folder, city, days, Progress("Simulating days", day_count))
        # Last, so that an interrupted simulation is not taken for a workspace.
        (folder / "odpipeline.toml").write_text(_settings(first_month) + _WEATHER * planted, encoding="utf-8")
    except OSError as error:
        raise PipelineError(f"Cannot write the simulated city to {folder}: {error.strerror or error}.") from error
    return Simulated(chosen.sensors, day_count, rows, journeys)


def _choose_size(name: str, sensors: int | None, detections: int | None) -> Size:
    if name not in SIZES:
        raise PipelineError(f"There is no size {name!r}. Choose from {', '.join(SIZES)}.")
    size = SIZES[name]
    sensors = size.sensors if sensors is None else sensors
    detections = size.detections if detections is None else detections
    fewest, most = _SENSOR_RANGE
    if not fewest <= sensors <= most:
        raise PipelineError(f"A simulated city has {fewest} to {most:,} sensors, not {sensors:,}.")
    if detections < _FEWEST_DETECTIONS:
        raise PipelineError(f"A simulated month has at least {_FEWEST_DETECTIONS:,} detections, not {detections:,}.")
    return Size(sensors, detections, size.decay)


def _calendar_months(first_month: str, months: int) -> list[list[Day]]:
    try:
        first = datetime.strptime(first_month, "%Y-%m")
    except ValueError:
        raise PipelineError(f"The first month must be written like 2025-05, not {first_month!r}.") from None
    if months < 1:
        raise PipelineError(f"Simulate at least one month, not {months}.")
    if first.year < 1970 or first.year + months / 12 > 2200:
        raise PipelineError("Simulated months must lie between 1970 and 2200.")
    calendar_months = []
    for later in range(months):
        years, month = divmod(first.month - 1 + later, 12)
        year, month = first.year + years, month + 1
        length = calendar.monthrange(year, month)[1]
        calendar_months.append([Day.of(date(year, month, day + 1)) for day in range(length)])
    return calendar_months


def occupied_paths(folder: Path, first_month: str = "2025-05") -> list[Path]:
    """The files that simulating would overwrite or mix with. Settings identical to its own do not count."""
    ours = ["odpipeline.toml", "data/sensors.csv", "data/routes.csv", "data/true_journeys.parquet"]
    ours += ["data/weather.csv", "data/planted.csv"]
    paths = [*(folder / name for name in ours), *(folder / "data/raw").glob("[!.]*")]
    settings = _settings(first_month).encode()
    return [path for path in paths if path.exists() and not (path == paths[0] and path.read_bytes() == settings)]


def _settings(first_month: str) -> str:
    return _SETTINGS.format(heading=HEADING, timezone=TIMEZONE, first_month=first_month)


def _simulate_days(
    city: City,
    size: Size,
    calendar_months: list[list[Day]],
    faults: Faults | None,
    plans: dict[date, Planted],
    rng: np.random.Generator,
) -> Iterator[tuple[Day, pl.DataFrame, pl.DataFrame]]:
    """Each day, with the sightings and the true journeys of the outings that begin on it."""
    population = Population(city, size.detections // _MONTHLY_DETECTIONS_PER_COMMUTER, size.decay, rng)
    end_s = calendar_months[-1][-1].end_s

    def observe(stops: pl.DataFrame, day: Day, plan: Planted | None) -> tuple[int, pl.DataFrame, pl.DataFrame]:
        if plan:
            # The rows are counted before the planting, or later days would make up for it.
            return observe(stops, day, None)[0], *observe(planted_stops(stops, day, plan, rng), day, None)[1:]
        visits = sensing.notice(stops, population.commuters, end_s, rng)
        seen = sensing.sightings(visits, rng)
        recorded = faults.corrupt(seen, visits) if faults else seen
        return len(seen), recorded, sensing.true_journeys(visits, city.sensors["sensor"])

    for days in calendar_months:
        volume = _WEEKDAY_VOLUME[[day.local_date.weekday() for day in days]] * rng.lognormal(0, 0.04, len(days))
        owed, plan = 0.0, plans.get(days[0].local_date)
        for day, share in zip(days, volume / volume.sum(), strict=True):
            commuter_rows, commuters_seen, commutes = observe(population.commuter_stops(day), day, plan)
            owed += share * size.detections - commuter_rows
            visitors = max(round(owed / _DETECTIONS_PER_VISITOR), 1)
            visitor_rows, visitors_seen, visits = observe(population.visitor_stops(day, visitors), day, plan)
            owed -= visitor_rows
            yield day, pl.concat([commuters_seen, visitors_seen]), pl.concat([commutes, visits])


def _write_plans(folder: Path, city: City, plans: dict[date, Planted]) -> None:
    weather = pl.concat(weather_table(first, plan) for first, plan in plans.items())
    in_utc = weather.with_columns(instants_of(weather["time"], TIMEZONE)[0].alias("time")).unique("time", keep="last")
    in_utc.sort("time").write_csv(folder / "data/weather.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")
    happenings = (plan.happenings(first, city.sensors["sensor"]) for first, plan in plans.items())
    pl.concat(happenings).write_csv(folder / "data/planted.csv")


def _write_days(
    folder: Path, city: City, days: Iterator[tuple[Day, pl.DataFrame, pl.DataFrame]], progress: Progress
) -> tuple[int, int]:
    rows = journey_count = 0
    after_midnight: list[pl.DataFrame] = []
    with pq.ParquetWriter(
        folder / "data/true_journeys.parquet", pl.DataFrame(schema=sensing.JOURNEY_SCHEMA).to_arrow().schema
    ) as truth:
        for done, (day, seen, journeys) in enumerate(days, start=1):
            seen = pl.concat([*after_midnight, seen]).sort("seen_s", maintain_order=True)
            today = seen["seen_s"].search_sorted(day.end_s)
            after_midnight = [seen[today:]]
            _as_text(seen[:today], city).write_csv(folder / f"data/raw/{day.local_date}.csv")
            truth.write_table(journeys.to_arrow())
            rows += today
            journey_count += len(journeys)
            progress.reach(done)
    return rows, journey_count


def _as_text(seen: pl.DataFrame, city: City) -> pl.DataFrame:
    # Formatting is slow, and a busy day has many rows to each second.
    seconds = seen["seen_s"].unique(maintain_order=True)
    times = _with_offsets(seconds)
    return pl.DataFrame(
        {
            "device": sensing.addresses(seen["identifier"].to_numpy()),
            "sensor": city.sensors["sensor"].gather(seen["sensor"]),
            "time": times.gather(seen["seen_s"].rle_id()),
        }
    )


def _with_offsets(seconds: pl.Series) -> pl.Series:
    local = local_times(pl.from_epoch(seconds), TIMEZONE)
    hours_ahead = (local.dt.epoch("s") - seconds) // 3600
    return local.dt.strftime("%Y-%m-%dT%H:%M:%S+0") + hours_ahead.cast(pl.String) + ":00"
