"""One description of a table, which drives its schema, its check, its documentation and its place in the catalogue."""

from dataclasses import dataclass
from functools import cached_property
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

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema({column.name: column.dtype for column in self.columns})

    @property
    def schema_check(self) -> str:
        return f"{self.name}_schema"

    def with_every_column(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Adds the columns that rows stored by an earlier release lack.

        A stored column whose name now stands for another kind of value is kept as `earlier_NAME`.
        """
        stored = rows.collect_schema()
        if stored == self.schema:
            return rows
        reused = {
            name: f"earlier_{name}"
            for name, dtype in self.schema.items()
            if stored.get(name, dtype) != dtype and not (dtype.is_numeric() and stored[name].is_numeric())
        }
        added = [one for one in self.columns if one.name not in stored or one.name in reused]
        return rows.rename(reused).with_columns(pl.lit(one.older, one.dtype).alias(one.name) for one in added)

    def from_rows(self, rows: list[dict[str, Any]]) -> pl.DataFrame:
        return pl.DataFrame(rows, schema=self.schema)


def count(name: str, description: str, *, nullable: bool = False) -> Column:
    return Column(name, pl.Int64, description, nullable, at_least=0)


def share(name: str, description: str, *, nullable: bool = False) -> Column:
    return Column(name, pl.Float64, description, nullable, at_least=0, at_most=1)


def text(name: str, description: str, *, nullable: bool = False) -> Column:
    return Column(name, pl.String, description, nullable)
