"""The rules of what may be published.

Nothing is published that comes from too few devices. A pair's total is exact. Every other count is rounded.
"""

import polars as pl

from odpipeline.warehouse.tables.mobility import ENDS

ROUNDING = 5
LEADERS = 10
_TRIPS, _ENOUGH = pl.col("trips"), pl.col("enough")


def rounding_step(min_devices: int) -> int:
    """A threshold of one withholds nothing, so there is nothing for rounding to protect."""
    return ROUNDING if min_devices > 1 else 1


def rounded(count: pl.Expr, min_devices: int) -> pl.Expr:
    """To the nearest step, and never to zero."""
    step = rounding_step(min_devices)
    if step > 1:
        # With a threshold of 17, only 17 itself would be shown as 15. It goes with 18 instead.
        count = count + (count == min_devices)
    return ((count / step + 0.5).floor().cast(pl.Int64) * step).clip(lower_bound=step)


def shown(count: pl.Expr, min_devices: int, enough: pl.Expr = _ENOUGH) -> pl.Expr:
    """Rounded, or null where it is withheld."""
    return pl.when(enough).then(rounded(count, min_devices))


def rank(count: pl.Expr) -> pl.Expr:
    """The place of each leader. Only a few get one, since a full ranking would undo the rounding."""
    place = count.rank("ordinal", descending=True)
    return pl.when(place <= LEADERS).then(place)


def is_just_under(min_devices: int) -> pl.Expr:
    """Whether a count is the most that can be withheld. If subtraction shows it to be no less, it is known."""
    return _TRIPS.eq(min_devices - 1)


def with_doubt(periods: pl.DataFrame, count: int, min_devices: int) -> pl.DataFrame:
    """Keeps a pair's exact total, less its rounded periods, from giving away the withheld ones.

    That happens only if they are all just under the threshold. One of their trips is then counted in a shown
    period, so the pair looks exactly like one that withholds fewer. Mostly this leaves the rounded count as it is.
    `periods` has the non-empty ones, of `count` for each pair.
    """
    just_under, visible = is_just_under(min_devices).sum(), _ENOUGH.sum()
    room = pl.when(_ENOUGH).then((_TRIPS + ROUNDING // 2) % ROUNDING)
    takes_one = (just_under > 0) & (just_under + visible == count) & (room.rank("ordinal") == 1)
    return periods.with_columns(_TRIPS + takes_one.over(ENDS).fill_null(False))


def totals(pairs: pl.DataFrame, key: str, min_devices: int) -> pl.DataFrame:
    """The trips of each place or family, from pairs that are `published` or not. They are yet to be rounded.

    Taking the published pairs from a total leaves the withheld ones. So those count only if, without the largest,
    they still reach the threshold. Otherwise they are left out, and a total too small to bear that is null.
    """
    withheld, visible = _TRIPS.filter(~pl.col("published")), _TRIPS.filter("published")
    sums = pairs.group_by(key).agg(_TRIPS.sum(), visible=visible.sum(), rest=withheld.sum(), largest=withheld.max())
    is_safe = (pl.col("rest") - pl.col("largest") >= min_devices).fill_null(True)
    trips = pl.when(is_safe).then(_TRIPS).when(pl.col("visible") >= 10 * min_devices).then("visible")
    return sums.select(key, trips=trips).sort(key)
