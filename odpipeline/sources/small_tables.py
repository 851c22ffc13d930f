"""Reads the tables that describe a month (sensors, routes, variables) whole. Any bad row in them is an error."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log
from odpipeline.sources import dates, finding, values
from odpipeline.sources.matching import FAULT, LINE, Wanted
from odpipeline.sources.opening import blaming, tables_in
from odpipeline.sources.reading import not_kept, read_batches
from odpipeline.sources.times import TimeReader, Times

_FILE = "_file"


@dataclass(frozen=True)
class SmallTable:
    rows: pl.DataFrame
    wanted: Wanted

    def describe(self, row: int, cause: str) -> str:
        """`cause` may quote the row's fields, as in {sensor}."""
        fields = {
            name: " ".join(map(str, value.values())) if isinstance(value, dict) else value
            for name, value in self.rows.row(row, named=True).items()
        }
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

    def times(self, name: str, zone: str) -> Times:
        file, written = self.wanted.file, self.rows[name]
        reader = TimeReader(file.timezone or zone, file.date_order, file.time_format, file.path)
        with blaming(file.path):
            parsed = reader.read(written)
            # The table is read in one piece, so the order that the reader took from its dates is the one they settle.
            if (
                dates.order_matters(reader.written)
                and not dates.settle_order(reader.written, file.path, file.date_order).order
            ):
                raise dates.DateOrderNeededError
        self.refuse(parsed.instants.is_null(), f"{name} '{{{name}}}' is not a date or time")
        return parsed

    def refuse_conflicts(self, typed: pl.DataFrame, keys: Sequence[str], cause: str) -> pl.DataFrame:
        """`typed` with one row per key. A key may be listed again only with the same values."""
        first_listing = typed.select(pl.struct(keys).is_first_distinct()).to_series()
        if not first_listing.all():
            self.refuse(~first_listing & typed.select(pl.struct(pl.all()).is_first_distinct()).to_series(), cause)
        return typed.filter(first_listing)


def read_small_table(root: Path, wanted: Wanted) -> SmallTable:
    file, batches = wanted.file, []
    for found in finding.existing_files(root, file.path):
        with blaming(found.name), tables_in(found, finding.split_at_archive(file.path)[1]) as tables:
            for opened in tables:
                with blaming(opened.name):
                    name = pl.lit(opened.name).alias(_FILE)
                    batches += [batch.with_columns(name) for batch in read_batches(opened, wanted)]
    if not any(batch.height for batch in batches):
        raise PipelineError(f"{file.path}: it has no rows.")
    rows = pl.concat(batches, how="diagonal_relaxed")
    with blaming(file.path):
        left_out = not_kept(rows, file)
    if left_out.all():
        raise PipelineError(f"{file.path}: keep leaves out every row. Check its values.")
    if left_out.any():
        log.info("%s: keep leaves out %s of its %s rows.", file.path, f"{left_out.sum():,}", f"{rows.height:,}")
    table = SmallTable(rows.filter(~left_out), wanted)
    table.refuse(table.rows[FAULT].is_not_null(), f"{{{FAULT}}}")
    return table
