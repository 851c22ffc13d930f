"""The step that writes a month's files for other tools."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.result import Result
from odpipeline.engine.step import Step
from odpipeline.reporting import exports
from odpipeline.reporting.disclosure import rounding_step
from odpipeline.reporting.suppression import stated
from odpipeline.settings.model import Settings
from odpipeline.spacetime.day_periods import period_names
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.month_comparison import judged_decisions
from odpipeline.steps.shared.stored_travel import FLOWS, flows_in, partial_days
from odpipeline.steps.shared.zone_numbers import with_zone_numbers
from odpipeline.warehouse.tables.mobility import SENSORS
from odpipeline.warehouse.tables.profiles import SUPPRESSION


def exports_step(settings: Settings) -> Step:
    return Step(
        "exports",
        "results",
        "data/exports/MONTH/: published flows for flowmap.gl, QGIS and transport models, and the decision record.",
        _export,
        [],
        reads=["sensors", "usual_days", DECISIONS, "evidence", FLOWS],
        settings=["enrichment.day_period_starts", "privacy"],
        revision=2,
    )


def _export(context: StepContext) -> None:
    month, published = context.month.key, context.upstream[FLOWS]
    about = {"month": month} | ({"trial": trial} if (trial := context.workspace.trial) else {})
    withheld = statement(published.read(SUPPRESSION), published.facts["days_with_data"], partial_days(context.upstream))
    exports.write_files(
        context.deliverable(f"exports/{month}/{exports.FILES[0]}").parent,
        flows_in(published),
        with_zone_numbers(context.workspace, context.upstream["sensors"].read(SENSORS)),
        period_names(context.settings.enrichment.day_period_starts),
        about | {"decisions": decision_rows({month: context.upstream})},
        about | withheld,
    )
    pairs = withheld["pairs"]
    context.note(folder=f"data/exports/{month}", flows=pairs["published"], withheld_trips=pairs["withheld_trips"])


def decision_rows(months: Mapping[str, Mapping[str, Result]]) -> list[dict[str, Any]]:
    """Each month's decisions, with their evidence."""
    first = ["position", "candidate", "outcome", "verdict"]
    return [
        row | {"month": month}
        for month, results in months.items()
        if DECISIONS in results
        for row in judged_decisions(results[DECISIONS], results.get("evidence"))
        .select(*first, pl.exclude(first))
        .to_dicts()
    ]


def statement(
    levels: pl.DataFrame, days_with_data: int, partial: Sequence[date], *, exact: bool = True
) -> dict[str, Any]:
    """What suppression.json says of the table `suppression`."""
    min_devices = levels["min_devices"][0]
    said = stated(levels, min_devices, exact=exact)
    return {
        "days_with_data": days_with_data,
        "partial_days": list(map(str, partial)),
        "min_devices": min_devices,
        "pairs_rounded_to": 1 if exact else rounding_step(min_devices),
        "periods_rounded_to": rounding_step(min_devices),
        "pairs": said["pairs"],
        "periods": said["pair periods"],
    }
