"""Finds the trips and counts that one file repeats from another. Rows within one file are never repeats."""

from collections import Counter, defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.clustering.sorting import run_starts, sort_order, ties
from odpipeline.mobility.batches import taken, tick_of

_MINUTE_US = 60_000_000
_CLOCK_TICKS = (60 * _MINUTE_US, 15 * _MINUTE_US, 5 * _MINUTE_US, _MINUTE_US, 1_000_000, 100_000, 10_000, 1000)
# Fewer trips than this may all fall on a quarter hour by chance.
_TRIPS_TO_SHOW_A_COARSE_CLOCK = 10
_SHARE_ALIKE_IN_A_COPY = 2 / 3


class Distinct(NamedTuple):
    rows: pl.DataFrame
    figures: Counter[str]
    """`repeated` rows, and signs that others may be counted twice. Those of several batches add up."""


class _Clock(NamedTuple):
    """The ticks of a file's times, in microseconds. Ends have a finer one if they come from exact durations."""

    start: int
    end: int


def distinct_trips(rows: pl.DataFrame) -> Distinct:
    """A trip counts as often as the file that has it most often. `rows` holds whole pairs, in file order.

    A trip in a file with a coarser clock repeats one that has the same times once they are cut or rounded to it.
    """
    rows = rows.with_columns(pl.col("time", "end").dt.epoch())
    kept, figures = rows.clear(), Counter[str]()
    for clock, same_clock in _by_clock(rows):
        fresh, found = _without_exact_repeats(same_clock, clock.end)
        figures += found
        if kept.height:
            copies = max((_copies(fresh, kept, clock, shift) for shift in (0, clock.start // 2)), key=np.count_nonzero)
            figures["repeated"] += int(np.count_nonzero(copies))
            fresh = pl.concat([kept, fresh.filter(~copies)], rechunk=True)
        kept = fresh
    return Distinct(kept, figures)


def _by_clock(rows: pl.DataFrame) -> list[tuple[_Clock, pl.DataFrame]]:
    """The rows by their file's clock, finest first."""
    files = rows["file"].to_numpy()
    order = sort_order(files) if files.min() < files.max() else slice(None)
    first = np.flatnonzero(run_starts(files[order]))
    starts, ends = (np.split(rows[name].to_numpy()[order], first[1:]) for name in ("time", "end"))
    clocks = defaultdict(list)
    for file, start, end in zip(files[order][first], starts, ends, strict=True):
        possible = _CLOCK_TICKS[0 if len(start) >= _TRIPS_TO_SHOW_A_COARSE_CLOCK else 3 :]
        tick = tick_of(start, possible)
        clocks[_Clock(tick, min(tick, tick_of(end, possible)))].append(file)
    return [
        (clock, rows.filter(np.isin(files, clocks[clock])) if len(clocks) > 1 else rows) for clock in sorted(clocks)
    ]


def _without_exact_repeats(rows: pl.DataFrame, tick: int) -> tuple[pl.DataFrame, Counter[str]]:
    def keys() -> list[np.ndarray]:
        device = [rows["device"].fill_null(-1).to_numpy()] if "device" in rows else []
        return [*(rows[name].to_numpy() for name in ("pair", "time", "end")), *device]

    pair, start, end, *device = keys()
    rows = taken(rows, sort_order(pair, start // tick, end // tick, *device))
    pair, start, *_ = in_order = keys()
    opens_trip = run_starts(*in_order)
    alike, runs = ties(opens_trip)
    if not len(alike):
        return rows, Counter()
    near_twins = opens_trip[1:] & (pair[1:] == pair[:-1]) & (np.diff(start) <= tick)
    opens_trip, files = opens_trip[alike], rows["file"].to_numpy()[alike]
    trips, in_a_file = np.flatnonzero(opens_trip), np.flatnonzero(opens_trip | run_starts(files))
    twins = np.maximum.reduceat(np.diff(in_a_file, append=len(alike)), np.flatnonzero(opens_trip[in_a_file]))
    trip = runs - 1
    repeats = alike[np.arange(len(alike)) - trips[trip] >= twins[trip]]
    figures = Counter(
        repeated=len(repeats),
        twins=int(twins.sum()) - len(twins),
        trips_with_twins=int(np.count_nonzero(twins > 1)),
        near_twins=int(np.count_nonzero(near_twins)),
    )
    figures["twins_on_coarse_clocks"] = figures["twins"] if tick >= _MINUTE_US else 0
    kept = np.ones(rows.height, dtype=bool)
    kept[repeats] = False
    return rows.filter(kept), figures


def _copies(coarse: pl.DataFrame, fine: pl.DataFrame, clock: _Clock, shift: int) -> np.ndarray:
    """Which coarse trips are among the fine ones. Each fine trip accounts for one at most."""
    keys = [name for name in ("pair", "time", "end", "device") if name in coarse]
    times, tick = coarse["time"].to_numpy(), clock.start
    start, end = ((pl.col(name) + shift) // tick * tick for name in ("time", "end"))
    if clock.end < tick:
        end = start + (pl.col("end") - pl.col("time")) // clock.end * clock.end
    fine = fine.filter(pl.col("time").is_between(times.min() - tick, times.max() + tick))
    fine = fine.with_columns(time=start, end=end)
    matched = coarse.join(fine.group_by(keys).len(), keys, how="left", nulls_equal=True, maintain_order="left")
    opens_trip = run_starts(*(coarse[key].fill_null(-1).to_numpy() for key in keys))
    twin = np.arange(coarse.height) - np.flatnonzero(opens_trip)[np.cumsum(opens_trip) - 1]
    return twin < matched["len"].fill_null(0).to_numpy()


def twins_are_implausible(figures: Counter[str], trips: int) -> bool:
    """People do travel together, and a coarse clock makes twins of strangers. But then near twins are common too."""
    coarse = figures["twins_on_coarse_clocks"]
    too_many = figures["twins"] - coarse > 0.02 * trips or coarse > 0.2 * trips
    return too_many and figures["trips_with_twins"] > 5 + 3 * figures["near_twins"]


def distinct_counts(rows: pl.DataFrame) -> Distinct:
    """Rows of one cell add up, but not those of two files that mostly agree where their times overlap.

    One of those files is a copy or a correction, and the later in name order is used. `rows` holds whole pairs.
    """
    rows = rows.with_columns(pl.col("time").dt.epoch())
    time = rows["time"].to_numpy()
    rows = taken(rows, sort_order(rows["pair"].to_numpy(), time // tick_of(time, _CLOCK_TICKS)))
    opens_cell = run_starts(rows["pair"].to_numpy(), rows["time"].to_numpy())
    opens_entry = opens_cell | run_starts(rows["file"].to_numpy())
    if (opens_cell == opens_entry).all():
        return Distinct(rows, Counter())
    first = np.flatnonzero(opens_entry)
    entries = rows[first].with_columns(count=np.add.reduceat(rows["count"].to_numpy(), first))
    shared = _shared_cells(entries.with_columns(cell=np.cumsum(opens_cell)[first]))
    overlaps = shared.group_by("file", "later").agg(pl.sum("alike"), cells=pl.len())
    times = {file: own["time"].sort().to_numpy() for (file,), own in entries.group_by("file")}
    smaller = [_in_overlap(times[one], times[other]) for one, other in overlaps.select("file", "later").iter_rows()]
    enough = pl.Series(smaller) * _SHARE_ALIKE_IN_A_COPY
    superseded = shared.join(overlaps.filter(pl.col("alike") >= enough), ["file", "later"], how="semi")["entry"]
    repeats = np.isin(np.cumsum(opens_entry) - 1, superseded.to_numpy())
    doubtful = overlaps.filter(pl.col("alike") < enough, pl.col("cells") >= enough)["cells"].sum()
    return Distinct(rows.filter(~repeats), Counter(repeated=int(repeats.sum()), cells_added_up=int(doubtful)))


def _shared_cells(entries: pl.DataFrame) -> pl.DataFrame:
    """Each file's entry for a cell, beside every later file that has that cell too."""
    entries, found = entries.with_row_index("entry"), []
    for lag in count(1):
        cell, file, total = (pl.col(name).shift(-lag) for name in ("cell", "file", "count"))
        beside = entries.select(
            "entry", "file", later=file, alike=total.is_close(pl.col("count")), same=cell == pl.col("cell")
        )
        found.append(beside.filter("same"))
        if found[-1].is_empty():
            break
    return pl.concat(found)


def _in_overlap(*times: np.ndarray) -> int:
    """The fewest cells that any of these files has in the span that all of them cover."""
    first, last = max(own[0] for own in times), min(own[-1] for own in times)
    return min(int(np.searchsorted(own, last, "right") - np.searchsorted(own, first)) for own in times)
