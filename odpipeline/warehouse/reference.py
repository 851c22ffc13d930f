"""`python -m odpipeline.warehouse.reference` prints docs/tables.md from the tables' own descriptions."""

import polars as pl

from odpipeline.warehouse.table import Column, Table
from odpipeline.warehouse.tables import provenance
from odpipeline.warehouse.tables.every import STORED_TABLES

_INTRODUCTION = """\
# Tables

`data/catalog.duckdb` presents every table, from any folder. All but `pooled_effects` also have the column `month`,
such as '2025-05'.

```python
import duckdb

catalogue = duckdb.connect("data/catalog.duckdb", read_only=True)
catalogue.sql("SELECT month, candidate, outcome, verdict, reason FROM decisions ORDER BY month, position")
```

The view `decisions` is `decision_record` with `evidence` beside it. The catalogue is rebuilt after each run, so keep
nothing of your own in it. Small tables are copies; large and device-level ones are views of the Parquet files. These
tables are not suppressed: see [privacy](privacy.md). A question mark after a type means that it may be null.
"""


def _type_of(column: Column) -> str:
    dtype = pl.Series(dtype=column.dtype).dtype
    names = {pl.String: "text", pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "timestamptz", pl.List: "list"}
    names[pl.Binary] = "blob"
    numeric = "integer" if dtype.is_integer() else "double"
    # The catalogue writes the month before a device's number, so that no join crosses months.
    name = "text" if column.name == "device" else names.get(dtype.base_type(), numeric)
    return name + "?" * column.nullable


def _section(table: Table) -> str:
    rows = [
        f"| `{column.name}` | {_type_of(column)} | {column.description}"
        + (f" One of {', '.join(f'`{value}`' for value in column.one_of)}." if column.one_of else "")
        + " |"
        for column in table.columns
    ]
    return "\n".join(
        [f"## {table.name}", "", table.description, "", "| Column | Type | Meaning |", "|---|---|---|", *rows, ""]
    )


def reference() -> str:
    return "\n".join([_INTRODUCTION, *map(_section, [*STORED_TABLES, *provenance.PROVENANCE_TABLES])])


if __name__ == "__main__":
    print(reference(), end="")
