"""Tables about how far a month's discovery and decisions can be trusted."""

import polars as pl

from odpipeline.warehouse.table import Column, Table, count, share, text
from odpipeline.warehouse.tables.enrichment import CANDIDATE, OUTCOME

VERDICT = Column(
    "verdict",
    pl.String,
    "chance if the variable's link to the reference could be luck; else stable if the seeds agree; else fragile.",
    nullable=True,
    one_of=("stable", "fragile", "chance"),
)
JUDGEMENT = (
    text("reference", "The accepted candidate against which it was judged.", nullable=True),
    share("entropy", "Relative entropy of the label shares."),
    share("diversity", "Normalised Gini-Simpson diversity of the label shares."),
    share("nmi", "NMI with the reference's labels. Null if it was not computed.", nullable=True),
    share("reference_entropy", "The entropy that it had to exceed.", nullable=True),
    share("reference_diversity", "The diversity that it had to exceed.", nullable=True),
    share("reference_nmi", "The NMI that it had to reach.", nullable=True),
    OUTCOME,
)
CONFIGURATION = (
    count("min_cluster_size", "HDBSCAN's smallest cluster."),
    count("min_samples", "HDBSCAN's neighbours for a core distance."),
    Column("cluster_selection_epsilon", pl.Float64, "The distance below which clusters are not split.", at_least=0),
    count("k", "The clusters found."),
    share("excluded_share_of_cells", "Cells labelled noise."),
)
_INDICES = (
    Column("silhouette", pl.Float64, "Mean Silhouette, of a seeded sample in large months. Higher is better.", True),
    Column("davies_bouldin", pl.Float64, "Davies-Bouldin index. Lower is better.", True, 0),
    Column("calinski_harabasz", pl.Float64, "Calinski-Harabasz index. Higher is better.", True, 0),
)

EVIDENCE = Table(
    "evidence",
    "One row per fitted candidate: how far its decision can be trusted.",
    (
        CANDIDATE,
        count("seeds", "Clustering seeds under which the step was taken, the configured one included."),
        count("seeds_accepting", "Seeds under which the rule accepts it."),
        count("seeds_agreeing", "Seeds under which the rule accepts or rejects it as the decision record does."),
        text("level", "What was permuted: cell, pair, sensor or day."),
        count("permutations", "Permutations drawn."),
        share("explained_variance", "The share of its variance that the reference partition explains."),
        share("explained_by_chance", "The mean of that share over the permutations."),
        share("p_value", "The share of the permutations, and the real order, that explain at least as much."),
        VERDICT,
        text("explanation", "The verdict in words."),
    ),
    unique=("candidate",),
)

EVIDENCE_SEEDS = Table(
    "evidence_seeds",
    "One row per fitted candidate and clustering seed: the same step, with both partitions refitted under that seed.",
    (CANDIDATE, count("seed", "The k-means seed."), *JUDGEMENT),
    unique=("candidate", "seed"),
)

HANDOFF = Table(
    "handoff",
    "Two rows, comparing HDBSCAN's partition of the retained cells with Epoch 0's. It never enters the rule.",
    (
        Column("partition", pl.String, "Which of the two.", one_of=("hdbscan", "baseline")),
        count("cells", "The retained cells."),
        count("k", "HDBSCAN's clusters, which Epoch 0 is asked for."),
        count("k_occupied", "Labels that at least one cell has."),
        *_INDICES,
        share("entropy", "Relative entropy of the label shares."),
        share("diversity", "Normalised Gini-Simpson diversity of the label shares."),
        Column("ari", pl.Float64, "Adjusted Rand index of the two partitions; the same in both rows.", False, -1, 1),
        share("nmi", "NMI of the two partitions; the same in both rows."),
    ),
    unique=("partition",),
)

DISCOVERY_COMPARISON = Table(
    "discovery_comparison",
    "One row per HDBSCAN configuration. The indices are null for a lone configuration, and where K is below 2.",
    (
        *CONFIGURATION,
        share("excluded_share_of_trips", "The trips in those cells."),
        *_INDICES,
        Column("mean_rank", pl.Float64, "Its mean rank on the three indices; 1 is best.", True, 1),
        Column("selected", pl.Boolean, "Whether it fixed the month's population."),
    ),
)

DECISIONS_VIEW = "SELECT * FROM decision_record LEFT JOIN evidence USING (month, candidate) ORDER BY month, position"
