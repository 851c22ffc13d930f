"""The step that places a month's raw rows and removes their repeats."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Check, Step
from odpipeline.mobility import counts, detections, repeats
from odpipeline.mobility.activity import SensorActivity
from odpipeline.mobility.batches import Bucketed, in_parallel
from odpipeline.mobility.coded import as_enum, ends_of, ids_of
from odpipeline.mobility.places import Places, Tally
from odpipeline.mobility.staged import StagedRows
from odpipeline.settings.model import Settings
from odpipeline.sources.sensors import sensor_codes
from odpipeline.spacetime.clocks import INSTANT
from odpipeline.steps.shared import accounting, gaps
from odpipeline.steps.shared.regrouping import regrouped
from odpipeline.steps.shared.stored_places import detectors, stored_places
from odpipeline.warehouse.tables import mobility as tables

NO_DOUBLE_COUNTING = Check("no_double_counting", "No large share of the rows seems to be written twice.", warns=True)


def detections_step(settings: Settings) -> Step:
    kind = settings.source.kind
    rows, compute = {
        "detections": (tables.DETECTIONS, _detections),
        "trips": (tables.TRIPS, _trips),
        "counts": (tables.COUNTS, _counts),
    }[kind]
    has_ends = kind != "detections"
    return Step(
        "detections",
        "movement",
        f"The month's raw rows, typed and without repeats. {rows.description}",
        compute,
        [rows, tables.DROPPED, tables.ROW_COUNTS, tables.UNREADABLE_ROWS, tables.SENSOR_DAYS],
        reads=["sensors"],
        settings=[
            "timezone",
            "source",
            "transitions.max_lost_share",
            "transitions.large_loss_share",
            *([] if has_ends else ["minutes_past_month_end"]),
        ],
        reads_raw=True,
        checks=[accounting.ROWS_ADD_UP, accounting.FEW_ROWS_LOST, *gaps.CHECKS, *([NO_DOUBLE_COUNTING] * has_ends)],
        column_sources={name: ["sensors.sensor"] for name in (["origin", "destination"] if has_ends else ["sensor"])},
        revision=2,
    )


def _detections(context: StepContext) -> None:
    month, places, sensors = context.month, stored_places(context), detectors(context)
    staged, activity = accounting.staged_rows(context.workspace, month), SensorActivity(month, places.sensors)
    place_codes = sensor_codes(sensors["place"], places.sensors).fill_null(0).to_numpy()
    if context.upstream["sensors"].facts.get("sensors_in_zones"):
        places = Places(
            sensors["sensor"], places.listings.with_columns(sensor=pl.when(pl.col("sensor").is_not_null()).then("id"))
        )
    screen = detections.Screen(month, places, staged.device_scrambler(month.start, month.end))
    ids = as_enum(sensors["sensor"])
    taps = ["entry"] if context.settings.source.has_events else []

    def tidy(rows: pl.DataFrame) -> tuple[pl.DataFrame, int, np.ndarray]:
        distinct, repeated = detections.distinct_detections(rows, month)
        inside = distinct.select("code", pl.col("seen_at").dt.epoch()).filter(distinct["in_month"])
        seen = activity.at_sensors([place_codes.take(inside["code"].to_numpy())], inside["seen_at"].to_numpy())
        return distinct.with_columns(sensor=ids.gather(distinct["code"])), repeated, seen

    tally, totals, devices, kept = Tally(), np.zeros(()), 0, 0
    for rows, repeated, seen in in_parallel(
        tidy, _screened(context, staged.map(screen, "device", "sensor", "randomised", *taps), tally)
    ):
        context.write(tables.DETECTIONS, rows.with_columns(pl.col("device") + devices))
        tally.rows["repeated"] += repeated
        totals, devices, kept = totals + seen, devices + rows["device"][-1] + 1, kept + int(rows["in_month"].sum())
    accounting.close_raw_rows(context, kept, tally.rows, detections.ids_safe_to_name(staged, tally))
    gaps.record_days(context, activity.sensor_days(totals))


def _trips(context: StepContext) -> None:
    staged = accounting.staged_rows(context.workspace, context.month)
    has_devices = staged.has("device") or "device" in context.settings.source.columns
    number = staged.device_numberer() if has_devices else None

    def prepare(rows: pl.DataFrame, _: Tally) -> pl.DataFrame:
        return rows.with_columns(device=number(rows["device"])) if number else rows

    figures = Counter[str]()
    for rows in _between_places(
        context, staged, ["end", *["device"] * has_devices], prepare, repeats.distinct_trips, figures
    ):
        times = {"departed_at": pl.col("time").cast(INSTANT), "arrived_at": pl.col("end").cast(INSTANT)}
        context.write(tables.TRIPS, rows.with_columns(**times, device="device" if has_devices else None))
    trips, twins = context.facts["rows"], figures["twins"]
    doubtful = repeats.twins_are_implausible(figures, trips)
    stated = f"{twins:,} of {context.month.key}'s {trips:,} trips are exact twins of another in the same file."
    doubt = " Twins count as separate trips, but so many suggest that the file repeats rows."
    context.check(NO_DOUBLE_COUNTING, not doubtful, stated + doubt * doubtful)
    context.note(has_devices=has_devices, twins=twins)


def _counts(context: StepContext) -> None:
    staged = accounting.staged_rows(context.workspace, context.month)
    periods: list[pl.DataFrame] = []

    def prepare(rows: pl.DataFrame, tally: Tally) -> pl.DataFrame:
        periods.append(rows.group_by("time").agg(pl.max("period_minutes")))
        tally.rows["zero_count"] = int((rows["count"] == 0).sum())
        return rows.drop("period_minutes").filter(pl.col("count") > 0)

    figures, is_whole = Counter[str](), True
    for rows in _between_places(
        context, staged, ["count", "period_minutes"], prepare, repeats.distinct_counts, figures
    ):
        context.write(tables.COUNTS, rows.with_columns(period_start=pl.col("time").cast(INSTANT), trips="count"))
        is_whole &= bool((rows["count"] == rows["count"].round()).all())
    cells = figures["cells_added_up"]
    stated = f"{cells:,} cells of {context.month.key} have different counts in different files, which were added up."
    context.check(
        NO_DOUBLE_COUNTING, not cells, stated + " If one file corrects another, remove the old one." * bool(cells)
    )
    found = pl.concat(periods)
    period = found["period_minutes"].max() or counts.period_minutes(found["time"].unique(), context.month)
    context.note(weighted=not is_whole, period_minutes=period)


def _between_places(
    context: StepContext,
    staged: StagedRows,
    columns: list[str],
    prepare: Callable[[pl.DataFrame, Tally], pl.DataFrame],
    without_repeats: Callable[[pl.DataFrame], repeats.Distinct],
    figures: Counter[str],
) -> Iterator[pl.DataFrame]:
    """The distinct trips or counts that have both ends. Once all are written, it closes the month's accounts."""
    places = stored_places(context)
    sensors, activity = as_enum(places.sensors), SensorActivity(context.month, places.sensors)

    def place(rows: pl.DataFrame) -> tuple[Bucketed, Tally]:
        tally = Tally()
        return Bucketed.by_pair(places.pairs(prepare(rows, tally), tally), len(sensors)), tally

    def tidy(rows: pl.DataFrame) -> tuple[pl.DataFrame, Counter[str], np.ndarray]:
        rows, found = without_repeats(rows)
        pair, weights = rows["pair"].to_numpy(), rows["count"].to_numpy() if "count" in rows else None
        ends = ends_of(pair, len(sensors))
        origin, destination = (ids_of(codes, sensors) for codes in ends)
        seen = activity.at_sensors(ends, rows["time"].to_numpy(), weights)
        return rows.with_columns(origin=origin, destination=destination), found, seen

    tally, totals = Tally(), np.zeros(())
    for rows, found, seen in in_parallel(
        tidy, _screened(context, staged.map(place, *columns, *places.columns_needed(staged)), tally)
    ):
        yield rows
        figures += found
        totals = totals + seen
    tally.rows["repeated"] = figures["repeated"]
    accounting.close_raw_rows(
        context, context.rows_written(context.step.tables[0]), tally.rows, tally.busiest_unknown()
    )
    gaps.record_days(context, activity.sensor_days(totals))


def _screened(context: StepContext, batches: Iterator[tuple[Bucketed, Tally]], tally: Tally) -> Iterator[pl.DataFrame]:
    """The rows in whole devices or pairs. What was left out of them is added to `tally`."""

    def counted() -> Iterator[Bucketed]:
        for rows, left_out in batches:
            tally.add(left_out)
            yield rows

    return regrouped(context, counted())
