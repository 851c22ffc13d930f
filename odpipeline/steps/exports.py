"""The step that writes a month's files for other tools."""

from pathlib import Path

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.reporting import exports
from odpipeline.reporting.cell_facts import period_names
from odpipeline.reporting.flows import pair_totals
from odpipeline.reporting.suppression import stated
from odpipeline.settings.model import Settings
from odpipeline.steps.cluster_profiles import PROFILES, RESULTS_GROUP
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.month_comparison import judged_decisions
from odpipeline.warehouse.tables.mobility import SENSORS
from odpipeline.warehouse.tables.profiles import PUBLISHED_FLOWS, SUPPRESSION


def _export(context: StepContext) -> None:
    month, min_devices = context.month.key, context.settings.privacy.min_devices
    sensors, flows = context.upstream["sensors"].read(SENSORS), context.upstream[PROFILES].read(PUBLISHED_FLOWS)
    periods = period_names(context.settings.enrichment.day_period_starts)

    def path(name: str) -> Path:
        return context.deliverable(f"exports/{month}/{name}")

    totals = pair_totals(flows).rename({"destination": "dest", "trips": "count"})
    exports.write_csv(totals, path("flows.csv"))
    exports.write_csv(sensors.rename({"sensor": "id"}), path("locations.csv"))
    exports.write_flow_lines(flows, sensors, periods, path("flows.geojson"))
    exports.write_matrices(flows, sensors, periods, path("matrices.omx"))
    exports.write_csv(sensors.select(pl.int_range(1, pl.len() + 1).alias("zone"), "sensor", "name"), path("zones.csv"))

    decisions = judged_decisions(context.upstream[DECISIONS], context.upstream["evidence"])
    first = ["position", "candidate", "outcome", "verdict"]
    record = decisions.select(*first, pl.exclude(first)).to_dicts()
    exports.write_json({"month": month, "decisions": record}, path("decision_record.json"))
    levels = stated(context.upstream[PROFILES].read(SUPPRESSION), min_devices)
    withheld = {"month": month, "min_devices": min_devices, "pairs": levels["pairs"], "periods": levels["pair periods"]}
    exports.write_json(withheld, path("suppression.json"))
    context.note(folder=f"data/exports/{month}", flows=totals.height, withheld_trips=levels["pairs"]["withheld_trips"])


def exports_step(settings: Settings) -> Step:
    return Step(
        "exports",
        RESULTS_GROUP,
        "data/exports/MONTH/: published flows for flowmap.gl, QGIS and transport models, and the decision record.",
        _export,
        [],
        reads=["sensors", DECISIONS, "evidence", PROFILES],
        settings=["enrichment.day_period_starts", "privacy"],
    )
