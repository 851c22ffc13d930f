"""Checks rows against a table's Pandera schema before they are written."""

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


def validated(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """The table's columns of `rows`, in its order and types."""
    # Importing Pandera takes a third of a second, which a run with nothing to do should not pay.
    from pandera.errors import SchemaError

    # Text may stay an enum of sorted ids, which is far quicker to check and to write.
    coded = tuple(
        one.name
        for one in rows
        if isinstance(one.dtype, pl.Enum)
        and table.schema.get(one.name) == pl.String
        and one.dtype.categories.is_sorted()
    )
    try:
        typed = rows.select(table.schema.names()).cast(
            {name: table.schema[name] for name in table.schema if name not in coded}
        )
        if typed.height:
            with _PANDERA:
                pandera_schema(table, coded).validate(typed)
    except (SchemaError, pl.exceptions.ColumnNotFoundError, pl.exceptions.InvalidOperationError) as error:
        raise CheckFailedError(
            table.schema_check, f"The table {table.name} does not meet its schema, so it was not written: {error}"
        ) from None
    return typed


@cache
def pandera_schema(table: Table, coded: tuple[str, ...] = ()) -> DataFrameSchema:
    import pandera.polars as pa

    columns = {}
    for column in table.columns:
        checks = [pa.Check.isin(column.one_of)] if column.one_of else []
        if column.at_least is not None:
            checks.append(pa.Check.ge(column.at_least))
        if column.at_most is not None:
            checks.append(pa.Check.le(column.at_most))
        columns[column.name] = pa.Column(
            None if column.name in coded else column.dtype, checks, nullable=column.nullable
        )
    return pa.DataFrameSchema(columns, unique=list(table.unique) or None, strict=True, name=table.name)
