"""Reads the tables that describe a month (sensors, routes, variables) whole. Any bad row in them is an error."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from odpipeline.feedback.errors import PipelineError
from odpipeline.sources import times, values
from odpipeline.sources.files import blaming, find_files, shown
from odpipeline.sources.headers import FAULT, LINE, Wanted
from odpipeline.sources.readers import read_batches

_FILE = "_file"


@dataclass(frozen=True)
class SmallTable:
    rows: pl.DataFrame
    wanted: Wanted

    def describe(self, row: int, cause: str) -> str:
        """`cause` may quote the row's fields, as in {sensor}."""
        fields = self.rows.row(row, named=True)
        return f"{fields[_FILE]}, line {fields[LINE]}: {cause.format_map(fields)}"

    def refuse(self, faulty: pl.Series, cause: str) -> None:
        if (rows := faulty.arg_true()).len():
            others = f" ({len(rows) - 1:,} more rows are like it)" if len(rows) > 1 else ""
            raise PipelineError(f"{self.describe(rows[0], cause)}{others}.")

    def ids(self, name: str) -> pl.Series:
        with blaming(self.wanted.file.path):
            ids = values.as_ids(self.rows[name])
        self.refuse(ids.is_null(), f"the {name} is empty")
        return ids

    def _numbers_or_null(self, name: str, *, below_thousand: bool = False) -> pl.Series:
        parts = []
        for (file,), rows in self.rows.group_by(_FILE, maintain_order=True):
            with blaming(str(file)):
                parts.append(values.as_numbers(rows[name], self.wanted.file.decimal, below_thousand=below_thousand))
        return pl.concat(parts)

    def numbers(self, name: str, *, below_thousand: bool = False, advice: str = "") -> pl.Series:
        """Null where the cell is empty or says that there is no value."""
        numbers = self._numbers_or_null(name, below_thousand=below_thousand)
        if numbers.has_nulls():
            literal = name.replace("{", "{{").replace("}", "}}")
            self.refuse(
                numbers.is_null() & ~values.is_blank_number(self.rows[name]), f"{literal} is not a number{advice}"
            )
        return numbers

    def times(self, name: str, zone: str) -> times.Times:
        file, written = self.wanted.file, self.rows[name]
        with blaming(file.path):
            try:
                parsed = times.parse_times(written, file.timezone or zone, file.date_order)
            except times.DateOrderNeededError:
                order = times.settled_order(times.orders_shown(written))
                parsed = times.parse_times(written, file.timezone or zone, order)
        self.refuse(parsed.instants.is_null(), f"{name} '{{{name}}}' is not a date or time")
        return parsed

    def refuse_conflicts(self, typed: pl.DataFrame, keys: Sequence[str], cause: str) -> pl.DataFrame:
        """`typed` with one row per key. A key may be listed again only with the same values."""
        first_listing = typed.select(pl.struct(keys).is_first_distinct()).to_series()
        if not first_listing.all():
            self.refuse(~first_listing & typed.select(pl.struct(pl.all()).is_first_distinct()).to_series(), cause)
        return typed.filter(first_listing)


def existing_files(root: Path, pattern: str) -> list[Path]:
    if files := find_files(root, pattern):
        return files
    raise PipelineError(f"No file matches {pattern!r}. Paths in the settings are relative to {root}.")


def read_small_table(root: Path, wanted: Wanted) -> SmallTable:
    batches = []
    for path in existing_files(root, wanted.file.path):
        with blaming(name := shown(path, root)):
            batches += [batch.with_columns(pl.lit(name).alias(_FILE)) for batch in read_batches(path, wanted)]
    if not any(batch.height for batch in batches):
        raise PipelineError(f"{wanted.file.path}: it has no rows.")
    table = SmallTable(pl.concat(batches, how="diagonal_relaxed"), wanted)
    table.refuse(table.rows[FAULT].is_not_null(), f"{{{FAULT}}}")
    return table
