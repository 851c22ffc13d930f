"""The step that says how far the month's families and clusters can be trusted."""

from functools import partial

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.enrichment.population import Configuration
from odpipeline.enrichment.variable import Variable
from odpipeline.mobility.cells import Cells
from odpipeline.settings.model import Settings
from odpipeline.steps.shared import stored_counts
from odpipeline.steps.shared.stored_variables import read_cells
from odpipeline.warehouse.tables.evidence import DISCOVERY_COMPARISON
from odpipeline.warehouse.tables.patterns import RECURRENCE


def recurrence_step(settings: Settings) -> Step:
    return Step(
        "recurrence",
        "results",
        RECURRENCE.description,
        _recurrence,
        [RECURRENCE],
        reads=[*stored_counts.COUNTS_READS, "usual_days", "hdbscan_mask"],
        settings=[*stored_counts.COUNTS_SETTINGS, "usual_days", "tensor", "engine"],
        column_sources={"ari": stored_counts.COUNTS_COLUMNS},
    )


def _recurrence(context: StepContext) -> None:
    from odpipeline.mobility.structure import day_structure
    from odpipeline.patterns.recurrence import Structure, recurrence, usual_days_of
    from odpipeline.patterns.usual import UsualMonth

    def own_days(cells: Cells, half: UsualMonth) -> Variable:
        return day_structure(cells, half.activity.everything.trips.data)

    settings, (counts, _) = context.settings, stored_counts.read_counts(context)
    tried = context.upstream["hdbscan_mask"].read(DISCOVERY_COMPARISON)
    configuration = Configuration(*tried.sort("selected", descending=True).select(Configuration._fields).row(0))
    structure: Structure | None = None
    if settings.tensor.structure == "usual_day":
        structure = usual_days_of
    elif not isinstance(settings.tensor.structure, list):
        structure = partial(own_days, read_cells(context))
    families = context.upstream["usual_days"].facts["families"]
    rows = recurrence(counts, settings.usual_days, families, configuration, structure, settings.engine)
    context.write(RECURRENCE, rows)
    context.note(**{f"{of}_recur": ari for of, ari in rows.drop_nulls("ari").select("of", "ari").iter_rows()})
    context.note(summary=rows.select(pl.col("explanation").str.join(" ")).item())
