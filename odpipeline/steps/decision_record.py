"""The step that gathers a month's decisions."""

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.feedback.markdown import markdown_table
from odpipeline.settings.model import Settings
from odpipeline.steps.epochs import chain_of, epoch_name
from odpipeline.warehouse.tables.enrichment import DECISION_RECORD, EPOCH_DECISIONS

DECISIONS = "decision_record"


def decisions_step(settings: Settings) -> Step:
    chain = [epoch_name(name) for name in chain_of(settings)]
    return Step(
        DECISIONS,
        "enrichment",
        f"The month's auditable record. {DECISION_RECORD.description}",
        _decision_record,
        [DECISION_RECORD],
        reads=chain,
        settings=["enrichment.candidates"],
        column_sources=dict.fromkeys(
            ["k_occupied", "entropy", "diversity", "nmi", "outcome"], tuple(f"{step}.label" for step in chain)
        )
        | {"k": ["hdbscan_mask.label"]},
    )


def _decision_record(context: StepContext) -> None:
    record = pl.concat(result.read(EPOCH_DECISIONS) for result in context.upstream.values())
    context.write(DECISION_RECORD, record)
    accepted = record.filter(outcome="accepted")["candidate"]
    context.note(k=record["k"][0], accepted=", ".join(accepted) or "none", last_epoch=len(accepted))
    shown = record.select("candidate", "outcome", "epoch", "reference", "entropy", "diversity", "nmi", "reason")
    context.previews["decisions"] = markdown_table(shown)
