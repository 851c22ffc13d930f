"""The step that compares a month with those before it. It is light, so that a backfill reruns nothing heavy."""

import statistics
from typing import Any

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.result import Result
from odpipeline.engine.step import Check, Consulted, Step
from odpipeline.feedback.wording import some_of
from odpipeline.mobility.activity import BUSY_ROWS_A_DAY, days_of
from odpipeline.settings.model import Settings
from odpipeline.warehouse.tables.mobility import HEALTH, SENSOR_DAYS

NO_SENSOR_STOPPED = Check("no_sensor_stopped", "The sensors that were busy last month still are.", warns=True)
USUAL_VOLUME = Check(
    "usual_volume", "Trips per day with data are within a factor of two of earlier months' median.", warns=True
)
USUAL_EXCLUDED_SHARE = Check(
    "usual_excluded_share", "The excluded share of cells is within 15 points of earlier months' median.", warns=True
)
_STEPS = ("detections", "transitions", "hdbscan_mask")
_MONTHS_BACK = range(1, 7)


def health_step(settings: Settings) -> Step:
    return Step(
        "health",
        "results",
        HEALTH.description,
        _health,
        [HEALTH],
        reads=_STEPS,
        consults=[Consulted(step, back) for step in _STEPS for back in _MONTHS_BACK],
        checks=[NO_SENSOR_STOPPED, USUAL_VOLUME, USUAL_EXCLUDED_SHARE],
    )


def _health(context: StepContext) -> None:
    earlier = [
        {
            step: context.consulted[Consulted(step, back)]
            for step in _STEPS
            if Consulted(step, back) in context.consulted
        }
        for back in _MONTHS_BACK
    ]
    answers = {
        NO_SENSOR_STOPPED: _stopped_sensors(context.upstream["detections"], earlier[0].get("detections")),
        USUAL_VOLUME: _volume(dict(context.upstream), earlier),
        USUAL_EXCLUDED_SHARE: _excluded_share(context.upstream["hdbscan_mask"], earlier),
    }
    for check, answer in answers.items():
        context.check(check, *answer)
    rows = [{"name": check.name, "passed": passed, "finding": said} for check, (passed, said) in answers.items()]
    context.write(HEALTH, HEALTH.from_rows(rows))


def _on_days_with_data(detections: Result) -> pl.DataFrame:
    sensor_days = detections.read(SENSOR_DAYS)
    return sensor_days.join(days_of(sensor_days).filter("has_data"), "day", how="semi")


def _stopped_sensors(detections: Result, last_month: Result | None) -> tuple[bool, str]:
    """Within the month, silence is seen only after a sensor's first row. Last month shows which were there before."""
    if last_month is None:
        return True, "There is no last month."
    now, before = _on_days_with_data(detections), _on_days_with_data(last_month)
    daily = before.group_by("sensor").agg(pl.median("rows"))
    gone = daily.filter(pl.col("rows") * now["day"].n_unique() >= BUSY_ROWS_A_DAY).join(now, "sensor", how="anti")
    idle_at_first = now.filter(pl.col("day") == pl.min("day"), rows=0)
    late = daily.filter(pl.col("rows") >= BUSY_ROWS_A_DAY).join(idle_at_first, "sensor", how="semi")
    faults = [
        f"{words}: {some_of(sensors['sensor'].sort().to_list())}."
        for words, sensors in (
            ("Sensors that had rows last month have none", gone),
            ("Sensors that were busy last month have no rows on this month's first day with data", late),
        )
        if sensors.height
    ]
    return not faults, " ".join(faults) or "No sensor has stopped since last month."


def _trips_a_day(month: dict[str, Result]) -> float:
    facts = month["transitions"].facts
    return facts.get("trips", facts["rows"]) / _on_days_with_data(month["detections"])["day"].n_unique()


def _volume(month: dict[str, Result], earlier: list[dict[str, Result]]) -> tuple[bool, str]:
    trips = _trips_a_day(month)
    before = [_trips_a_day(other) for other in earlier if {"detections", "transitions"} <= other.keys()]
    stated = f"The month has {trips:,.0f} trips per day with data."
    if not before:
        return True, f"{stated} There is no earlier month."
    usual = statistics.median(before)
    return usual / 2 <= trips <= usual * 2, f"{stated} Earlier months had about {usual:,.0f}."


def _method(result: Result) -> tuple[str, dict[str, Any]]:
    return result.manifest.inputs.code, result.manifest.inputs.settings


def _excluded_share(mask: Result, earlier: list[dict[str, Result]]) -> tuple[bool, str]:
    share = mask.facts["excluded_share_of_cells"]
    masks = [other["hdbscan_mask"] for other in earlier if "hdbscan_mask" in other]
    before = [other.facts["excluded_share_of_cells"] for other in masks if _method(other) == _method(mask)]
    stated = f"Clustering excludes {share:.0%} of the month's cells."
    if not before:
        return True, f"{stated} No earlier month was clustered in the same way."
    usual = statistics.median(before)
    return abs(share - usual) <= 0.15, f"{stated} Earlier months excluded about {usual:.0%}."
