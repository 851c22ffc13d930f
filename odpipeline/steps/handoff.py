"""The step that measures the hand-off from HDBSCAN to BIRCH."""

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.enrichment.handoff import compare
from odpipeline.enrichment.rule import BASELINE
from odpipeline.feedback.markdown import markdown_table
from odpipeline.settings.model import Settings
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.epochs import epoch_name, read_epoch
from odpipeline.steps.shared.stored_variables import no_clusters, retained_structure
from odpipeline.warehouse.tables.enrichment import HDBSCAN_MASK
from odpipeline.warehouse.tables.evidence import HANDOFF

_EPOCH_0 = epoch_name(BASELINE)


def _handoff(context: StepContext) -> None:
    if reason := no_clusters(context):
        return context.note(skipped=reason)
    mask = context.upstream["hdbscan_mask"]
    discovered = mask.read(HDBSCAN_MASK).filter("retained")["label"].to_numpy()
    rows = compare(
        retained_structure(context), discovered, read_epoch(context.upstream[_EPOCH_0]).labels, mask.facts["k"]
    )
    context.write(HANDOFF, HANDOFF.from_rows(rows))
    context.note(ari=rows[0]["ari"], nmi=rows[0]["nmi"])
    context.previews["handoff"] = markdown_table(HANDOFF.from_rows(rows))


def handoff_step(settings: Settings) -> Step:
    return Step(
        "handoff",
        "enrichment",
        HANDOFF.description,
        _handoff,
        [HANDOFF],
        # It waits for the decisions, so that they never wait for it.
        reads=["hdbscan_mask", _EPOCH_0, DECISIONS],
        column_sources=dict.fromkeys(["ari", "nmi"], ("hdbscan_mask.label", f"{_EPOCH_0}.label")),
        revision=2,
    )
