"""Looks beside the raw files for the sensor table or the polygons that say where their places are."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyogrio

from odpipeline.sources.finding import Found, find_files, format_of, is_url, split_at_wildcard
from odpipeline.sources.opening import Opened, UnreadableFileError
from odpipeline.sources.proposing.columns import LAT, LON, Proposal
from odpipeline.sources.proposing.sample import sample_of, says
from odpipeline.sources.sensors import resolved
from odpipeline.sources.values import as_ids

_POLYGON_SUFFIXES = (".geojson", ".gpkg", ".shp", ".fgb")
_FILES_TRIED = 20
_LARGEST_TABLE_BYTES = 5_000_000
_SHARE_LISTED = 0.9


class Places(NamedTuple):
    section: str
    """`sensors` or `zones`."""
    path: str
    columns: dict[str, str | int]
    doubt: str


def propose_places(root: Path, path: str, proposal: Proposal, rows: pl.DataFrame) -> Places | None:
    """`rows` are the sample's first, as read. Stations that come with their coordinates need no other file."""
    place = next((name for name in ("sensor", "origin") if name in rows and rows[name].count()), None)
    if rows.is_empty() or (place and "origin_lat" in proposal.columns):
        return None
    ids = rows[place].cast(pl.String).drop_nulls() if place else None
    theirs, nearby = str(proposal.columns.get(place or "", "")), _nearby(root, path)
    return next(_sensor_tables(nearby, ids, theirs), None) or next(_polygons(nearby, ids, theirs), None)


def _nearby(root: Path, path: str) -> list[Found]:
    """The other files in the raw files' folder, in the one above it, and in the workspace."""
    base = root if is_url(path) else root / split_at_wildcard(path)[0]
    base = base if base.is_dir() else base.parent
    folders = dict.fromkeys([base, *([] if base == root else [base.parent]), root])
    raw = set() if is_url(path) else {file.name for file in find_files(root, path)}
    found = (file for folder in folders for file in find_files(root, f"{glob.escape(str(folder))}/*.*[!.]"))
    return [file for file in found if file.name not in raw]


def _sensor_tables(nearby: list[Found], ids: pl.Series | None, theirs: str) -> Iterator[Places]:
    small = [
        file for file in nearby if format_of(file.name) not in (None, "zip") and file.stamp.size < _LARGEST_TABLE_BYTES
    ]
    for file in small[:_FILES_TRIED] if ids is not None else []:
        with suppress(UnreadableFileError):
            sample = sample_of(Opened(file.name, Path(file.location)), "utf-8")
            lat, lon = (
                [one.name for one in sample if one.holds == "numbers" and one.says(axis)] for axis in (LAT, LON)
            )
            fields = {one.name: one.values for one in sample if one.values.n_unique() > 0.9 * len(one.values)}
            if len(lat) == len(lon) == 1 and (key := _id_field(fields, ids, theirs)):
                columns = {"sensor": key, "lat": lat[0], "lon": lon[0]} | _name_field(fields, key)
                yield Places("sensors", file.name, columns, f"{file.name} lists the sample's ids in {key}")


def _polygons(nearby: list[Found], ids: pl.Series | None, theirs: str) -> Iterator[Places]:
    for file in [file for file in nearby if file.name.lower().endswith(_POLYGON_SUFFIXES)][:_FILES_TRIED]:
        with suppress(pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeDecodeError):
            layers = [kind for _, kind in pyogrio.list_layers(file.location) if kind]
            if len(layers) != 1 or not ("Polygon" in layers[0] or layers[0] == "Unknown"):
                continue
            about, _, _, values = pyogrio.raw.read(file.location, read_geometry=False)
            fields: dict[str | int, pl.Series] = {
                name: as_ids(pl.Series(name, column.tolist(), strict=False))
                for name, column in zip(about["fields"], values, strict=True)
                if column.dtype.kind in "iuO" or (column.dtype.kind == "f" and not (column % 1).any())
            }
            if key := _id_field(fields, ids, theirs):
                why = "the rows' coordinates are put into its polygons" if ids is None else "it has the sample's ids"
                yield Places("zones", file.name, {"zone": key} | _name_field(fields, key), f"{file.name}, {key}: {why}")


def _id_field(fields: dict[str | int, pl.Series], ids: pl.Series | None, theirs: str) -> str | int | None:
    """The field that lists these ids, or without any, that names each row. Row numbers such as FID come last."""

    def fits(values: pl.Series) -> bool:
        if ids is None:
            return not values.has_nulls() and values.n_unique() > 0.9 * len(values)
        return resolved(ids, values.drop_nulls()).count() >= _SHARE_LISTED * len(ids)

    def doubtfulness(name: str | int) -> tuple[bool, ...]:
        return says(name, "fid objectid"), str(name).lower() not in theirs.lower(), not says(name, "id code no")

    return min((name for name, values in fields.items() if fits(values)), key=doubtfulness, default=None)


def _name_field(fields: dict[str | int, pl.Series], key: str | int) -> dict[str, str | int]:
    names = [name for name in fields if name != key and says(name, "*name nombre nom zone")]
    return {"name": names[0]} if names else {}
