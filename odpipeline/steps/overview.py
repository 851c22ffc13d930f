"""The product that writes the index of every month's report."""

from collections.abc import Mapping

import polars as pl

from odpipeline.engine.context import ProductContext
from odpipeline.engine.result import Result
from odpipeline.engine.step import Product
from odpipeline.reporting.results import MonthSummary
from odpipeline.settings.model import Settings
from odpipeline.simulation.marking import is_simulated
from odpipeline.steps.report import REPORT
from odpipeline.steps.shared.stored_travel import FLOWS, volume_of
from odpipeline.warehouse.tables import mobility, patterns, profiles

_POOLED = "pooled_effects"


def overview_product(settings: Settings) -> Product:
    return Product(
        "overview",
        "data/reports/index.html: every month, with trends, pooled effects, data quality and links.",
        _overview,
        reads=["detections", "transitions", "od_tensor", "usual_days", "recurrence", FLOWS, "exports", REPORT, _POOLED],
        settings=["title"],
    )


def _overview(context: ProductContext) -> None:
    from odpipeline.reporting.overview import render_overview

    settings = context.settings
    months = [_summary(key, steps) for key, steps in context.months.items() if "od_tensor" in steps]
    effects = context.products[_POOLED].read(patterns.POOLED_EFFECTS)
    page = render_overview(settings.title, months, effects, is_simulated=is_simulated(context.workspace.root))
    context.deliverable("reports/index.html").write_bytes(page.encode())
    context.note(file="data/reports/index.html", months=len(months))


def _summary(month: str, steps: Mapping[str, Result]) -> MonthSummary:
    """A month may lack any step after the tensor: it failed there, or an earlier release stored it."""
    volume, published, report = volume_of(steps), steps.get(FLOWS), steps.get(REPORT)
    recurrence = steps["recurrence"].read(patterns.RECURRENCE, "of", "verdict") if "recurrence" in steps else None
    return MonthSummary(
        month=month,
        trips=volume.trips,
        days_with_data=volume.days,
        trips_per_day=volume.trips_per_day,
        faulty_share=_faulty_share([steps[name] for name in ("detections", "transitions") if name in steps]),
        families=published.read(profiles.PUBLISHED_FAMILIES).drop_nulls(["name", "share"]).to_dicts()
        if published
        else [],
        recurrence={} if recurrence is None else dict(recurrence.drop_nulls().iter_rows()),
        headlines=report.facts.get("headlines", []) if report else [],
        notices=report.facts.get("notices", []) if report else [],
        has_report=report is not None,
        has_exports="exports" in steps,
    )


def _faulty_share(stages: list[Result]) -> float | None:
    """The share lost to faults at either stage. It is unknown if a purge has taken a stage's counts."""
    if len(stages) < 2:
        return None
    faults = [name for name, reason in mobility.REASONS.items() if reason.kind == "fault"]
    kept = 1.0
    for stage in stages:
        lost = stage.read(mobility.DROPPED).filter(pl.col("reason").is_in(faults))["rows"].sum()
        # Round trips share their reason with faults, and are none.
        lost -= stage.facts.get("round_trips", 0)
        kept *= 1 - lost / max(stage.read(mobility.ROW_COUNTS)["rows_in"][0], 1)
    return 1 - kept
