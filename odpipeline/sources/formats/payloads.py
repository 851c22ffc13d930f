"""Reads JSON by field paths such as `object.devices[*].mac`, where `[*]` gives a row for each item of a list."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from odpipeline.settings.inputs import FromPath, Part, Preset
from odpipeline.sources.ahead import one_ahead
from odpipeline.sources.formats.json_text import begins_with, items_of, read_messages, values_at
from odpipeline.sources.formats.presets import ENVELOPES, NGSI_PRESETS, PRESETS, ngsi_forms
from odpipeline.sources.matching import FAULT, LINE, ROWS_SEARCHED, Wanted, from_path, joined
from odpipeline.sources.opening import Opened, UnreadableFileError

QUIET = "_quiet"
"""True for a message from a sensor that names no device, such as a heartbeat."""

type Paths = dict[str, list[list[str | FromPath]]]
"""For each part of each field, the places to try in turn."""

_BATCH_RECORDS = 200_000
_NESTED = r'^(\{\s*["}]|\[)'
# A sensor whose clock was never set counts from 1970, or from when it was switched on.
_UNSET_CLOCK = r"^(-?\d{0,9}(\.\d*)?$|19[0-7]\d-|0001-)"


def read(table: Opened, wanted: Wanted, preset: Preset | None) -> Iterator[pl.DataFrame]:
    paths: Paths = {}
    seen: set[str] = set()
    keys: list[str] = []
    for records in _records(table, wanted.file.encoding, preset):
        if not paths:
            keys = top_level_keys(records)
            paths = field_paths(wanted, preset, keys)
        rows = extract(records, paths, table.name)
        is_quiet = rows.is_empty() or rows[QUIET].any()
        seen |= {name for name in paths if is_quiet or _has_values(rows[name])}
        yield rows
    if paths and (lacking := wanted.lacking(seen)):
        if not keys:
            raise UnreadableFileError("it is not valid JSON, or holds no JSON objects.")
        raise wanted.missing_columns(lacking, keys)


def _has_values(column: pl.Series) -> bool:
    return all(part.count() for part in (column.struct.unnest() if column.dtype == pl.Struct else [column]))


def _records(table: Opened, encoding: str, preset: Preset | None) -> Iterator[pl.DataFrame]:
    for messages in one_ahead(read_messages(table, encoding)):
        yield from unwrapped(messages, preset).iter_slices(_BATCH_RECORDS)


def unwrapped(messages: pl.DataFrame, preset: Preset | None) -> pl.DataFrame:
    """A row for each record: a message may be an array of them, or an envelope around them."""
    records = _exploded(messages) if begins_with(messages["text"], "[").any() else messages
    envelopes = ENVELOPES.get(preset, [])
    if envelopes and records["text"].str.contains(f'"{envelopes[0]}"', literal=True).any():
        inside = values_at(records["text"], envelopes)[0].values()
        nested = [pl.when(held.str.contains(_NESTED)).then(held) for held in inside]
        records = _exploded(records.with_columns(text=pl.coalesce(*nested, "text")))
    return records


def _exploded(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each item of `text`, and none for an empty array."""
    return rows.with_columns(text=items_of(rows["text"])).filter(pl.col("text").list.len() > 0).explode("text")


def _sample(records: pl.DataFrame) -> Iterator[dict[str, Any]]:
    for text in records["text"].drop_nulls().head(ROWS_SEARCHED):
        try:
            record = json.loads(text)
        except ValueError, RecursionError:
            continue  # counted as unreadable when the file is read
        if isinstance(record, dict):
            yield record


def top_level_keys(records: pl.DataFrame) -> list[str]:
    return list(dict.fromkeys(key for record in _sample(records) for key in record))


def leaf_paths(table: Opened, encoding: str) -> list[str]:
    """The path of every plain value in the first records."""

    def leaves(value: Any, path: str) -> Iterator[str]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from leaves(inner, f"{path}.{key}" if path else key)
        elif isinstance(value, list):
            yield from leaves(value[0], f"{path}[*]") if value and "[*]" not in path else []
        elif value is not None:
            yield path

    records = next(_records(table, encoding, None), None)
    return [] if records is None else list(dict.fromkeys(path for one in _sample(records) for path in leaves(one, "")))


def field_paths(wanted: Wanted, preset: Preset | None, keys: Sequence[str] = ()) -> Paths:
    top_level = wanted.match(keys)

    def forms(part: Part) -> list[str | FromPath]:
        if isinstance(part, int):
            raise UnreadableFileError("JSON has no columns by position. Give their names.")
        return [part] if isinstance(part, FromPath) or preset not in NGSI_PRESETS else [*ngsi_forms(part)]

    paths: Paths = {}
    for name in wanted.fields:
        choices = wanted.choices(name)
        if preset and not wanted.is_mapped(name):
            if name in PRESETS[preset]:
                paths[name] = [[*PRESETS[preset][name]]]
        elif name in top_level and preset not in NGSI_PRESETS:
            paths[name] = [
                [json.dumps(keys[at], ensure_ascii=False)] if at is not None else forms(part)
                for part, at in top_level[name]
            ]
            if len(paths[name]) == 1 and len(choices) > 1:
                paths[name][0] += [form for parts in choices if len(parts) == 1 for form in forms(parts[0])]
        elif name in wanted.required or wanted.is_mapped(name):
            alike = [parts for parts in choices if len(parts) == len(choices[0])]
            paths[name] = [[form for part in same for form in forms(part)] for same in zip(*alike, strict=True)]
    return paths


def extract(records: pl.DataFrame, paths: Paths, file_name: str) -> pl.DataFrame:
    """The fields of each record, or of each item of its list."""
    values, rows = _values(records, paths)

    def value(name: str, places: list[str | FromPath]) -> pl.Expr:
        found = [
            from_path(place, file_name) if isinstance(place, FromPath) else pl.lit(values[place])
            for place in places
            if isinstance(place, FromPath) or place in values
        ]
        usable = [pl.when(~text.str.contains(_UNSET_CLOCK)).then(text) for text in found]
        return pl.coalesce(*(usable if name == "time" and found[1:] else []), *found, pl.lit(None, pl.String))

    fields = {name: joined([value(name, places) for places in parts]) for name, parts in paths.items()}
    rows = rows.with_columns(**fields)
    lists_devices = "device" in paths and (len(paths["device"][0]) > 1 or "[*]" in str(paths["device"][0][0]))
    quiet = pl.lit(False)
    if lists_devices and "sensor" in paths:
        quiet = pl.col("device").is_null() & pl.col("text").is_null() & pl.col("sensor").is_not_null()
    fault = pl.when(~pl.col("valid")).then(pl.lit("it is not valid JSON"))
    return rows.select(LINE, fault.alias(FAULT), quiet.alias(QUIET), *fields)


def _values(records: pl.DataFrame, paths: Paths) -> tuple[dict[str, pl.Series], pl.DataFrame]:
    """The plain values at each path that has any, and for each row its line, its item's `text` and whether `valid`."""
    every = [path for parts in paths.values() for places in parts for path in places if isinstance(path, str)]
    listed = {path: path.split("[*]", 1) for path in every if "[*]" in path}
    lists = list(dict.fromkeys(holder for holder, _ in listed.values()))
    found, valid = values_at(records["text"], list(dict.fromkeys([*(p for p in every if p not in listed), *lists])))
    found = {path: column for path, column in found.items() if column.count()}
    # A device field that holds a list needs no [*].
    bare = [] if lists else [path for path in paths.get("device", [[]])[0] if isinstance(path, str)]
    holders = [(path, _NESTED if lists else r"^\[") for path in lists or bare if path in found]
    held = [pl.when(found[path].str.contains(shape)).then(found[path]) for path, shape in holders]
    rows = records.with_columns(valid=valid, text=pl.coalesce(*held, pl.lit(None, pl.String)))
    # Lists are blanked before they could be copied to each of their items.
    values = {path: _plain(column) for path, column in found.items()}
    if not rows["text"].count():
        return values, rows
    rows = _exploded(rows.with_row_index("record"))
    values = {path: column.gather(rows["record"]) for path, column in values.items()}
    items = rows["text"]
    is_nested = items.str.contains(_NESTED).fill_null(False)
    inside = {"": items.set(is_nested, None)}
    if is_nested.any():
        within, whole = values_at(items.set(~is_nested, None), list({rest for _, rest in listed.values() if rest}))
        inside |= {rest: _plain(column) for rest, column in within.items()}
        rows = rows.with_columns(valid=rows["valid"] & (whole | ~is_nested))
    values |= {path: inside[""].fill_null(values[path]) for path in bare if path in values}
    return values | {
        path: inside[rest] for path, (holder, rest) in listed.items() if holder in found and rest in inside
    }, rows


def _plain(column: pl.Series) -> pl.Series:
    """Null in place of an object or a list, unless it is MongoDB's wrapper of one value, such as `{"$date": ...}`."""
    if not (begins_with(column, "{") | begins_with(column, "[")).any():
        return column
    unwrapped = column.str.extract(r'^(?:\{"\$\w+":)+"?([^"{}]+)"?\}+$')
    return unwrapped.zip_with(column.str.contains(_NESTED).fill_null(False), column)
