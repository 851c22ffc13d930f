"""The step that compares a month with the one before. It stands apart so that a rerun reaches only the next month."""

import polars as pl

from odpipeline.engine.context import Result, StepContext
from odpipeline.engine.step import Consulted, Step
from odpipeline.feedback.markdown import markdown_table
from odpipeline.reporting import comparison
from odpipeline.settings.model import Settings
from odpipeline.steps.cluster_profiles import PROFILES, RESULTS_GROUP
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.warehouse.tables import profiles as tables
from odpipeline.warehouse.tables.enrichment import DECISION_RECORD
from odpipeline.warehouse.tables.evidence import EVIDENCE

COMPARISON = "month_comparison"
COMPARISON_TABLES = [tables.MONTH_COMPARISON, tables.FAMILY_CHANGES, tables.FLOW_CHANGES, tables.DECISION_CHANGES]
_COMPARED = (PROFILES, DECISIONS, "evidence")


def judged_decisions(record: Result, evidence: Result | None) -> pl.DataFrame:
    """The decision record, with each candidate's evidence beside it."""
    verdicts = evidence.read(EVIDENCE) if evidence else EVIDENCE.from_rows([])
    return record.read(DECISION_RECORD).join(verdicts, on="candidate", how="left", maintain_order="left")


def _compare(context: StepContext) -> None:
    previous, min_devices = context.month.shifted(-1).key, context.settings.privacy.min_devices
    profiles, record, evidence = (context.consulted.get(Consulted(name, months_back=1)) for name in _COMPARED)
    summary = {"previous_month": previous, "trips": _trips(context.upstream[PROFILES])}
    if not (profiles and record):
        summary["not_compared"] = f"There are no results for {previous} to compare with."
    elif profiles.facts["min_devices"] != min_devices:
        summary["not_compared"] = f"{previous} was published under another privacy threshold. Run it again to compare."
    else:
        summary["previous_trips"] = _trips(profiles)
        _write_changes(context, profiles, judged_decisions(record, evidence))
    context.write(tables.MONTH_COMPARISON, tables.MONTH_COMPARISON.from_rows([summary]))
    context.note(**summary)


def _trips(profiles: Result) -> int:
    return sum(profiles.read(tables.SUPPRESSION, "published_trips", "withheld_trips").row(0))


def _write_changes(context: StepContext, profiles: Result, earlier_decisions: pl.DataFrame) -> None:
    months = (context.upstream[PROFILES], profiles)
    now, before = (month.read(tables.CLUSTER_FAMILIES) for month in months)
    families = comparison.family_changes(now, before, context.settings.privacy.min_devices)
    flows = comparison.flow_changes(*(month.read(tables.PUBLISHED_FLOWS) for month in months))
    decisions = comparison.decision_changes(
        judged_decisions(context.upstream[DECISIONS], context.upstream["evidence"]), earlier_decisions
    )
    context.write(tables.FAMILY_CHANGES, families)
    context.write(tables.FLOW_CHANGES, flows)
    context.write(tables.DECISION_CHANGES, decisions)
    context.previews |= {
        "families": markdown_table(families.select(tables.FAMILY_CHANGES.schema.names())),
        "flows_that_changed_most": markdown_table(flows.head(10)),
        "decisions": markdown_table(decisions),
    }


def month_comparison_step(settings: Settings) -> Step:
    return Step(
        COMPARISON,
        RESULTS_GROUP,
        "Families, flows and decisions against last month's. A month with none before it is not held up.",
        _compare,
        COMPARISON_TABLES,
        reads=_COMPARED,
        consults=[Consulted(name, months_back=1) for name in _COMPARED],
        settings=["privacy"],
        revision=2,
    )
