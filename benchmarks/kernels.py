"""`discover` and `characterise` against the stock libraries and the fastest peers."""

from functools import partial

from benchmarks import real_months, simulated
from benchmarks.contenders import Matrix
from benchmarks.harness import Session, Table

ONCE = {"most_runs": 1}
STOCK_HDBSCAN = {"most_runs": 1, "limit_s": 150}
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
    rows = tensor(session, 250_000).discovery(hdbscan=STOCK_HDBSCAN) + enriched(session, 250_000).epoch()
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


def untuned(session: Session) -> Table:
    inputs = {
        "cells of another city": partial(simulated.tensor_cells, 500_000, seed=1),
        "Gaussian clusters in a plane": partial(simulated.blobs, 300_000, 2, seed=2),
        "Gaussian clusters": partial(simulated.blobs, 100_000, 5, seed=3),
        "heavy-tailed clusters": partial(simulated.blobs, 50_000, 10, seed=4, tail=2),
        "wide Gaussian clusters": partial(simulated.blobs, 30_000, 50, seed=5),
    }
    rows = [row for name, make in inputs.items() for row in Matrix(session, name, make).discovery(quitefastmst=ONCE)]
    for name in list(inputs)[2:]:
        rows += Matrix(session, name, inputs[name]).epoch(200)
    return Table("Other simulated inputs: seeds, widths and tails", rows, f"{_QUITEFASTMST} {_SCIKIT_LEARN}")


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
