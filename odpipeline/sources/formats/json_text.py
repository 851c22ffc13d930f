"""Splits a JSON file into messages, and takes values out of a column of JSON texts."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

import duckdb
import polars as pl

from odpipeline.sources.matching import LINE
from odpipeline.sources.opening import Opened, UnreadableFileError, blocks, encoding_explained, lines_of, text_pieces

MAX_DOCUMENT_BYTES = 256_000_000
_SAMPLE_BYTES = 2_000_000
_LINES_LOOKED_AT = 50
_FEW_PATHS = 12


def read_messages(table: Opened, encoding: str) -> Iterator[pl.DataFrame]:
    """Batches of lines and their `text`: the lines of JSON Lines, or the whole of a file that is one document."""
    pieces = text_pieces(table, encoding)
    first = next(pieces)
    if _is_one_document(first[:_SAMPLE_BYTES].lstrip()):
        document = bytearray(first)
        for piece in pieces:
            document += piece
            if len(document) > MAX_DOCUMENT_BYTES:
                raise UnreadableFileError(
                    f"one JSON document may have {MAX_DOCUMENT_BYTES:,} bytes. Save it as JSON Lines."
                )
        with encoding_explained(encoding):
            text = document.decode().strip()
        yield pl.DataFrame({"text": [text]}).with_row_index(LINE, offset=1)
        return
    for block in blocks(chain([first], pieces), encoding):
        if not block.text.isspace():
            yield _without_spaces(lines_of(block.text).to_frame("text").with_row_index(LINE, block.first_line))


def _without_spaces(lines: pl.DataFrame) -> pl.DataFrame:
    if begins_with(lines["text"], "{").all() and lines["text"].str.ends_with("}").all():
        return lines
    return lines.with_columns(pl.col("text").str.strip_chars()).filter(pl.col("text") != "")


def begins_with(texts: pl.Series, mark: str) -> pl.Series:
    """Comparing is quicker than `starts_with`, since polars keeps each text's first letters at hand."""
    return (texts >= mark) & (texts < chr(ord(mark) + 1))


def _is_one_document(start: bytes) -> bool:
    """A document is one long line, or is spread over many. JSON Lines may start with a broken line."""
    first, *others = [line for line in map(bytes.strip, start.splitlines()[:_LINES_LOOKED_AT]) if line] or [b""]
    if not first.startswith((b"{", b"[")):
        return False
    look_whole = sum(line.startswith((b"{", b"[")) and line.endswith((b"}", b"]")) for line in others)
    return not others or not (2 * look_whole > len(others) or _is_json(first))


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text)
    except ValueError, RecursionError:
        return False
    return True


def values_at(texts: pl.Series, paths: Sequence[str]) -> tuple[dict[str, pl.Series], pl.Series]:
    """What each text has at each path, as text, and which texts are valid JSON. Unused paths may be left out."""
    paths = _possible(texts, paths) if len(paths) > _FEW_PATHS else paths
    found = _query("json_extract_string(text, $paths)", texts, paths=[_json_path(path) for path in paths] or ["$.a"])
    return {path: found.list.get(at, null_on_oob=True) for at, path in enumerate(paths)}, found.is_not_null()


def _possible(texts: pl.Series, paths: Sequence[str]) -> list[str]:
    """A preset has many paths, of which a feed uses few. Searching for their keys is quicker than following them."""

    @cache
    def occurs(key: str) -> bool:
        return any(part.str.contains(f'"{key}"', literal=True).any() for part in (texts.head(10), texts))

    # Other keys could be written with escapes.
    return [
        path for path in paths if all(occurs(key) for key in _steps(path) if re.fullmatch(r"[@\w]+", key, re.ASCII))
    ]


def items_of(texts: pl.Series) -> pl.Series:
    """Each array as a list of its items' texts. Anything else, a broken array too, is a list of itself."""
    is_array = begins_with(texts, "[").fill_null(False)
    alone = texts.to_frame().select(pl.concat_list(pl.all())).to_series()
    if not is_array.any():
        return alone
    items = _query("json_extract_string(text, '$[*]')", texts.set(~is_array, None))
    return items.zip_with(items.is_not_null(), alone)


def _query(expression: str, texts: pl.Series, **parameters: list[str]) -> pl.Series:
    """Null for a text that is not valid JSON. Checking first doubles the work, so it is done only if one is not."""
    with _database().cursor() as cursor:
        cursor.register("texts", texts.to_frame("text").to_arrow(compat_level=pl.CompatLevel.newest()))
        try:
            return cursor.sql(f"SELECT {expression} FROM texts", params=parameters).pl().to_series()
        except duckdb.InvalidInputException:
            checked = f"SELECT CASE WHEN json_valid(text) THEN {expression} END FROM texts"
            return cursor.sql(checked, params=parameters).pl().to_series()


def _steps(path: str) -> list[str]:
    return re.findall(r'\[\d+\]|"(?:[^"\\]|\\.)*"|[^.\[\]"]+', path.removeprefix("$."))


def _json_path(path: str) -> str:
    steps = _steps(path)
    return "$" + "".join(step if step[0] == "[" else f".{step}" if step[0] == '"' else f'."{step}"' for step in steps)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect()
