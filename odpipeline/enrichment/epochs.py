"""The chain of epochs as one pure step, which the assets, `enrich`, the evidence and the studies all take."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from odpipeline.clustering import indicators
from odpipeline.clustering.characterisation import Summary, partition, summarise
from odpipeline.enrichment import rule
from odpipeline.enrichment.variable import Variable, assemble
from odpipeline.settings.method import Characterisation, Engine


class Epoch(NamedTuple):
    """A decision and the partition that it was about."""

    decision: rule.Decision
    labels: np.ndarray


class Tree(NamedTuple):
    """A CF-tree's leaves without their centroids, which are large and follow from the rows."""

    member: np.ndarray | None
    nearest: np.ndarray
    leaf_nodes: int
    subclusters: int


class Fit(NamedTuple):
    features: list[str]
    tree: Tree
    labels: np.ndarray


def fit(variables: Sequence[Variable], k: int, options: Characterisation, engine: Engine) -> Fit:
    features, matrix = assemble(variables)
    summary = summarise(matrix, options.threshold, options.branching_factor, engine=engine)
    tree = Tree(summary.member, summary.nearest, summary.leaf_nodes, len(summary.counts))
    return Fit(features, tree, labels_from(summary, k, options, engine))


def labels_from(summary: Summary, k: int, options: Characterisation, engine: Engine) -> np.ndarray:
    return partition(summary, k, seed=options.seed, batch_size=options.batch_size, n_init=options.n_init, engine=engine)


def step(reference: Epoch | None, candidate: str, labels: np.ndarray, k: int) -> Epoch:
    """Judges a partition against the latest accepted epoch. Without one, it is the baseline."""
    entropy, diversity = indicators.evenness(labels, k)
    if reference is None:
        return Epoch(rule.baseline(entropy, diversity), labels)
    decision = rule.judge(
        reference.decision, candidate, entropy, diversity, lambda: indicators.nmi(reference.labels, labels)
    )
    return Epoch(decision, labels)


def narrowed(labels: np.ndarray, k: int) -> np.ndarray:
    """In the smallest type, for when many partitions are held at once."""
    return labels.astype(np.min_scalar_type(k))


def occupied(labels: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(labels)))


def record_row(position: int, decision: rule.Decision, k: int, fitted: Fit | None) -> dict[str, Any]:
    """A row of the decision record."""
    k_occupied = occupied(fitted.labels) if fitted else None
    return vars(decision) | {
        "position": position,
        "k": k,
        "k_occupied": k_occupied,
        "utilisation": k_occupied and k_occupied / k,
        "features": fitted.features if fitted else [],
    }
