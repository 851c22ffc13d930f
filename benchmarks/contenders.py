"""Our kernels and their peers as contenders on a stored matrix, all with the paper's settings."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import Contender, Session, Timing
from odpipeline.clustering.characterisation import characterise
from odpipeline.clustering.discovery import Discovery, discover
from odpipeline.clustering.indicators import ari
from odpipeline.clustering.kmeans import minibatch_kmeans

K = 2176
_MIN_CLUSTER_SIZE, _MIN_SAMPLES, _EPSILON = 100, 16, 0.1
_WARM_UP_ROWS = 3000


class Epoch(NamedTuple):
    labels: np.ndarray
    subclusters: int = 0
    leaf_nodes: int = 0


def _quitefastmst(x: np.ndarray, cluster_selection_epsilon: float = _EPSILON) -> Discovery:
    from fast_hdbscan.hdbscan import clusters_from_spanning_tree
    from quitefastmst import mst_euclid

    weights, ends = mst_euclid(x, M=_MIN_SAMPLES)[:2]
    labels = clusters_from_spanning_tree(
        np.column_stack([ends, weights]),
        min_cluster_size=_MIN_CLUSTER_SIZE,
        cluster_selection_epsilon=cluster_selection_epsilon,
    )[0]
    return Discovery(labels, int(labels.max()) + 1, float(weights.sum()))


def _fast_hdbscan(x: np.ndarray) -> Discovery:
    from fast_hdbscan import fast_hdbscan

    labels, _, _, _, tree, *_ = fast_hdbscan(
        x,
        min_samples=_MIN_SAMPLES,
        return_trees=True,
        min_cluster_size=_MIN_CLUSTER_SIZE,
        cluster_selection_epsilon=_EPSILON,
    )
    return Discovery(labels, int(labels.max()) + 1, float(tree[:, 2].sum()))


def _epoch(x: np.ndarray, k: int = K, *, engine: str) -> Epoch:
    result = characterise(x, k, engine=engine)
    return Epoch(result.labels, result.subclusters, result.leaf_nodes)


def _kmeans(x: np.ndarray, k: int = K) -> Epoch:
    return Epoch(minibatch_kmeans(x, k).labels)


DISCOVERY: dict[str, Callable[..., Any]] = {
    "odpipeline": discover,
    "hdbscan": partial(discover, engine="reference"),
    "quitefastmst": _quitefastmst,
    "fast_hdbscan": _fast_hdbscan,
}
# fast_hdbscan's labelling does not finish on uniform rows in a plane unless epsilon is 0.
WITHOUT_EPSILON: dict[str, Callable[..., Any]] = {
    name: partial(DISCOVERY[name], cluster_selection_epsilon=0.0) for name in ("odpipeline", "quitefastmst")
}
EPOCH: dict[str, Callable[..., Any]] = {
    "odpipeline": partial(_epoch, engine="compiled"),
    "scikit-learn": partial(_epoch, engine="reference"),
}
KMEANS: dict[str, Callable[..., Any]] = {"odpipeline": _kmeans}


def _load(path: Path, *arguments: int) -> tuple[Any, ...]:
    return np.load(path), *arguments


def _warm_up(run: Callable[..., Any], columns: int, *arguments: int) -> None:
    """Separate groups of different rows reach every stage, and so compile all of it."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(_WARM_UP_ROWS, columns)) + 20 * rng.integers(0, 4, (_WARM_UP_ROWS, 1))
    run(x, *(min(k, 20) for k in arguments))


class Matrix:
    """An input, stored once so that each contender's process loads the same bytes."""

    def __init__(self, session: Session, name: str, make: partial[np.ndarray]) -> None:
        self._session, self._path = session, session.folder / f"{name} {make.args}.npy"
        if not self._path.exists():
            np.save(self._path, make())
        self.x = np.load(self._path, mmap_mode="r")
        self.name = f"{name}, {len(self.x):,} by {self.x.shape[1]}"

    def contender(self, family: dict[str, Callable[..., Any]], name: str, *k: int, **options: Any) -> Contender:
        run = family[name]
        return Contender(
            name, run, partial(_load, self._path, *k), partial(_warm_up, run, self.x.shape[1], *k), **options
        )

    def timed_discovery(self) -> Timing:
        return self._session.measure(f"Discovery: {self.name}", self.contender(DISCOVERY, "odpipeline"))

    def discovery(self, **peers: dict[str, Any]) -> list[list[str]]:
        """Each peer is given with its `Contender` options."""
        others = [self.contender(DISCOVERY, name, **options) for name, options in peers.items()]
        ours = self.contender(DISCOVERY, "odpipeline")
        return self._session.compare(f"Discovery: {self.name}", ours, others, _discovery_quality)

    def epoch(self, k: int = K) -> list[list[str]]:
        ours, peer = self.contender(EPOCH, "odpipeline", k), self.contender(EPOCH, "scikit-learn", k, most_runs=1)
        return self._session.compare(self.epoch_name(k), ours, [peer], self._epoch_quality)

    def epoch_name(self, k: int = K) -> str:
        return f"Epoch, K = {k:,}: {self.name}"

    def inertia(self, labels: np.ndarray) -> float:
        """The rows' summed squared distances to their clusters' means."""
        sizes = np.maximum(np.bincount(labels), 1)
        return float(sum(((column - (np.bincount(labels, column) / sizes)[labels]) ** 2).sum() for column in self.x.T))

    def _epoch_quality(self, result: Epoch, ours: Epoch) -> str:
        inertia = self.inertia(result.labels)
        change = "" if result is ours else f" (ours {self.inertia(ours.labels) / inertia - 1:+.2%})"
        return f"{result.subclusters:,} subclusters, inertia {inertia:,.0f}{change}"


def clusters_found(result: Discovery) -> str:
    return f"K = {result.k:,}, noise {(result.labels < 0).mean():.1%}"


def _discovery_quality(result: Discovery, ours: Discovery) -> str:
    agreement = "" if result is ours else f", ARI with ours {ari(result.labels, ours.labels):.3f}"
    return f"{clusters_found(result)}, tree weight {result.tree_weight:,.3f}{agreement}"
