"""The step that writes a month's report."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.result import Result
from odpipeline.engine.step import Consulted, Step
from odpipeline.reporting.clusters import for_publication
from odpipeline.reporting.results import Changes, Ground, Method, Results, Study
from odpipeline.reporting.suppression import stated
from odpipeline.settings.model import Settings
from odpipeline.simulation.marking import is_simulated
from odpipeline.spacetime.calendar import calendar_days
from odpipeline.spacetime.day_periods import period_names
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.epochs import chain_of, epoch_name
from odpipeline.steps.month_comparison import COMPARISON, COMPARISON_TABLES, judged_decisions
from odpipeline.steps.shared.stored_travel import FLOWS, PROFILES
from odpipeline.warehouse.tables import mobility, patterns, profiles
from odpipeline.warehouse.tables.enrichment import EPOCH_COSTS
from odpipeline.warehouse.tables.evidence import DISCOVERY_COMPARISON, HANDOFF
from odpipeline.warehouse.tables.mobility import ENDS
from odpipeline.warehouse.tables.roads import ROAD_LINES

REPORT = "report"
_CITY = ("sensors", "detections", "transitions", "od_tensor", "health", "usual_days", "effects", FLOWS, COMPARISON)
_METHOD = ("hdbscan_mask", "recurrence", DECISIONS, "handoff", "evidence", PROFILES)
# The report tells of gaps and losses in its own words, since those checks name files and settings.
_CHECKS_QUOTED = ("no_faulty_sensor", "no_double_counting", "usual_volume")


def report_step(settings: Settings, earlier: Sequence[Step]) -> Step:
    """It shows the settings that the earlier steps depend on, and so none about brokers, schedules or clusters."""
    studies = [step for step in earlier if step.on_demand]
    return Step(
        REPORT,
        "results",
        "data/reports/MONTH.html: where people went, when, and what changed, in one file that works offline.",
        partial(_report, studies),
        [],
        reads=[*_CITY, *(["routes"] if settings.routes else []), *_METHOD, *map(epoch_name, chain_of(settings))],
        consults=[Consulted(step.name) for step in studies],
        settings=sorted({"title", *(key for step in earlier if not step.on_demand for key in step.settings)}),
        revision=3,
    )


def _report(studies: Sequence[Step], context: StepContext) -> None:
    # Jinja is slow to import, and a run with nothing to do does not need it.
    from odpipeline.reporting.findings import headlines, notices
    from odpipeline.reporting.page import render
    from odpipeline.reporting.previews import previews

    results, name = _results(context, studies), f"reports/{context.month.key}.html"
    size = context.deliverable(name).write_bytes(render(results).encode())
    context.note(file=f"data/{name}", megabytes=round(size / 1e6, 1))
    context.note(notices=notices(results), headlines=[headline.sentence for headline in headlines(results)])
    context.previews |= previews(results)


def _results(context: StepContext, studies: Sequence[Step]) -> Results:
    settings, upstream, min_devices = context.settings, context.upstream, context.settings.privacy.min_devices
    published, usual, counting = (
        upstream[FLOWS],
        upstream["usual_days"],
        [upstream["detections"], upstream["transitions"]],
    )
    days = usual.read(patterns.DAILY_TRIPS, "day", "data")
    calendar = calendar_days(days["day"], settings.region).join(days, on="day")
    summary, *changes = map(upstream[COMPARISON].read, COMPARISON_TABLES)
    return Results(
        month=context.month.key,
        title=settings.title,
        timezone=settings.timezone,
        source_kind=settings.source.kind,
        is_simulated=is_simulated(context.workspace.root),
        trial=_without_folders(context.workspace.trial),
        settings=_without_folders(
            settings.values(context.step.settings) | {"transitions.max_minutes": settings.max_minutes}
        ),
        own_variables=list(settings.variables),
        lossy_stages=[step.manifest.step for step in counting if _has_failed(step, "few_rows_lost")],
        warnings=[
            step.manifest.findings[name].description
            for step in (*counting, upstream["health"])
            for name in _CHECKS_QUOTED
            if _has_failed(step, name)
        ],
        min_devices=min_devices,
        counts_devices=published.facts["counts_devices"],
        trips=published.facts["trips"],
        cells=upstream["od_tensor"].facts["cells"],
        row_counts=pl.concat(step.read(mobility.ROW_COUNTS) for step in counting),
        dropped=pl.concat(step.read(mobility.DROPPED) for step in counting),
        days=calendar.join(published.read(profiles.PUBLISHED_DAYS, "day", "trips", "expected"), on="day").sort("day"),
        unusual_days=published.read(profiles.PUBLISHED_UNUSUAL_DAYS),
        lasting_changes=published.read(profiles.PUBLISHED_LASTING_CHANGES),
        gaps=usual.read(patterns.SERVICE_GAPS),
        hours=published.read(profiles.PUBLISHED_HOURS),
        places=_places(upstream),
        periods=period_names(settings.enrichment.day_period_starts),
        flows=_flows(published.read(profiles.PUBLISHED_FLOWS)),
        families=published.read(profiles.PUBLISHED_FAMILIES),
        effects=upstream["effects"].read(patterns.EFFECTS),
        recurrence=upstream["recurrence"].read(patterns.RECURRENCE).rows_by_key("of", named=True, unique=True),
        suppression=stated(published.read(profiles.SUPPRESSION), min_devices),
        changes=Changes(summary.row(0, named=True), *changes),
        ground=Ground(
            upstream["sensors"].read(mobility.ZONE_OUTLINES),
            upstream["routes"].read(ROAD_LINES) if settings.routes else ROAD_LINES.from_rows([]),
        ),
        method=_method(context, studies),
    )


def _has_failed(step: Result, check: str) -> bool:
    return check in step.manifest.findings and not step.manifest.findings[check].passed


def _places(upstream: Mapping[str, Result]) -> pl.DataFrame:
    pairs = upstream["usual_days"].read(patterns.PAIR_FAMILIES, *ENDS)
    has_trips = pl.col("sensor").is_in(pl.concat(pairs.get_columns()).unique().implode())
    own_name = pl.when(pl.col("name").is_duplicated()).then(pl.format("{} ({})", "name", "sensor")).otherwise("name")
    return (
        upstream["sensors"]
        .read(mobility.SENSORS)
        .filter(has_trips)
        .with_columns(name=own_name)
        .join(upstream[FLOWS].read(profiles.PUBLISHED_PLACES), on="sensor", how="left")
        .sort("rank", -pl.sum_horizontal("trips_out", "trips_in"), "name", nulls_last=True)
    )


def _flows(published: pl.DataFrame) -> pl.DataFrame:
    """A row for each pair and period, with its family. Ranks settle the order where rounding has made counts equal."""
    of_families = published.drop_nulls("family").select(*ENDS, "period", "family", rank_in_family="rank")
    return (
        published.filter(pl.col("family").is_null())
        .drop("family")
        .join(of_families, on=[*ENDS, "period"], how="left")
        .sort(-pl.col("trips"), "rank", "rank_in_family", *ENDS, "period", nulls_last=True)
        .select(*ENDS, "period", "family", "trips")
    )


def _method(context: StepContext, studies: Sequence[Step]) -> Method:
    settings, upstream = context.settings, context.upstream
    clusters = for_publication(upstream[PROFILES].read(profiles.CLUSTER_PROFILES), settings.privacy.min_devices)
    return Method(
        mask=upstream["hdbscan_mask"].facts,
        decisions=judged_decisions(upstream[DECISIONS], upstream["evidence"]),
        clusters=clusters,
        exclusion=upstream[PROFILES].read(profiles.EXCLUSION_SHARES),
        handoff=upstream["handoff"].read(HANDOFF),
        discovery=upstream["hdbscan_mask"].read(DISCOVERY_COMPARISON),
        costs=pl.concat(upstream[epoch_name(name)].read(EPOCH_COSTS) for name in chain_of(settings)),
        studies=[
            Study(step.name, result.facts["summary"], result.read(step.tables[0]))
            for step in studies
            if (result := context.consulted.get(Consulted(step.name)))
        ],
    )


def _without_folders(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The report gets published, and folders can name people and servers."""
    return {
        key: PurePath(value).name if key.endswith((".path", ".network")) else value
        for key, value in sorted(settings.items())
        if value not in (None, "", [], {})
    }
