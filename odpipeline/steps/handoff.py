"""The step that measures the hand-off from HDBSCAN to BIRCH."""

from odpipeline.enrichment.handoff import compare
from odpipeline.enrichment.rule import BASELINE
from odpipeline.markdown import markdown_table
from odpipeline.steps.decisions import DECISIONS
from odpipeline.steps.epochs import epoch_name, read_epoch
from odpipeline.steps.step import Step
from odpipeline.steps.stored_variables import retained_structure
from odpipeline.steps.task import Task
from odpipeline.warehouse.tables.enrichment import HDBSCAN_MASK
from odpipeline.warehouse.tables.evidence import HANDOFF

_EPOCH_0 = epoch_name(BASELINE)


def _handoff(task: Task) -> None:
    mask = task.upstream["hdbscan_mask"]
    discovered = mask.read(HDBSCAN_MASK).filter("retained")["label"].to_numpy()
    rows = compare(retained_structure(task), discovered, read_epoch(task.upstream[_EPOCH_0]).labels, mask.facts["k"])
    task.write(HANDOFF, HANDOFF.from_rows(rows))
    task.note(ari=rows[0]["ari"], nmi=rows[0]["nmi"])
    task.previews["handoff"] = markdown_table(HANDOFF.from_rows(rows))


HANDOFF_STEP = Step(
    "handoff",
    "enrichment",
    HANDOFF.description,
    _handoff,
    [HANDOFF],
    # It waits for the decisions, so that they never wait for it.
    reads=["hdbscan_mask", _EPOCH_0, DECISIONS],
    column_sources=dict.fromkeys(["ari", "nmi"], ("hdbscan_mask.label", f"{_EPOCH_0}.label")),
)
