"""Reads CSV and TSV in blocks of whole lines, so that memory is bounded and every row keeps its line number."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import polars as pl

from odpipeline.sources.files import UnreadableFileError, open_text, read_block, read_line
from odpipeline.sources.headers import FAULT, LINE, ROWS_SEARCHED, Wanted, joined

_SEPARATORS = ",;\t|"
_BLANK = f" \n{_SEPARATORS}"
_MAX_LINES_IN_A_VALUE = 20


def candidate_headers(path: Path, encoding: str) -> list[tuple[str, int, list[str]]]:
    """The file's first rows under every separator, as (separator, lines up to the row's end, cells)."""
    with open_text(path, encoding) as text:
        numbered = enumerate(iter(lambda: read_line(text), ""))
        first = list(islice(((number, line) for number, line in numbered if line.strip(_BLANK)), ROWS_SEARCHED))
    lines = [line for _, line in first]
    rows = []
    for separator, position in product(_SEPARATORS, range(len(lines))):
        if parsed := _record(lines[position:], separator):
            cells, lines_used = parsed
            rows.append((separator, first[position + lines_used - 1][0] + 1, cells))
    if lines and not rows:
        raise UnreadableFileError("its first lines are not rows of a table.")
    return sorted(rows, key=lambda row: row[1])


def read_delimited(path: Path, wanted: Wanted) -> Iterator[pl.DataFrame]:
    candidates = candidate_headers(path, wanted.file.encoding)
    if not candidates:
        return
    best, positions = wanted.locate([cells for _, _, cells in candidates])
    separator, lines_read, header = candidates[best]
    with open_text(path, wanted.file.encoding) as text:
        for _ in range(lines_read):
            read_line(text)
        while block := read_block(text):
            if '"' in block:
                open_quotes = block.count('"')
                for _ in range(_MAX_LINES_IN_A_VALUE):
                    if open_quotes % 2:
                        line = read_line(text)
                        block, open_quotes = block + line, open_quotes + line.count('"')
                block = _with_regular_quotes(block, separator, len(header))
            cells = _cells(block, separator, len(header)).with_row_index(LINE, offset=lines_read + 1)
            lines_read += cells.height
            yield _fields(cells, header, positions)


def _cells(block: str, separator: str, width: int) -> pl.DataFrame:
    """A row per line. One column more than the header's catches rows that have too many values."""
    names = [str(position) for position in range(width + 1)]
    return pl.read_csv(
        f"{separator.join(names)}\n{block}".encode(),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )


def _fields(cells: pl.DataFrame, header: list[str], positions: dict[str, list[int]]) -> pl.DataFrame:
    values = [pl.col(str(position)) for position in range(len(header) + 1)]
    first = next(iter(positions.values()))[0]
    blank = pl.all_horizontal(value.str.strip_chars().fill_null("") == "" for value in values)
    # Files that were joined end to end repeat their header.
    repeated_header = pl.all_horizontal(
        values[position].str.strip_chars("\ufeff ").eq_missing(header[position].strip())
        for parts in positions.values()
        for position in parts
    )
    lead = values[first].str.strip_chars("\ufeff \t")
    suspects = cells.filter(lead.fill_null("").is_in(["", header[first].strip()]))
    if (not_data := suspects.filter(blank | repeated_header)[LINE]).len():
        cells = cells.filter(~pl.col(LINE).is_in(not_data.implode()))
    return cells.select(
        LINE,
        pl.when(values[-1].str.strip_chars() != "")
        .then(pl.lit("its quotes or number of values are wrong"))
        .alias(FAULT),
        *(joined([values[position] for position in parts]).alias(name) for name, parts in positions.items()),
    )


def _with_regular_quotes(block: str, separator: str, width: int) -> str:
    """Requotes the lines that polars would misread, keeping each row on the line where it starts.

    An unclosed quote then costs its own row, where it would otherwise swallow the rows after it.
    """
    escaped = re.escape(separator).replace("\t", "t")
    value = f'("([^"]|"")*"|[^"{escaped}]*)'
    series = pl.read_lines(block.encode())["line"]
    irregular = (~series.str.contains(f"^{value}({escaped}{value})*$")).arg_true()
    if irregular.is_empty():
        return block
    lines = [f"{line}\n" for line in series]
    for number in irregular:
        cells, lines_used = _record(lines[number : number + _MAX_LINES_IN_A_VALUE], separator) or (None, 1)
        if cells is None or (lines_used > 1 and len(cells) != width):
            cells, lines_used = [""] * width + ["overflow"], 1
        rewritten = io.StringIO()
        csv.writer(rewritten, delimiter=separator, lineterminator="\n").writerow(cells)
        lines[number : number + lines_used] = [rewritten.getvalue()] + ["\n"] * (lines_used - 1)
    return "".join(lines)


def _record(lines: list[str], separator: str) -> tuple[list[str], int] | None:
    """The record that starts on the first of these lines, and how many lines it takes."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None
