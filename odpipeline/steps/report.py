"""The step that writes a month's report."""

from collections.abc import Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Consulted, Step
from odpipeline.feedback.markdown import escaped
from odpipeline.reporting.cell_facts import period_names
from odpipeline.reporting.disclosure import rounded
from odpipeline.reporting.findings import findings
from odpipeline.reporting.results import Changes, Results, Study
from odpipeline.reporting.suppression import stated
from odpipeline.settings.model import Settings
from odpipeline.steps.cluster_profiles import PROFILES, RESULTS_GROUP
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.epochs import chain_of, epoch_name
from odpipeline.steps.month_comparison import COMPARISON, COMPARISON_TABLES, judged_decisions
from odpipeline.warehouse.tables import mobility, profiles
from odpipeline.warehouse.tables.enrichment import EPOCH_COSTS
from odpipeline.warehouse.tables.evidence import DISCOVERY_COMPARISON, HANDOFF

_MOVEMENT = ("sensors", "detections", "transitions", "od_tensor")


def report_step(settings: Settings, earlier: Sequence[Step]) -> Step:
    """It shows the settings that the earlier steps depend on, and so none about brokers, schedules or clusters."""
    studies = [step for step in earlier if step.on_demand]
    chain = map(epoch_name, chain_of(settings))
    return Step(
        "report",
        RESULTS_GROUP,
        "data/reports/MONTH.html: the month's findings, in one file that works offline.",
        partial(_report, studies),
        [],
        reads=[*_MOVEMENT, "hdbscan_mask", *chain, DECISIONS, "handoff", "evidence", PROFILES, COMPARISON],
        consults=[Consulted(step.name) for step in studies],
        settings=sorted({key for step in earlier if not step.on_demand for key in step.settings}),
    )


def _report(studies: Sequence[Step], context: StepContext) -> None:
    # Matplotlib and Jinja are slow to import, and a run with nothing to do needs neither.
    from odpipeline.reporting.page import render
    from odpipeline.reporting.previews import chart_previews

    results, name = _results(context, studies), f"reports/{context.month.key}.html"
    size = context.deliverable(name).write_bytes(render(results).encode())
    context.note(file=f"data/{name}", megabytes=round(size / 1e6, 1))
    context.previews["findings"] = "\n".join(
        f"- **{escaped(finding.headline)}** {escaped(finding.detail)}" for finding in findings(results)
    )
    context.previews |= chart_previews(results)


def _results(context: StepContext, studies: Sequence[Step]) -> Results:
    from odpipeline.simulation.workspace import is_simulated

    settings, upstream, min_devices = context.settings, context.upstream, context.settings.privacy.min_devices
    profiled, counting = upstream[PROFILES], [upstream["detections"], upstream["transitions"]]
    sensor_days, flows = upstream["detections"].read(mobility.SENSOR_DAYS), profiled.read(profiles.PUBLISHED_FLOWS)
    # A destination may have been reached only after the month's end.
    in_use = pl.col("sensor").is_in(pl.concat([sensor_days["sensor"], flows["destination"]]).implode())
    return Results(
        month=context.month.key,
        timezone=settings.timezone,
        is_simulated=is_simulated(context.workspace.root),
        has_devices=settings.source.kind == "detections",
        min_devices=min_devices,
        periods=period_names(settings.enrichment.day_period_starts),
        distances=profiled.facts["distances"],
        sensors=upstream["sensors"].read(mobility.SENSORS).filter(in_use),
        row_counts=pl.concat(stage.read(mobility.ROW_COUNTS) for stage in counting),
        dropped=pl.concat(stage.read(mobility.DROPPED) for stage in counting),
        silent_days=sensor_days.filter("silent"),
        trips=upstream["od_tensor"].facts["trips"],
        cells=upstream["od_tensor"].facts["cells"],
        mask=upstream["hdbscan_mask"].facts,
        decisions=judged_decisions(upstream[DECISIONS], upstream["evidence"]),
        exclusion=profiled.read(profiles.EXCLUSION_SHARES),
        flows=flows,
        families=_publishable(profiled.read(profiles.CLUSTER_FAMILIES), min_devices),
        clusters=_publishable(profiled.read(profiles.CLUSTER_PROFILES), min_devices),
        suppression=stated(profiled.read(profiles.SUPPRESSION), min_devices),
        changes=_changes(context),
        handoff=upstream["handoff"].read(HANDOFF),
        discovery=upstream["hdbscan_mask"].read(DISCOVERY_COMPARISON),
        costs=pl.concat(upstream[epoch_name(name)].read(EPOCH_COSTS) for name in chain_of(settings)),
        studies=[
            Study(step.name, result.facts["summary"], result.read(step.tables[0]))
            for step in studies
            if (result := context.consulted.get(Consulted(step.name)))
        ],
        settings=_without_folders(
            settings.values(context.step.settings) | {"transitions.max_minutes": settings.max_minutes}
        ),
    )


def _publishable(rows: pl.DataFrame, min_devices: int) -> pl.DataFrame:
    return (
        rows.filter("published")
        .drop("published", "devices", "conditions", "prototype_cell_id")
        .with_columns(
            rounded(pl.col("cells", "trips"), min_devices),
            pl.col("precision", "recall").round(2),
            pl.col("pair_day_trips").round().cast(pl.Int64),
            minutes=(pl.col("duration_s") / 60).round().cast(pl.Int64),
            km=(pl.col("distance_m") / 1000).round(1),
        )
        .drop("duration_s", "distance_m")
    )


def _changes(context: StepContext) -> Changes | str:
    summary, *changes = map(context.upstream[COMPARISON].read, COMPARISON_TABLES)
    return summary["not_compared"][0] or Changes(summary["previous_month"][0], summary["previous_trips"][0], *changes)


def _without_folders(settings: dict[str, Any]) -> dict[str, Any]:
    """The report gets published, and folders can name people and servers."""
    return {
        key: PurePath(value).name if key.endswith((".path", ".network")) else value
        for key, value in sorted(settings.items())
        if value not in (None, "", [], {})
    }
