"""Tables from the mask to the decision record."""

from dataclasses import replace

import polars as pl

from odpipeline.warehouse.table import Column, Table, count, share, text
from odpipeline.warehouse.tables.mobility import CELL_ID

OUTCOMES = ("baseline", "accepted", "rejected_stage1", "rejected_stage2", "skipped")
CANDIDATE = text("candidate", "The variable tested, or baseline for Epoch 0.")
OUTCOME = Column(
    "outcome", pl.String, "What the rule decided. If K is below 2, all are skipped, the baseline too.", one_of=OUTCOMES
)
_VARIABLE = text("variable", "A candidate, or structure for the structural features.")

HDBSCAN_MASK = Table(
    "hdbscan_mask",
    "One row per cell of the tensor, in its order.",
    (
        CELL_ID,
        Column("label", pl.Int32, "Its HDBSCAN cluster, or -1 for noise.", at_least=-1),
        Column("retained", pl.Boolean, "Whether it is density-supported, and so takes part in every epoch."),
    ),
)

EPOCH_LABELS = Table(
    "epoch_labels",
    "One row per retained cell and fitted candidate, rejected ones too.",
    (CANDIDATE, CELL_ID, Column("label", pl.Int32, "Its cluster in that candidate's partition.", at_least=0)),
)

EPOCH_TREES = Table(
    "epoch_trees",
    "Each retained cell's place in a candidate's CF-tree, from which the tree's leaves are restored without a refit.",
    (
        CANDIDATE,
        Column("member", pl.Int32, "The subcluster that absorbed the cell. Null under the reference engine.", True, 0),
        Column("nearest", pl.Int32, "The subcluster whose centroid is nearest.", at_least=0),
    ),
)

EPOCH_COSTS = Table(
    "epoch_costs",
    "What each fit cost.",
    (
        CANDIDATE,
        count("features", "Columns in its matrix."),
        count("leaf_nodes", "Leaf nodes of its CF-tree."),
        count("subclusters", "Leaf subclusters of its CF-tree."),
        Column("seconds", pl.Float64, "Time to build the tree, cluster and label.", at_least=0),
        Column("peak_memory_mb", pl.Float64, "The process's highest resident memory meanwhile.", at_least=0),
    ),
    measured=True,
)

VARIABLE_COLUMNS = Table(
    "variable_columns",
    "How each column of a variable was encoded and scaled.",
    (
        _VARIABLE,
        text("feature", "The column."),
        text("level", "Where the variable is defined: cell, pair, sensor or day."),
        text("encoding", "How its values were made."),
        Column(
            "scaling", pl.String, "What was done to it.", one_of=("standardised", "indicator", "dropped as constant")
        ),
        Column("mean", pl.Float64, "Its mean over the cells: all of them for structure, else the retained."),
        Column("deviation", pl.Float64, "Its population standard deviation over the same cells.", at_least=0),
        count("filled", "Cells whose missing value was filled in."),
    ),
)

VARIABLE_VALUES = Table(
    "variable_values",
    "A variable's unscaled values, once per unit (a sensor, pair, slot, pair-day or distinct value).",
    (_VARIABLE, count("unit", "The unit's number."), Column("features", pl.List(pl.Float64), "Its values.")),
)

VARIABLE_UNITS = Table(
    "variable_units",
    "Which unit of a variable each cell takes its values from.",
    (
        _VARIABLE,
        CELL_ID,
        Column("unit", pl.Int32, "The unit.", at_least=0),
        Column("second_unit", pl.Int32, "The destination's unit, where a variable describes both ends.", True, 0),
    ),
)

DECISION_RECORD = Table(
    "decision_record",
    "One row for the baseline and one per candidate, in the order tested.",
    (
        count("position", "0 for the baseline, then the candidate's place in the order."),
        CANDIDATE,
        text("reference", "The latest accepted candidate, against which it was judged.", nullable=True),
        count("epoch", "Its epoch number. Only the baseline and accepted candidates have one.", nullable=True),
        count("k", "The requested number of clusters: HDBSCAN's."),
        count("k_occupied", "Labels that at least one cell has.", nullable=True),
        share("utilisation", "k_occupied / k.", nullable=True),
        share("entropy", "Relative entropy of the label shares.", nullable=True),
        share("diversity", "Normalised Gini-Simpson diversity of the label shares.", nullable=True),
        share("nmi", "NMI with the reference's labels. Null if it was not computed.", nullable=True),
        share("reference_entropy", "The entropy that it had to exceed.", nullable=True),
        share("reference_diversity", "The diversity that it had to exceed.", nullable=True),
        share("reference_nmi", "The NMI that it had to reach. Null until a candidate is accepted.", nullable=True),
        OUTCOME,
        text("reason", "The decision in words."),
        Column("features", pl.List(pl.String), "The columns that were clustered."),
    ),
    unique=("candidate",),
)

EPOCH_DECISIONS = replace(
    DECISION_RECORD, name="epoch_decisions", description="Each epoch's own row, before decision_record gathers them."
)
