"""The step that compares a month with the one before. It stands apart so that a rerun reaches only the next month."""

import polars as pl

from odpipeline.markdown import markdown_table
from odpipeline.reporting import comparison
from odpipeline.steps.decisions import DECISIONS
from odpipeline.steps.profiles import PROFILES, RESULTS_GROUP
from odpipeline.steps.step import Consulted, Step
from odpipeline.steps.task import Result, Task
from odpipeline.warehouse.tables import profiles as tables
from odpipeline.warehouse.tables.enrichment import DECISION_RECORD
from odpipeline.warehouse.tables.evidence import EVIDENCE

_COMPARED = (PROFILES, DECISIONS, "evidence")


def judged_decisions(record: Result, evidence: Result | None) -> pl.DataFrame:
    """The decision record, with each candidate's evidence beside it."""
    verdicts = evidence.read(EVIDENCE) if evidence else EVIDENCE.from_rows([])
    return record.read(DECISION_RECORD).join(verdicts, on="candidate", how="left", maintain_order="left")


def _compare(task: Task) -> None:
    previous, min_devices = task.month.shifted(-1).key, task.settings.privacy.min_devices
    profiles, record, evidence = (task.consulted.get(Consulted(name, months_back=1)) for name in _COMPARED)
    if not (profiles and record):
        task.note(not_compared=f"There are no results for {previous} to compare with.")
        return
    if profiles.facts["min_devices"] != min_devices:
        task.note(not_compared=f"{previous} was published under another privacy threshold. Run it again to compare.")
        return
    months = (task.upstream[PROFILES], profiles)
    now, before = (month.read(tables.CLUSTER_FAMILIES) for month in months)
    families = comparison.family_changes(now, before, min_devices)
    flows = comparison.flow_changes(*(month.read(tables.PUBLISHED_FLOWS) for month in months))
    decisions = comparison.decision_changes(
        judged_decisions(task.upstream[DECISIONS], task.upstream["evidence"]), judged_decisions(record, evidence)
    )
    task.write(tables.FAMILY_CHANGES, families)
    task.write(tables.FLOW_CHANGES, flows)
    task.write(tables.DECISION_CHANGES, decisions)
    task.note(compared_with=previous, decisions_changed=decisions.height)
    task.previews |= {
        "families": markdown_table(families.select(tables.FAMILY_CHANGES.schema.names())),
        "flows_that_changed_most": markdown_table(flows.head(10)),
        "decisions": markdown_table(decisions),
    }


COMPARISON_STEP = Step(
    "month_comparison",
    RESULTS_GROUP,
    "Families, flows and decisions against last month's. It is empty where last month has no results.",
    _compare,
    [tables.FAMILY_CHANGES, tables.FLOW_CHANGES, tables.DECISION_CHANGES],
    reads=_COMPARED,
    consults=[Consulted(name, months_back=1) for name in _COMPARED],
    settings=["privacy"],
    column_sources={name: [f"{PROFILES}.{name}"] for name in ("family", "trips")},
)
