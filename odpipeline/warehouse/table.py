"""One description of a table, which drives its schema, its check, its documentation and its place in the catalogue."""

from dataclasses import dataclass
from typing import Any

import polars as pl


@dataclass(frozen=True)
class Column:
    name: str
    dtype: Any
    description: str
    nullable: bool = False
    at_least: float | None = None
    at_most: float | None = None
    one_of: tuple[str, ...] = ()
    older: str | float | None = None
    """Its value in rows that were stored before it existed."""


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    columns: tuple[Column, ...]
    unique: tuple[str, ...] = ()
    device_level: bool = False
    """Its rows are single journeys or sightings, which `purge` removes."""
    measured: bool = False
    """It holds timings, which differ from run to run and so do not count towards a data version."""
    catalogue_select: str = "SELECT * FROM stored"

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({column.name: column.dtype for column in self.columns})

    @property
    def schema_check(self) -> str:
        return f"{self.name}_schema"

    def with_every_column(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Adds the columns that rows stored by an earlier release lack."""
        stored = rows.collect_schema()
        added = {one.name: pl.lit(one.older, one.dtype) for one in self.columns if one.name not in stored}
        return rows.with_columns(**added) if added else rows

    def from_rows(self, rows: list[dict[str, Any]]) -> pl.DataFrame:
        return pl.DataFrame(rows, schema=self.schema)


def count(name: str, description: str, *, nullable: bool = False) -> Column:
    return Column(name, pl.Int64, description, nullable, at_least=0)


def share(name: str, description: str, *, nullable: bool = False) -> Column:
    return Column(name, pl.Float64, description, nullable, at_least=0, at_most=1)


def text(name: str, description: str, *, nullable: bool = False) -> Column:
    return Column(name, pl.String, description, nullable)
