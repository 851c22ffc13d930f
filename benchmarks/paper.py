"""The paper's Tables 3 and 4, on simulated cells."""

import numpy as np

from benchmarks import simulated
from benchmarks.contenders import EPOCH, KMEANS, Epoch, K, clusters_found
from benchmarks.harness import Session, Table, Timing
from benchmarks.kernels import enriched, tensor

_SIZES = (250_000, 500_000, 1_000_000, simulated.PAPER_ROWS)


def _epoch(session: Session, rows: int, columns: int = 24) -> Timing:
    matrix = enriched(session, rows, columns)
    return session.measure(matrix.epoch_name(), matrix.contender(EPOCH, "odpipeline", K))


def _occupancy(result: Epoch) -> str:
    occupied = np.unique(result.labels).size
    return f"{occupied:,} occupied ({occupied / K:.1%})"


def table3(session: Session) -> Table:
    rows = []
    for size in _SIZES:
        found, epoch = tensor(session, size).timed_discovery(), _epoch(session, size)
        rows.append([f"{size:,}", "HDBSCAN", *found.cells(), clusters_found(found.result)])
        rows.append(["", "BIRCH + k-means", *epoch.cells(), _occupancy(epoch.result)])
    matrix = enriched(session, simulated.PAPER_ROWS)
    alone = session.measure("Standalone k-means", matrix.contender(KMEANS, "odpipeline", K))
    rows.append(["", "Standalone k-means", *alone.cells(), _occupancy(alone.result)])
    header = ("Rows", "Procedure", "Runs", "Median", "Spread", "Peak memory", "Clusters")
    note = f"HDBSCAN runs on the 15 structural columns, and the others on all 24 with K = {K:,}."
    return Table("The paper's Table 3, on simulated cells", rows, note, header)


def table4(session: Session) -> Table:
    rows = []
    for name, columns in simulated.REPRESENTATIONS.items():
        timing = _epoch(session, simulated.PAPER_ROWS, columns)
        leaves = [f"{timing.result.leaf_nodes:,}", f"{timing.result.subclusters:,}"]
        rows.append([name, str(columns), *timing.cells(), *leaves])
    header = ("Representation", "Features", "Runs", "Median", "Spread", "Peak memory", "Leaf nodes", "Subclusters")
    return Table("The paper's Table 4, on simulated cells", rows, f"{simulated.PAPER_ROWS:,} rows, K = {K:,}.", header)
