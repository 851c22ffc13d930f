"""The commands that people wait for on a workspace that has been running for three years."""

import shutil
from functools import partial
from pathlib import Path

from benchmarks.harness import Contender, Session, Table, command
from odpipeline.engine.products import refresh_products
from odpipeline.engine.publishing import published_months, refresh_catalogue
from odpipeline.simulation.workspace import simulate
from odpipeline.steps.graph import open_workspace

_MONTHS = 36
_FIRST, _LAST = "2023-01", "2025-12"


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _make_products(root: Path) -> None:
    opened = open_workspace(root)
    refresh_products(opened, published_months(opened))


def _make_catalogue(root: Path) -> None:
    refresh_catalogue(open_workspace(root))


def workspace(session: Session) -> Table:
    root, exported = session.folder / "three-years", session.folder / "three-years-export"
    city = simulate(root, "tiny", first_month=_FIRST, months=_MONTHS)
    opened = open_workspace(root)

    def odpipeline(*arguments: str | Path, **options: object) -> Contender:
        return command("odpipeline", [session.python, "-m", "odpipeline", *arguments], root, **options)

    def in_process(work: partial[None], output: Path) -> Contender:
        return Contender("odpipeline", work, prepare=partial(_remove, output), warm_up=work)

    export = ("export", "--month", f"{_FIRST}..{_LAST}", "--out", exported)
    contenders = {
        "`run`, the first time": odpipeline("run", most_runs=1, limit_s=3600),
        "`run`, with nothing to do": odpipeline("run"),
        "`status`": odpipeline("status"),
        "`export` of all months": odpipeline(*export, prepare=partial(_remove, exported)),
        "The overview page and the pooled effects": in_process(
            partial(_make_products, root), opened.product_store.folder
        ),
        "The catalogue": in_process(partial(_make_catalogue, root), opened.catalogue),
    }
    rows = [[work, *session.measure(work, contender).cells()] for work, contender in contenders.items()]
    note = f"{city.detections:,} detections in all, at {city.sensors} sensors. Commands include their start-up."
    return Table(
        f"A workspace of {_MONTHS} simulated months", rows, note, ("Work", "Runs", "Median", "Spread", "Peak memory")
    )
