"""Reads JSON by field paths such as `object.devices[*].mac`, where `[*]` gives a row for each item of a list."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from odpipeline.settings.inputs import Preset
from odpipeline.sources.files import UnreadableFileError, open_text, read_block
from odpipeline.sources.headers import FAULT, LINE, NO_DEVICES, ROWS_SEARCHED, Wanted, joined
from odpipeline.sources.presets import ENVELOPES, PRESETS, ngsi_forms

MAX_DOCUMENT_CHARACTERS = 256_000_000
_NOWHERE = '$."no such key"'
_SAMPLE_CHARACTERS = 2_000_000

_EXTRACTION = """
    WITH records AS (
        SELECT number, unnest(CASE
            WHEN NOT json_valid(text) THEN [NULL::JSON]
            WHEN starts_with(text, '[') THEN json_extract(text, '$[*]')
            WHEN NOT json_exists(text, $envelope) THEN [text::JSON]
            WHEN json_type(text, $envelope) = 'ARRAY' THEN json_extract(json_extract(text, $envelope), '$[*]')
            ELSE [json_extract(text, $envelope)] END) AS record
        FROM messages
    ), extracted AS (
        SELECT number, record IS NULL AS broken, json_extract_string(record, $fields) AS fields,
            list_filter(json_extract(record, $lists), lambda found: starts_with(found, '['))[1] AS items
        FROM records
    ), itemised AS (
        SELECT number, broken, fields, unnest(coalesce(json_extract(items, '$[*]'), [NULL::JSON])) AS item
        FROM extracted
    )
    SELECT number, broken, fields, json_extract_string(item, $item_fields) AS item_fields FROM itemised
"""


def read_payloads(path: Path, wanted: Wanted, preset: Preset | None) -> Iterator[pl.DataFrame]:
    paths: dict[str, list[list[str]]] = {}
    seen: set[str] = set()
    keys: list[str] = []
    for messages in read_messages(path, wanted.file.encoding):
        if not paths:
            keys = top_level_keys(messages)
            paths = field_paths(wanted, preset, keys)
        rows = extract(messages, paths, preset)
        seen |= {name for name in paths if rows[name].count() or rows.is_empty()}
        yield rows
    if paths and (lacking := wanted.lacking(dict.fromkeys(seen))):
        if preset and "device" in lacking:
            raise UnreadableFileError(
                f"no message has a device identifier where the {preset} preset looks. {NO_DEVICES} "
                'If the messages do have one, give its path: columns = { device = "path.to.it" }.'
            )
        raise wanted.missing_columns(lacking, keys)


def read_messages(path: Path, encoding: str) -> Iterator[pl.DataFrame]:
    """Batches of (number, text): the lines of JSON Lines, or the whole of a file that is one document."""
    with open_text(path, encoding) as text:
        if _is_one_document(text.read(_SAMPLE_CHARACTERS).lstrip()):
            text.seek(0)
            document = text.read(MAX_DOCUMENT_CHARACTERS + 1).strip()
            if len(document) > MAX_DOCUMENT_CHARACTERS:
                raise UnreadableFileError(
                    f"one JSON document may have {MAX_DOCUMENT_CHARACTERS:,} characters. Save it as JSON Lines."
                )
            yield pl.DataFrame({"text": [document]}).with_row_index("number", offset=1)
            return
        text.seek(0)
        lines_read = 0
        while block := read_block(text):
            lines = pl.read_lines(block.encode(), name="text", row_index_name="number", row_index_offset=lines_read + 1)
            lines_read += lines.height
            filled = lines.with_columns(pl.col("text").str.strip_chars()).filter(pl.col("text") != "")
            if filled.height:
                yield filled


def _is_one_document(start: str) -> bool:
    """JSON Lines has a whole object or array on each line; a document is an unbroken array, or is spread out."""
    first, _, rest = start.partition("\n")
    if first.rstrip().endswith(("}", "]")) and rest.lstrip().startswith(("{", "[")):
        return False
    return first.startswith("[") or (first.startswith("{") and rest.lstrip().startswith('"'))


def sample_records(messages: pl.DataFrame) -> list[dict[str, Any]]:
    records = []
    for text in messages["text"].head(ROWS_SEARCHED):
        try:
            message = json.loads(text)
        except json.JSONDecodeError, RecursionError:
            continue  # counted as unreadable when the file is read
        records += message[:ROWS_SEARCHED] if isinstance(message, list) else [message]
    return [record for record in records if isinstance(record, dict)]


def top_level_keys(messages: pl.DataFrame) -> list[str]:
    return list(dict.fromkeys(key for record in sample_records(messages) for key in record))


def field_paths(wanted: Wanted, preset: Preset | None, keys: Sequence[str] = ()) -> dict[str, list[list[str]]]:
    """For each part of each field, the paths to try in turn."""
    top_level = wanted.match(keys)
    paths = {}
    for name in wanted.fields:
        if preset and name not in wanted.file.columns:
            if name in PRESETS[preset]:
                paths[name] = [PRESETS[preset][name]]
        elif preset == "fiware":
            paths[name] = [ngsi_forms(part) for part in wanted.parts(name)]
        elif name in top_level:
            paths[name] = [[json.dumps(keys[position], ensure_ascii=False)] for position in top_level[name]]
        elif name in wanted.required or name in wanted.file.columns:
            paths[name] = [[part] for part in wanted.parts(name)]
    return paths


def extract(messages: pl.DataFrame, paths: dict[str, list[list[str]]], preset: Preset | None) -> pl.DataFrame:
    every = list(dict.fromkeys(path for parts in paths.values() for choices in parts for path in choices))
    plain = [path for path in every if "[*]" not in path]
    listed = [path for path in every if "[*]" in path]
    # A device field that holds a list needs no [*].
    lists = [path.partition("[*]")[0] for path in listed] or paths.get("device", [[]])[0]
    inside = list(dict.fromkeys(["", *(path.partition("[*]")[2] for path in listed)]))
    with _database().cursor() as cursor:
        cursor.register("messages", messages)
        found = cursor.sql(
            _EXTRACTION,
            params={
                "envelope": f"$.{ENVELOPES[preset]}" if preset in ENVELOPES else _NOWHERE,
                "fields": [_json_path(path) for path in plain] or [_NOWHERE],
                "lists": [_json_path(path) for path in dict.fromkeys(lists)] or [_NOWHERE],
                "item_fields": [_json_path(path) for path in inside],
            },
        ).pl()

    def value(path: str) -> pl.Expr:
        item = pl.col("item_fields").list.get(inside.index(path.partition("[*]")[2]), null_on_oob=True)
        text = item if path in listed else pl.col("fields").list.get(plain.index(path), null_on_oob=True)
        if path in lists:
            text = pl.coalesce(item, text)
        return pl.when(~text.str.contains(r'^(\{("|\})|\[)')).then(text)

    return found.select(
        pl.col("number").alias(LINE),
        pl.when("broken").then(pl.lit("it is not valid JSON")).alias(FAULT),
        *(joined([pl.coalesce(map(value, choices)) for choices in parts]).alias(name) for name, parts in paths.items()),
    )


def _json_path(path: str) -> str:
    steps = re.findall(r'\[\d+\]|"(?:[^"\\]|\\.)*"|[^.\[\]"]+', path.removeprefix("$."))
    return "$" + "".join(step if step[0] == "[" else f".{step}" if step[0] == '"' else f'."{step}"' for step in steps)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect()
