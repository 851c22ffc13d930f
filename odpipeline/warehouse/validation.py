"""Checks rows against a table's Pandera schema before they are stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING

import polars as pl

from odpipeline.feedback.errors import PipelineError
from odpipeline.warehouse.table import Table

if TYPE_CHECKING:
    from pandera.polars import DataFrameSchema

# Pandera makes no promise that threads may share a schema.
_PANDERA = Lock()


class CheckFailedError(PipelineError):
    def __init__(self, check: str, message: str) -> None:
        super().__init__(message)
        self.check = check


def typed(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """The table's columns of `rows`, in its order and types."""
    # Text may stay an enum of sorted ids, which is far quicker to write.
    coded = [
        one.name
        for one in rows
        if isinstance(one.dtype, pl.Enum)
        and table.schema.get(one.name) == pl.String
        and one.dtype.categories.is_sorted()
    ]
    with _refusing(table, pl.exceptions.ColumnNotFoundError, pl.exceptions.InvalidOperationError):
        return rows.select(table.schema.names()).cast(
            {name: table.schema[name] for name in table.schema if name not in coded}
        )


def telling_rows(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """The few `typed` rows that meet the schema only if all do: those with each column's extremes, gaps and kinds.

    Pandera takes milliseconds for every column of every frame, so a table's parts are checked in one go, by these.
    """
    if rows.height and not table.unique:
        telling = set()
        for column, values in zip(table.columns, rows, strict=True):
            telling |= {values.arg_min()} if column.at_least is not None else set()
            telling |= {values.arg_max()} if column.at_most is not None else set()
            telling |= set(values.arg_unique()) if column.one_of else set()
            telling |= {values.is_null().arg_max()} if values.has_nulls() else set()
            telling |= {values.is_nan().arg_max()} if values.dtype.is_float() else set()
        rows = rows[sorted({row or 0 for row in telling} | {0})]
    return rows.cast(table.schema)


def validate(table: Table, rows: pl.DataFrame) -> None:
    """`rows` have the table's schema."""
    # Importing Pandera takes a third of a second, which a run with nothing to do should not pay.
    from pandera.errors import SchemaError

    if rows.height:
        with _refusing(table, SchemaError), _PANDERA:
            _pandera_schema(table).validate(rows)


@contextmanager
def _refusing(table: Table, *kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise CheckFailedError(
            table.schema_check, f"The table {table.name} does not meet its schema, so it was not written: {error}"
        ) from None


@cache
def _pandera_schema(table: Table) -> DataFrameSchema:
    import pandera.polars as pa

    columns = {}
    for column in table.columns:
        checks = [pa.Check.isin(column.one_of)] if column.one_of else []
        if column.at_least is not None:
            checks.append(pa.Check.ge(column.at_least))
        if column.at_most is not None:
            checks.append(pa.Check.le(column.at_most))
        columns[column.name] = pa.Column(column.dtype, checks, nullable=column.nullable)
    return pa.DataFrameSchema(columns, unique=list(table.unique) or None, strict=True, name=table.name)
