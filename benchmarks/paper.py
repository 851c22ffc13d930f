"""The paper's Tables 3 and 4, on simulated cells."""

import math

import numpy as np

from benchmarks import simulated
from benchmarks.contenders import DISCOVERY, EPOCH, KMEANS, Epoch, K, clusters_found
from benchmarks.harness import Session, Table, Timing, duration, ratio
from benchmarks.kernels import ONCE, STOCK_HDBSCAN, enriched, tensor

_SIZES = (250_000, 500_000, 1_000_000, simulated.PAPER_ROWS)
# The stock libraries run at these sizes only.
_HDBSCAN_SIZES = (31_250, 62_500, _SIZES[0])
_BIRCH_SIZES = (_SIZES[0], _SIZES[-1])


def _discovery(session: Session, rows: int, name: str, **options: int) -> Timing:
    matrix = tensor(session, rows)
    return session.measure(f"Discovery: {matrix.name}", matrix.contender(DISCOVERY, name, **options))


def _epoch(session: Session, rows: int, name: str, columns: int = 24, **options: int) -> Timing:
    matrix = enriched(session, rows, columns)
    return session.measure(matrix.epoch_name(), matrix.contender(EPOCH, name, K, **options))


def _occupancy(result: Epoch) -> str:
    occupied = np.unique(result.labels).size
    return f"{occupied:,} occupied ({occupied / K:.1%})"


def _stock_cells(timings: dict[int, Timing], rows: int, ours: Timing) -> list[str]:
    """The stock time and its ratio to ours: measured, or on the power law through the two largest finished runs."""
    finished = {size: timing.median for size, timing in timings.items() if timing.seconds}
    if rows in finished or len(finished) < 2:
        timing = timings.get(rows, timings[_SIZES[0]])
        return [timing.cells()[1], timing.ratio_to(ours)]
    small, large = sorted(finished)[-2:]
    seconds = finished[large] * (rows / large) ** math.log(finished[large] / finished[small], large / small)
    mark = "(extrapolated)" if rows > large else "(interpolated)"
    return [f"{duration(seconds)} {mark}", f"{ratio(seconds / ours.median)} {mark}"]


def table3(session: Session) -> Table:
    hdbscan = {size: _discovery(session, size, "hdbscan", **STOCK_HDBSCAN) for size in _HDBSCAN_SIZES}
    birch = {size: _epoch(session, size, "scikit-learn", **ONCE) for size in _BIRCH_SIZES}
    rows = []
    for size in _SIZES:
        found, epoch = _discovery(session, size, "odpipeline"), _epoch(session, size, "odpipeline")
        stock = _stock_cells(hdbscan, size, found)
        rows.append([f"{size:,}", "HDBSCAN", *found.cells(), clusters_found(found.result), *stock])
        stock = _stock_cells(birch, size, epoch)
        rows.append(["", "BIRCH + k-means", *epoch.cells(), _occupancy(epoch.result), *stock])
    matrix = enriched(session, simulated.PAPER_ROWS)
    ours = session.measure("Standalone k-means", matrix.contender(KMEANS, "odpipeline", K))
    theirs = session.measure("Standalone k-means", matrix.contender(KMEANS, "scikit-learn", K, **ONCE))
    stock = [f"{duration(theirs.median)}, {_occupancy(theirs.result)}", theirs.ratio_to(ours)]
    rows.append(["", "Standalone k-means", *ours.cells(), _occupancy(ours.result), *stock])
    header = (
        "Rows",
        "Procedure",
        "Runs",
        "Median",
        "Spread",
        "Peak memory",
        "Clusters",
        "Stock, one run",
        "Stock / ours",
    )
    note = (
        f"HDBSCAN runs on the 15 structural columns, and the others on all 24 with K = {K:,}. Marked times "
        f"follow the power law through the two largest runs that finished; hdbscan runs up to {_SIZES[0]:,} rows."
    )
    return Table("The paper's Table 3, on simulated cells", rows, note, header)


def table4(session: Session) -> Table:
    rows = []
    for name, columns in simulated.REPRESENTATIONS.items():
        timing = _epoch(session, simulated.PAPER_ROWS, "odpipeline", columns)
        leaves = [f"{timing.result.leaf_nodes:,}", f"{timing.result.subclusters:,}"]
        rows.append([name, str(columns), *timing.cells(), *leaves])
    header = ("Representation", "Features", "Runs", "Median", "Spread", "Peak memory", "Leaf nodes", "Subclusters")
    return Table("The paper's Table 4, on simulated cells", rows, f"{simulated.PAPER_ROWS:,} rows, K = {K:,}.", header)
