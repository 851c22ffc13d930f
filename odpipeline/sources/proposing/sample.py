"""The first rows of a file, and what each of its columns seems to hold."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import polars as pl

from odpipeline.settings.inputs import Preset, Source, TableFile
from odpipeline.sources.finding import format_of
from odpipeline.sources.formats.presets import PRESETS
from odpipeline.sources.matching import Wanted
from odpipeline.sources.opening import Opened, UnreadableFileError
from odpipeline.sources.parsing import source_fields
from odpipeline.sources.reading import first_rows, read_batches
from odpipeline.sources.times import TimeReader
from odpipeline.sources.times_of_day import read_time_of_day
from odpipeline.sources.values import as_ids, as_numbers

type Holds = Literal["times", "dates", "clock times", "numbers", "text"]

_SAMPLE_ROWS = 5000
_TIME_WORDS = "time timestamp ts date datetime seen at epoch day fecha datum"
_HOUR_WORDS = "hour hr hours period periodo hora heure stunde slot"


@dataclass(frozen=True, eq=False)
class Column:
    name: str | int
    """Its position, counted from 1, if the file has no header."""
    values: pl.Series
    """As text."""
    holds: Holds
    instants: pl.Series

    def says(self, words: str) -> bool:
        return says(self.name, words)

    @property
    def numbers(self) -> pl.Series:
        return as_numbers(self.values, ".")


def says(name: str | int, words: str) -> bool:
    """Whether a name has one of these words. A word that ends in `*` may run on, as `start` does in `starttime`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", str(name)).lower()
    pattern = "|".join(word.replace("*", "[a-z]*") for word in words.split())
    return re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", spaced) is not None


def preset_of(table: Opened, encoding: str) -> Preset | None:
    if format_of(table.name) != "json":
        return None
    for preset in PRESETS:
        wanted = source_fields(Source(path=table.name, encoding=encoding, preset=preset))
        try:
            rows = next(read_batches(table, wanted, preset), None)
        except UnreadableFileError:
            continue
        if rows is not None and rows["device"].count() and rows["sensor"].count():
            return preset
    return None


def column_names(table: Opened, encoding: str) -> tuple[str | int, ...]:
    """The names in the header, or the positions if there is none."""
    rows = [[cell.strip() for cell in row] for row in first_rows(table, encoding)]
    if not any(map(any, rows)):
        raise UnreadableFileError("it has no rows.")
    width = max(sum(map(bool, row)) for row in rows)
    if format_of(table.name) not in ("json", "parquet"):
        rows = [row for row in rows if not any(re.fullmatch(r"[-+]?\d[\d\W_TZ]*([AP]M)?", cell) for cell in row)]
    header = max(rows, key=lambda row: sum(map(bool, row)), default=[])
    if sum(map(bool, header)) < 0.6 * width:
        return tuple(range(1, width + 1))
    # Only one list of a JSON message can give rows.
    lists = [name.partition("[*]")[0] for name in header if "[*]" in name]
    richest = [name for name, fields in Counter(lists).most_common(1) if fields > len(header) / 2]
    first_list = next(iter([name for name in lists if says(name, "device* mac* id*")] + richest), None)
    return tuple(
        name
        for name in header
        if name and header.count(name) == 1 and ("[*]" not in name or name.partition("[*]")[0] == first_list)
    )


def sample_of(table: Opened, encoding: str) -> list[Column]:
    """The columns that have something in them."""
    names = column_names(table, encoding)
    fields = {f"column {at}": name for at, name in enumerate(names)}
    wanted = Wanted(TableFile(path=table.name, encoding=encoding).model_copy(update={"columns": fields}), list(fields))
    rows = next((batch for batch in read_batches(table, wanted) if batch.height), None)
    if rows is None:
        raise UnreadableFileError("it has no rows.")
    cells = {
        name: rows[field].head(_SAMPLE_ROWS) for field, name in fields.items() if not rows[field].dtype.is_nested()
    }
    return [column for name, values in cells.items() if (column := _column(name, values, table.name))]


def _column(name: str | int, cells: pl.Series, file_name: str) -> Column | None:
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_seconds()
    values = as_ids(cells)
    filled = values.drop_nulls()
    if filled.is_empty():
        return None
    instants = TimeReader("UTC", name=file_name).read(values).instants
    is_number = filled.str.contains(r"^[-+]?[\d.,]+([eE][-+]?\d+)?$").mean() > 0.9  # type: ignore[operator]
    # Any number of the right size reads as a time, so a number needs a name that says so, or to look like epoch time.
    may_be_time = not is_number or says(name, f"{_TIME_WORDS} *time") or str(name).lower() in ("start", "end")
    may_be_time |= isinstance(name, int) and bool(filled.str.contains(r"^1\d{9}(\d{3})?(\.\d+)?$").all())
    holds: Holds = "numbers" if is_number else "text"
    if may_be_time and instants.count() >= 0.8 * len(filled):
        holds = "dates" if (instants == instants.dt.truncate("1d")).all() else "times"
    elif (says(name, _HOUR_WORDS) or filled.str.contains(r"^(1899-12-3\d )?\d\d?:\d\d").all()) and all(
        read_time_of_day(text, own_column=True).microseconds is not None for text in filled.unique()
    ):
        holds = "clock times"
    return Column(name, values, holds, instants)
