"""The flows that may be published, by pair and day period, for one month or many."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.reporting.disclosure import is_just_under, rank, rounded, with_doubt
from odpipeline.reporting.travel import Travel
from odpipeline.warehouse.tables.mobility import ENDS

ALL_DAY = "all"
_TRIPS, _ENOUGH, _PUBLISHED = pl.col("trips"), pl.col("enough"), pl.col("published")


class Flows(NamedTuple):
    """Both have exact `trips`, whether those have `enough` devices, and whether they are `published`, as `shown`."""

    pairs: pl.DataFrame
    periods: pl.DataFrame
    """These also have the `unrounded` count to rank them by."""

    @property
    def published(self) -> pl.DataFrame:
        pairs = self.pairs.with_columns(period=pl.lit(ALL_DAY), unrounded="trips")
        periods = self.periods.with_columns(pl.col("period").cast(pl.String))
        rows = (
            part.filter("published").select(*ENDS, "period", "unrounded", trips="shown") for part in (pairs, periods)
        )
        return pl.concat(rows, how="vertical_relaxed").sort(*ENDS, "period")


def month_flows(month: Travel, periods: Mapping[str, list[int]], known: pl.DataFrame | None = None) -> Flows:
    """A whole month's flows. Pair totals are exact, so the withheld ones may need the smallest other as cover.

    Flows that are `known` to have been published, by origin, destination and period, need not show their devices.
    """
    pairs, parts = _judged([month], periods, month.min_devices, known)
    is_as_before = known is not None and has_pair(pairs.filter("published"), known.unique(ENDS)).all()
    if not (is_as_before or _hide_each_other(pairs, month)):
        smallest = pl.when(_PUBLISHED).then(_TRIPS).rank("ordinal") == 1
        pairs = pairs.with_columns(published=_PUBLISHED & ~smallest.fill_null(False))
    return Flows(pairs.with_columns(shown=_TRIPS), _shown_periods(parts, pairs, len(periods), month.min_devices))


def selected_flows(
    months: Iterable[Travel], periods: Mapping[str, list[int]], min_devices: int, known: pl.DataFrame | None = None
) -> Flows:
    """The flows of any other selection. All are rounded, or the months' exact totals could be taken from them.

    The months have the same places. Device numbers hold for one month, so a flow needs enough within one of them.
    """
    pairs, parts = _judged(months, periods, min_devices, known)
    shown = rounded(_TRIPS, min_devices) if min_devices > 1 else _TRIPS
    return Flows(pairs.with_columns(shown=shown), _shown_periods(parts, pairs, len(periods), min_devices))


def _judged(
    months: Iterable[Travel], periods: Mapping[str, list[int]], min_devices: int, known: pl.DataFrame | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    pairs, parts, has_devices = reduce(_added, (_counted(month, periods) for month in months))
    if not has_devices:
        pairs, parts = (rows.with_columns(enough=_ENOUGH | (min_devices <= _TRIPS)) for rows in (pairs, parts))
    if known is not None:
        pairs, parts = _vouched(pairs, known, ENDS), _vouched(parts, known, (*ENDS, "period"))
    # A total of 45 with none of three periods shown would say that each has 15.
    full = parts.filter(is_just_under(min_devices)).group_by(ENDS).len().filter(len=len(periods))
    return pairs.with_columns(published=_ENOUGH & ~pl.Series(has_pair(pairs, full))).sort(ENDS), parts


def _shown_periods(parts: pl.DataFrame, pairs: pl.DataFrame, count: int, min_devices: int) -> pl.DataFrame:
    """A period is published only if its pair is, or the periods would add up to the cover."""
    of_published = parts.join(pairs.filter("published"), on=ENDS, how="semi").sort(*ENDS, "period")
    visible = with_doubt(of_published, count, min_devices).filter("enough")
    visible = visible.select(*ENDS, "period", unrounded="trips", shown=rounded(_TRIPS, min_devices))
    return parts.join(visible, on=[*ENDS, "period"], how="left").with_columns(published=pl.col("shown").is_not_null())


type _Counted = tuple[pl.DataFrame, pl.DataFrame, bool]


def _counted(month: Travel, periods: Mapping[str, list[int]]) -> _Counted:
    period_of_hour = np.full(24, -1, dtype=np.int8)
    for number, hours in enumerate(periods.values()):
        period_of_hour[hours] = number
    parts = month.grouped(*ENDS, period=period_of_hour[month.cells["hour"].to_numpy()]).rows
    named = pl.lit(pl.Series(list(periods), dtype=pl.Enum(list(periods)))).gather(pl.col("period"))
    return month.pairs.rows.drop("cells"), parts.drop("cells").with_columns(period=named), month.has_devices


def _added(first: _Counted, second: _Counted) -> _Counted:
    pairs, parts = (
        pl.concat(both, how="vertical_relaxed").group_by(pl.exclude("trips", "enough")).agg(_TRIPS.sum(), _ENOUGH.any())
        for both in ((first[0], second[0]), (first[1], second[1]))
    )
    return pairs.select(first[0].columns), parts.select(first[1].columns), first[2] or second[2]


def _vouched(rows: pl.DataFrame, known: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    flagged = known.select(pl.col(key).cast(rows.schema[key], strict=False) for key in keys).unique()
    joined = rows.join(flagged.with_columns(known=True), on=keys, how="left")
    return joined.with_columns(enough=_ENOUGH | pl.col("known").is_not_null()).drop("known")


def _hide_each_other(pairs: pl.DataFrame, month: Travel) -> bool:
    """Whether the withheld pairs, whose sum the month's total gives away, need no other pair as cover."""
    if pairs["published"].all():
        return True
    small = pairs.filter(~_ENOUGH)
    if small.select(is_just_under(month.min_devices).all()).item():
        return False
    return month.has_enough(has_pair(month.pairs.rows, small)[month.pairs.of_cell])


def has_pair(rows: pl.DataFrame, among: pl.DataFrame) -> np.ndarray:
    """Whether each row's origin and destination are a row of `among`."""
    found = rows.select(ENDS).join(among.select(*ENDS, found=True), on=ENDS, how="left", maintain_order="left")
    return found["found"].is_not_null().to_numpy()


def with_families(published: pl.DataFrame, families: pl.DataFrame) -> pl.DataFrame:
    """Every flow with no family, and again with its pair's; the leaders of each period and family are ranked."""
    again = published.join(families.select(*ENDS, "family"), on=ENDS, maintain_order="left")
    rows = pl.concat([published, again], how="diagonal")
    return rows.with_columns(rank=rank(pl.col("unrounded")).over("period", "family"))
