"""Tables about the stored results themselves."""

import polars as pl

from odpipeline.spacetime.clocks import INSTANT
from odpipeline.warehouse.table import Column, Table, text
from odpipeline.warehouse.tables.enrichment import CANDIDATE, DECISION_RECORD, OUTCOME
from odpipeline.warehouse.tables.evidence import VERDICT

_RUN = text("run_id", "The Dagster run that computed it.")

LINEAGE = Table(
    "lineage",
    "One row per input of each stored asset.",
    (
        text("asset", "The asset."),
        text("data_version", "The fingerprint of its tables."),
        _RUN,
        Column("computed_at", INSTANT, "When."),
        Column("kind", pl.String, "The kind of input.", one_of=("file", "setting", "upstream", "consulted", "code")),
        text("name", "The file, the setting's key or the upstream asset."),
        text("value", "The file's SHA-256, the setting as JSON, or a version."),
    ),
)

EPOCH_LINEAGE = Table(
    "epoch_lineage",
    "One row per epoch: why it was accepted or not, against what, on which columns and from which files.",
    (
        CANDIDATE,
        *(column for column in DECISION_RECORD.columns if column.name in ("epoch", "reference", "reason", "features")),
        OUTCOME,
        VERDICT,
        Column("files", pl.List(pl.String), "Every file that it depends on."),
        text("data_version", "The fingerprint of its tables."),
        _RUN,
    ),
)

DECISION_HISTORY = Table(
    "decision_history",
    "Every decision record that a month has had. The highest revision is the latest.",
    (
        Column(
            "revision",
            pl.Int64,
            "1 for the month's first record, and one more each time its inputs changed.",
            at_least=1,
        ),
        Column("recorded_at", INSTANT, "When."),
        _RUN,
        Column(
            "changes", pl.List(pl.String), "What differs from the revision before: files, settings, code, outcomes."
        ),
        text("inputs", "Every file, setting and code version behind it, as JSON."),
        *DECISION_RECORD.columns,
    ),
)

PROVENANCE_TABLES = (LINEAGE, EPOCH_LINEAGE, DECISION_HISTORY)
