"""Orders a month's detections by device and time, removes repeats, and gives each device a number for that month."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.clustering.sorting import run_starts, sort_order
from odpipeline.mobility.batches import BUCKET_BITS, Bucketed, taken, tick_of
from odpipeline.mobility.places import UNKNOWN, Places, Tally
from odpipeline.mobility.staged import StagedRows
from odpipeline.sources.parsing import device_hashes, looks_like_address
from odpipeline.sources.sensors import refuse_too_many_sensors
from odpipeline.spacetime.months import Month

_ROWS_OF_A_SENSOR = 100


@dataclass(frozen=True)
class Screen:
    """Leaves out randomised addresses and unknown sensors. Only the month's own rows are counted."""

    month: Month
    places: Places
    scramble: Callable[[pl.Series], np.ndarray]

    def __call__(self, rows: pl.DataFrame) -> tuple[Bucketed, Tally]:
        tally, codes = Tally(), self.places.of_ids(rows["sensor"])
        genuine = ~rows["randomised"].to_numpy()
        usable = genuine & (codes >= 0)
        device = self.scramble(rows["device"])
        kept = rows.select("time", "^entry$", device=device, code=codes.astype(np.uint16))
        if not usable.all():
            in_month = rows["time"].is_between(self.month.start, self.month.end, closed="left").to_numpy()
            tally.rows["randomised_address"] = int(np.count_nonzero(in_month & ~genuine))
            tally.add_unplaced(codes[in_month & genuine])
            tally.add_unknown(rows["sensor"].filter(in_month & genuine & (codes == UNKNOWN)))
            refuse_too_many_sensors(len(tally.unknown_ids), "The source")
            kept, device = kept.filter(usable), device[usable]
        return Bucketed.of(kept, (device >> 64 - BUCKET_BITS).astype(np.uint16)), tally


class DistinctDetections(NamedTuple):
    rows: pl.DataFrame
    """device (counted from 0), code, seen_at, entry and in_month."""
    repeated: int


def distinct_detections(rows: pl.DataFrame, month: Month) -> DistinctDetections:
    """`rows` holds whole devices. At one instant, a tap out comes before a tap in."""
    time = rows["time"].dt.epoch().to_numpy()
    rows = rows.with_columns(device=_ranks(rows["device"]))
    taps = ["entry"] if "entry" in rows else []
    entries = [rows[name].to_numpy().view(np.uint8) for name in taps]
    rows = taken(rows, sort_order(rows["device"].to_numpy(), time // tick_of(time), *entries, rows["code"].to_numpy()))
    is_new = run_starts(*(column.to_physical().to_numpy() for column in rows))
    rows = rows.with_columns(in_month=pl.col("time").is_between(month.start, month.end, closed="left"))
    distinct = rows.filter(is_new).select(
        "code",
        "in_month",
        device=pl.col("device").cast(pl.Int64),
        seen_at="time",
        entry=taps[0] if taps else None,
    )
    return DistinctDetections(distinct, int(np.count_nonzero(rows["in_month"].to_numpy() & ~is_new)))


def _ranks(hashes: pl.Series) -> np.ndarray:
    """Each hash's position among the distinct ones, in order. It has far fewer bits to sort by."""
    coded = hashes.to_arrow().dictionary_encode()
    ranks = np.empty(len(coded.dictionary), dtype=np.uint32)
    ranks[np.argsort(coded.dictionary.to_numpy())] = np.arange(len(ranks))
    return ranks.take(coded.indices.to_numpy())


def ids_safe_to_name(staged: StagedRows, tally: Tally) -> list[str]:
    """The unknown sensor ids, busiest first, without any that may be a device's id in the wrong column."""
    ids = pl.Series(tally.busiest_unknown(), dtype=pl.String)
    if ids.is_empty():
        return []
    hashes = device_hashes(ids)
    seen = staged.map(lambda rows: rows["device"].filter(rows["device"].is_in(hashes.implode())).unique(), "device")
    is_device = hashes.is_in(pl.concat(seen).implode())
    # A device seen only in one displaced row is in no other, but nor does it recur as a sensor does.
    is_rare = pl.Series([tally.unknown_ids[name] < _ROWS_OF_A_SENSOR for name in ids])
    return ids.filter(~is_device & ~(looks_like_address(ids) & is_rare)).to_list()
