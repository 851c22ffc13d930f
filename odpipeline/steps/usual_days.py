"""The step that finds what is usual in a month, and what was not."""

import numpy as np
import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Consulted, Step
from odpipeline.enrichment.variable import Variable
from odpipeline.feedback.markdown import markdown_table
from odpipeline.settings.model import Settings
from odpipeline.steps.shared import stored_counts
from odpipeline.steps.shared.stored_counts import COUNTS_COLUMNS, heard_from, read_counts
from odpipeline.warehouse.tables import patterns as tables
from odpipeline.warehouse.tables.mobility import SENSORS

USUAL_DAYS = "usual_days"
_MONTHS_REMEMBERED = 3


def usual_days_step(settings: Settings) -> Step:
    return Step(
        USUAL_DAYS,
        "patterns",
        f"Families of daily rhythms, unusual days and gaps in service. {tables.PAIR_FAMILIES.description}",
        _usual_days,
        [
            *(tables.PAIR_FAMILIES, tables.CLUSTER_FAMILIES, tables.FAMILY_RHYTHMS),
            *(tables.DAILY_TRIPS, tables.UNUSUAL_DAYS, tables.LASTING_CHANGES, tables.SERVICE_GAPS),
        ],
        reads=[*stored_counts.COUNTS_READS, "detections"],
        consults=[Consulted(USUAL_DAYS, months_back) for months_back in range(1, _MONTHS_REMEMBERED + 1)],
        settings=[*stored_counts.COUNTS_SETTINGS, "source.kind", "usual_days"],
        column_sources={end: [f"od_tensor.{end}"] for end in ("origin", "destination")}
        | dict.fromkeys(["family", "confidence", "trips", "usual_trips"], COUNTS_COLUMNS),
    )


def _usual_days(context: StepContext) -> None:
    from odpipeline.patterns.identity import KnownFamilies
    from odpipeline.patterns.result_tables import usual_day_tables
    from odpipeline.patterns.usual import usual_month

    counts, _ = read_counts(context)
    known = None
    if context.consulted:
        latest = context.consulted[min(context.consulted, key=lambda wanted: wanted.months_back)]
        known = KnownFamilies.from_table(latest.read(tables.FAMILY_RHYTHMS), latest.facts["highest_family"])
    month = usual_month(counts, context.settings.usual_days, heard_from(context, counts), known and len(known.numbers))
    found = usual_day_tables(month, known)
    for table, rows in found.items():
        context.write(table, rows)
    families = found[tables.CLUSTER_FAMILIES]
    context.note(families=families.height, highest_family=max(*families["family"], known.highest if known else 0))
    context.note(**{f"unusual_{scope}_days": of_scope.unusual.height for scope, of_scope in month.surprises.items()})
    context.previews["family_table"] = markdown_table(families.select("family", "name", "pairs", "share"))
    if not found[tables.UNUSUAL_DAYS].is_empty():
        context.previews["unusual_day_table"] = markdown_table(_most_unusual(context, found[tables.UNUSUAL_DAYS]))


def _most_unusual(context: StepContext, days: pl.DataFrame) -> pl.DataFrame:
    sensors = context.upstream["sensors"].read(SENSORS)
    names = pl.col("sensor", "origin", "destination").replace(sensors["sensor"], sensors["name"])
    where = pl.coalesce("sensor", pl.format("{} to {}", "origin", "destination"), pl.lit("the city"))
    top = days.sort(pl.col("scope") != "city", "p_value").head(10).with_columns(names)
    return top.select("day", where.alias("where"), "trips", pl.col("expected").round(1))


def read_usual_day_structure(context: StepContext) -> Variable:
    """The structural features of every cell, from the stored families and unusual days."""
    from odpipeline.patterns.families import Families
    from odpipeline.patterns.features import usual_day_structure
    from odpipeline.patterns.identity import KnownFamilies

    (counts, _), stored = read_counts(context), context.upstream[USUAL_DAYS]
    pairs = stored.read(tables.PAIR_FAMILIES).with_row_index("pair")
    known = KnownFamilies.from_table(stored.read(tables.FAMILY_RHYTHMS))
    family = np.searchsorted(known.numbers, pairs["family"])
    families = Families(known.rhythms, family, pairs["confidence"].to_numpy(), pairs["usual_trips"].to_numpy())
    unusual = stored.read(tables.UNUSUAL_DAYS).join(pairs, on=["origin", "destination"])
    return usual_day_structure(counts, families, *unusual.select("pair", pl.col("day").dt.day() - 1).to_numpy().T)
