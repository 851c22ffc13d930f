"""The studies' tables. Each study has a small summary, fit to print as it is, and the detail behind it."""

from dataclasses import replace

import polars as pl

from odpipeline.warehouse.table import Column, Table, count, share, text
from odpipeline.warehouse.tables.enrichment import CANDIDATE, OUTCOME
from odpipeline.warehouse.tables.evidence import CONFIGURATION, JUDGEMENT
from odpipeline.warehouse.tables.mobility import CELL_ID

_RECORDED = replace(OUTCOME, description="The outcome in the decision record.")
_OCCUPIED = count("k_occupied", "Labels that at least one cell has.")
_POSITION = count("position", "0 for the baseline, then the candidate's place in the chain.")
_STEP = (_POSITION, CANDIDATE, _OCCUPIED, *JUDGEMENT)
_SHUFFLE_SEED = count("seed", "The seed of the shuffle.")
_SETTING = (text("setting", "The one setting that was changed."), Column("value", pl.Float64, "Its value."))
_ORDERS = (count("orders", "Orders in which it was tested so."), count("accepted", "Those that accepted it."))
_DEPTH = Column("depth", pl.Int64, "1 for the month's excluded cells, 2 for what that leaves, and so on.", at_least=1)

SHUFFLED_SUMMARY = Table(
    "shuffled_summary",
    "One row per fitted candidate: its real values against shuffled ones, from the same accepted reference.",
    (
        CANDIDATE,
        _RECORDED,
        share("entropy", "With the real values."),
        share("entropy_low", "The lowest among the shuffles."),
        share("entropy_high", "The highest among the shuffles."),
        share("diversity", "With the real values."),
        share("diversity_low", "The lowest among the shuffles."),
        share("diversity_high", "The highest among the shuffles."),
        count("shuffles", "Shuffles tried."),
        count("shuffles_accepted", "Those that the rule accepts."),
    ),
)

SHUFFLED_CONTROLS = Table(
    "shuffled_controls",
    "One row per fitted candidate and shuffle, and one for its real values, each judged against the real reference.",
    (replace(_SHUFFLE_SEED, nullable=True, description="The seed of the shuffle. Null for the real values."), *_STEP),
)

SHUFFLED_CHAINS = Table(
    "shuffled_chains",
    "One row per step of each chain in which every candidate is shuffled, so that the references are shuffled too.",
    (_SHUFFLE_SEED, *_STEP),
)

ORDER_SUMMARY = Table(
    "order_summary",
    "One row per fitted candidate: how often it is accepted when the candidates come in other orders.",
    (
        CANDIDATE,
        _RECORDED,
        *_ORDERS,
        share("accepted_share", "accepted / orders."),
        text("best_after", "The accepted candidate that most raises that share, if any does.", nullable=True),
        text("worst_after", "The accepted candidate that most lowers it, if any does.", nullable=True),
    ),
)

ORDER_CONTEXTS = Table(
    "order_contexts",
    "One row per candidate and set of candidates that had been accepted when its turn came.",
    (CANDIDATE, Column("after", pl.List(pl.String), "That set, in the configured order."), *_ORDERS),
)

ORDER_DECISIONS = Table(
    "order_decisions",
    "One row per step of each order that was tried.",
    (count("order_id", "The order's number. 0 is the configured order."), *_STEP),
)

SENSITIVITY_SUMMARY = Table(
    "sensitivity_summary",
    "One row per value tried: what it does to the mask (HDBSCAN's settings) or to the decisions (threshold and k).",
    (
        *_SETTING,
        count("k", "Clusters found or asked for."),
        share("excluded_share_of_cells", "Cells labelled noise."),
        share("cells_changed", "Cells that change between retained and excluded.", nullable=True),
        count("decisions_changed", "Candidates that change between accepted and rejected.", nullable=True),
        text("accepted", "The accepted candidates.", nullable=True),
    ),
)

SENSITIVITY_MASK = Table(
    "sensitivity_mask",
    "One row per HDBSCAN setting tried, compared with the month's mask.",
    (
        *_SETTING,
        *CONFIGURATION,
        share("excluded_share_of_trips", "The trips in those cells."),
        share("cells_changed", "Cells that change between retained and excluded."),
        share("jaccard", "Cells that both masks retain, over those that either retains."),
        Column("ari", pl.Float64, "Adjusted Rand index over the cells that both retain.", True, -1, 1),
    ),
)

SENSITIVITY_DECISIONS = Table(
    "sensitivity_decisions",
    "One row per step of the chain under each other BIRCH threshold and K, on the month's own mask.",
    (*_SETTING, *_STEP),
)

ABLATION_SUMMARY = Table(
    "ablation_summary",
    "One row per representation: BIRCH and k-means, against mini-batch k-means run directly on the cells.",
    (
        CANDIDATE,
        _RECORDED,
        replace(OUTCOME, name="standalone_outcome", description="The same step, with both partitions made so."),
        _OCCUPIED,
        count("standalone_k_occupied", "The same, without BIRCH."),
        share("entropy", "Relative entropy of the label shares."),
        share("standalone_entropy", "The same, without BIRCH."),
        share("diversity", "Normalised Gini-Simpson diversity of the label shares."),
        share("standalone_diversity", "The same, without BIRCH."),
        share("agreement", "NMI of the two partitions."),
    ),
)

ABLATION_COSTS = Table(
    "ablation_costs",
    "What each standalone fit cost. epoch_costs has the same for the epochs.",
    (
        CANDIDATE,
        Column("seconds", pl.Float64, "Time to cluster and label.", at_least=0),
        Column("peak_memory_mb", pl.Float64, "The process's highest resident memory meanwhile.", at_least=0),
    ),
    measured=True,
)

RECURSION_SUMMARY = Table(
    "recursion_summary",
    "One row per round of discovery on the cells still excluded. The month's population stays as it is.",
    (
        _DEPTH,
        count("cells", "Cells still excluded when the round began."),
        count("k", "Clusters found among them."),
        share("recovered_share", "The share of those cells that the clusters hold."),
        share("largest_group_share", "The share of those cells that the largest cluster holds."),
        share("excluded_share_of_cells", "The share of the month's cells still excluded afterwards."),
        share("excluded_share_of_trips", "The trips in those cells."),
        text("stopped", "On the last round, why it is the last.", nullable=True),
    ),
)

RECURSION_LABELS = Table(
    "recursion_labels",
    "One row per excluded cell that a round recovered.",
    (CELL_ID, _DEPTH, Column("label", pl.Int32, "Its cluster within that round.", at_least=0)),
)
