"""`discover` and `characterise` against the stock libraries and the fastest peers."""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks import real_months, simulated
from benchmarks.contenders import WITHOUT_EPSILON, Matrix
from benchmarks.harness import Session, Table, Timing, duration
from odpipeline.clustering.indicators import ari

ONCE = {"most_runs": 1}
# Wider rows are slower to search, so there are fewer of them.
_ROWS_BY_COLUMNS = {2: 300_000, 3: 200_000, 5: 100_000, 10: 50_000, 30: 10_000}
_SHAPES: dict[str, Callable[..., np.ndarray]] = {
    "uniform": simulated.uniform,
    "clustered": simulated.blobs,
    "heavy-tailed": partial(simulated.blobs, tail=2),
}
_QUITEFASTMST = "quitefastmst builds the tree, and fast_hdbscan labels it."
_SCIKIT_LEARN = (
    "scikit-learn builds the CF-tree and runs weighted k-means; SciPy's k-d tree labels the rows, which is far "
    "quicker than scikit-learn's own labelling."
)
_TIES = "Labels differ between libraries where rows repeat or distances tie; the tree weight should not."


def tensor(session: Session, rows: int | None = None) -> Matrix:
    return Matrix(session, "cells", partial(simulated.tensor_cells, rows))


def enriched(session: Session, rows: int, columns: int = 24) -> Matrix:
    return Matrix(session, "enriched cells", partial(simulated.enriched_cells, rows, columns))


def stock(session: Session) -> Table:
    rows = (
        tensor(session, 250_000).discovery(hdbscan={"most_runs": 1, "limit_s": 150})
        + enriched(session, 250_000).epoch()
    )
    note = f"hdbscan builds its exact tree. {_TIES} {_SCIKIT_LEARN}"
    return Table("250,000 simulated cells, against the stock libraries", rows, note)


def dense(session: Session) -> Table:
    rows = tensor(session).discovery(quitefastmst=ONCE)
    return Table("Discovery on a simulated month of 136 sensors", rows, f"{_QUITEFASTMST} {_TIES}")


def distinct(session: Session) -> Table:
    matrix = Matrix(session, "distinct cells", partial(simulated.distinct_cells, 300_000))
    rows = matrix.discovery(quitefastmst={}, fast_hdbscan={"most_runs": 1, "limit_s": 20})
    return Table("Discovery on simulated rows without repeats", rows, _QUITEFASTMST)


def epoch(session: Session) -> Table:
    return Table(
        "A simulated epoch of the paper's size", enriched(session, simulated.PAPER_ROWS).epoch(), _SCIKIT_LEARN
    )


def _in_turns(x: np.ndarray, runs: int) -> list[Timing]:
    """These runs are short, so a passing slowdown of the machine would otherwise hit one contender alone."""
    seconds: dict[str, list[float]] = {name: [] for name in WITHOUT_EPSILON}
    results = {name: discover(x[:2000]) for name, discover in WITHOUT_EPSILON.items()}
    for name in [*WITHOUT_EPSILON] * runs:
        time.sleep(0.05)  # The other's threads may still be spinning.
        start = time.perf_counter()
        results[name] = WITHOUT_EPSILON[name](x)
        seconds[name].append(time.perf_counter() - start)
    return [Timing(seconds[name], math.inf, result=results[name]) for name in WITHOUT_EPSILON]


def untuned(session: Session) -> Table:
    rows = []
    for columns, size in _ROWS_BY_COLUMNS.items():
        for shape, make in _SHAPES.items():
            ours, theirs = _in_turns(make(size, columns, columns), 3 * session.repeats)
            name = f"{shape}, {size:,} by {columns}"
            same_tree = math.isclose(ours.result.tree_weight, theirs.result.tree_weight, rel_tol=1e-9)
            agreement = ["yes" if same_tree else "no", f"{ari(ours.result.labels, theirs.result.labels):.3f}"]
            rows.append([name, duration(ours.median), duration(theirs.median), theirs.ratio_to(ours), *agreement])
    header = ("Rows", "odpipeline", "quitefastmst", "Time / ours", "Same tree weight", "ARI")
    return Table(
        "Discovery on simulated rows of every shape",
        rows,
        f"Times are medians of alternating runs, with an epsilon of 0. {_QUITEFASTMST}",
        header,
    )


def real(session: Session) -> Table:
    title = "Real bike-share months"
    if not real_months.DATA.exists():
        return Table(title, [], "Skipped: the data is not in ../shared/data.")
    inputs = {
        "Edinburgh 2019-10": partial(real_months.edinburgh, "2019-10"),
        "Helsinki 2016-10": partial(real_months.helsinki, "2016-10"),
    }
    rows = []
    for name, make in inputs.items():
        matrix = Matrix(session, name, make)
        rows += matrix.discovery(quitefastmst={}, hdbscan=ONCE) + matrix.epoch(20)
    return Table(title, rows, f"{_QUITEFASTMST} {_TIES}")
