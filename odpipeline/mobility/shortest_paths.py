"""Exact shortest distances between a few nodes of a large, sparse, directed graph."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from odpipeline.feedback.progress import Progress

_MOST_NEIGHBOURS = 6
_WORTHWHILE_SHARE = 0.02
_DISTANCES_PER_BATCH = 10_000_000


def as_matrix(edges: pl.DataFrame, nodes: int) -> csr_array:
    """Edges must be distinct, since SciPy adds up repeats. It keeps explicit zeros, as edges without length."""
    tail, head, length_m = (edges[name].to_numpy() for name in ("tail", "head", "length_m"))
    return csr_array((length_m, (tail.astype(np.int32), head.astype(np.int32))), shape=(nodes, nodes))


def distances_between(edges: pl.DataFrame, terminals: np.ndarray) -> np.ndarray:
    """The terminals' square matrix of distances, with infinity where there is no path."""
    graph, terminals = _contract(edges, terminals)
    distances = np.empty((len(terminals), len(terminals)))
    batch = max(_DISTANCES_PER_BATCH // graph.shape[0], 1)
    progress = Progress("Routing from sensors", len(terminals))
    for start in range(0, len(terminals), batch):
        progress.reach(start)
        distances[start : start + batch] = dijkstra(graph, indices=terminals[start : start + batch])[:, terminals]
    return distances


def _contract(edges: pl.DataFrame, terminals: np.ndarray) -> tuple[csr_array, np.ndarray]:
    """Replaces nodes that have few neighbours by shortcuts, which leaves every other distance as it was.

    Most of a street map is bends, dead ends and simple junctions, and each search would have to visit them all.
    """
    rng = np.random.default_rng(0)
    nodes = int(max(edges.select("tail", "head").to_numpy().max(initial=0), terminals.max())) + 1
    edges = _shortest_of_each(edges)
    while True:
        graph = as_matrix(edges, nodes)
        doomed = _removable(graph, terminals, rng)
        if doomed.sum() <= _WORTHWHILE_SHARE * nodes:
            return graph, terminals
        leaves, enters = doomed[edges["tail"].to_numpy()], doomed[edges["head"].to_numpy()]
        shortcuts = (
            edges.filter(enters)
            .join(edges.filter(leaves), left_on="head", right_on="tail")
            .select("tail", head="head_right", length_m=pl.col("length_m") + pl.col("length_m_right"))
        )
        edges = _shortest_of_each(pl.concat([edges.filter(~leaves & ~enters), shortcuts]))
        number = np.cumsum(~doomed) - 1
        edges = edges.with_columns(tail=number[edges["tail"].to_numpy()], head=number[edges["head"].to_numpy()])
        terminals, nodes = number[terminals], int(number[-1]) + 1


def _removable(graph: csr_array, terminals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Nodes of which no two are neighbours, so that they can all go at once. The least connected go first."""
    links = csr_array((np.ones(graph.nnz, dtype=bool), graph.indices, graph.indptr), shape=graph.shape)
    links += links.T
    neighbours = np.diff(links.indptr)
    rank = np.where(neighbours <= _MOST_NEIGHBOURS, np.maximum(neighbours, 2) + rng.random(len(neighbours)), np.inf)
    rank[terminals] = np.inf
    removable = np.isfinite(rank)
    node, neighbour = links.tocoo().coords
    removable[node[rank[node] >= rank[neighbour]]] = False
    return removable


def _shortest_of_each(edges: pl.DataFrame) -> pl.DataFrame:
    return edges.filter(pl.col("tail") != pl.col("head")).group_by("tail", "head").agg(pl.col("length_m").min())
