"""Markdown in which users' text stays text."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl


def cell_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else str(value)


def escaped(value: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|!#~&:@])", r"\\\1", " ".join(cell_text(value).split()))


def markdown_table(rows: pl.DataFrame) -> str:
    lines = [map(escaped, rows.columns), ["---"] * rows.width, *(map(escaped, row) for row in rows.iter_rows())]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
