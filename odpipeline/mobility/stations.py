"""Station identity: which of the ids and names in a source are one station, and which are two.

A listing is one id with one name. Each listing is compared with those seen before it, this month or earlier, so a
station keeps the id under which it first appeared.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from odpipeline.mobility.staged import StagedRows
from odpipeline.sources.sensors import on_earth, plain_id, refuse_too_many_sensors
from odpipeline.spacetime.clocks import INSTANT
from odpipeline.spacetime.geography import distance_m
from odpipeline.warehouse.tables.mobility import ENDS


@dataclass(frozen=True)
class Listing:
    id: str
    name: str | None
    lat: float | None
    lon: float | None
    sensor: str = ""
    reason: str = "as_written"

    @property
    def plain_name(self) -> str:
        """Without case, spaces or punctuation, which exports change freely."""
        return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", self.name or "").casefold()))


def listings_in(staged: StagedRows, where: str) -> pl.DataFrame:
    """The listings in order of first use, with their rows. Each lies at the median of its usable coordinates."""
    ends = ["sensor"] if staged.has("sensor") else ENDS
    columns = [name for end in ENDS for name in (f"{end}_name", f"{end}_lat", f"{end}_lon") if staged.has(name)]

    def summarise(rows: pl.DataFrame) -> pl.DataFrame:
        found = pl.concat(_listed(rows, end) for end in ends)
        refuse_too_many_sensors(found["id"].n_unique(), where)
        return found

    if any(map(staged.has, ends)):
        by_batch = pl.concat(staged.map(summarise, *ends, *columns)).lazy()
    else:
        by_batch = summarise(pl.DataFrame(schema={"time": INSTANT} | dict.fromkeys(ends, pl.String))).lazy()
    weight = pl.col("placed")
    middle = {
        axis: pl.col(axis).sort_by(axis).filter(2 * weight.sort_by(axis).cum_sum() >= weight.sum()).drop_nulls().first()
        for axis in ("lat", "lon")
    }
    listings = by_batch.group_by("id", "name").agg(pl.min("first"), pl.sum("rows"), **middle)
    return listings.sort("first", "id", "name").collect()


def _first_and_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """What a group-by on an enum would give, in a quarter of the time."""
    ids, codes = rows["id"].dtype.categories, rows["id"].to_physical().to_numpy().astype(np.intp)  # type: ignore[attr-defined]
    first = np.full(len(ids), np.iinfo(np.int64).max)
    np.minimum.at(first, codes, rows["time"].to_physical().to_numpy())
    found = pl.DataFrame({"id": ids, "first": first, "rows": np.bincount(codes, minlength=len(ids))})
    return found.filter(pl.col("rows") > 0).cast({"first": INSTANT})


def _listed(rows: pl.DataFrame, end: str) -> pl.DataFrame:
    keys = {"id": end} | ({"name": f"{end}_name"} if f"{end}_name" in rows else {})
    placed = {"lat": pl.lit(None, pl.Float64), "lon": pl.lit(None, pl.Float64), "placed": pl.lit(0)}
    if f"{end}_lat" in rows and f"{end}_lon" in rows:
        usable = on_earth(pl.col(f"{end}_lat"), pl.col(f"{end}_lon"))
        rows = rows.with_columns(**{axis: pl.when(usable).then(f"{end}_{axis}") for axis in ("lat", "lon")})
        placed = {"lat": pl.median("lat"), "lon": pl.median("lon"), "placed": pl.count("lat")}
    if "name" in keys or "lat" in rows or rows[end].dtype != pl.Enum:
        groups = rows.group_by(pl.col(theirs).alias(ours) for ours, theirs in keys.items())
        found = groups.agg(first=pl.min("time"), rows=pl.len(), **placed).drop_nulls("id")
    else:
        found = _first_and_rows(rows.select("time", id=end).drop_nulls("id")).with_columns(**placed)
    name = pl.col("name").cast(pl.String) if "name" in keys else pl.lit(None, pl.String).alias("name")
    return found.select(
        pl.col("id").cast(pl.String), name, "first", "lat", "lon", pl.col("rows", "placed").cast(pl.Int64)
    )


class Register:
    """The listings seen so far, and the station that each is."""

    def __init__(self, same_place_m: float) -> None:
        self._same_place_m = same_place_m
        self._by_number: dict[str, dict[tuple[str, str], Listing]] = defaultdict(dict)
        self._by_name: dict[str, dict[str, Listing]] = defaultdict(dict)
        self._sensors: set[str] = set()

    def remember(self, listings: Iterable[Listing]) -> None:
        for listing in listings:
            same_number, key = self._by_number[plain_id(listing.id)], (listing.id, listing.plain_name)
            if listing.lat is None and key in same_number:
                listing = replace(listing, lat=same_number[key].lat, lon=same_number[key].lon)
            # The latest use of an id comes last.
            same_number.pop(key, None)
            same_number[key] = self._by_name[listing.plain_name][listing.id] = listing
            self._sensors.add(listing.sensor)

    def identify(self, listings: pl.DataFrame) -> pl.DataFrame:
        """Adds each listing's `sensor` and the `reason`, and remembers them."""
        listings = listings.sort(pl.col("name").is_null(), maintain_order=True)
        found = []
        for row in listings.select("id", "name", "lat", "lon").iter_rows():
            listing = Listing(*row)
            sensor, reason = self._station_of(listing)
            found.append(replace(listing, sensor=sensor, reason=reason))
            self.remember(found[-1:])
        columns = {name: [getattr(listing, name) for listing in found] for name in ("sensor", "reason")}
        return listings.hstack(pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String)))

    def _station_of(self, new: Listing) -> tuple[str, str]:
        same_number = self._by_number[plain_id(new.id)]
        if new.plain_name and (known := same_number.get((new.id, new.plain_name))):
            return known.sensor, known.reason
        namesakes = self._by_name[new.plain_name].values() if new.plain_name else []
        matches = [old for old in namesakes if self._are_near(old, new)]
        alike = [old for old in reversed(same_number.values()) if self._is_the_same_id(old, new)]
        matches += sorted(alike, key=lambda old: (not self._are_near(old, new), old.id != new.id))
        if not matches:
            plain = new.id.partition(".")[0] if set(new.id.partition(".")[2]) == {"0"} else new.id
            sensor = plain if plain_id(plain) == plain_id(new.id) and plain not in self._sensors else new.id
            if sensor in self._sensors or any(old.id == new.id for old in same_number.values()):
                return f"{new.id} ({new.name})", "reused"
            return sensor, "as_written" if sensor == new.id else "respelled"
        sensor = matches[0].sensor
        if matches[0].id == new.id:
            return sensor, matches[0].reason
        if sensor == new.id:
            return sensor, "as_written"
        return sensor, "respelled" if plain_id(sensor) == plain_id(new.id) else "renumbered"

    def _is_the_same_id(self, old: Listing, new: Listing) -> bool:
        """Whether two ids that are the same number are the same station."""
        near = self._are_near(old, new)
        named = bool(old.plain_name and new.plain_name)
        renamed = named and old.plain_name != new.plain_name
        if old.id == new.id:
            return not (renamed and near is False)
        if named and not renamed:
            return True
        # 007 and 7 are two ids unless something says otherwise, but 7.0 is either.
        through_a_float = not (old.id.isdigit() and new.id.isdigit())
        return (through_a_float and not renamed) if near is None else (near and (through_a_float or not renamed))

    def _are_near(self, old: Listing, new: Listing) -> bool | None:
        if old.lat is None or old.lon is None or new.lat is None or new.lon is None:
            return None
        return bool(distance_m(old.lat, old.lon, new.lat, new.lon) <= self._same_place_m)


def may_change_identity(listings: pl.DataFrame) -> bool:
    """Whether earlier months could know these stations under other ids."""
    return bool(listings["name"].count()) or bool(listings["id"].str.contains(r"^\d+(\.\d+|[eE]\+\d+)").any())


def stations_of(identified: pl.DataFrame) -> pl.DataFrame:
    """The sensor table. A station has the name and the place of its busiest listing that gives them."""
    busiest_first = identified.sort("rows", descending=True, maintain_order=True)
    stations = busiest_first.group_by("sensor").agg(pl.col("name", "lat", "lon").drop_nulls().first())
    return stations.with_columns(pl.col("name").fill_null(pl.col("sensor"))).sort("sensor")
