"""Reads CSV and TSV a block at a time, so that memory is bounded and every row keeps its line number."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise, tee
from typing import NamedTuple

import polars as pl

from odpipeline.sources.matching import FAULT, LINE, ROWS_SEARCHED, Wanted, fields_of, is_header
from odpipeline.sources.opening import Block, Opened, blocks, by_line, lines_of, occurrences, text_pieces

_SEPARATORS = ",;\t|"
_BLANK = f" \n{_SEPARATORS}"
_FILLED_LINE = re.compile(f"[^{_BLANK}].*\n?".encode())
_MAX_LINES_IN_A_VALUE = 20
_BYTES_COMPARED = 500_000
_DIGITS_ALIKE = str.maketrans("012345678", "9" * 9)


class Row(NamedTuple):
    """One of a file's first rows, as one separator splits it."""

    separator: str
    first_line: int
    last_line: int
    cells: list[str]


def first_rows(table: Opened, encoding: str) -> list[Row]:
    return list(_rows(_filled_blocks(table, encoding)))


def read(table: Opened, wanted: Wanted) -> Iterator[pl.DataFrame]:
    remaining = _filled_blocks(table, wanted.file.encoding)
    start = list(islice(remaining, 1))
    if not start:
        return
    candidates, again = tee(_rows(_remembered(remaining, start)))
    best, layout = wanted.locate(row.cells for row in candidates)
    top = next(islice(again, best, None))
    header = top.cells if is_header(top.cells, layout) else None
    used = sorted({place.position for places in layout.values() for place in places if place.position is not None})
    width, fields = len(top.cells), fields_of(layout, table.name, _column)
    for block in _whole_rows(_from_line(chain(start, remaining), top.last_line + 1 if header else top.first_line)):
        cells = _cells(block, top, used)
        cells = _without_headers(cells, header, used) if header else cells
        overflow = _column(width).str.strip_chars() != "" if cells[str(width)].count() else pl.lit(False)
        faults = [pl.when(overflow).then(pl.lit("its quotes or number of values are wrong"))]
        if not block.text.endswith(b"\n") and _is_cut_short(block.text, top.separator, used):
            last_line = pl.col(LINE) == block.first_line + block.lines - 1
            faults += [pl.when(last_line).then(pl.lit("it seems cut short; if it is whole, end it with a line break"))]
        yield cells.select(LINE, pl.coalesce(faults).alias(FAULT), *fields)


def _column(position: int) -> pl.Expr:
    return pl.col(str(position))


def _filled_blocks(table: Opened, encoding: str) -> Iterator[Block]:
    return (block for block in blocks(text_pieces(table, encoding), encoding) if _FILLED_LINE.search(block.text))


def _remembered(remaining: Iterator[Block], seen: list[Block]) -> Iterator[Block]:
    """The blocks seen so far, then as many more as are asked for, which join them."""
    yield from list(seen)
    for block in remaining:
        seen.append(block)
        yield block


def _rows(start: Iterator[Block]) -> Iterator[Row]:
    """The first filled lines under every separator. On each line, the one that gives the most cells is first."""
    numbered = list(islice(_filled_lines(start), ROWS_SEARCHED))
    lines = [line for _, line in numbered]
    for at, (number, _) in enumerate(numbered):
        records = [(separator, record) for separator in _SEPARATORS if (record := _record(lines[at:], separator))]
        for separator, (cells, lines_used) in sorted(records, key=lambda found: -len(found[1][0])):
            yield Row(separator, number, numbered[at + lines_used - 1][0], cells)


def _filled_lines(start: Iterator[Block]) -> Iterator[tuple[int, str]]:
    for text, number, _ in start:
        counted = 0
        for filled in _FILLED_LINE.finditer(text):
            begin = text.rfind(b"\n", 0, filled.start()) + 1
            number, counted = number + text.count(b"\n", counted, begin), begin
            yield number, text[begin : filled.end()].decode()


def _from_line(every: Iterator[Block], line: int) -> Iterator[Block]:
    for block in every:
        if (skipped := line - block.first_line) <= 0:
            yield block
        elif skipped < block.lines:
            yield Block(block.text.split(b"\n", skipped)[-1], line, block.lines - skipped)


def _whole_rows(every: Iterator[Block]) -> Iterator[Block]:
    """Where a quoted value runs on into the next block, moves the rest of its row into this one."""
    lent, lines_lent = 0, 0
    for block, following in pairwise(chain(every, [None])):
        assert block is not None
        text, first_line, lines = block.text[lent:], block.first_line + lines_lent, block.lines - lines_lent
        lent, lines_lent = 0, 0
        if following and following.first_line == first_line + lines and b'"' in text:
            quotes = occurrences(text, '"')
            while quotes % 2 and lines_lent < min(_MAX_LINES_IN_A_VALUE, following.lines):
                end = following.text.find(b"\n", lent) + 1 or len(following.text)
                quotes, lent, lines_lent = quotes + following.text.count(b'"', lent, end), end, lines_lent + 1
            text += following.text[:lent]
        if text:
            yield Block(text, first_line, lines + lines_lent)


def _cells(block: Block, top: Row, used: list[int]) -> pl.DataFrame:
    """A row for each line that holds data. One column more than the header's catches rows with too many values."""
    text, separator, width = block.text, top.separator, len(top.cells)

    def parsed(text: bytes) -> pl.DataFrame:
        return pl.read_csv(
            text,
            has_header=False,
            separator=separator,
            schema=dict.fromkeys(map(str, range(width + 1)), pl.String),
            columns=[*used, width],
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
        )

    cells = None
    if b'"' not in text or f'{separator} "'.encode() not in text:
        with suppress(pl.exceptions.ComputeError):
            cells = by_line(parsed, text)
    if cells is None or cells.height != block.lines:
        cells = by_line(parsed, text := _with_regular_quotes(text, separator, width))
    return _without_blanks(cells.with_row_index(LINE, offset=block.first_line), text, used)


def _stripped(position: int) -> pl.Expr:
    return _column(position).str.strip_chars("\ufeff \t").fill_null("")


def _without_blanks(cells: pl.DataFrame, text: bytes, used: list[int]) -> pl.DataFrame:
    """A line whose wanted values are all empty is still a row if it holds something else."""
    if not cells.select(_column(used[0]).is_null().any() | (_column(used[0]).min() < "!")).item():
        return cells
    if not cells.select(pl.all_horizontal(_stripped(position) == "" for position in used).any()).item():
        return cells
    return cells.filter(lines_of(text).str.strip_chars(f'{_BLANK}"') != "")


def _without_headers(cells: pl.DataFrame, header: list[str], used: list[int]) -> pl.DataFrame:
    """Files that were joined end to end repeat their header."""
    if not cells[str(used[-1])].str.contains(header[used[-1]].strip(), literal=True).any():
        return cells
    return cells.filter(pl.any_horizontal(_stripped(position) != header[position].strip() for position in used))


def _is_cut_short(text: bytes, separator: str, used: list[int]) -> bool:
    """Whether a last line without an ending looks like the start of a longer one, next to the lines above it."""
    lines = text[-_BYTES_COMPARED:].decode(errors="ignore").split("\n")[len(text) > _BYTES_COMPARED :]
    *above, last = [record[0] if (record := _record([line], separator)) else [] for line in lines] or [[]]
    above = [cells for cells in above if any(cells)]
    if not above or not any(last):
        return False
    at = len(last) - 1
    if len(last) < min(map(len, above)) and at < used[-1]:
        return True
    shape = last[at].strip().translate(_DIGITS_ALIKE)
    others = [cells[at].strip().translate(_DIGITS_ALIKE) for cells in above if len(cells) > at]
    # Short numbers vary in length, so it takes many rows to show that one is too short.
    is_short_number = re.fullmatch(r"[-9]*[.,]?9*", shape) and not all(other.startswith("9" * 9) for other in others)
    if at not in used or shape in others or (is_short_number and len(others) < 100):
        return False
    same_width = len(others) >= 10 and len(set(map(len, others))) == 1
    return any(other.startswith(shape) for other in others) or (same_width and len(shape) < len(others[0]))


def _with_regular_quotes(text: bytes, separator: str, width: int) -> bytes:
    """Requotes the lines that polars would misread, and puts each row wholly on the line where it starts.

    An unclosed quote then costs its own row, where it would otherwise swallow the rows after it.
    """
    escaped = re.escape(separator).replace("\t", "t")
    value = f'("([^"]|"")*"|[^"{escaped}]*)'
    series = lines_of(text)
    lines = [f"{line}\n" for line in series]
    for number in (~series.str.contains(f"^{value}({escaped}{value})*$")).arg_true():
        cells, lines_used = _record(lines[number : number + _MAX_LINES_IN_A_VALUE], separator) or (None, 1)
        if cells is None or (lines_used > 1 and len(cells) != width):
            cells, lines_used = [""] * width + ["overflow"], 1
        rewritten = io.StringIO()
        csv.writer(rewritten, delimiter=separator, lineterminator="\n").writerow(
            cell.replace("\n", " ") for cell in cells
        )
        lines[number : number + lines_used] = [rewritten.getvalue()] + ["\n"] * (lines_used - 1)
    return "".join(lines).encode()


def _record(lines: list[str], separator: str) -> tuple[list[str], int] | None:
    """The record that starts on the first of these lines, and how many lines it takes."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None
