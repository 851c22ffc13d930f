"""What a study hands back."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from odpipeline.warehouse.table import Table

NO_CANDIDATES = "No candidate was fitted this month, so there is nothing to compare."


class StudyResult(NamedTuple):
    summary: str
    """The finding, in plain words."""
    tables: dict[Table, pl.DataFrame]


def listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"
