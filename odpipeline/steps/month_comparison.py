"""The step that compares a month with the one before. It stands apart so that a rerun reaches only the next month."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.result import Result
from odpipeline.engine.step import Consulted, Step
from odpipeline.feedback.markdown import markdown_table
from odpipeline.reporting import comparison
from odpipeline.reporting.flows import ALL_DAY, has_pair
from odpipeline.reporting.phrases import month_name
from odpipeline.settings.model import Settings
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.shared import stored_travel as stored
from odpipeline.warehouse.tables import profiles as tables
from odpipeline.warehouse.tables.enrichment import DECISION_RECORD
from odpipeline.warehouse.tables.evidence import EVIDENCE
from odpipeline.warehouse.tables.mobility import ENDS, OD_TENSOR
from odpipeline.warehouse.tables.patterns import PAIR_FAMILIES

COMPARISON = "month_comparison"
COMPARISON_TABLES = [tables.MONTH_COMPARISON, tables.FAMILY_CHANGES, tables.FLOW_CHANGES, tables.DECISION_CHANGES]
_COMPARED = ("od_tensor", "usual_days", stored.FLOWS, DECISIONS, "evidence")


def month_comparison_step(settings: Settings) -> Step:
    return Step(
        COMPARISON,
        "results",
        "Families, flows and decisions against last month's. A month with none before it is not held up.",
        _compare,
        COMPARISON_TABLES,
        reads=_COMPARED,
        consults=[Consulted(name, months_back=1) for name in (*_COMPARED, stored.PROFILES)],
        settings=["privacy"],
        revision=4,
    )


def judged_decisions(record: Result, evidence: Result | None) -> pl.DataFrame:
    """The decision record, with each candidate's evidence beside it."""
    verdicts = evidence.read(EVIDENCE) if evidence else EVIDENCE.from_rows([])
    return record.read(DECISION_RECORD).join(verdicts, on="candidate", how="left", maintain_order="left")


def _compare(context: StepContext) -> None:
    previous, facts = context.month.shifted(-1).key, context.upstream[stored.FLOWS].facts
    earlier = {wanted.step: result for wanted, result in context.consulted.items()}
    summary: dict[str, Any] = {"previous_month": previous} | stored.volume_of(context.upstream)._asdict()
    published = stored.publication(earlier)
    if not published or "od_tensor" not in earlier:
        summary["not_compared"] = f"There are no results for {month_name(previous)} to compare with."
    elif published.facts["min_devices"] != facts["min_devices"]:
        summary["not_compared"] = f"{month_name(previous)} has another privacy threshold. Run it again to compare."
    else:
        now, before = _compared(context.upstream, context.upstream[stored.FLOWS]), _compared(earlier, published)
        summary |= {f"previous_{name}": value for name, value in stored.volume_of(earlier)._asdict().items()}
        summary["change_pct"] = 100 * (summary["trips_per_day"] / summary["previous_trips_per_day"] - 1)
        summary["leader_under_threshold"] = _write_changes(context, now, before)
        if DECISIONS in earlier:
            months = (
                judged_decisions(month[DECISIONS], month.get("evidence")) for month in (context.upstream, earlier)
            )
            decisions = comparison.decision_changes(*months)
            context.write(tables.DECISION_CHANGES, decisions)
            context.previews["decisions"] = markdown_table(decisions)
    row = pl.DataFrame([dict.fromkeys(tables.MONTH_COMPARISON.schema) | summary])
    context.write(tables.fitted(tables.MONTH_COMPARISON, row), row)
    context.note(**summary)


def _compared(results: Mapping[str, Result], published: Result) -> comparison.Compared:
    """A month of the first release has no families of pairs."""
    tensor = results["od_tensor"]
    cells = tensor.scan(OD_TENSOR)
    if "usual_days" in results:
        pairs = results["usual_days"].read(PAIR_FAMILIES, *ENDS, "trips", "family")
    else:
        pairs = (
            cells.group_by(ENDS).agg(pl.col("trips").cast(pl.Float64).sum(), family=pl.lit(None, pl.Int64)).collect()
        )
    flows = stored.flows_in(published).filter(period=ALL_DAY)
    pairs = pairs.with_columns(pl.col("trips").cast(flows["trips"].dtype), published=has_pair(pairs, flows))
    volume = stored.volume_of(results)
    days = volume.trips / volume.trips_per_day
    return comparison.Compared(pairs, published.read(tables.PUBLISHED_FAMILIES), days, stored.has_devices(tensor))


def _write_changes(context: StepContext, now: comparison.Compared, before: comparison.Compared) -> bool:
    """Returns whether the flow that changed most has a side under the threshold."""
    min_devices = context.settings.privacy.min_devices
    families = comparison.family_changes(now, before, min_devices).select(tables.FAMILY_CHANGES.schema.names())
    flows = comparison.flow_changes(now, before, min_devices)
    context.write(tables.FAMILY_CHANGES, families)
    context.write(tables.fitted(tables.FLOW_CHANGES, flows), flows)
    context.previews |= {
        "families": markdown_table(families),
        "flows_that_changed_most": markdown_table(flows.head(10)),
    }
    return comparison.leader_is_under_threshold(flows, now, before, min_devices)
