"""Tables as the templates draw them: every cell is already text."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from odpipeline.reporting.charts import Interval
from odpipeline.reporting.phrases import spaced

_MOST_COLUMNS_ON_A_PHONE = 4
_HEADINGS = {
    "k": "K",
    "k_occupied": "K occupied",
    "ari": "ARI",
    "nmi": "NMI",
    "davies_bouldin": "Davies-Bouldin",
    "calinski_harabasz": "Calinski-Harabasz",
    "peak_memory_mb": "Peak memory, MB",
}


class Tag(NamedTuple):
    text: str
    look: str = ""


class Cell(NamedTuple):
    text: str = ""
    note: str = ""
    tags: Sequence[Tag] = ()
    link: str = ""
    interval: Interval | None = None
    look: str = ""


class Heading(NamedTuple):
    text: str
    look: str = ""


class Grid(NamedTuple):
    headings: list[Heading]
    rows: list[list[tuple[Heading, Cell]]]
    look: str


def figures(*headings: str) -> list[Heading]:
    """Headings of columns that hold numbers."""
    return [Heading(text, "n") for text in headings]


def grid(headings: Sequence[Heading | str], rows: Iterable[Sequence[Cell | str]], look: str = "") -> Grid | None:
    """None if there are no rows. Empty columns are left out. On a phone, each row of a "wide" table becomes a card."""
    heads = [Heading(heading) if isinstance(heading, str) else heading for heading in headings]
    cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    used = [column for column in range(len(heads)) if any(row[column] != Cell() for row in cells)]
    look = look or ("wide" if len(used) > _MOST_COLUMNS_ON_A_PHONE else "")
    lines = [[(heads[column], row[column]) for column in used] for row in cells]
    return Grid([heads[column] for column in used], lines, look) if cells else None


def technical_grid(table: pl.DataFrame) -> Grid | None:
    """Any table of the method, as it is stored."""
    headings = [
        Heading(_HEADINGS.get(name, spaced(name).capitalize()), "n" if kind.is_numeric() else "")
        for name, kind in table.schema.items()
    ]
    return grid(headings, ([_figure(value) for value in row] for row in table.iter_rows()))


def _figure(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float() if math.isinf(value):
            return "infinite"
        case float():
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3f}"
    return str(value)
